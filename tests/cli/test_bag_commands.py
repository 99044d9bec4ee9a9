"""Commands that read a bag, and read it again."""

import csv
import io
import shutil

import numpy as np
import pytest

from experiments.bag_writing import recording
from mroi_jax import PlaceMap
from mroi_jax.frames.images import read_picture
from mroi_jax.report.photos import place_photos
from tests.sources.bags import SIZE, START, scene

QUICK = ("--recipe", "seqslam")


@pytest.fixture(params=["ros1", "mcap"])
def bag(request, mroi, tmp_path):
    """A bag with two cameras in `site`, beside the map `m.mroi` of its second."""
    (tmp_path / "site").mkdir()
    path = tmp_path / "site" / ("run.bag" if request.param == "ros1" else "run")
    with recording(path, request.param) as recorder:
        for number in range(4):
            recorder.fix(START + number, 48 + number * 1e-4)
            recorder.image(START + number, scene(10 + number), topic="/left")
            recorder.image(START + number, scene(number), topic="/right")
    assert mroi("build", "site/m.mroi", path, "--topic", "/right", *QUICK)[0] == 0
    return path


def assert_shows_the_right_camera(map_path):
    with PlaceMap.open(map_path) as places:
        photos = place_photos(places.places())
    for number in range(4):
        assert photos[f"run.bag#{number}"].mean() == pytest.approx(scene(number).mean(), abs=1)


def test_a_bag_is_one_traverse_whose_frames_find_themselves(mroi, bag):
    _, output, _ = mroi("query", "site/m.mroi", bag, "--topic", "/right")
    rows = list(csv.DictReader(io.StringIO(output)))
    assert [row["place"] for row in rows] == [f"run.bag#{number}" for number in range(4)]
    assert float(rows[3]["latitude"]) == 48.0003
    messages = mroi("add", "site/m.mroi", bag, "--topic", "/left", "--prefix", "left")[2]
    assert messages[1:] == ["  run.bag: 4 places", "  left/run.bag: 4 places"]


def test_a_report_finds_the_camera_wherever_the_bag_has_gone(mroi, bag, tmp_path):
    assert_shows_the_right_camera("site/m.mroi")
    shutil.move("site", "archive")
    assert_shows_the_right_camera("archive/m.mroi")
    shutil.move(f"archive/{bag.name}", bag.name)
    assert mroi("repoint", "archive/m.mroi", bag.name, "--topic", "/right")[0] == 0
    assert_shows_the_right_camera("archive/m.mroi")


def test_pairs_saves_the_frames_as_images(mroi, bag, tmp_path):
    status, output, _ = mroi("pairs", bag, "--topic", "/right", "--root", "out", *QUICK)
    assert (status, output.splitlines()[0]) == (0, "run_bag/000000.jpg run_bag/000001.jpg")
    saved = read_picture(tmp_path / "out" / "run_bag" / "000002.jpg", SIZE)
    assert np.abs(saved.pixels_rgb.astype(int) - scene(2)).mean() < 4


def test_a_bag_that_is_named_in_place_of_the_map_is_not_overwritten(mroi, tmp_path):
    with recording(path := tmp_path / "a.bag") as recorder:
        recorder.image(START, scene(0))
    content = path.read_bytes()
    assert mroi("build", path, shutil.copy(path, "b.bag"), "--overwrite", *QUICK)[0] == 1
    assert path.read_bytes() == content
