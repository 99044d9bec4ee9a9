"""Frames from the caller's own code."""

import datetime
import itertools

import numpy as np
import pytest
from PIL import Image

import mroi_jax as mroi
from tests.report.pages import Page


def camera(street, light, stop=12, fail=False):
    """Fills one array again and again, as drivers do."""
    buffer = np.empty((360, 640, 3), np.uint8)
    for number in range(stop):
        buffer[:] = Image.open(street / light / f"{number}.jpg")
        yield mroi.Frame(f"{light}/{number}", buffer, 1.7e9 + number, mroi.Local(10 * number, 0))
    if fail:
        raise ConnectionError


def test_a_stream_is_built_queried_followed_and_judged(street, tmp_path):
    assert mroi.build_map(tmp_path / "map", camera(street, "day")) == mroi.Added(12, 0)
    expected = [(f"night/{n}", f"day/{n}") for n in range(12)]
    with mroi.PlaceMap.open(tmp_path / "map") as places:
        last = places.places()[-1]
        assert (last.frame, last.time) == (11, "2023-11-14T22:13:31+00:00")
        assert places.add(camera(street, "day")) == mroi.Added(0, 12)
        for sequence in (False, True):
            answers = places.query(camera(street, "night"), sequence=sequence)
            assert [(name, best.place) for name, (best,) in answers] == expected
        assert mroi.evaluate(places, camera(street, "night"), radius=1).recall_percent[1] == 100
        with mroi.reporting(places, tmp_path / "r.html") as report:
            assert len(list(report.query(camera(street, "night", stop=3)))) == 3
    assert len(Page(tmp_path / "r.html").images("Query")) == 3


def test_a_stream_without_an_end_is_answered_as_it_comes(places, street):
    taken = itertools.count()
    endless = (mroi.Frame(str(number), street / "night" / "3.jpg") for number in taken)
    assert next(places.query(endless))[1][0].place == "day/3.jpg"
    assert next(taken) <= 64


@pytest.fixture
def empty():
    with mroi.PlaceMap.temporary(mroi.load_extractor("seqslam")) as places:
        yield places


def test_the_frames_before_a_failure_are_kept(empty, street):
    with pytest.raises(ConnectionError):
        empty.add(camera(street, "day", stop=5, fail=True))
    assert empty.add(camera(street, "day")) == mroi.Added(7, 5)
    assert [place.frame for place in empty.places()] == list(range(12))


def test_a_build_resumes_only_with_the_same_stream(street, tmp_path):
    with pytest.raises(ConnectionError):
        mroi.build_map(tmp_path / "map", camera(street, "day", stop=5, fail=True), "seqslam")
    with pytest.raises(mroi.MroiError, match="other images"):
        mroi.build_map(tmp_path / "map", camera(street, "night"), "seqslam")
    assert mroi.build_map(tmp_path / "map", camera(street, "day"), "seqslam") == mroi.Added(7, 5)
    with pytest.raises(mroi.MroiError, match="already exists"):
        mroi.build_map(tmp_path / "map", camera(street, "day"), "seqslam")


def test_a_stream_is_placed_thinned_and_prefixed_like_a_folder(empty, street, tmp_path):
    (tmp_path / "at.csv").write_text("time,x,y\n1700000000,0,0\n1700000011,22,0\n")
    empty.add(camera(street, "day"), prefix="x", positions=tmp_path / "at.csv", every_metres=9)
    assert [(x.name, x.position.x) for x in empty.places()] == [
        (f"x/day/{n}", pytest.approx(2 * n)) for n in (0, 5, 10)
    ]


def test_a_table_of_right_places_suits_a_thinned_stream(places, street, tmp_path):
    (truth := tmp_path / "t.csv").write_text("".join(f"night/{n},{n}.jpg\n" for n in range(12)))
    result = mroi.evaluate(places, camera(street, "night"), ground_truth=truth, every_nth=3)
    assert (len(result.outcomes), result.recall_percent[1]) == (4, 100)


def test_frames_keep_the_order_in_which_they_came_whatever_their_names(empty, street):
    path, noon = street / "day" / "0.jpg", datetime.datetime(2026, 5, 1, 12)
    empty.add([mroi.Frame("b", Image.open(path), noon), mroi.Frame("a", path, "2026-05-01 12:01")])
    empty.add(mroi.Frame("0", str(path)))
    assert [(x.name, x.frame, x.time) for x in empty.places()] == [
        ("b", 0, "2026-05-01T12:00:00"),
        ("a", 1, "2026-05-01T12:01:00"),
        ("0", 2, None),
    ]


GREY = np.zeros((32, 64), np.uint8)


@pytest.mark.parametrize("kind", [list, iter])
@pytest.mark.parametrize(
    ("item", "message"),
    [
        (GREY, r"Frame\(name, pixels\)"),
        (mroi.Frame(7, GREY), "must be text"),
        (mroi.Frame("odd", GREY / 255), "odd: an image must be uint8"),
        (mroi.Frame("odd", GREY, "noon"), "odd: 'noon' is not a date"),
        (mroi.Frame("odd", GREY, position=(1, 2)), "not a position"),
        (mroi.Frame("odd", GREY, folder="walk"), "must be an absolute Path"),
        (mroi.Frame("odd", "nowhere.jpg"), "cannot read nowhere.jpg"),
    ],
)
def test_a_wrong_frame_is_named(empty, kind, item, message):
    with pytest.raises(mroi.MroiError, match=message):
        empty.add(kind([item]))
    assert len(empty) == 0
