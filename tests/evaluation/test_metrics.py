import numpy as np
import pytest
from sklearn.metrics import average_precision_score

import mroi_jax as mroi

SCORES = [0.9, 0.8, 0.7, 0.6, 0.5]
IS_RIGHT = [True, True, False, True, False]
HAS_POSITIVE = [True, True, True, True, False]


def five_queries():
    """Place 0 is each query's best match."""
    scores = np.column_stack([SCORES, np.zeros(5)])
    right = np.column_stack([IS_RIGHT, np.not_equal(IS_RIGHT, HAS_POSITIVE)])
    return mroi.ScoreMatrix(rows="queries", scores=scores, right=right)


def random_matrices(seed):
    """Scores with many ties, and right and ignored pairs, with a row for each query."""
    random = np.random.RandomState(seed)
    right = random.rand(30, 12) < 0.15
    scores = (random.randint(0, 8, right.shape) + 3 * right) / 10
    return scores, right, (random.rand(*right.shape) < 0.2) & ~right


def naive_points(decisions, denominator, thresholds=None):
    points = [(0, 1)]
    for threshold in thresholds or sorted({score for score, _ in decisions}, reverse=True):
        accepted = [right for score, right in decisions if score >= threshold]
        found, rejected = sum(accepted), len(decisions) - len(accepted)
        points.append((found / (denominator or found + rejected), found / len(accepted)))
    return points


def assert_points(curve, points):
    np.testing.assert_allclose(np.column_stack([curve.recall, curve.precision]), points)
    assert curve.best_f1 == pytest.approx(max(2 * r * p / (r + p) for r, p in points if r))


@pytest.mark.parametrize(
    ("definition", "figures"),
    [
        (
            "positives",
            {"recall_at_full_precision": 1 / 2, "auc": 0.6771, "average_precision": 0.6875},
        ),
        (
            "right_matches",
            {"recall_at_full_precision": 2 / 3, "auc": 0.9028, "average_precision": 0.9167},
        ),
        ("rejections", {"recall_at_full_precision": 2 / 5, "precision_at_full_recall": 3 / 5}),
    ],
)
def test_the_five_query_vector(definition, figures):
    from_arrays = mroi.precision_recall(
        SCORES, IS_RIGHT, definition=definition, has_positive=HAS_POSITIVE
    )
    for curve in (from_arrays, five_queries().precision_recall(definition)):
        assert {name: getattr(curve, name) for name in figures} == pytest.approx(figures, abs=5e-5)


def test_the_five_queries_recall_and_ratio_test():
    assert five_queries().recall_at(1).value == 3 / 5
    assert five_queries().recall_at(1, only_with_positive=True).value == 3 / 4
    assert five_queries().ratio_test().recall_at_full_precision == 2 / 5


@pytest.mark.parametrize("seed", range(4))
def test_a_matrix_agrees_with_naive_loops(seed):
    scores, right, ignored = random_matrices(seed)
    matrix = mroi.ScoreMatrix(rows="places", scores=scores.T, right=right.T, ignored=ignored.T)
    rankings = [
        sorted(zip(row[~skip], truth[~skip], strict=True), key=lambda pair: -pair[0])
        for row, truth, skip in zip(scores, right, ignored, strict=True)
    ]
    for n in (1, 3, 100):
        found = [any(is_right for _, is_right in ranking[:n]) for ranking in rankings]
        assert matrix.recall_at(n).value == pytest.approx(np.mean(found))

    best = [ranking[0] for ranking in rankings]
    assert_points(matrix.precision_recall(), naive_points(best, right.any(axis=1).sum()))
    right_matches = sum(is_right for _, is_right in best)
    assert_points(matrix.precision_recall("right_matches"), naive_points(best, right_matches))
    ratios = [
        (1 - ((1 - first) / (1 - second) if second < 1 else 1), is_right)
        for (first, is_right), (second, _), *_ in rankings
    ]
    assert_points(matrix.ratio_test(), naive_points(ratios, None))

    pairs = list(zip(np.where(ignored, scores.min(), scores).flat, right.flat, strict=True))
    assert_points(matrix.multi_match(), naive_points(pairs, right.sum()))
    even = list(np.linspace(max(pairs)[0], scores.min(), 100))
    assert_points(matrix.multi_match(steps=100), naive_points(pairs, right.sum(), even))


@pytest.mark.parametrize("seed", range(4))
def test_average_precision_agrees_with_scikit_learn(seed):
    scores, right, _ = random_matrices(seed)
    expected = pytest.approx(average_precision_score(right.ravel(), scores.ravel()))
    curve = mroi.precision_recall(scores.ravel(), right.ravel(), definition="right_matches")
    assert curve.average_precision == expected
    matrix = mroi.ScoreMatrix(rows="queries", scores=scores, right=right)
    assert matrix.multi_match().average_precision == expected


def test_ties_enter_together_and_nothing_right_gives_zero():
    assert mroi.precision_recall([1, 1], [True, False]).recall_at_full_precision == 0
    for scores in ([1, 2], [-np.inf, -np.inf]):
        estimates = mroi.precision_recall(scores, [0, 0], definition="rejections").estimates()
        assert set(estimates.values()) == {mroi.Estimate(0, 0, 0)}


def test_the_ratio_test_takes_zero_distances_and_a_map_of_one_place():
    curve = mroi.ratio_test(
        best_scores=[1.001, 1, 0.5], second_scores=[0.5, 1, -np.inf], is_right=[1, 0, 1]
    )
    assert curve.thresholds.tolist() == [np.inf, 1, 0]
    one_place = mroi.ScoreMatrix(rows="queries", scores=[[1], [0.3]], right=[[1], [0]])
    assert one_place.ratio_test().best_f1 == pytest.approx(2 / 3)


def test_intervals_are_seeded_and_wider_when_neighbours_fail_together():
    in_runs = np.repeat(np.random.RandomState(0).choice([1, np.inf], 20), 20)
    together = mroi.recall_at(in_runs, 1)
    apart = mroi.recall_at(np.random.RandomState(0).permutation(in_runs), 1)
    assert together == mroi.recall_at(in_runs, 1) != mroi.recall_at(in_runs, 1, seed=1)
    assert together.high - together.low > 2 * (apart.high - apart.low)
    assert apart.high - apart.low == pytest.approx(2 * 1.96 * 0.5 / 20, rel=0.2)


def test_ten_right_answers_get_wilsons_interval():
    recall = mroi.recall_at(np.ones(10), 1)
    assert (recall.value, recall.low, recall.high) == pytest.approx((1, 0.7225, 1), abs=1e-4)


def test_a_resample_by_counts_equals_one_by_copies():
    scores, right, _ = (matrix[:, 0] for matrix in random_matrices(0))
    counts = np.random.RandomState(0).randint(0, 3, len(scores))
    for definition in ("positives", "right_matches", "rejections"):
        weighed = mroi.precision_recall(scores, right, definition=definition)._sweep.curve(counts)
        copied = mroi.precision_recall(
            scores.repeat(counts), right.repeat(counts), definition=definition
        )
        for name, estimate in copied.estimates().items():
            assert getattr(weighed, name) == pytest.approx(estimate.value)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mroi.precision_recall([np.nan], [True]), "NaN"),
        (lambda: mroi.precision_recall([np.inf], [True]), "finite"),
        (lambda: mroi.precision_recall([], []), "for each query"),
        (lambda: mroi.precision_recall(["a"], [True]), "not numeric"),
        (lambda: mroi.precision_recall([1, 2], [True]), "same shape"),
        (lambda: mroi.precision_recall([True], [0.5]), "booleans"),
        (lambda: mroi.precision_recall([1], [1], has_positive=[0]), "without a positive"),
        (lambda: mroi.precision_recall([1], [1], definition="a"), "unknown definition"),
        (lambda: mroi.recall_at([0, 1], 1), "from 1"),
        (lambda: mroi.ratio_test(best_scores=[7], second_scores=[0], is_right=[1]), "no distance"),
        (lambda: mroi.ratio_test(best_scores=[0], second_scores=[1], is_right=[1]), "order"),
        (lambda: mroi.ScoreMatrix(rows="queries", scores=[[1, 2]], right=[[1], [0]]), "transpose"),
        (lambda: mroi.ScoreMatrix(rows="queries", scores=[1], right=[1]), "a matrix"),
        (lambda: mroi.ScoreMatrix(rows="images", scores=[[1]], right=[[1]]), "say whether"),
    ],
)
def test_meaningless_input_is_refused(call, message):
    with pytest.raises(mroi.MroiError, match=message):
        call()
