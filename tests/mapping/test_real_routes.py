import random

import numpy as np
import pytest
from PIL import Image

import mroi_jax as mroi

NEAR_TIE = 0.02


@pytest.fixture(scope="module")
def first_half(gardens, extractor, tmp_path_factory):
    with mroi.PlaceMap.create(tmp_path_factory.mktemp("real") / "half.mroi", extractor) as places:
        places.add(sorted((gardens / "day_right").iterdir())[:100])
        yield places


@pytest.fixture(scope="module")
def night(gardens):
    return sorted((gardens / "night_right").iterdir())


def test_known_places_are_accepted_and_new_ones_are_not(first_half, night, data):
    result = mroi.evaluate(first_half, night[0].parent, tolerance=3)
    assert result.unmapped_queries == 97
    assert result.recall_percent[1] >= 48
    assert result.accepted_right >= 90
    new = [*night[108:], *sorted((data / "scenes").glob("*/*.jpg"))[::10]]
    assert sum(matches[0].accepted for _, matches in first_half.query(new)) <= 0.02 * len(new)


def test_batches_and_order_change_only_near_ties(first_half, night):
    paths = night[:84:4]
    alone = {path.name: first_half.localize(path, top_k=10) for path in paths}
    by_seven = [answer for at in (0, 7, 14) for answer in first_half.query(paths[at : at + 7], 5)]
    shuffled = list(first_half.query(random.Random(0).sample(paths, len(paths)), 5))
    assert len(by_seven) == len(shuffled) == 21
    for name, matches in by_seven + shuffled:
        scores = {match.place: match.score for match in alone[name]}
        for match, expected in zip(matches, alone[name], strict=False):
            assert match.score == pytest.approx(expected.score, abs=NEAR_TIE)
            assert scores[match.place] == pytest.approx(expected.score, abs=NEAR_TIE)


def test_a_portrait_crop_finds_its_landscape_place(first_half, night):
    crops = [np.asarray(Image.open(path))[:, 185:455] for path in night[:100:4]]
    found = [int(first_half.localize(crop)[0].place[-7:-4]) for crop in crops]
    assert np.mean(abs(found - np.arange(0, 100, 4)) <= 2) >= 0.88


def test_the_indoor_loop_is_closed_and_the_straight_road_is_not(extractor, data):
    truth = np.asarray(Image.open(data / "rtabmap_loop" / "ground_truth.bmp").convert("L")) == 255
    with mroi.LoopDetector(extractor, exclude_recent=10) as detector:
        answers = list(detector.run(data / "rtabmap_loop" / "images"))
    assert [len(matches) for _, matches in answers] == [0] * 11 + [1] * 73
    loops = [
        truth[frame, int(match.place[7:-4]) - 1]
        for frame, (_, matches) in enumerate(answers)
        for match in matches
        if match.accepted
    ]
    assert sum(loops) == len(loops) >= 41

    with mroi.LoopDetector(extractor, exclude_recent=19) as detector:
        answers = list(detector.run(data / "video", every_nth=4))
    best = [match for _, matches in answers for match in matches]
    assert min(match.score for match in best) > 0.15  # As high as a real loop's.
    assert not any(match.accepted for match in best)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["dashboard", "fisheye_circle", "featureless"])
def test_what_travels_with_the_camera_or_could_be_anywhere_is_not_accepted(
    name, extractor, data, gardens
):
    folder = data.parent / "inputs" / name
    with mroi.PlaceMap.temporary(extractor) as places:
        places.add(folder / "map")
        if name == "featureless":
            places.add(gardens / "day_right", every_nth=10)
        best = [match for _, (match,) in places.query(folder / "new")]
        assert places.localize(min((folder / "map").iterdir()))[0].accepted
    assert best
    assert not any(match.accepted for match in best)
    assert all(match.refusal for match in best)


@pytest.mark.slow
def test_further_down_a_straight_road_is_a_new_place(extractor, data):
    with mroi.PlaceMap.temporary(extractor) as places:
        places.add(data / "video", last_frame=74, every_nth=5)
        answers = places.query(data / "video", first_frame=2, every_nth=10)
        accepted = [match.accepted for _, (match,) in answers]
    assert all(accepted[:7])
    assert len(accepted[15:]) == accepted[15:].count(False) == 7
