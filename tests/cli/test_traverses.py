"""Traverses that share a name, and images that move."""

import csv
import json
import shutil
import sqlite3
from pathlib import Path

import pytest

from mroi_jax import PlaceMap
from mroi_jax.report.photos import place_photos
from tests.sources.clips import write_clip

QUICK = ("--recipe", "seqslam")


@pytest.fixture
def fill(street, tmp_path):
    def fill(folder, numbers, light="day"):
        (tmp_path / folder).mkdir(parents=True, exist_ok=True)
        for number in numbers:
            shutil.copy(street / light / f"{number}.jpg", tmp_path / folder)
        return tmp_path / folder

    return fill


def traverses(mroi, path="m.mroi"):
    listed = json.loads(mroi("info", path, "--json")[1])["traverses"]
    return {x["name"]: (x["places"], [Path(folder) for folder in x["paths"]]) for x in listed}


def pictured(path):
    with PlaceMap.open(path) as places:
        return len(place_photos(places.places()))


def test_namesakes_are_told_apart_and_an_ambiguous_name_removes_nothing(mroi, fill):
    monday, tuesday = fill("monday/images", range(4)), fill("tuesday/images", range(4, 9))
    mroi("build", "m.mroi", monday, tuesday, *QUICK)
    assert traverses(mroi) == {"monday/images": (4, [monday]), "tuesday/images": (5, [tuesday])}
    rows = csv.DictReader(mroi("query", "m.mroi", monday / "1.jpg", tuesday / "7.jpg")[1].split())
    assert [row["traverse"] for row in rows] == ["monday/images", "tuesday/images"]

    status, _, (line,) = mroi("remove", "m.mroi", "images")
    assert (status, "monday/images or tuesday/images" in line) == (1, True)
    assert mroi("remove", "m.mroi", "monday/images/")[2][0].startswith("Removed 4 places")
    assert "traverse" not in mroi("query", "m.mroi", tuesday / "7.jpg")[1]
    assert mroi("remove", "m.mroi", "tuesday/images")[2][0].startswith("Removed 5 places")


def test_namesakes_without_paths_can_still_be_removed_one_by_one(mroi, fill):
    mroi("build", "own.mroi", fill("a/images", range(4)), fill("b/images", range(4, 9)), *QUICK)
    mroi("merge", "m.mroi", "own.mroi", "--without_paths")
    first, _ = traverses(mroi)
    assert mroi("remove", "m.mroi", first)[0] == 0
    assert traverses(mroi) == {"images": (5, [])}


def test_a_partial_copy_adds_its_new_images_and_displaces_no_folder(mroi, fill):
    whole, copy = fill("walk", range(8)), fill("copy/walk", range(2, 10))
    mroi("build", "m.mroi", whole, *QUICK)
    mroi("add", "m.mroi", copy)
    assert traverses(mroi) == {"walk": (10, [whole, copy])}
    assert pictured("m.mroi") == 10
    status, pairs, _ = mroi("pairs", "m.mroi", fill("night", [3], "night"))
    assert status == 0
    assert {"walk/0.jpg", "walk/5.jpg", "copy/walk/9.jpg"} <= set(pairs.split())
    shutil.rmtree(copy)
    assert pictured("m.mroi") == 8


@pytest.mark.parametrize("moves", ["map", "both"])
def test_the_images_are_found_when_the_map_moves_alone_or_with_them(moves, mroi, fill, tmp_path):
    write_clip(fill("project/photos/walk", range(4)).parent / "clip.mp4")
    sources = ("project/photos/walk", "project/photos/clip.mp4", "--last_frame=3")
    mroi("build", "project/m.mroi", *sources, *QUICK)
    if moves == "both":
        (tmp_path / "project").rename("moved")
    else:  # It lands beside other images of the same names.
        fill("moved/photos/walk", range(4), "night")
        (tmp_path / "project/m.mroi").rename("moved/m.mroi")
    assert pictured("moved/m.mroi") == 8
    mroi("merge", "copy.mroi", "moved/m.mroi")
    assert pictured("copy.mroi") == 8


def test_a_folder_that_moved_with_its_map_goes_on_but_a_neighbour_does_not(mroi, fill, tmp_path):
    mroi("build", "a/m.mroi", fill("a/walk", range(4)), *QUICK)
    (tmp_path / "a").rename("b")
    mroi("add", "b/m.mroi", fill("b/walk", range(8)), "--first_frame=4")
    assert traverses(mroi, "b/m.mroi") == {"walk": (8, [tmp_path / "b/walk"])}
    shutil.copy("b/m.mroi", fill("c/walk", range(8, 12)).parent)
    mroi("add", "c/m.mroi", "c/walk")
    assert list(traverses(mroi, "c/m.mroi")) == ["b/walk", "c/walk"]


def test_other_photos_with_the_same_names_are_not_taken_for_the_moved_ones(mroi, fill, tmp_path):
    mroi("build", "a/m.mroi", fill("a/walk", range(4)), *QUICK)
    shutil.copy("a/m.mroi", fill("b/walk", range(4), "night").parent)
    shutil.rmtree("a")
    assert traverses(mroi, "b/m.mroi") == {"walk": (4, [tmp_path / "a/walk"])}


def test_repoint_finds_renamed_folders_by_their_content(mroi, fill, tmp_path):
    mroi("build", "m.mroi", fill("day", range(4)), fill("night", range(4), "night"), *QUICK)
    (tmp_path / "disk").mkdir()
    (tmp_path / "day").rename("disk/first")
    (tmp_path / "night").rename("disk/second")
    assert pictured("m.mroi") == 0
    assert "mroi repoint" in mroi("pairs", "m.mroi", "disk/first/0.jpg")[2][0]
    status, _, (line,) = mroi("repoint", "m.mroi", fill("other", range(6, 9)))
    assert (status, "not changed" in line) == (1, True)
    assert mroi("repoint", "m.mroi", "disk")[2][0] == f"day: 4 of 4 in {tmp_path / 'disk/first'}"
    assert traverses(mroi)["night"] == (4, [tmp_path / "disk/second"])
    assert pictured("m.mroi") == 8


def test_a_shared_map_holds_no_path_and_its_shares_still_merge(mroi, fill, weights_folder):
    secret = fill("secret/walk", range(8))
    weights = shutil.copytree(weights_folder, secret.with_name("weights"))
    for name, share in (("a", "--last_frame=3"), ("b", "--first_frame=4")):
        mroi("build", "own.mroi", secret, share, "--weights", weights, "--overwrite")
        assert str(weights) in mroi("info", "own.mroi")[1]
        mroi("merge", name, "own.mroi", "--without_paths")
        assert b"secret" not in Path(name).read_bytes()
    mroi("merge", "m.mroi", "b", "a")
    assert traverses(mroi) == {"walk": (8, [])}
    assert ",walk/5.jpg," in mroi("query", "m.mroi", secret / "5.jpg")[1]
    mroi("repoint", "m.mroi", secret)
    assert pictured("m.mroi") == 8


def test_a_map_works_where_sqlite_has_no_iif(mroi, fill, monkeypatch):
    connect = sqlite3.connect

    def before_3_32(*arguments, **options):
        database = connect(*arguments, **options)
        database.set_authorizer(lambda _, __, function, *___: int(str(function).lower() == "iif"))
        return database

    monkeypatch.setattr(sqlite3, "connect", before_3_32)
    assert mroi("build", "m.mroi", fill("day", range(2)), "day/0.jpg", *QUICK)[0] == 0
    assert [places for places, _ in traverses(mroi).values()] == [2, 1]


def test_repoint_to_a_partial_copy_keeps_the_folder_that_has_the_rest(mroi, fill):
    whole, copy = fill("walk", range(6)), fill("disk/walk", range(2))
    mroi("build", "m.mroi", whole, *QUICK)
    assert mroi("repoint", "m.mroi", "disk")[2] == [f"walk: 2 of 6 in {copy}"]
    assert traverses(mroi) == {"walk": (6, [copy, whole])}
    mroi("repoint", "m.mroi", "disk", fill("rest", range(2, 6)))
    assert whole not in traverses(mroi)["walk"][1]
    assert pictured("m.mroi") == 6


def test_a_copy_whose_new_image_is_unreadable_leaves_no_empty_traverse(mroi, fill):
    mroi("build", "m.mroi", fill("walk", range(6)), *QUICK)
    (fill("copy/walk", [5]) / "6.jpg").write_text("cut off")
    mroi("add", "m.mroi", "copy/walk")
    assert list(traverses(mroi)) == ["walk"]


def test_a_traverse_in_two_folders_is_one_sequence_of_queries(mroi, fill):
    mroi("build", "one.mroi", fill("all/walk", range(12)), *QUICK)
    mroi("build", "two.mroi", fill("first/walk", range(6)), *QUICK)
    mroi("add", "two.mroi", "all/walk")
    with PlaceMap.open("one.mroi") as one, PlaceMap.open("two.mroi") as two:
        assert list(two.query_own(2)) == list(one.query_own(2))
