"""A folder's route follows its names, however its images came into the map."""

import contextlib
import itertools
import shutil
import string

import numpy as np
import pytest

import mroi_jax as mroi
from experiments import kills
from mroi_jax import adding
from mroi_jax.mapfile.route import Route
from mroi_jax.mapfile.store import Store
from mroi_jax.report.plan import in_route_order

NAMES = {
    "no numbers": ["".join(x) for x in itertools.product(string.ascii_lowercase[:6], repeat=2)],
    "times": [f"14-{n // 3:02}-{n % 3 * 20 + n // 3:02}" for n in range(36)],  # Some rise.
    "numbers": [str(n) for n in range(5, 41)],
}


@pytest.fixture
def fill(noise, tmp_path):
    """Makes the folder `walk` hold just these frames of a walk."""

    def fill(frames, names=NAMES["no numbers"], folder=tmp_path / "walk"):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        for n in frames:
            shutil.copy(noise / "a" / f"{n}.png", folder / f"{names[n]}.png")
        return folder

    return fill


def route_of(path):
    """The names along each traverse."""
    with contextlib.closing(Store(path)) as store:
        route, places = Route.of(store), store.places()
    names = np.array([places[n].name for n in route.place_ids])
    assert names.tolist() == [place.name for place in in_route_order(places)]
    return [names[route.traverses == x].tolist() for x in np.unique(route.traverses)]


def numbers_in(path):
    return {name: entry.place.frame for name, entry in kills.contents(path).items()}


@pytest.mark.parametrize("kind", NAMES)
def test_the_route_stays_in_order_and_its_numbers_stay_through_any_edits(
    kind, fill, tmp_path, monkeypatch
):
    monkeypatch.setattr(adding, "_PLACES_A_COMMIT", 1)
    random, path, other = np.random.default_rng(0), tmp_path / "map", tmp_path / "other"
    names = [f"walk/{name}.png" for name in NAMES[kind]]
    mroi.build_map(path, fill([10, 20], NAMES[kind]), kills.RECIPE)
    held = {10, 20}
    for edit in ["add", "remove", "merge", "add", "remove", "remove"] * 5:
        before = numbers_in(path)
        some = set(random.permutation(36)[: random.choice([1, 4, 12, 30])].tolist())
        if edit == "remove":
            some = set(sorted(some & held)[1:])
            mroi.remove_places(path, [names[n] for n in some])
        elif edit == "add":
            with mroi.PlaceMap.open(path) as places:
                places.add(fill(some, NAMES[kind]))
        else:
            mroi.build_map(other, fill(some, NAMES[kind]), kills.RECIPE, overwrite=True)
            mroi.merge_maps(path, [path, other], overwrite=True)
        held = held - some if edit == "remove" else held | some
        assert route_of(path) == [[names[n] for n in sorted(held)]]
        after = numbers_in(path)
        assert all(after.get(name, number) == number for name, number in before.items())
        assert kind != "numbers" or after == {names[n]: n + 5 for n in held}


def test_adding_merging_and_building_give_one_sequence_when_images_come_between(street, tmp_path):
    added, odd, merged, built = (tmp_path / x for x in ("added", "odd", "merged", "built"))
    walk = tmp_path / "walk"

    def fill(frames):
        shutil.rmtree(walk, ignore_errors=True)
        walk.mkdir()
        for n in frames:
            shutil.copy(street / "day" / f"{n}.jpg", walk / f"{string.ascii_lowercase[n]}.jpg")
        return walk

    mroi.build_map(odd, fill(range(1, 12, 2)))
    mroi.build_map(added, fill(range(0, 12, 2)))
    mroi.merge_maps(merged, [odd, added])
    mroi.build_map(built, fill(range(12)))
    answers = []
    for path in (added, merged, built):
        with mroi.PlaceMap.open(path) as places:
            places.sequence()  # The route is then kept, and must take in the new places.
            places.add(walk)
            answers.append(list(places.query(street / "night", 5, sequence=True)))
    assert answers[0] == answers[1] == answers[2]


def test_an_image_that_was_unreadable_or_removed_gets_its_own_number(fill, tmp_path):
    (fill(range(6)) / "ac.png").write_bytes(b"")
    mroi.build_map(path := tmp_path / "map", tmp_path / "walk", kills.RECIPE, on_unreadable=print)
    with mroi.PlaceMap.open(path) as places:
        places.remove(["walk/aa.png", "walk/ad.png"])
        places.add(fill(range(6)))
    assert numbers_in(path) == {f"walk/a{x}.png": n for n, x in enumerate("abcdef")}


def test_a_folder_that_has_moved_keeps_its_traverse_but_a_namesake_gets_its_own(fill, tmp_path):
    path, other, merged = tmp_path / "map", tmp_path / "other", tmp_path / "merged"
    names = [f"walk/{name}.png" for name in NAMES["no numbers"]]
    mroi.build_map(path, fill([0, 2, 4]), kills.RECIPE)
    moved = fill(range(6), folder=tmp_path / "disk" / "walk")
    mroi.build_map(other, moved, kills.RECIPE)
    mroi.merge_maps(merged, [path, other])
    with mroi.PlaceMap.open(path) as places:
        places.add([moved, fill([0, 7, 8], folder=tmp_path / "tuesday" / "walk")])
        # Each image is looked for in the first folder that holds it.
        folders = {place.name: place.folder for place in places.places()}
        assert [folders[name] for name in names[:6]] == [tmp_path / "walk", moved] * 3
        shutil.rmtree(tmp_path / "walk")
        assert places.places()[0].folder == moved
    assert route_of(merged) == [names[:6]]
    assert route_of(path) == [names[:6], names[7:9]]


def test_a_merge_follows_a_moved_folder_as_adding_does(fill, noise, tmp_path):
    """Reports and `pairs` look for each image in its place's folder."""
    path, other, merged = tmp_path / "map", tmp_path / "other", tmp_path / "merged"
    mroi.build_map(path, [fill([0, 2, 4]), noise / "b"], kills.RECIPE)
    moved = fill(range(6), folder=tmp_path / "disk" / "walk")
    mroi.build_map(other, moved, kills.RECIPE)
    mroi.merge_maps(merged, [path, other])
    with mroi.PlaceMap.open(path) as added, mroi.PlaceMap.open(merged) as joined:
        added.add(moved)
        assert joined.places(by_traverse=True) == added.places(by_traverse=True)
