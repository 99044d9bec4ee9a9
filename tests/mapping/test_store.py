"""The file and the index at sizes that cross chunks and capacities, with random codes."""

import contextlib

import jax
import numpy as np

import mroi_jax as mroi
from mroi_jax.mapfile.database import create_database
from mroi_jax.mapfile.header import Header
from mroi_jax.mapfile.store import Store
from mroi_jax.search.index import Index
from mroi_jax.search.table import capacity_for
from tests.random_places import random_places


def test_codes_stay_with_their_names_as_a_map_grows(extractor, tmp_path):
    random, total, path = np.random.default_rng(0), 2300, tmp_path / "map.mroi"
    features = random_places(extractor.recipe, total, seed=1)
    features = features.replace(mask=random.random((total, 1)) < 0.5)
    create_database(path, Header.of(extractor), finished=True)
    empty_size = path.stat().st_size
    with contextlib.closing(Store(path)) as store:
        index, count = Index(store), 0
        for stop in (1, 255, 256, 257, 900, 1024, 1025, 1600, total):
            ids = np.arange(max(count - 2, 0), stop)  # Two of them are there already.
            places = [mroi.Place(f"walk/{id}.jpg", b"d" * 32) for id in ids]
            assert (
                store.append(places, jax.tree.map(lambda x, i=ids: x[i], features)) == stop - count
            )
            count = stop
            asked = np.array([0, count - 1, *random.integers(count, size=6)])
            shortlist = index.shortlist(features[asked], extractor.recipe.shortlist)
            assert shortlist.place_ids[:, 0].tolist() == asked.tolist()
            assert store.labels(asked.tolist()) == [
                (f"walk/{id}.jpg", None, "walk") for id in asked
            ]
            stored = store.landmarks(asked)
            np.testing.assert_array_equal(stored.landmark_codes, features.landmark_codes[asked])
            np.testing.assert_array_equal(stored.mask, features.mask[asked])
            np.testing.assert_array_equal(stored.weights, features.weights[asked])
    assert (path.stat().st_size - empty_size) / total <= 8000


def test_capacities_are_few_and_tight():
    counts = range(4096, 2**20, 97)
    assert all(count <= capacity_for(count) <= 1.25 * count for count in counts)
    assert len(set(map(capacity_for, counts))) <= 4 * 8 + 1
