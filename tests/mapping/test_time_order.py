"""A new route follows time, however its images came into the map, and a stored one stays."""

import contextlib
import random
import shutil

import pytest

import mroi_jax as mroi
from experiments import kills
from mroi_jax import adding
from mroi_jax.frames import order
from mroi_jax.mapfile.route import Route
from mroi_jax.mapfile.store import Store
from mroi_jax.report.plan import in_route_order
from tests.sources.photos import save_timed_photos
from tests.sources.test_order import ROUTES

WRAPPED = {f"D{(9980 + n) % 10_000:04}": 10 * n for n in range(40)}
SHUFFLED = {f"{random.Random(n).random():.6f}"[2:] + "x": 10 * n for n in range(40)}
BACKWARDS = {name: -n for n, name in enumerate("abcdefgh")}


def route_of(path):
    with contextlib.closing(Store(path)) as store:
        places = store.places()
        route = [places[n] for n in Route.of(store).place_ids]
    assert route == in_route_order(places)
    return [place.name[len("walk/") : -len(".jpg")] for place in route]


@pytest.fixture
def fill(tmp_path):
    """Makes the folder `walk` hold just these photos of a route."""

    def fill(seconds, names):
        shutil.rmtree(tmp_path / "walk", ignore_errors=True)
        return save_timed_photos(tmp_path / "walk", {name: seconds[name] for name in names})

    return fill


@pytest.mark.parametrize("case", ROUTES)
def test_a_map_has_the_order_that_was_listed(fill, tmp_path, case):
    mroi.build_map(tmp_path / "map", fill(ROUTES[case], ROUTES[case]), kills.RECIPE)
    assert route_of(tmp_path / "map") == [*ROUTES[case]]


@pytest.mark.parametrize("seconds", [WRAPPED, SHUFFLED], ids=["wrapped", "shuffled"])
def test_added_photos_fit_in_by_time(fill, tmp_path, monkeypatch, seconds):
    monkeypatch.setattr(adding, "_PLACES_A_COMMIT", 1)
    path, generator, names = tmp_path / "map", random.Random(0), [*seconds]
    mroi.build_map(path, fill(seconds, held := {*names[21:24]}), kills.RECIPE)
    for count in (1, 1, 4, 12, 1, 20, 40):
        held.update(some := generator.sample(names, count))
        with mroi.PlaceMap.open(path) as places:
            places.add(fill(seconds, some))
        assert route_of(path) == [name for name in names if name in held]


@pytest.mark.parametrize("seconds", [WRAPPED, BACKWARDS], ids=["wrapped", "backwards"])
def test_a_traverse_that_was_stored_by_name_stays_so(fill, tmp_path, monkeypatch, seconds):
    path, names = tmp_path / "map", sorted(seconds)
    with monkeypatch.context() as as_in_the_first_release:
        as_in_the_first_release.setattr(order, "_seconds", lambda *_: [])
        mroi.build_map(path, fill(seconds, names[::2]), kills.RECIPE)
    assert route_of(path) == names[::2]
    with mroi.PlaceMap.open(path) as places:
        places.add(fill(seconds, names))
    assert route_of(path) == names


def test_merged_parts_of_a_folder_fit_together_by_time(fill, tmp_path):
    parts = [tmp_path / f"part{n}" for n in range(3)]
    for n, part in enumerate(parts):
        mroi.build_map(part, fill(SHUFFLED, [*SHUFFLED][n::3]), kills.RECIPE)
    mroi.merge_maps(tmp_path / "map", parts)
    assert route_of(tmp_path / "map") == [*SHUFFLED]
