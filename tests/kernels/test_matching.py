import jax
import numpy as np
import pytest

import mroi_jax as mroi
from tests import twins


@pytest.mark.parametrize("dtype", [np.int16, np.int32, np.float32])
@pytest.mark.parametrize("seed", range(3))
def test_mutual_nearest_equals_the_twin_under_many_ties(dtype, seed):
    distances = np.random.default_rng(seed).integers(-5, 6, (9, 14, 6)).astype(dtype)
    pairs = mroi.mutual_nearest(distances)
    np.testing.assert_array_equal(pairs.distance, distances.min(axis=1))
    for place in range(6):
        found = [(i, pairs.partner[i, place]) for i in np.flatnonzero(pairs.mutual[:, place])]
        assert found == twins.mutual_pairs(distances[..., place])
    np.testing.assert_array_equal(jax.vmap(mroi.mutual_nearest, 2, 1)(distances), pairs)


@pytest.mark.parametrize(
    ("shape", "window"), [((10, 16, 8), 3), ((4, 5, 1), 1), ((5, 3, 2), 2), ((4, 4, 128), 3)]
)
def test_window_scores_equal_the_twin(shape, window):
    random = np.random.default_rng(window)
    query, places = twins.random_codes(random, *shape), twins.random_codes(random, 4, *shape)
    places[0], places[1], places[2] = query, np.roll(query, 1, axis=1), ~query
    scores = mroi.match_score(mroi.match_windows(query, places, window))
    expected = [twins.window_score(query, place, window) for place in places]
    np.testing.assert_allclose(scores, expected, atol=1e-6)
    assert scores[0] == pytest.approx(1)


def test_scores_are_symmetric_inside_jit_and_vmap():
    codes = twins.random_codes(np.random.default_rng(0), 5, 6, 7, 2)
    score = jax.jit(jax.vmap(lambda query: mroi.match_score(mroi.match_windows(query, codes))))
    np.testing.assert_allclose(score(codes), score(codes).T, atol=1e-6)


@pytest.mark.parametrize("dtype", [np.int16, np.float32])
def test_masked_pairs_are_never_matched(dtype):
    distances = np.array([[0, 5], [1, 9], [7, 7]], dtype)
    pairs = mroi.mutual_nearest(distances, np.array([[False, False], [True, True], [True, False]]))
    assert pairs.mutual.tolist() == [False, True, False]
    assert not mroi.mutual_nearest(distances, np.zeros((3, 2), bool)).mutual.any()


@pytest.mark.parametrize("seed", range(3))
def test_box_scores_equal_the_twin(seed):
    random = np.random.default_rng(seed)
    similarity = random.uniform(-0.2, 1, (12, 9, 4)).astype(np.float32)
    boxes = np.sort(random.random((5, 12, 2, 2), np.float32), axis=2).reshape(5, 12, 4)
    ours, theirs = boxes[0], boxes[1:, :9]
    pairs = mroi.mutual_nearest(1 - similarity)
    found = [score(pairs, ours, theirs) for score in (mroi.shape_score, mroi.shift_score)]
    expected = [twins.box_scores(similarity[..., i], ours, theirs[i]) for i in range(4)]
    np.testing.assert_allclose(np.transpose(found), expected, rtol=1e-4)
