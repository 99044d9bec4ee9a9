"""What a table keeps on the device. A mesh of one CPU stands in for a GPU."""

import contextlib
import gc
import weakref

import jax
import numpy as np
import pytest

import mroi_jax as mroi
from mroi_jax.distributed import Job
from mroi_jax.mapfile.header import Header
from mroi_jax.mapfile.store import Store
from mroi_jax.search.table import Table


@pytest.fixture
def store():
    network = mroi.Network(lambda images: images[:, ::4, ::4])
    extractor = mroi.load_extractor("lsh-conv3", network=network, image_size=(16, 16), bits=32)
    with contextlib.closing(Store.temporary(Header.of(extractor))) as empty:
        add_place(empty)
        yield empty


def add_place(store):
    features = mroi.Features(np.ones((1, 1), np.uint32), mask=np.ones((1, 1), bool))
    store.append([mroi.Place(str(store.count()), bytes(32))], features)


def loaded_table(store):
    table = Table(store, Job.on(jax.devices()[:1]))
    table.refresh()
    return table


def test_landmarks_that_are_newer_than_the_table_come_from_the_file(store):
    """A query that searches its classes of scene does not refresh the whole map's table."""
    table = loaded_table(store)
    assert isinstance(table.landmarks(np.array([[0]])).mask, jax.Array)
    add_place(store)
    assert table.landmarks(np.array([[0, 1]])).mask.all()


def test_new_landmarks_join_those_on_the_device_until_its_block_is_full(store, monkeypatch):
    monkeypatch.setattr("mroi_jax.search.table._SMALLEST_CAPACITY", 8)
    table = loaded_table(store)
    for place_id in range(1, 10):
        add_place(store)
        table.refresh(np.inf)
        mask = table.landmarks(np.array([[0, place_id]])).mask
        assert mask.all()
        assert isinstance(mask, jax.Array) == (place_id < 8)


def test_a_dropped_table_frees_the_device_without_waiting_for_a_collection(store):
    gc.disable()
    try:
        table = weakref.ref(loaded_table(store))
        assert table() is None
    finally:
        gc.enable()
