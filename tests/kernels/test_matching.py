import jax
import numpy as np
import pytest

import mroi_jax as mroi
from mroi_jax.kernels.moments import second_moments
from mroi_jax.kernels.windows import HEAVIEST, best_partners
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
    np.testing.assert_array_equal(mroi.mutual_nearest(distances.swapaxes(1, 2), axis=2), pairs)


@pytest.mark.parametrize(
    ("ours", "theirs", "words"),
    [((11, 20), (11, 20), 8), ((5, 3), (3, 7), 2), ((3, 4), (6, 4), 256)],
)
def test_window_scores_equal_the_twin_for_grids_of_any_shape(ours, theirs, words):
    random = np.random.default_rng(words)
    world = twins.random_codes(random, 13, 22, words)
    query = world[: ours[0], : ours[1]]
    grids = [world[y : y + theirs[0], x : x + theirs[1]] for y, x in ((0, 0), (1, 2))]
    grids += [~grids[0], twins.random_codes(random, *theirs, words)]
    records = twins.random_codes(random, 5, max(np.prod(ours), np.prod(theirs)) + 1, words)
    for record, grid in zip(records, [query, *grids], strict=True):
        record[: grid.size // words] = grid.reshape(-1, words)  # The spare cells keep their noise.

    agreement = mroi.window_agreement(records[0], records[1:], ours, theirs, widest=20)
    scores = mroi.agreement_score(agreement, ours, theirs, bits=32 * words, lag_penalty=3)
    np.testing.assert_allclose(scores, [twins.window_score(query, x) for x in grids], atol=1e-6)
    assert (scores[0] == pytest.approx(1)) == (ours == theirs)


def repeating_grids(words):
    """A query and three places that overlap it. Rows repeat, so that partners tie."""
    random = np.random.default_rng(words)
    world = np.tile(twins.random_codes(random, 2, 7, words), (4, 1, 1))
    grids = np.stack([world[y : y + 7, x : x + 5] for y, x in ((0, 0), (0, 0), (1, 1), (0, 2))])
    grids[3] ^= np.bitwise_and.reduce(twins.random_codes(random, 3, 7, 5, words))
    records = np.hstack([grids.reshape(4, 35, words), twins.random_codes(random, 4, 2, words)])
    return grids, mroi.window_agreement(records[0], records[1:], (7, 5), (7, 5), widest=5)


@pytest.mark.parametrize("words", [7, 12])  # A gain and its weight fit in 16 bits only with 7.
def test_weighted_scores_equal_the_twin(words):
    (query, *places), agreement = repeating_grids(words)
    weights = np.random.default_rng(0).integers(HEAVIEST + 1, size=(4, 37), dtype=np.uint8)
    weights[:2, 7] = HEAVIEST
    scores = mroi.agreement_score(
        agreement, (7, 5), (7, 5), bits=32 * words, lag_penalty=3, weights=(weights[0], weights[1:])
    )
    expected = [
        twins.window_score(query, place, weights=(weights[0, :35], theirs[:35]))
        for place, theirs in zip(places, weights[1:], strict=True)
    ]
    assert min(expected) > 0.1
    np.testing.assert_allclose(scores, expected, rtol=1e-5)


@pytest.mark.parametrize("is_weighted", [False, True])
def test_a_border_that_has_not_moved_counts_only_as_far_as_the_middle_matches(is_weighted):
    random, grid = np.random.default_rng(0), (11, 20)
    query, other = twins.random_codes(random, 2, *grid, 7)
    with_bonnet, moved = np.vstack([other[:8], query[8:]]), np.vstack([query[8:], other[:8]])
    places = np.stack([query, with_bonnet, moved, np.vstack([other[:7], query[7:]])])
    weights = random.integers(1, HEAVIEST + 1, 220, np.uint8) if is_weighted else np.ones(220)
    given = (weights, np.tile(weights, (4, 1))) if is_weighted else None
    agreement = mroi.window_agreement(
        query.reshape(220, 7), places.reshape(4, 220, 7), grid, grid, widest=20
    )
    plain, doubted = (
        mroi.agreement_score(
            agreement, grid, grid, bits=224, lag_penalty=3, weights=given, doubt_border=x
        )
        for x in (False, True)
    )
    expected = [twins.window_score(query, x, 3, (weights, weights), True) for x in places]
    np.testing.assert_allclose(doubted, expected, atol=1e-5)
    assert doubted[0] == pytest.approx(1)
    assert doubted[1] < plain[1] / 3
    assert doubted[2] == pytest.approx(plain[2])


def test_best_partners_equal_the_twin():
    (query, *places), agreement = repeating_grids(7)
    gains, partners = map(np.transpose, best_partners(agreement, bits=224, lag_penalty=3))
    for index, place in enumerate(places):
        expected_gains, expected_partners = map(np.array, twins.best_partners(query, place))
        np.testing.assert_array_equal(gains[index], [*expected_gains, 0, 0])
        matched = np.flatnonzero(expected_gains)
        assert len(matched) > 10
        np.testing.assert_array_equal(partners[index, matched], expected_partners[matched])


def test_second_moments_equal_the_twin_and_ignore_the_order_of_the_cells():
    random = np.random.default_rng(0)
    shared = random.normal(size=(2, 1, 96)) * [[[0]], [[0.4]]]
    cells = twins.fuse_layers([random.normal(size=(2, 220, 96)) + shared]).astype(np.float32)
    found = np.asarray(second_moments(cells))
    np.testing.assert_allclose(found, list(map(twins.second_moments, cells)), atol=1e-5)
    converged = twins.second_moments(cells[0], steps=50)
    assert np.linalg.norm(found[0] - converged) < 0.1 * np.linalg.norm(converged)
    np.testing.assert_allclose(second_moments(cells[:, random.permutation(220)]), found, atol=1e-5)
    assert not np.asarray(second_moments(0 * cells)).any()


def test_whitening_solves_its_system_also_when_all_cells_are_alike():
    random = np.random.default_rng(0)
    cells = random.normal(size=(3, 220, 256)) + random.normal(size=(3, 1, 256)) * [
        [[0]],
        [[0.5]],
        [[9]],
    ]
    cells = twins.fuse_layers([cells]).astype(np.float32)
    found = twins.fuse_layers([np.asarray(mroi.whiten(cells))])
    cosines = (found * twins.fuse_layers([np.stack(list(map(twins.whiten, cells)))])).sum(axis=-1)
    assert (cosines.min(axis=1) > [0.999, 0.99, 0.7]).all()
    assert not np.asarray(mroi.whiten(np.zeros((1, 9, 4)))).any()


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
