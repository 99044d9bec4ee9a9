import pytest

from mroi_jax.evaluation.precision_recall import precision_recall


def test_hous_three_measures():
    curve = precision_recall([0.5, 0.9, 0.7, 0.8, 0.6], [False, True, False, True, True])
    assert curve.precision_at_full_recall == pytest.approx(3 / 5)
    assert curve.recall_at_full_precision == pytest.approx(2 / 3)
    assert curve.average_precision == pytest.approx((1 + 1 + 3 / 4) / 3)


def test_equal_scores_enter_together_and_no_right_answer_gives_zero():
    assert precision_recall([1, 1], [True, False]).recall_at_full_precision == 0
    assert precision_recall([1, 2], [False, False]).average_precision == 0
