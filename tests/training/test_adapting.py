import numpy as np
import pytest

import mroi_jax as mroi
from mroi_jax.methods.weighted_cells import seeded_heads
from mroi_jax.pretrained import heads as shipped
from mroi_jax.sources.listing import list_frames
from mroi_jax.training import adapting, heads

SMALL = mroi.get_recipe(image_size=(70, 126))


def noise(count):
    photos = np.random.RandomState(0).randint(256, size=(count, 28, 56, 3), dtype=np.uint8)
    return [mroi.Frame(f"walk/{number}", photo) for number, photo in enumerate(photos)]


@pytest.fixture
def no_network(monkeypatch):
    monkeypatch.setattr(adapting, "load_extractor", lambda *_, **__: pytest.fail("too late"))


@pytest.mark.usefixtures("no_network")
class TestRefusalsBeforeTheLongWork:
    def test_too_few_places(self, street, tmp_path):
        with pytest.raises(mroi.MroiError, match=r"needs 40 or more .* these 12 frames"):
            mroi.adapt_extractor(tmp_path / "out", street / "day")

    def test_many_frames_of_one_place(self, tmp_path):
        here = mroi.Local(1.0, 2.0)
        frames = [mroi.Frame(x.name, x.pixels, position=here) for x in noise(100)]
        with pytest.raises(mroi.MroiError, match="show too few"):
            mroi.adapt_extractor(tmp_path / "out", frames)

    def test_neither_positions_nor_order(self, street, tmp_path):
        with pytest.raises(mroi.MroiError, match="neither positions nor an order"):
            mroi.adapt_extractor(tmp_path / "out", sorted(street.glob("day/*.jpg")))

    def test_too_many_frames(self, tmp_path, monkeypatch):
        monkeypatch.setattr(adapting, "MAX_FRAMES", 50)
        with pytest.raises(mroi.MroiError, match="51 frames are past the limit of 50"):
            mroi.adapt_extractor(tmp_path / "out", noise(51))

    def test_a_recipe_without_heads(self, tmp_path):
        with pytest.raises(mroi.MroiError, match="dinov2-cells has no heads"):
            mroi.adapt_extractor(tmp_path / "out", noise(60), "dinov2-cells")

    @pytest.mark.parametrize("radius", [0, -1, np.nan, np.inf])
    def test_a_radius_that_is_no_distance(self, tmp_path, radius):
        with pytest.raises(mroi.MroiError, match="more than 0 metres"):
            mroi.adapt_extractor(tmp_path / "out", noise(60), radius=radius)


@pytest.mark.slow
def test_worse_heads_are_not_saved(tmp_path, monkeypatch):
    def worse(inputs, examples, start):
        return heads.Fitted(seeded_heads(384, seed=0), before=0.9, after=0.8, queries=10)

    monkeypatch.setattr(heads, "fit_heads", worse)
    result = mroi.adapt_extractor(tmp_path / "out", noise(50), SMALL)

    assert not result.saved
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
def test_learned_heads_beat_seeded_ones_and_build_a_map(data, tmp_path):
    frames = [
        frame
        for side in (data / "london_west" / name for name in ("ref", "query"))
        for frame in list_frames(side, options=mroi.SourceOptions(positions=f"{side}.csv"))
    ]
    middle = np.median([frame.position.easting for frame in frames])
    west = [frame for frame in frames if frame.position.easting < middle]
    result = mroi.adapt_extractor(tmp_path / "out", west, SMALL, from_scratch=True)

    assert result.saved
    assert result.recall_after > result.recall_before
    mroi.build_map(tmp_path / "west.mroi", west[:3], weights=tmp_path / "out")
    with mroi.PlaceMap.open(tmp_path / "west.mroi") as places:
        for name in shipped.ARRAYS:
            learned = result.extractor.parameters[name]
            np.testing.assert_array_equal(places.extractor.parameters[name], learned)
        assert places.localize(west[1].path)[0].score == pytest.approx(1, abs=1e-3)


def test_the_shipped_heads_are_small_and_serve_both_recipes():
    assert shipped.PATH.stat().st_size < 1_000_000
    for name in ("default", "accurate"):
        assert shipped.load_heads(mroi.get_recipe(name).layers[-1])["head_bias"].any()
    assert shipped.load_heads("block3") is None
