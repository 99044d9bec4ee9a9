"""Hamming distances and exact search."""

import jax
import numpy as np
import pytest

import mroi_jax as mroi
from mroi_jax.kernels import hamming
from mroi_jax.kernels.halves import HalvedIndex
from tests import twins


@pytest.mark.parametrize("words", [1, 8, 15, 16, 21, 128, 160, 256, 333])
def test_distances_equal_the_twin_in_every_devices_form(words):
    random = np.random.default_rng(words)
    queries, codes = twins.random_codes(random, 67, words), twins.random_codes(random, 70, words)
    codes[0], codes[1] = queries[0], ~queries[0]
    expected = twins.hamming_distances(queries, codes)
    assert expected[0, :2].tolist() == [0, 32 * words]
    np.testing.assert_array_equal(mroi.hamming_distances(queries, codes), expected)
    np.testing.assert_array_equal(mroi.hamming_distances(codes, queries), expected.T)
    np.testing.assert_array_equal(jax.jit(hamming._plain)(queries, codes), expected)


@pytest.mark.parametrize(
    ("places", "queries", "top_k"), [(1, 1, 1), (50, 3, 50), (999, 35, 5), (30_001, 4, 10)]
)
@pytest.mark.parametrize("bits_in_use", [0x7, 0xFFFFFFFF])
def test_search_is_exact_and_gives_ties_to_the_lower_id(places, queries, top_k, bits_in_use):
    random = np.random.default_rng(places)
    codes = twins.random_codes(random, places, 4) & bits_in_use
    asked = twins.random_codes(random, queries, 4) & bits_in_use
    found = mroi.HammingIndex(codes).search(asked, top_k=top_k)
    np.testing.assert_array_equal(found, twins.search(asked, codes, top_k))


@pytest.mark.parametrize(("rows", "count"), [(3, None), (0, None), (2000, 3), (2000, 0)])
def test_results_past_the_last_code_are_marked(rows, count):
    codes = np.zeros((rows, 2), np.uint32)
    distances, ids = mroi.HammingIndex(codes, count).search(np.ones((1, 2), np.uint32), top_k=5)
    present = rows if count is None else count
    assert ids[0].tolist() == [*range(present)] + [-1] * (5 - present)
    assert distances[0].tolist() == [2] * present + [2**24] * (5 - present)


def halved(codes, count=None, **options):
    return HalvedIndex(*jax.device_put((codes[:, 0::2], codes[:, 1::2])), count, **options)


@pytest.mark.parametrize("count", [3, 200])
def test_a_halved_index_is_exact_when_its_pool_holds_every_code(count):
    random = np.random.default_rng(count)
    codes, queries = (twins.random_codes(random, n, 32) & 0x7 for n in (256, 3))
    index = halved(codes, count, pool=200)
    np.testing.assert_array_equal(index.codes, codes)
    expected = mroi.HammingIndex(codes, count).search(queries, 9)
    np.testing.assert_array_equal(index.search(queries, 9), expected)
    ids = np.array([7, 0, 255])
    expected = np.bitwise_count(codes[ids, None] ^ queries).sum(axis=-1)
    np.testing.assert_array_equal(index.distances_at(ids, queries), expected)


def test_search_runs_inside_jit_and_vmap():
    random = np.random.default_rng(0)
    codes, queries = twins.random_codes(random, 3, 400, 16), twins.random_codes(random, 3, 2, 16)
    search = jax.jit(jax.vmap(lambda codes, queries: mroi.HammingIndex(codes).search(queries, 4)))
    expected = [twins.search(*pair, top_k=4)[1] for pair in zip(queries, codes, strict=True)]
    np.testing.assert_array_equal(search(codes, queries)[1], expected)


@pytest.mark.parametrize(
    ("codes", "queries", "top_k", "message"),
    [
        (np.zeros((4, 2), np.uint64), np.zeros((1, 2), np.uint32), 1, "codes must be uint32"),
        (np.zeros((4, 2), np.uint32), np.zeros((1, 2), np.uint8), 1, "queries must be uint32"),
        (np.zeros((4, 2), np.uint32), np.zeros((1, 2), np.uint64), 1, "queries must be uint32"),
        (np.zeros((4, 2), np.uint32), np.zeros(2, np.uint32), 1, "shape"),
        (np.zeros((4, 2), np.uint32), np.zeros((1, 3), np.uint32), 1, "3 words"),
        (np.zeros((4, 2), np.uint32), np.zeros((1, 2), np.uint32), 0, "top_k"),
    ],
)
def test_wrong_arguments_are_named(codes, queries, top_k, message):
    with pytest.raises(mroi.MroiError, match=message):
        mroi.HammingIndex(codes).search(queries, top_k)
