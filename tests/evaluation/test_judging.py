import pytest

import mroi_jax as mroi
from mroi_jax.evaluation.ground_truth import FrameTolerance, frame_numbers
from mroi_jax.evaluation.judging import evaluate


def answer(query, *places, accepted=False):
    return f"q/{query}.jpg", [mroi.Match(f"m/{place}.jpg", 0, 0, accepted) for place in places]


def test_recall_counts_unmapped_queries_as_misses_and_includes_the_bounds():
    answers = [
        answer(10, 12, accepted=True),
        answer(20, 23, 30, 18, accepted=True),
        answer(30, 1, 2, 3, 4, 5, 30),
        answer(99, 30),
    ]
    truth = FrameTolerance([name for name, _ in answers], [f"m/{n}.jpg" for n in range(31)], 2)
    result = evaluate(answers, truth)
    assert result.recall_percent == {1: 25, 5: 50, 10: 75, 20: 75}
    assert (result.unmapped_queries, result.accepted_right, result.accepted_wrong) == (1, 1, 1)


@pytest.mark.parametrize(
    ("names", "numbers"),
    [
        (["run2/Image007.jp2", "run2/Image010.jp2"], [7, 10]),
        (["cam0_5_left2.png", "cam0_9_left2.png"], [5, 9]),
        (["a/cam0_1.png", "a/cam0_2.png", "b/cam1_1.png", "b/cam1_3.png"], [1, 2, 1, 3]),
        (["0042.jpg"], [42]),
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
        (["900.jpg"], 1, "no query's number"),
        (["1.jpg"], -1, "0 or more"),
    ],
)
def test_ground_truth_is_never_guessed(queries, tolerance, message):
    with pytest.raises(mroi.MroiError, match=message):
        FrameTolerance(queries, ["1.jpg", "2.jpg"], tolerance)
