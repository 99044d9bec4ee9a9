"""Checks that need a process of their own, since the number of devices is fixed at the start."""

import sys
from pathlib import Path

import jax
import numpy as np

import mroi_jax as mroi
from mroi_jax.search import table
from tests import twins
from tests.mapping.test_ranking import RECIPE, SMALL, near, random_features
from tests.random_places import random_places


def assert_split(places, devices, rows):
    for array in jax.tree.leaves((places.index and places.index.codes, places.landmarks)):
        shares = array.addressable_shards
        assert [share.device for share in shares] == devices
        assert [len(share.data) for share in shares] == [rows] * len(devices)


def check_default():
    recipe = mroi.get_recipe(**SMALL)
    places = random_places(recipe, 50)
    split = mroi.DeviceMap.from_features(recipe, places, jax.devices()[:3])
    assert_split(split, jax.devices()[:3], rows=17)
    asked = np.array([0, 17, 49])
    queries = near(places[asked], 0.1, seed=1)
    found = mroi.rank_places(recipe, split, queries)
    assert found.place_ids[:, 0].tolist() == asked.tolist()
    expected = [twins.weighted_score(queries[n], places[x], (4, 5)) for n, x in enumerate(asked)]
    np.testing.assert_allclose(found.scores[:, 0], expected, atol=1e-5)


def check_ranking():
    """With a shortlist and linearly, on 131 places that hold ties across the devices' borders."""
    originals = random_features(100)
    places = originals[np.arange(131) % 100]
    queries = near(originals[np.array([0, 30, 43, 44, 99])], 0.2, seed=1)
    for recipe in (RECIPE, mroi.get_recipe(RECIPE, shortlist=None)):
        if not recipe.shortlist:
            places = places.replace(global_code=None)
        whole = mroi.DeviceMap.from_features(recipe, places)
        expected = mroi.rank_places(recipe, whole, queries, top_k=5)
        for count in (1, 3, 4):
            split = mroi.DeviceMap.from_features(recipe, places, jax.devices()[:count])
            assert_split(split, jax.devices()[:count], -(-131 // count))
            found = mroi.rank_places(recipe, split, queries, top_k=5)
            np.testing.assert_array_equal(found.place_ids, expected.place_ids)
            np.testing.assert_allclose(found.confidence, expected.confidence, atol=1e-5)


def check_map(street, path):
    def answers(places, **options):
        found = places.query(street / "night", top_k=3, **options)
        return [[(x.place, round(x.score, 3), x.accepted) for x in row] for _, row in found]

    recipe = mroi.get_recipe(layers=("block1",), image_size=(56, 98))
    mroi.build_map(path, sorted((street / "day").iterdir())[:11], recipe, devices=jax.devices())
    with (
        mroi.PlaceMap.open(path) as one,
        mroi.PlaceMap.open(path, devices=jax.devices()[:3]) as three,
    ):
        assert answers(three) == answers(one)
        assert_split(three.to_device(), jax.devices()[:3], rows=8)
        one.add(street / "night")
        assert answers(three) == answers(one)
        assert answers(three, sequence=True) == answers(one, sequence=True)
        assert three.localize(street / "night" / "4.jpg")[0].place == "night/4.jpg"
        table._BYTES_ON_A_CPU = 0  # Only the global codes stay on the devices then.
        with mroi.PlaceMap.open(path, devices=jax.devices()[:3]) as streaming:
            assert answers(streaming) == answers(one)


if __name__ == "__main__":
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 4)
    if sys.argv[1:]:
        check_ranking()
        check_map(Path(sys.argv[1]), sys.argv[2])
    else:
        check_default()
