import csv
import io
import json
import re
import shlex
import shutil
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

import mroi_jax as library

ROOT = Path(__file__).parents[2]
DEGREES_A_FRAME = 4e-5  # 4.4 m.


@pytest.fixture
def walks(street, tmp_path):
    """The street as day.mp4 and night.mp4 at a frame a second, each with its track."""
    for name, day in (("day", 1), ("night", 2)):
        with av.open(tmp_path / f"{name}.mp4", "w") as video:
            video.metadata["creation_time"] = f"2026-05-0{day}T10:00:00Z"
            stream = video.add_stream("mpeg4", rate=1, width=640, height=360, bit_rate=10**6)
            for number in range(12):
                image = Image.open(street / name / f"{number}.jpg")
                video.mux(stream.encode(av.VideoFrame.from_image(image)))
            video.mux(stream.encode())
        points = "".join(
            f'<trkpt lat="{48 + second * DEGREES_A_FRAME}" lon="11">'
            f"<time>2026-05-0{day}T10:00:{second:02}Z</time></trkpt>"
            for second in (0, 6, 12)
        )
        (tmp_path / f"{name}.gpx").write_text(f"<gpx><trk><trkseg>{points}</trkseg></trk></gpx>")


def rows(text):
    return list(csv.DictReader(io.StringIO(text)))


@pytest.mark.usefixtures("walks")
def test_the_tutorial(mroi, tmp_path):
    page = (ROOT / "docs" / "tutorial.md").read_text(encoding="utf-8")
    for command in re.findall(r"^mroi (.*)", page, re.MULTILINE):
        status, output, messages = mroi(*shlex.split(command))
        assert status == 0, messages
    assert "Recall@1:  100.0%" in output
    answers = rows((tmp_path / "night.csv").read_text())
    assert [row["place"] for row in answers] == [f"day.mp4#{number}" for number in range(12)]
    latitudes = [float(row["latitude"]) for row in answers]
    np.testing.assert_allclose(latitudes, 48 + np.arange(12) * DEGREES_A_FRAME, atol=1e-7, rtol=0)
    features = json.loads((tmp_path / "night.geojson").read_text())["features"]
    assert features[5]["geometry"]["coordinates"] == pytest.approx([11, latitudes[5]], abs=1e-7)
    assert "day.mp4#" in (tmp_path / "night.html").read_text(encoding="utf-8")


@pytest.mark.usefixtures("walks")
@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("build new.mroi day.mp4 --positions night.gpx", "--clock_offset"),
        ("build new.mroi day.gpx.mp4", "does not exist"),
        ("loops day.mp4 --recipe seqslam", "later frames"),
        ("loops day.mp4 --output loops.geojson", "GeoJSON needs"),
        ("loops day.mp4 --false_accepts 5", "between 0 and 1"),
        ("pairs day.mp4", "--root"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(mroi, tmp_path, command, cause):
    before = set(tmp_path.iterdir())
    status, output, (message,) = mroi(*command.split())
    assert (bool(status), output, set(tmp_path.iterdir())) == (True, "", before)
    assert cause in message


def test_a_gopro_video_needs_no_track(mroi, data, tmp_path):
    video = data / "devices/gopro_max.mp4"
    status, _, messages = mroi(
        "build", "ride.mroi", video, "--every_metres", 2, "--recipe", "seqslam"
    )
    assert status == 0, messages
    with library.PlaceMap.open(tmp_path / "ride.mroi") as places:
        first, *others = places.places()
    assert first.position == pytest.approx((33.1267700, -117.3273436), abs=1e-7)
    assert (first.time, len(others)) == ("2019-11-18T23:45:14+00:00", 6)


def test_positions_can_come_later_but_never_in_a_second_frame(mroi, day_map, street, tmp_path):
    (tmp_path / "xy.csv").write_text("name,x,y\n3.jpg,30,1\n")
    (tmp_path / "degrees.csv").write_text("name,lat,lon\n3.jpg,30,1\n")
    assert (
        "Gave 1 place a new position."
        in mroi("add", day_map, street / "day", "--positions", "xy.csv")[2]
    )
    status, _, (message,) = mroi("add", day_map, street / "night", "--positions", "degrees.csv")
    assert (status, "local frame" in message) == (1, True)
    assert mroi("loops", street / "day", "--positions", "xy.csv", "--output", "./xy.csv")[0] == 1
    assert (tmp_path / "xy.csv").read_text().startswith("name,x,y")
    _, output, _ = mroi("query", day_map, street / "day" / "3.jpg", "--top_k", 20)
    assert [row["x"] for row in rows(output)] == ["30.000"] + [""] * 11


def test_utm_names_give_positions_but_no_order(mroi, street, tmp_path):
    for folder, source in (("database", "day"), ("queries", "night")):
        (tmp_path / folder).mkdir()
        for number in range(4):
            name = f"@{500_000 + 100 * number}.0@6958000.0@56@J@@@@@@@@@@@.jpg"
            shutil.copy(street / source / f"{3 * number}.jpg", tmp_path / folder / name)
    mroi("build", "map.mroi", "database")
    result = json.loads(mroi("eval", "map.mroi", "queries", "--json")[1])
    assert (result["recall_percent"]["1"], "25 m" in result["rule"]) == (100, True)
    assert "in order" in mroi("query", "map.mroi", "queries", "--sequence")[2][0]
    with library.PlaceMap.open(tmp_path / "map.mroi") as places:
        assert places.places()[1].position == library.Utm(500_100, 6_958_000, "56J")


def test_loops_writes_a_row_for_each_frame_that_has_a_past(mroi, day_copy):
    for number in (2, 3):
        shutil.copy(day_copy / f"{number}.jpg", day_copy / f"1{number}.jpg")
    status, output, _ = mroi("loops", day_copy, "--exclude_recent", 4)
    assert (status, len(rows(output))) == (0, 9)
    loops = [(row["query"], row["place"]) for row in rows(output) if row["accepted"] == "true"]
    assert loops == [("day/13.jpg", "day/3.jpg")]


@pytest.mark.usefixtures("walks")
def test_pairs_of_a_video_name_saved_frames_and_include_neighbours(mroi, tmp_path):
    status, output, _ = mroi(
        "pairs", "day.mp4", "--root", "images", "--top_k", 2, "--neighbours", 1
    )
    pairs = [line.split(" ") for line in output.splitlines()]
    assert status == 0
    assert all((tmp_path / "images" / name).is_file() for pair in pairs for name in pair)
    fifth = [int(other[-10:-4]) for name, other in pairs if name == "day_mp4/000005.jpg"]
    assert (fifth[2:], len(set(fifth) - {5})) == ([6, 4], 4)


def test_pairs_of_images_are_named_from_their_root(mroi, day_map, day_copy, street):
    _, output, _ = mroi("pairs", day_map, street / "night", "--top_k", 1)
    assert output.splitlines() == [f"night/{number}.jpg day/{number}.jpg" for number in range(12)]
    assert re.fullmatch(r"(\d+\.jpg \d+\.jpg\n){36}", mroi("pairs", day_copy, "--top_k", 3)[1])
    (day_copy / "3.jpg").rename(day_copy / "a b.jpg")
    status, output, (message,) = mroi("pairs", day_copy)
    assert (status, output, "'a b.jpg'" in message) == (1, "", True)
