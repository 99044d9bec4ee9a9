"""Maps and a checkpoint that the first release made. Never make `release_1` again."""

import contextlib
import json
import multiprocessing
import os
import shutil
import sqlite3
from pathlib import Path

import pytest

import mroi_jax as mroi
from experiments import kills
from mroi_jax.mapfile import database
from mroi_jax.mapfile.store import Store

RELEASE_1 = Path(__file__).with_name("release_1")
ANSWERS = json.loads((RELEASE_1 / "answers.json").read_text())


@pytest.fixture
def old(tmp_path):
    return Path(shutil.copytree(RELEASE_1, tmp_path / "old"))


def format_of(path):
    with contextlib.closing(Store(path)) as store:
        return store.format_version()


@pytest.mark.parametrize("method", ANSWERS)
def test_it_answers_as_it_did_read_only_and_again_after_an_edit(method, old, monkeypatch):
    path, weights = old / f"{method}.mroi", None if method == "seqslam" else old / "checkpoint"
    names, scores = zip(*ANSWERS[method], strict=True)

    def check(places):
        found = {x.place: x.score for x in places.localize(old / "day" / "2.jpg", top_k=6)}
        assert next(iter(found)) == names[0]
        assert [found[name] for name in names] == pytest.approx(scores, abs=0.02)

    with monkeypatch.context() as patched:
        patched.setattr(database, "_uri", lambda path, _: f"{path.as_uri()}?mode=ro")
        before = kills.contents(path)
        with mroi.PlaceMap.open(path, weights=weights, precision="float32") as places:
            check(places)
    assert format_of(path) == 1
    with mroi.PlaceMap.open(path, places.extractor) as places:
        assert places.add(old / "day" / "0.jpg").added == places.remove("0.jpg") == 1
    assert (format_of(path), kills.contents(path)) == (2, before)
    with mroi.PlaceMap.open(path, weights=weights, precision="float32") as places:
        check(places)


def test_a_map_opens_whichever_way_its_projection_was_rounded(old):
    """The first release made this one beside ml_dtypes 0.7, and `hashed_boxes` beside 0.6."""
    path, scores = old / "rounded_directly.mroi", dict(ANSWERS["hashed_boxes"])
    with mroi.PlaceMap.open(path, weights=old / "checkpoint", precision="float32") as places:
        found = {x.place: x.score for x in places.localize(old / "day" / "2.jpg", top_k=6)}
    assert {name: found[name] for name in scores} == pytest.approx(scores, abs=0.02)
    mroi.PlaceMap.open(path, places.extractor).close()
    other = {"projection": [-block for block in places.extractor.parameters["projection"]]}
    with pytest.raises(mroi.MroiError, match="differ in projection"):
        mroi.PlaceMap.open(path, places.extractor.replace(parameters=other))


def test_its_images_are_found_beside_it_and_new_ones_continue_their_traverse(old):
    shutil.copy(old / "day" / "0.jpg", old / "day" / "6.jpg")
    with mroi.PlaceMap.open(old / "seqslam.mroi") as places:
        assert {place.folder for place in places.places()} == {old / "day"}
        places.add(old / "day", first_frame=6)
        assert {(x.source.label, x.source.places) for x in places.places()} == {("day", 7)}


def test_a_reader_carries_on_while_another_program_upgrades_the_map(old):
    with mroi.PlaceMap.open(old / "seqslam.mroi") as reader:
        mroi.remove_places(old / "seqslam.mroi", "day/0.jpg")
        assert len(reader.places()) == 5
        assert reader.localize(old / "day" / "2.jpg")[0].place == "day/2.jpg"


def test_it_merges_with_a_map_of_today(old, street):
    mroi.build_map(old / "new.mroi", street / "night", "seqslam")
    merged = mroi.merge_maps(old / "both.mroi", [old / "seqslam.mroi", old / "new.mroi"])
    assert (merged.added, format_of(old / "seqslam.mroi")) == (18, 1)


def edit_until_killed(path, statements):
    """Dies before that statement of the first edit. A tiny cache puts its pages in the file."""
    store = Store(path)
    store._connection.executescript("PRAGMA cache_size = 1; PRAGMA cache_spill = 1")
    left = iter(range(statements))
    store._connection.set_trace_callback(lambda _: next(left, None) is None and os._exit(9))
    store.move({"day/0.jpg": mroi.Local(1, 2)})


def test_a_kill_at_any_statement_of_the_upgrade_loses_nothing(tmp_path):
    context = multiprocessing.get_context("forkserver")  # JAX's threads survive no plain fork.
    context.set_forkserver_preload([__name__, kills.__name__])
    path, source = tmp_path / "map.mroi", Path(__file__).with_name("format_1.mroi")
    expected, torn = kills.contents(Path(shutil.copy(source, tmp_path / "whole.mroi"))), 0
    for statements in range(0, 100, 3):
        shutil.copy(source, path)
        process = context.Process(target=edit_until_killed, args=(path, statements))
        process.start()
        process.join()
        torn += process.exitcode == 9 and path.read_bytes() != source.read_bytes()
        assert kills.contents(path) == expected
        assert format_of(path) == (1 if process.exitcode else 2)
        if not process.exitcode:
            break
    assert (process.exitcode, torn > 3) == (0, True)
    with contextlib.closing(sqlite3.connect(path)) as upgraded:
        assert upgraded.execute("SELECT COUNT(*) FROM parameters").fetchone() == (2,)
