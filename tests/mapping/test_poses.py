"""Positions and headings in a map: replaced, cleared, and read in bulk."""

import contextlib
import math
import shutil
from pathlib import Path

import numpy as np
import pytest

import mroi_jax as mroi
from experiments import kills
from mroi_jax.mapfile.entries import Entry
from mroi_jax.mapfile.header import Header
from mroi_jax.mapfile.points import as_points
from mroi_jax.mapfile.removing import remove
from mroi_jax.mapfile.store import Store


@pytest.fixture
def store():
    header = Header.of(mroi.load_extractor(kills.RECIPE))
    with contextlib.closing(Store.temporary(header)) as opened:
        yield opened


def append(store, positions, heading=None):
    places = [
        mroi.Place(f"walk/{n}", b"-", position=position, heading=heading)
        for n, position in enumerate(positions, store.count())
    ]
    store.append_entries([Entry(place, bytes(1), bytes(256), []) for place in places])


def test_placing_again_replaces_or_clears_both_position_and_heading(store):
    append(store, [mroi.Local(n, 0) for n in range(4)], heading=-90)
    new = {"walk/0": None, "walk/1": mroi.Local(9, 9), "walk/2": mroi.Local(2, 0)}
    assert (store.moves(), store.move(new, {"walk/0": 5, "walk/2": 0}), store.moves()) == (0, 3, 1)
    assert [(x.position, x.heading) for x in store.places()] == [
        (None, None),
        (mroi.Local(9, 9), None),
        (mroi.Local(2, 0), 0),
        (mroi.Local(3, 0), 270),
    ]
    assert (store.move(new, {"walk/2": 360}), store.moves()) == (0, 1)
    assert [x.tolist() for x in store.points()] == [[1, 2, 3], [[9, 9, 0], [2, 0, 0], [3, 0, 0]]]
    with pytest.raises(mroi.MroiError, match="heading is nan"):
        store.move(new, {"walk/1": math.nan})


def test_points_follow_their_places_across_chunks(store):
    assert [x.shape for x in store.points()] == [(0,), (0, 3)]
    append(store, [mroi.Local(n, 1, 2) if n % 3 else None for n in range(200)])
    append(store, [None] * 320 + [mroi.Local(n, 1, 2) for n in range(520, 800)])
    remove(store, [f"walk/{n}" for n in (0, 1, 300, *range(700, 790))])
    mroi.check_map(store.path)
    placed = {n: list(x.position) for n, x in enumerate(store.places()) if x.position}
    for start in (0, 1, 256, 600, store.count(), 5000):
        place_ids, points = store.points(start)
        found = dict(zip(place_ids.tolist(), points.tolist(), strict=True))
        assert found == {n: point for n, point in placed.items() if n >= start}


def test_points_in_different_zones_can_be_compared_with_degrees(store):
    append(store, [mroi.Utm(833_968.56, 0, "31N"), mroi.Utm(166_031.44, 0, "32N")])
    apart = store.points()[1] - as_points([mroi.Geographic(0, 6)])
    assert np.linalg.norm(apart, axis=1) == pytest.approx([10, 10], abs=0.05)


def test_a_map_of_format_1_has_points_before_and_after_it_takes_a_heading(tmp_path):
    path = Path(shutil.copy(Path(__file__).with_name("format_1.mroi"), tmp_path))
    with contextlib.closing(Store(path)) as store:
        for version in (1, 2):
            place_ids, points = store.points(3)
            assert store.format_version() == version
            assert (place_ids.tolist(), points[:, 0].tolist()) == ([3, 4, 5], [30, 40, 50])
            store.move({"day/0": mroi.Local(0, 0)}, {"day/0": 45})
    mroi.merge_maps(tmp_path / "merged", path)
    assert [x.place.heading for x in kills.contents(tmp_path / "merged").values()][:2] == [45, None]
