"""Removing and merging."""

import contextlib
import dataclasses
import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mroi_jax as mroi
from experiments import kills
from mroi_jax.answering import require_same_map
from mroi_jax.distributed import Job
from mroi_jax.mapfile import drafts, merging
from mroi_jax.mapfile.database import create_database
from mroi_jax.mapfile.entries import Entry
from mroi_jax.mapfile.header import Header
from mroi_jax.mapfile.removing import remove
from mroi_jax.mapfile.store import Store
from mroi_jax.networks.precision import operand_dtype
from mroi_jax.search import table


def test_adding_merging_and_building_both_give_the_same_answers(day_map, street, tmp_path):
    mroi.build_map(tmp_path / "night", street / "night")
    mroi.build_map(tmp_path / "built", [street / "day", street / "night"])
    maps = [day_map, tmp_path / "night", day_map]
    assert mroi.merge_maps(tmp_path / "merged", maps) == mroi.Added(added=24, skipped=12)
    results = []
    for path in (day_map, tmp_path / "merged", tmp_path / "built"):
        with mroi.PlaceMap.open(path) as places:
            assert places.add(street / "night").added == (12 if path == day_map else 0)
            answers = [list(places.query(street / "night", 5, sequence=x)) for x in (False, True)]
        results.append((answers, list(kills.contents(path).items())))
    assert results[0] == results[1] == results[2]


@pytest.mark.parametrize("seed", range(2))
def test_all_that_a_place_has_stays_with_it_through_any_edits(seed, tmp_path):
    random, path, other = np.random.default_rng(seed), tmp_path / "map", tmp_path / "other"
    header = Header.of(mroi.load_extractor(kills.RECIPE))
    create_database(path, header, finished=True)
    expected = {}

    def some_place(walk, frame):
        position = mroi.Local(*random.random(2)) if frame % 2 else None
        name, folder = f"{walk}/{frame}.jpg", Path("/walks", walk)
        heading = float(frame % 360) if frame % 4 == 1 else None
        time = f"{2000 + frame}"
        return mroi.Place(name, random.bytes(32), folder, frame, time, position, heading)

    def new_entries(step):
        frames = random.permutation(600)[: random.choice([1, 30, 256, 300])].tolist()
        places = [some_place(f"{step}{'ab'[frame % 3 == 0]}", frame) for frame in frames]
        made = [Entry(x, random.bytes(1), random.bytes(256), [x.frame % 5, 7]) for x in places]
        expected.update({entry.place.name: entry for entry in made})
        return made

    for step in range(20):
        edit = random.choice(["add", "merge", "remove", "traverse", "move"]) if expected else "add"
        names = random.permutation(list(expected))[: random.choice([1, 3, 256, 400])].tolist()
        with contextlib.closing(Store(path)) as store:
            if edit == "add":
                store.append_entries(new_entries(step))
            elif edit == "move":
                place = expected[names[0]].place
                place = dataclasses.replace(place, position=mroi.Local(step, 1), heading=None)
                expected[place.name] = expected[place.name]._replace(place=place)
                store.move({place.name: place.position})
            elif edit != "merge":
                typed = names if edit == "remove" else [names[0].partition("/")[0]]
                gone = [x for x in expected if x in typed or x.partition("/")[0] in typed]
                assert remove(store, typed) == len([expected.pop(name) for name in gone])
        if edit == "merge":
            create_database(other, header, finished=True)
            with contextlib.closing(Store(other)) as store:
                store.append_entries(new_entries(step))
            mroi.merge_maps(path, random.permutation([path, other]).tolist(), overwrite=True)
        assert kills.contents(path) == expected


@pytest.mark.parametrize("on_device", [False, True])
@pytest.mark.parametrize("read", ["dealt_codes", "landmarks", "labels"])
def test_a_removal_in_the_midst_of_a_query_gives_no_wrong_name(
    read, on_device, noise, noise_map, monkeypatch
):
    plain, removed = getattr(Store, read), []

    def remove_then_read(*arguments, **options):
        if not removed:
            removed.append(mroi.remove_places(noise_map, [f"a/{n}.png" for n in range(100)]))
        return plain(*arguments, **options)

    monkeypatch.setattr(Store, read, remove_then_read)
    names = ["a/5.png", "a/100.png", "b/299.png"]
    with mroi.PlaceMap.open(noise_map, devices=jax.devices()[:1] if on_device else None) as places:
        gone, *kept = (best for _, (best,) in places.query([noise / name for name in names]))
    assert removed == [100]
    assert gone.score < 0.5
    assert [(match.place, match.score) for match in kept] == [(name, 1) for name in names[1:]]


@pytest.fixture
def as_two_processes(monkeypatch):
    """Runs a call in two threads whose collectives meet, and must come from the same line."""
    barrier, told = threading.Barrier(2, timeout=120), {}

    def gather(_, array):
        caller = sys._getframe(2)
        told[threading.get_ident()] = (caller.f_code, caller.f_lineno), array
        barrier.wait()
        (line, first), (other_line, second) = told.values()
        barrier.wait()
        assert line == other_line
        return np.stack([first, second])

    def run(call, *arguments):
        with ThreadPoolExecutor(2) as pool:
            return list(pool.map(call, arguments))

    monkeypatch.setattr(Job, "has_several_processes", True)
    monkeypatch.setattr(Job, "gather_arrays", gather)
    return run


@pytest.mark.parametrize("room", [0, 2**30])
@pytest.mark.parametrize("read", ["count", "dealt_codes", "labels"])
def test_the_processes_of_a_job_stay_in_step_when_a_removal_overtakes_one(
    read, room, as_two_processes, noise, noise_map, monkeypatch
):
    monkeypatch.setattr(table, "_BYTES_ON_A_CPU", room)
    plain, once = getattr(Store, read), threading.Lock()

    def remove_then_read(*arguments, **options):
        if once.acquire(blocking=False):
            mroi.remove_places(noise_map, "a")
        return plain(*arguments, **options)

    def answer(path):
        with mroi.PlaceMap.open(path, devices=jax.devices()[:1]) as places:
            if read == "count":
                require_same_map(places._job, places._store)
            return places.localize(noise / "b" / "299.png")[0].place

    monkeypatch.setattr(Store, read, remove_then_read)
    assert as_two_processes(answer, noise_map, noise_map) == ["b/299.png"] * 2
    assert once.locked()


def test_processes_with_different_maps_are_refused(as_two_processes, noise):
    def check(name):
        with contextlib.closing(Store(noise / name)) as store:
            require_same_map(Job.on(jax.devices()[:1]), store)

    with pytest.raises(mroi.MroiError, match="different sources, maps"):
        as_two_processes(check, "a.mroi", "b.mroi")


def test_a_camera_is_followed_across_removals_until_no_place_is_left(noise, noise_places):
    camera = noise_places.sequence()
    for frame in range(290, 298):
        assert camera.localize(noise / "b" / f"{frame}.png")[0].place == f"b/{frame}.png"
        if frame in (292, 295):
            noise_places.remove("a" if frame == 292 else ["b/1.png", "b/2.png"])
    assert noise_places.remove("b/") == 298
    assert camera.localize(noise / "b" / "298.png") == []
    assert noise_places.localize(noise / "b" / "298.png") == []


def test_seqslam_answers_every_frame_across_a_removal(street, tmp_path):
    with mroi.PlaceMap.create(tmp_path / "map", mroi.load_extractor("seqslam")) as places:
        places.add([street / "night", street / "day"])
        answers = places.query(street / "day")
        found = [next(answers), next(answers)]
        places.remove("night")
        assert [(name, best.place) for name, (best,) in [*found, *answers]] == [
            (f"day/{n}.jpg",) * 2 for n in range(12)
        ]


def test_a_maps_own_queries_stop_at_a_removal(noise_places):
    answers = noise_places.query_own()
    next(answers)
    noise_places.remove("a/20.png")
    with pytest.raises(mroi.MroiError, match="lost places"):
        list(answers)


def test_traverses_keep_the_order_that_ground_truth_by_index_needs(noise, noise_map, tmp_path):
    mroi.remove_places(noise_map, "a/0.png")
    mroi.merge_maps(tmp_path / "merged", noise_map)
    pairs = np.zeros((599, 1), bool)
    pairs[299 + 7] = True
    np.savez(tmp_path / "truth.npz", GThard=pairs)
    for path in (noise_map, tmp_path / "merged"):
        with mroi.PlaceMap.open(path) as places:
            assert places.places()[0].traverse == "b"
            result = mroi.evaluate(
                places, noise / "b" / "7.png", ground_truth=tmp_path / "truth.npz"
            )
        assert result.recall_percent[1] == 100


def test_an_unknown_name_removes_nothing(noise_map):
    before = noise_map.read_bytes()
    for name, cure in (("a/7", r"did you mean a/7\.png"), ("c", "as `query`")):
        with pytest.raises(mroi.MroiError, match=f"nothing was removed.*{cure}"):
            mroi.remove_places(noise_map, ["b", name])
    assert noise_map.read_bytes() == before


def test_a_repeated_removal_spares_the_traverse_of_the_same_name(noise_places):
    for _ in range(2):
        noise_places.add_image(np.zeros((32, 64, 3), np.uint8), "a")
        assert [noise_places.remove("a") for _ in range(2)] == [1, 0]
    assert noise_places.remove("a/") == 300


def test_a_name_must_be_text_and_is_escaped_as_a_files_is(noise_places):
    frame = np.zeros((32, 64, 3), np.uint8)
    for name in (None, 7, "", "\ud800"):
        with pytest.raises(mroi.MroiError, match="must be text"):
            noise_places.add_image(frame, name)
        with pytest.raises(mroi.MroiError, match="must be text"):
            noise_places.remove(name)
    noise_places.add_image(frame, "x\udcff")
    assert noise_places.places()[-1].name == r"x\xff"
    assert noise_places.remove("x\udcff") == 1


def test_a_place_is_removed_by_its_name_as_the_csv_has_it(noise_places):
    frame = np.zeros((32, 64, 3), np.uint8)
    for name in ("@1@2@.jpg", "007", "./007"):
        noise_places.add_image(frame, name)
    assert noise_places.remove(["./@1@2@.jpg", "./007"]) == 2
    assert noise_places.places()[-1].name == "007"


@pytest.mark.parametrize("edit", ["add", "remove"])
def test_a_merge_into_one_of_its_maps_undoes_no_edit_made_meanwhile(
    edit, noise, tmp_path, monkeypatch
):
    path, move = shutil.copy(noise / "a.mroi", tmp_path), drafts.move_database

    def edit_then_move(*arguments):
        with mroi.PlaceMap.open(path) as places:
            places.add(noise / "b" / "0.png") if edit == "add" else places.remove("a/0.png")
        move(*arguments)

    with monkeypatch.context() as patched:
        patched.setattr(drafts, "move_database", edit_then_move)
        with pytest.raises(mroi.MroiError, match="edited meanwhile"):
            mroi.merge_maps(path, [path, noise / "b.mroi"], overwrite=True)
    mroi.merge_maps(path, [path, noise / "b.mroi"], overwrite=True)
    assert len(kills.contents(tmp_path / "a.mroi")) == (601 if edit == "add" else 599)
    assert [x.name for x in tmp_path.iterdir()] == ["a.mroi"]


def test_a_merged_walk_from_memory_keeps_its_order_after_removals(tmp_path):
    extractor, frame = mroi.load_extractor(kills.RECIPE), np.zeros((32, 64, 3), np.uint8)
    for name, numbers, gone in (("early", range(5), 2), ("late", range(4, 10), 5)):
        with mroi.PlaceMap.create(tmp_path / name, extractor) as places:
            for number in numbers:
                places.add_image(frame, f"walk/{number}")
            places.remove(f"walk/{gone}")
    mroi.merge_maps(tmp_path / "both", [tmp_path / "early", tmp_path / "late"])
    frames = {name: x.place.frame for name, x in kills.contents(tmp_path / "both").items()}
    assert frames == {f"walk/{n}": n - (n > 5) for n in (0, 1, 3, 4, 6, 7, 8, 9)}


def test_a_clash_in_a_merge_offers_a_prefix(noise, tmp_path):
    (namesake := tmp_path / "elsewhere" / "a").mkdir(parents=True)
    shutil.copy(noise / "b" / "0.png", namesake)
    mroi.build_map(tmp_path / "other", namesake, kills.RECIPE)
    out, maps = tmp_path / "out", [noise / "a.mroi", tmp_path / "other"]
    with pytest.raises(mroi.MroiError, match=r"a/0\.png.*--prefix"):
        mroi.merge_maps(out, maps)
    assert not out.exists()
    mroi.merge_maps(out, maps, prefixes=["x/"])
    with mroi.PlaceMap.open(shutil.copy(maps[0], tmp_path)) as added:
        added.add(namesake, prefix="x/")
    assert kills.contents(out) == kills.contents(tmp_path / "a.mroi")
    with pytest.raises(mroi.MroiError, match="--overwrite"):
        mroi.merge_maps(out, maps[0])


def test_maps_from_machines_that_round_differently_merge_and_match(
    other_machines_extractor, day_map, street, tmp_path
):
    with mroi.PlaceMap.create(other := tmp_path / "other", other_machines_extractor) as places:
        places.add(street / "night")
    mroi.merge_maps(merged := tmp_path / "merged", [day_map, other])
    mroi.build_map(built := tmp_path / "built", street / "night")

    def own_scores(path, precision):
        with mroi.PlaceMap.open(path, precision=precision) as places:
            answers = dict(places.query(street / "night"))
        assert all(best.place == name for name, (best,) in answers.items())
        return np.mean([best.score for (best,) in answers.values()])

    other_precision = "float32" if operand_dtype("auto") == jnp.bfloat16 else "bfloat16"
    assert own_scores(built, other_precision) <= own_scores(merged, "auto") < 1


def test_a_merge_stops_if_a_map_loses_places_but_not_if_it_gains_some(
    noise, noise_places, tmp_path, monkeypatch
):
    path, plan = noise_places._store.path, merging._plan
    edits = [
        lambda: noise_places.remove("a/0.png"),
        lambda: noise_places.add(noise / "a" / "0.png"),
    ]
    monkeypatch.setattr(merging, "_plan", lambda maps: (edits.pop()(), plan(maps))[1])
    mroi.merge_maps(tmp_path / "merged", path)
    assert kills.contents(tmp_path / "merged") == kills.contents(noise / "both.mroi")
    with pytest.raises(mroi.MroiError, match="lost places meanwhile"):
        mroi.merge_maps(tmp_path / "merged", path, overwrite=True)


def test_a_merge_of_maps_that_conflict_is_refused_by_name(extractor, day_map, tmp_path):
    header, other = Header.of(extractor), tmp_path / "other"
    projection, bias = header.parameters["projection"], header.parameters["position_bias"]
    others = {name: x for name, x in header.parameters.items() if name != "projection"}
    changes = {
        "seed": {"recipe": mroi.get_recipe(seed=1)},
        "weights": {"weights_digest": "0" * 64},
        "projection": {"parameters": others},
        "projection,": {"parameters": header.parameters | {"projection": projection[::-1]}},
        "projection, so": {"drawn_digest": "0" * 64},
        "position bias": {"parameters": header.parameters | {"position_bias": -bias}},
        "heads": {"parameters": header.parameters | {"heads": -header.parameters["heads"]}},
        "unfinished": {},
    }
    for cause, change in changes.items():
        create_database(other, dataclasses.replace(header, **change), finished=bool(change))
        with pytest.raises(mroi.MroiError, match=f"(differ in|is) {cause}"):
            mroi.merge_maps(tmp_path / "out", [day_map, other])
    frame = np.zeros((20, 30, 3), np.uint8)
    with (
        mroi.PlaceMap.open(day_map) as ours,
        mroi.PlaceMap.create(other, extractor, overwrite=True) as theirs,
    ):
        ours.add_image(frame, "here", position=mroi.Local(1, 2))
        theirs.add_image(frame, "there", position=mroi.Geographic(1, 2))
    with pytest.raises(mroi.MroiError, match="coordinate frames"):
        mroi.merge_maps(tmp_path / "out", [day_map, other])
    assert sorted(path.name for path in tmp_path.iterdir()) == ["day.mroi", "other"]
