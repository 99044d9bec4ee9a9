import math

import numpy as np
import pytest
from PIL import Image

import mroi_jax as mroi


def photo(street, name):
    return np.asarray(Image.open(street / name))


def test_a_query_is_found_whichever_way_up_it_is(places, street):
    for turns in range(4):
        turned = np.rot90(photo(street, "day/5.jpg"), turns)
        (match,) = places.localize(turned, rotations=4)
        assert match.place == "day/5.jpg"
        assert match.score > 0.8
    assert places.localize(turned)[0].score < 0.5


def test_each_frame_of_a_batch_has_its_own_turn(places, street):
    frames = [
        mroi.Frame(f"drone/{n}", np.rot90(photo(street, f"night/{n}.jpg"), n)) for n in range(6)
    ]
    answers = {name: best.place for name, (best,) in places.query(frames, rotations=4)}

    assert answers == {f"drone/{n}": f"day/{n}.jpg" for n in range(6)}


def test_more_tries_lower_the_confidence_of_the_same_match(places, street):
    once, twice = (places.localize(street / "night/3.jpg", rotations=n)[0] for n in (1, 2))

    assert (twice.place, twice.score) == (once.place, pytest.approx(once.score, abs=1e-3))
    assert twice.confidence == pytest.approx(once.confidence - math.log10(2), abs=0.02)


@pytest.mark.parametrize("rotations", [0, 3, 8, -1])
def test_only_quarter_and_half_turns_are_offered(places, street, rotations):
    with pytest.raises(mroi.MroiError, match="give 1, 2 for a half turn, or 4"):
        places.localize(street / "night/3.jpg", rotations=rotations)


@pytest.mark.slow
def test_a_panorama_matches_from_any_starting_direction(gardens, extractor):
    def panoramas(traverse):
        sides = np.arange(0, 200, 5).reshape(4, -1).T
        for numbers in sides:
            yield np.hstack([photo(gardens, f"{traverse}/Image{n:03}.jpg") for n in numbers])

    with mroi.PlaceMap.temporary(extractor) as places:
        places.add(mroi.Frame(f"day/{n}", x) for n, x in enumerate(panoramas("day_right")))
        for number, panorama in enumerate(panoramas("night_right")):
            rolled = np.roll(panorama, 237 * number, axis=1)
            assert places.localize(rolled)[0].place == f"day/{number}"
    rows, columns = extractor.recipe.size_for(panorama.shape[:2])
    assert columns > 4 * rows
