"""`eval` with headings and errors in metres, and on a route that time orders."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import mroi_jax
from experiments import kills
from mroi_jax.report.plan import in_route_order
from tests.evaluation.test_truth_files import save_lists
from tests.report.pages import Page


def build(*sources, **options):
    """Its recipe has no network, and finds a copy of an image."""
    mroi_jax.build_map("m.mroi", sources, kills.RECIPE, **options)


@pytest.fixture
def posed(mroi, street):
    """Queries lie 1 to 4 m from their places, and the last one faces the other way."""
    for folder, step, headings in (("map", 0, [350] * 4), ("new", 1, [20, 20, 20, 170])):
        Path(folder).mkdir()
        for n in range(4):
            shutil.copy(street / "day" / f"{n}.jpg", folder)
        rows = [f"{n}.jpg,{500 + 100 * n},{step * (n + 1)},{x}" for n, x in enumerate(headings)]
        Path(f"{folder}.csv").write_text("\n".join(["name,x,y,heading", *rows]))
    build("map", positions="map.csv")


@pytest.mark.usefixtures("posed")
def test_each_query_gets_a_row_with_its_verdict_and_error(mroi):
    command = ("eval", "m.mroi", "new", "--positions=new.csv", "--angle=40")
    lines = mroi(*command, "--output=a.csv")[1].splitlines()
    assert lines[0].startswith("Recall@1:   75.0%")
    assert lines[6].startswith("Median error: 2.50 m over the best matches of 4 queries")
    assert lines[7] == "Queries: 4 (a place is right within 25 m and 40° of the query)"
    rows = list(csv.DictReader(Path("a.csv").read_text().splitlines()))
    assert [(x["verdict"], float(x["error_metres"])) for x in rows[2:]] == [
        ("right", 3),
        ("wrong", 4),
    ]
    mroi(*command, "--output=a.jsonl")
    last = json.loads(Path("a.jsonl").read_text().splitlines()[-1])
    assert last.keys() == rows[0].keys()
    assert (last["place"], last["error_metres"], last["right_place"]) == ("map/3.jpg", 4, None)


@pytest.mark.usefixtures("posed")
def test_a_search_near_each_query_is_noted_and_may_find_nothing():
    with mroi_jax.PlaceMap.open("m.mroi") as places:
        result = mroi_jax.evaluate(places, "new", positions="new.csv", within=2.5)
    assert [outcome.error_metres for outcome in result.outcomes] == [1, 2, None, None]
    assert "within 2.5 m of a query's own position" in result.notes[-1]


@pytest.mark.slow
@pytest.mark.usefixtures("posed")
@pytest.mark.parametrize("command", ["eval", "query"])
def test_the_report_gives_the_errors(mroi, command):
    assert mroi(command, "m.mroi", "new", "--positions=new.csv", "--report=r.html")[0] == 0
    page = Page(Path("r.html"))
    assert "Median error, all 2.50 m of 4 best matches" in page.text
    assert all(f"error {metres}.00 m" in page.text for metres in (1, 2, 3, 4))
    assert len(page.images("Error along the queries")) == 1


@pytest.mark.usefixtures("posed")
def test_headings_that_were_placed_away_are_missed(mroi):
    Path("plain.csv").write_text("name,x,y\n" + "".join(f"{n}.jpg,500,0\n" for n in range(4)))
    mroi("add", "m.mroi", "map", "--positions=plain.csv")
    status, _, (line,) = mroi("eval", "m.mroi", "new", "--positions=new.csv", "--angle=40")
    assert (status, "4 of 4 places have none" in line) == (1, True)


@pytest.mark.parametrize(
    ("output", "message"),
    [("a.json", "with .csv or .jsonl"), ("gt.csv", "replace the ground truth")],
)
def test_a_wrong_output_stops_before_the_map_is_opened(mroi, output, message):
    Path("gt.csv").write_text("1.jpg,1.jpg")
    status, _, (line,) = mroi("eval", "none", "none", "--ground_truth=gt.csv", "--output", output)
    assert (status, message in line) == (1, True)


IN_TIME = [f"DSC_{n:04}" for n in (9997, 9998, 9999, 1, 2, 3)]


@pytest.fixture
def wrapped(mroi, data):
    """`walk` has a counter that wraps. `plain` has its photos in natural order, without times."""
    shutil.copytree(data.parent / "inputs" / "counter_wrap" / "walk", "walk")
    Path("plain").mkdir()
    for index, name in enumerate(sorted(IN_TIME)):
        Image.open(f"walk/{name}.JPG").save(f"plain/{index}.png")


@pytest.mark.usefixtures("wrapped")
@pytest.mark.parametrize("sides", [("walk", "plain"), ("plain", "walk")])
def test_indices_keep_natural_order_where_time_orders_the_route(sides):
    build(sides[0])
    np.savez("hard.npz", GThard=np.eye(6, dtype=bool))
    points = [[100 * n, 0] for n in range(6)]
    np.savez("utm.npz", utmQ=points, utmDb=points, posDistThr=25)
    with mroi_jax.PlaceMap.open("m.mroi") as places:
        for truth in ("hard.npz", "utm.npz", save_lists([[n] for n in range(6)])):
            result = mroi_jax.evaluate(places, sides[1], ground_truth=truth)
            assert [outcome.verdict for outcome in result.outcomes] == ["right"] * 6


@pytest.mark.usefixtures("wrapped")
def test_a_tolerance_goes_by_the_name_while_a_sequence_goes_by_the_clock(mroi):
    build("walk", every_nth=2)
    mroi("eval", "m.mroi", "walk", "--tolerance=0", "--sequence", "--output=a.csv")
    rows = list(csv.DictReader(Path("a.csv").read_text().splitlines()))
    assert [Path(row["query"]).stem for row in rows] == IN_TIME
    assert [Path(row["right_place"]).stem for row in rows] == [
        "" if n % 2 else name for n, name in enumerate(IN_TIME)
    ]


@pytest.mark.usefixtures("wrapped")
def test_a_merge_fits_frames_in_by_time():
    for name in IN_TIME[1::2]:
        shutil.move(f"walk/{name}.JPG", ".")
    mroi_jax.build_map("half.mroi", "walk", kills.RECIPE)
    for name in IN_TIME[1::2]:
        shutil.move(f"{name}.JPG", "walk")
    build("walk")
    mroi_jax.merge_maps("both.mroi", ["half.mroi", "m.mroi"])
    with mroi_jax.PlaceMap.open("both.mroi") as merged:
        assert [Path(x.name).stem for x in in_route_order(merged.places())] == IN_TIME
