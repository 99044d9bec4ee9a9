"""Old maps, damaged ones, and those from strangers."""

import contextlib
import dataclasses
import json
import shutil
import sqlite3
from pathlib import Path

import numpy as np
import pooch
import pytest

import mroi_jax as mroi
from experiments import kills
from mroi_jax.mapfile.database import create_database
from mroi_jax.mapfile.header import Header
from mroi_jax.mapfile.places import PlaceRow
from mroi_jax.mapfile.store import Store

RECKON = "; UPDATE places SET checksum = reckon(id, name, digest, traverse, frame, time, position)"


def execute(path, script):
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.create_function("reckon", 7, lambda *row: PlaceRow(*row).checksum())
        database.executescript(script)


def test_the_map_of_format_1_opens_answers_and_takes_edits(street, tmp_path):
    """Never make this file again: it stands for the maps that users have."""
    path = shutil.copy(Path(__file__).with_name("format_1.mroi"), tmp_path)
    mroi.check_map(path)
    with mroi.PlaceMap.open(path) as places:
        assert [(x.name, x.frame) for x in places.places()] == [(f"day/{n}", n) for n in range(6)]
        (match,) = places.localize(street / "night" / "4.jpg")
        assert (match.place, match.position) == ("day/4", mroi.Local(40, 0))
        assert places.add(street / "night" / "4.jpg").added == places.remove("day/0") == 1
    mroi.check_map(path)


def test_a_flipped_bit_in_a_code_is_detected_and_not_matched(day_map, street, tmp_path):
    entry, whole = kills.contents(day_map)["day/3.jpg"], day_map.read_bytes()
    for codes, cause in ((entry.code, "global codes"), (entry.record, "landmarks of place 3")):
        # Some builds of SQLite leave stale copies in free space, so every copy is damaged.
        piece = next(piece for n in (8, 108) if (piece := codes[n : n + 32]) in whole)
        day_map.write_bytes(whole.replace(piece, bytes([piece[0] ^ 4]) + piece[1:]))
        message = f"damaged .*{cause} .*fail their checksum"
        with mroi.PlaceMap.open(day_map) as places, pytest.raises(mroi.MroiError, match=message):
            places.localize(street / "day" / "3.jpg")
        with pytest.raises(mroi.MroiError, match=message):
            mroi.check_map(day_map)
        with pytest.raises(mroi.MroiError, match=message):
            mroi.merge_maps(tmp_path / cause, day_map)


@pytest.mark.parametrize(
    "change",
    [
        "name = 'b/2999.png'",
        """position = '{"x": 9007.0, "y": 0.0, "z": 0.0}'""",
        "frame = 1000",
        "time = '2000'",
        "digest = zeroblob(32)",
    ],
)
def test_a_damaged_place_is_no_answer_and_no_edit_hides_it(change, noise, noise_map, tmp_path):
    execute(noise_map, f"UPDATE places SET {change} WHERE id = 599")
    with mroi.PlaceMap.open(noise_map) as places, contextlib.closing(Store(noise_map)) as store:
        assert places.localize(noise / "a" / "3.png")[0].place == "a/3.png"
        for use in (
            lambda: places.localize(noise / "b" / "299.png"),
            lambda: places.remove("a/0.png"),
            lambda: store.move({x: mroi.Local(1, 2) for x in ("b/299.png", "b/2999.png")}),
            lambda: mroi.merge_maps(tmp_path / "merged", noise_map),
            lambda: mroi.check_map(noise_map),
        ):
            with pytest.raises(mroi.MroiError, match=r"damaged .*place 599 fails its checksum"):
                use()


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("UPDATE places SET name = 'other' WHERE id = 3" + RECKON, "do not belong together"),
        ("INSERT INTO scenes VALUES (1, 3)", "do not belong together"),
        ("DELETE FROM places WHERE id = 599", "landmarks of no place"),
        ("DELETE FROM places WHERE id = 3", "miscounted"),
        ("DELETE FROM global_codes WHERE chunk = 1", "not one a place"),
        ("UPDATE places SET frame = 'late' WHERE id = 3", "wrong type"),
        ("UPDATE places SET position = '[1, 2]' WHERE id = 3" + RECKON, "position cannot be read"),
        (
            """UPDATE places SET position = '{"x": 1.0, "y": 0.0, "z": 0.0}' WHERE id = 3"""
            + RECKON,
            "not those of their positions",
        ),
        ("INSERT INTO points VALUES (0, 0, zeroblob(6144))", "points from place 0 fail"),
        ("UPDATE places SET id = 1 << 40 WHERE id = 3", "too small"),
        ("UPDATE header SET weights_digest = 'x'", "header fails"),
        ("DELETE FROM state", "state cannot be read"),
        ("CREATE TRIGGER t AFTER INSERT ON places BEGIN DELETE FROM places; END", "tables"),
        ("DROP TABLE state; CREATE VIEW state AS SELECT 1 AS finished", "tables"),
    ],
)
def test_the_check_names_what_is_wrong(noise_map, script, cause):
    execute(noise_map, script)
    with pytest.raises(mroi.MroiError, match=f"damaged .*{cause}"):
        mroi.check_map(noise_map)


def test_random_damage_gives_our_error_or_the_right_answer(noise, tmp_path):
    random, whole = np.random.default_rng(0), np.fromfile(noise / "a.mroi", np.uint8)
    outcomes = set()
    for trial in range(32):
        damaged = whole.copy()
        damaged[random.integers(len(whole), size=3)] ^= np.uint8(1 << trial % 8)
        damaged.tofile(path := tmp_path / str(trial))
        try:
            with mroi.PlaceMap.open(path) as places:
                outcomes.add(places.sequence().localize(noise / "a" / "9.png")[0].place)
        except mroi.MroiError:
            outcomes.add("refused")
            with pytest.raises(mroi.MroiError):
                mroi.check_map(path)
    assert outcomes == {"refused", "a/9.png"}


@pytest.mark.parametrize(
    "settings",
    [
        {"shortlist": 10**9},
        {"shortlist": 1.5},
        {"global_grids": [[10**4, 10**4]]},
        {"image_size": [10**5, 10**5]},
        {"other_sizes": [[154, 280]] * 1000},
        {"seed": -1},
        {"layers": [7]},
        {"network": "os.system"},
        {"command": "true"},
    ],
)
def test_a_strangers_settings_are_bounded(settings, extractor, tmp_path, monkeypatch):
    text = json.dumps(json.loads(extractor.recipe.to_json()) | settings)
    monkeypatch.setattr(mroi.Recipe, "to_json", lambda _: text)
    create_database(tmp_path / "map", Header.of(extractor), finished=True)
    with pytest.raises(mroi.MroiError, match="damaged"):
        mroi.PlaceMap.open(tmp_path / "map")


def test_a_strangers_models_are_checked_and_start_no_download(extractor, tmp_path, monkeypatch):
    monkeypatch.setattr(
        pooch, "HTTPDownloader", lambda *_, **__: pytest.fail("it started a download")
    )
    header, address = Header.of(extractor), "https://weights.invalid/alexnet.caffemodel"
    arrays = [np.zeros((1, 1), np.float32)] * 3
    kinds = mroi.SceneClassifier(("in",), "alexnet", "pool5", (227, 227), "0", address, *arrays)
    elsewhere = {"weights_location": address, "weights_digest": "0"}
    for change, cause in (
        (elsewhere, "no weights at"),
        (elsewhere | {"recipe": mroi.get_recipe("lsh-conv3"), "parameters": {}}, "no weights at"),
        ({"scene_classifier": kinds}, "no weights at"),
        ({"scene_classifier": kinds.replace(image_size=(10**5, 10**5))}, "damaged"),
        ({"scene_classifier": kinds.replace(network="os.system")}, "damaged"),
    ):
        create_database(tmp_path / "map", dataclasses.replace(header, **change), finished=True)
        with pytest.raises(mroi.MroiError, match=cause):
            mroi.PlaceMap.open(tmp_path / "map")
