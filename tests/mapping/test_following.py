"""Sequences and loops, on made-up codes whose noise is known."""

import contextlib
import dataclasses

import numpy as np
import pytest

import mroi_jax as mroi
from mroi_jax.mapfile.header import Header
from mroi_jax.mapfile.route import Route
from mroi_jax.mapfile.store import Store
from mroi_jax.search.acceptance import REFUSALS, Doubt
from mroi_jax.search.index import Index
from mroi_jax.sequences.localizer import answer_in_sequence
from mroi_jax.sequences.route_filter import RouteFilter
from tests.random_places import random_places

PLACES = 300


def follow(order, route=None, lead=1.6, seed=0):
    """The filter's answers and odds, and single frames' answers. Place -1 is off the route."""
    route = route or Route.of_one_walk(PLACES)
    random, tracker, answers = np.random.default_rng(seed), RouteFilter(), []
    for place in order:
        confidence = random.normal(-2.5, 1, len(route)) + 2 * lead * (
            np.arange(len(route)) == place
        )
        ids = np.union1d(np.argsort(-confidence)[:48], tracker.expected(route)[:48])
        belief, odds = tracker.update(route, ids, confidence[ids], novelty=1)
        assert len(belief) <= 96
        answers.append((ids[belief.argmax()], odds[belief.argmax()], confidence.argmax()))
    return np.transpose(answers)


@pytest.mark.parametrize(
    "order",
    [
        np.arange(100),
        np.arange(290, 0, -3),
        np.arange(50).repeat(2),
        np.r_[:30, [30] * 15, 30:10:-1, 200:260],
    ],
    ids=["forward", "back at speed", "slow", "stop, turn and jump"],
)
def test_the_filter_mends_errors_of_single_frames(order):
    together, _, alone = follow(order)
    errors = [(abs(found - order) > 1).sum() for found in (together, alone)]
    assert errors[1] > 20
    assert errors[0] <= errors[1] * 3 / 4


def test_the_odds_fall_off_the_route_and_rise_again_on_it():
    _, odds, _ = follow(np.r_[:30, [-1] * 30, 150:180], lead=3.5)
    assert odds[5:30].min() > 1.3 > odds[35:60].max()
    assert odds[66:].min() > 1.3


def test_a_repeated_view_is_no_new_evidence():
    route, tracker, ids = Route.of_one_walk(40), RouteFilter(), np.arange(40)
    lookalike = np.where(ids == 7, 1.9, -1.0)
    odds = [tracker.update(route, ids, lookalike, novelty=not frame)[1][7] for frame in range(50)]
    assert max(odds) < 0


def test_belief_does_not_flow_into_another_traverse():
    joined_up = Route.of_one_walk(PLACES)
    cut = dataclasses.replace(joined_up, traverses=np.arange(PLACES) // 20)
    whole, parted = (follow(np.arange(21), route, lead=3.5)[1] for route in (joined_up, cut))
    assert whole[20] > 1.3 > parted[20]


def test_a_sequence_tells_two_equal_places_apart_and_coasts_through_a_blank(extractor):
    mapped = random_places(extractor.recipe, 60)[np.r_[:40, 5, 41:60]]
    frames = mapped[36:44]
    frames.mask[6] = False
    with contextlib.closing(Store.temporary(Header.of(extractor))) as store:
        store.append([mroi.Place(f"walk/{x}", b"-") for x in range(60)], mapped)
        index = Index(store)
        answers = [
            x for (x,) in answer_in_sequence(index, (frames[[n]] for n in range(8)), 1, 0.01)
        ]
        assert next(answer_in_sequence(index, [frames[[4]]], 1, 0.01))[0].place == "walk/5"
    assert [x.place for x in answers] == [f"walk/{x}" for x in range(36, 44)]
    assert (
        [x.accepted for x in answers]
        == [x.confidence >= 2 for x in answers]
        == [True] * 6 + [False, True]
    )


@pytest.mark.parametrize(
    ("order", "loops"),
    [
        (np.r_[:20, 3:8], {20 + n: str(3 + n) for n in range(5)}),
        (np.r_[:4, [3] * 70, 4:20, 2], {90: "2"}),
        (np.r_[:5, [5] * 25], {}),
        (np.r_[:20, 16], {}),
    ],
    ids=["a return", "a return after a long wait", "a stop", "a recent frame"],
)
def test_only_a_return_to_an_old_place_is_a_loop(extractor, order, loops):
    frames = random_places(extractor.recipe, 20)[order]
    with mroi.LoopDetector(extractor, exclude_recent=4) as detector:
        answers = [detector.add_features(frames[[n]], str(n)) for n in range(len(order))]
    assert {n: x.place for n, found in enumerate(answers) for x in found if x.accepted} == loops


@pytest.mark.parametrize(("returns", "loops"), [([5], []), ([5, 6, 7], [31, 32])])
def test_where_frames_overlap_a_loop_needs_the_frame_before_to_agree(extractor, returns, loops):
    frames = random_places(extractor.recipe, 30)
    for codes, before in zip(frames.landmark_codes[1:], frames.landmark_codes, strict=False):
        codes[:110] = before[110:220]  # The lower half of each view is the upper half of the next.
    with mroi.LoopDetector(extractor, exclude_recent=4) as detector:
        answers = [
            detector.add_features(frames[[frame]], str(n))
            for n, frame in enumerate([*range(30), *returns])
        ]
    assert [n for n, found in enumerate(answers) for x in found if x.accepted] == loops
    assert (answers[30][0].place, answers[30][0].refusal) == ("5", REFUSALS[Doubt.NO_SUPPORT])


def test_the_streaming_objects_give_the_answers_of_whole_sources(places, street):
    paths = [street / "night" / f"{number}.jpg" for number in range(12)]
    camera = places.sequence()
    streamed = [camera.localize(path)[0] for path in paths]
    batched = [best for _, (best, _) in places.query(street / "night", 2, sequence=True)]
    assert (
        [x.place for x in streamed]
        == [x.place for x in batched]
        == [f"day/{n}.jpg" for n in range(12)]
    )
    assert sum(x.accepted for x in streamed) >= sum(places.localize(x)[0].accepted for x in paths)
    camera.reset()
    assert camera.localize(paths[0])[0] == streamed[0]

    with mroi.LoopDetector(places.extractor, exclude_recent=3) as detector:
        walk = [street / "day" / f"{number}.jpg" for number in (*range(9), 1, 2)]
        *outward, back = (
            detector.add(path, position=mroi.Local(n, 0)) for n, path in enumerate(walk)
        )
        with pytest.raises(mroi.MroiError, match="two frames are named 0"):
            detector.add(walk[0], "0")
    assert outward == [None] * 10
    assert (back.place, back.position) == ("2", (2, 0, 0))


def test_a_sequence_needs_order_on_both_sides(places, extractor, street):
    singles = sorted((street / "day").iterdir())[:3]
    with pytest.raises(mroi.MroiError, match="needs frames in order"):
        places.query(singles, sequence=True)
    with mroi.PlaceMap.temporary(extractor) as unordered:
        unordered.add(singles)
        with pytest.raises(mroi.MroiError, match="a map of frames in order"):
            unordered.sequence()


def test_a_route_that_grew_equals_one_read_afresh(places, monkeypatch):
    store, frame = places._store, np.zeros((20, 30, 3), np.uint8)
    route, read_afresh = Route.of(store), Route.of
    steps = [["a/0"], ["a/1", "lone"], ["other", "b/0", "b/1"], ["a/2"], ["b/2"]]
    whole_reads = []
    monkeypatch.setattr(Route, "of", lambda *_: whole_reads.append(names) or read_afresh(store))
    for names in steps:
        for name in names:
            places.add_image(frame, name)
        route = route.grown(store)
        np.testing.assert_equal(vars(route), vars(read_afresh(store)))
    assert whole_reads == [["a/2"]]  # Only it lands in the middle.
