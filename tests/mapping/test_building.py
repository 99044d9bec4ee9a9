import shutil

import jax
import pytest

import mroi_jax as mroi
from mroi_jax import adding, building


@pytest.fixture
def interrupted(day_copy, monkeypatch):
    """Runs a build of `day_copy` that stops after its first commit, of 8 places."""
    monkeypatch.setattr(adding, "_PLACES_A_COMMIT", 8)
    monkeypatch.setattr(jax, "default_backend", lambda: "cpu")  # For batches of 8.

    def build(path, **options):
        last = day_copy / "11.jpg"
        content = last.read_bytes()
        last.write_bytes(b"")
        with pytest.raises(mroi.UnreadableImageError):
            mroi.build_map(path, day_copy, **options)
        last.write_bytes(content)

    return build


def test_an_unfinished_map_is_refused_and_then_resumed(interrupted, day_copy, tmp_path):
    path = tmp_path / "new.mroi"
    interrupted(path)
    with pytest.raises(mroi.MroiError, match="unfinished"):
        mroi.PlaceMap.open(path)
    assert mroi.build_map(path, day_copy) == mroi.Added(added=4, skipped=8)
    with mroi.PlaceMap.open(path) as places:
        assert [place.name for place in places.places()] == [f"day/{n}.jpg" for n in range(12)]


def test_a_build_is_resumed_on_another_machine(
    interrupted, other_machines_extractor, day_copy, tmp_path, monkeypatch
):
    interrupted(path := tmp_path / "new.mroi")
    monkeypatch.setattr(building, "load_extractor", lambda *_, **__: other_machines_extractor)
    (tmp_path / "mounted").mkdir()
    folder = day_copy.rename(tmp_path / "mounted" / "day")
    assert mroi.build_map(path, folder) == mroi.Added(added=4, skipped=8)
    with mroi.PlaceMap.open(path) as places:
        assert [(x.folder, x.frame) for x in places.places()] == [(folder, n) for n in range(12)]
        assert places.localize(folder / "10.jpg")[0].place == "day/10.jpg"


def test_an_unfinished_map_is_not_mixed_with_another_build(interrupted, day_copy, street, tmp_path):
    path = tmp_path / "new.mroi"
    interrupted(path)
    for source, recipe in ((street / "night", "default"), (day_copy, mroi.get_recipe(seed=1))):
        with pytest.raises(mroi.MroiError, match="other images or settings"):
            mroi.build_map(path, source, recipe)
    shutil.copy(street / "night" / "0.jpg", day_copy)
    assert mroi.build_map(path, day_copy, overwrite=True) == mroi.Added(added=12, skipped=0)


def test_the_old_map_stays_until_its_replacement_is_whole(interrupted, day_map, day_copy):
    before = day_map.read_bytes()
    interrupted(day_map, overwrite=True)
    assert day_map.read_bytes() == before
    assert mroi.build_map(day_map, day_copy, overwrite=True) == mroi.Added(added=4, skipped=8)
    assert sorted(path.name for path in day_map.parent.iterdir()) == ["day", "day.mroi"]


def test_nothing_is_overwritten_unasked_and_an_image_never(day_map, day_copy, extractor):
    before = day_map.read_bytes()
    with pytest.raises(mroi.MroiError, match="--overwrite"):
        mroi.build_map(day_map, day_copy)
    with pytest.raises(mroi.MroiError, match="--overwrite"):
        mroi.PlaceMap.create(day_map, extractor)
    assert day_map.read_bytes() == before
    with pytest.raises(mroi.MroiError, match="name the map first"):
        mroi.build_map(day_copy / "0.jpg", day_copy / "1.jpg", overwrite=True)
    with mroi.PlaceMap.create(day_map, extractor, overwrite=True) as places:
        assert len(places) == 0


def test_unreadable_images_alone_make_no_map_and_replace_none(day_map, tmp_path):
    before = day_map.read_bytes()
    (tmp_path / "bad.jpg").touch()
    for path in (day_map, tmp_path / "new.mroi"):
        with pytest.raises(mroi.MroiError, match="none of the images"):
            mroi.build_map(path, tmp_path / "bad.jpg", overwrite=True, on_unreadable=print)
    assert day_map.read_bytes() == before
    assert sorted(path.name for path in tmp_path.iterdir()) == ["bad.jpg", "day.mroi"]
