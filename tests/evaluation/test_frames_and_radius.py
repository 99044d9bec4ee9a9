import numpy as np
import pytest

import mroi_jax as mroi
from mroi_jax.evaluation.truth.frames import FrameTolerance, frame_numbers
from mroi_jax.evaluation.truth.radius import Radius
from mroi_jax.frames.coordinates import Geographic, Local, Utm


@pytest.mark.parametrize(
    ("names", "numbers"),
    [
        (["run2/Image007.jp2", "run2/Image010.jp2"], [7, 10]),
        (["cam0_5_left2.png", "cam0_9_left2.png"], [5, 9]),
        (["a/cam0_1.png", "a/cam0_2.png", "b/cam1_1.png", "b/cam1_3.png"], [1, 2, 1, 3]),
        (["0042.jpg"], [42]),
        (["run2/clip3.mp4#17", "other.MOV#4"], [17, 4]),
    ],
)
def test_the_frame_number_is_the_one_that_changes(names, numbers):
    assert list(frame_numbers(names).values()) == numbers


@pytest.mark.parametrize(
    ("queries", "tolerance", "message"),
    [
        (["door.jpg"], 1, "no frame number"),
        (["1_5.jpg", "2_6.jpg"], 1, "cannot tell"),
        (["cam1_5.jpg"], 1, "cannot tell"),
        (["1.jpg", "1 (2).jpg"], 1, "cannot tell"),
        (["@1@2@.jpg"], 1, "--radius"),
        (["900.jpg"], 1, "no query's number"),
        (["1.jpg"], -1, "0 or more"),
    ],
)
def test_ground_truth_is_never_guessed(queries, tolerance, message):
    with pytest.raises(mroi.MroiError, match=message):
        FrameTolerance(queries=queries, places=["1.jpg", "2.jpg"], tolerance=tolerance)


def test_gaps_in_the_numbers_shift_nothing():
    queries = [f"clip.mp4#{n}" for n in (0, 5, 8, 20)]
    truth = FrameTolerance(queries=queries, places=["9.jpg", "1.jpg", "7.jpg"], tolerance=1)
    assert list(map(truth.right_place, queries)) == ["1.jpg", None, "7.jpg", None]
    assert truth.judge("clip.mp4#8", "9.jpg") == "right"


def test_a_radius_agrees_with_every_distance():
    points = np.random.RandomState(0).rand(2, 40, 2) * 300
    queries, places = ({str(n): Local(*xy) for n, xy in enumerate(side)} for side in points)
    is_near = np.linalg.norm(points[0][:, None] - points[1][None], axis=2) <= 25
    truth = Radius(queries=queries, places=places)
    assert [[truth.judge(q, p) == "right" for p in places] for q in queries] == is_near.tolist()
    assert list(map(truth.has_positive, queries)) == is_near.any(axis=1).tolist()


def test_a_radius_includes_its_bound_at_a_real_northing():
    places = {"on": Utm(500015.1, 6958020.1), "past": Utm(500015.1, 6958020.2)}
    truth = Radius(queries={"q": Utm(500000.1, 6958000.1)}, places=places)
    assert [truth.judge("q", place) for place in places] == ["right", "wrong"]


def test_what_has_no_position_is_not_judged():
    here = Geographic(-27.5, 153.0)
    truth = Radius(queries={"q": here, "lost": None}, places={"p": here, "vague": None})
    matches = [mroi.Match(place, 0, 0, False) for place in ("vague", "p")]
    result = mroi.judge_answers([("q", matches), ("lost", matches)], truth)
    assert (result.queries, result.recall_percent[1], len(result.notes)) == (1, 100, 2)


@pytest.mark.parametrize(
    ("position", "metres", "message"),
    [
        (Local(0, 30), 25, "nearest is 30.0 m"),
        (Local(0, 0), float("nan"), "0 or more"),
        (Geographic(1, 1), 25, "mix"),
        (None, 25, "no query has a position"),
    ],
)
def test_a_radius_that_cannot_judge_is_refused(position, metres, message):
    with pytest.raises(mroi.MroiError, match=message):
        Radius(queries={"q": position}, places={"p": Local(0, 0)}, metres=metres)
