import itertools

import numpy as np
import pytest

from mroi_jax.evaluation.paired import paired_test


def test_p_is_the_share_of_swaps_of_runs_that_differ_as_much():
    ours, theirs = np.random.RandomState(0).rand(2, 40) < [[0.8], [0.5]]
    runs = [(ours[n : n + 6].sum() - theirs[n : n + 6].sum()) for n in range(0, 40, 6)]
    totals = abs(np.array(list(itertools.product((1, -1), repeat=len(runs)))) @ runs)
    test = paired_test(ours, theirs)
    assert test.p_value == pytest.approx(np.mean(totals >= abs(sum(runs))))
    assert test.difference.value == pytest.approx((test.wins - test.losses) / 40)


def test_failures_in_one_stretch_are_weaker_evidence_than_scattered_ones():
    frames, perfect = np.arange(400), np.ones(400, bool)
    assert paired_test(frames >= 20, perfect).p_value == 1
    assert paired_test(frames % 20 > 0, perfect).p_value < 1e-5


def test_equal_methods_do_not_differ():
    test = paired_test([True, False, True], [True, False, True])
    assert (test.p_value, test.wins, test.losses, test.difference.high) == (1, 0, 0, 0)
