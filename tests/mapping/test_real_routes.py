import random

import pytest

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
    assert result.accepted_right >= 85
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
