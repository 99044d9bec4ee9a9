"""The index of a very large map, on one that is only made to count as such."""

import contextlib

import jax
import numpy as np
import pytest

import mroi_jax as mroi
from experiments import common, scale
from experiments.synthetic import open_synthetic_map
from mroi_jax.kernels.halves import HalvedIndex
from mroi_jax.search import table

PLACES = 17_000  # Enough to load in two threads.


@pytest.fixture
def store(extractor, gardens, tmp_path, monkeypatch):
    monkeypatch.setattr(table, "_MOST_BYTES_TO_SCAN", 0)
    monkeypatch.setattr(jax, "default_backend", lambda: "cpu")  # A GPU reads every code.
    real = common.describe_source(extractor, sorted((gardens / "day_right").iterdir())[:32])
    with contextlib.closing(open_synthetic_map(tmp_path / "map", extractor, real, PLACES)) as made:
        yield made


def test_it_finds_the_exact_best_place_where_a_poor_one_fails_and_takes_new_places(
    store, extractor, gardens
):
    assert isinstance(table.load_codes(store, np.arange(PLACES)), HalvedIndex)
    night = sorted((gardens / "night_right").iterdir())
    ours, poor = scale.agreement(store, common.describe_source(extractor, night[:32]))
    assert poor < 0.99 <= ours

    places = mroi.PlaceMap(store, extractor)
    assert places.localize(night[150])[0].place.startswith("synthetic/")
    places.add(night[150])
    assert places.localize(night[150])[0].place == night[150].name
