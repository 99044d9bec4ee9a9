"""The order in which a folder's images are listed, and which of them are passed over."""

import numpy as np
import pytest
from PIL import ExifTags, Image

from mroi_jax import MroiError
from mroi_jax.frames.options import SourceOptions
from mroi_jax.frames.stamps import stamps_in
from mroi_jax.sources.folders import passed_over, walk
from mroi_jax.sources.listing import list_frames
from tests.sources.photos import save_photo, save_timed_photos
from tests.sources.test_placing import folder, photo

HOUR, YEAR = 3600, 365 * 86_400


def stems(source, **options):
    return [frame.path.stem for frame in list_frames(source, options=SourceOptions(**options))]


# The seconds at which each photo was taken, in the order of the route.
ROUTES = {
    "a counter wraps": {"D9998": 0, "D9999": 10, "D0001": 20, "D0002": 30},
    "a counter wraps in a burst": {"D9998": 0, "D9999": 1, "D0001": 1, "D0002": 1, "D0003": 2},
    "a counter wraps overnight": {"D9998": 0, "D9999": 10, "D0001": 20 * HOUR},
    "a short counter wraps": {"P98": 0, "P99": 3500, "P00": 3550, "P01": 3560},
    "whole seconds among stamps": dict.fromkeys(["9", "9.25", "9.5", "10", "10.25"]),
    "all in one second": {"2": 0, "10": 0, "11": 0},
    "names in no order": {"3": 0, "1": 5, "2": 10, "0": 15},
    "two cameras": {"IMG_7": 0, "DSC_1": 5, "IMG_8": 10, "DSC_2": 15},
    "a flat battery": {"D1": 0, "D2": 10, "D4": -20 * YEAR, "D5": 10 - 20 * YEAR},
    "summer time ends": {"D1": 0, "D2": 60, "D3": 120 - HOUR, "D4": 180 - HOUR},
    "one has no time": {"a": 20, "b": 10, "c": None},
}


@pytest.mark.parametrize("case", ROUTES)
@pytest.mark.parametrize("read_exif", [True, False])
def test_the_order_of_a_route(tmp_path, case, read_exif):
    assert stems(save_timed_photos(tmp_path, ROUTES[case]), read_exif=read_exif) == [*ROUTES[case]]


def test_numbers_come_from_the_names_or_else_count_along_the_route(tmp_path):
    wrapped = save_timed_photos(tmp_path / "wrapped", ROUTES["a counter wraps"])
    mixed = save_timed_photos(tmp_path / "mixed", {"b": 0, "c": 1, "a": 2})
    assert [x.number for x in list_frames([wrapped, mixed])] == [9998, 9999, 1, 2, 0, 1, 2]


@pytest.mark.parametrize(("zone", "expected"), [("+02:00", ["b", "a"]), ("", ["a", "b"])])
def test_zones_count_only_if_all_photos_have_one(tmp_path, zone, expected):
    photo(tmp_path / "a.jpg", time="2024:05:01 12:00:00+00:00")
    photo(tmp_path / "b.jpg", time=f"2024:05:01 13:00:00{zone}")
    assert stems(tmp_path) == expected


def test_ignoring_exif_takes_no_position_from_it(tmp_path):
    photo(tmp_path / "a.jpg", ["N", (1, 0, 0), "E", (1, 0, 0)], "2024:05:01 12:00:00")
    assert list_frames(tmp_path)[0].placed_by == "EXIF"
    for options in ({}, {"every_seconds": 1}):
        (frame,) = list_frames(tmp_path, options=SourceOptions(read_exif=False, **options))
        assert frame.position is None


def test_exif_gives_the_heading(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.IFD.GPSInfo] = {1: "N", 2: (1, 0, 0), 3: "E", 4: (1, 0, 0), 16: "T", 17: 90.5}
    save_photo(Image.new("RGB", (8, 8)), tmp_path / "a.jpg", exif=exif)
    assert list_frames(tmp_path)[0].heading == 90.5


def test_utm_names_give_headings(tmp_path):
    names = ["@1@2@@@-27.5@153.0@id@@-90.5@@@@@@.jpg", "@2@2@@@@@@@@@.jpg", "@3@2@.jpg"]
    frames = list_frames(folder(tmp_path / "a", names))
    assert [frame.heading for frame in frames] == [269.5, None, None]
    assert {frame.placed_by for frame in frames} == {"@utm@ names"}


@pytest.mark.parametrize("form", ["1717156800.{}", "7.{}", "cam0_1717156800.{}_rgb"])
@pytest.mark.parametrize(
    ("fractions", "expected"),
    [
        (["0", "05", "1", "15"], [0, 0.05, 0.1, 0.15]),
        (["2", "25", "5"], [0.2, 0.25, 0.5]),
        (["125", "25", "375", "5"], [0.125, 0.25, 0.375, 0.5]),
        (["33", "66", "99", "132"], [0.033, 0.066, 0.099, 0.132]),
        (["9658000", "45788000", "145716000"], [0.009658, 0.045788, 0.145716]),
    ],
)
def test_stamps_without_padding(tmp_path, form, fractions, expected):
    names = [form.format(fraction) for fraction in fractions]
    frames = list_frames(folder(tmp_path / "a", [f"{name}.png" for name in names]))
    assert [frame.path.stem for frame in frames] == names
    assert [frame.seconds % 1 for frame in frames] == pytest.approx(expected, abs=1e-6)


def test_stamps_that_a_shell_named_one_by_one(tmp_path):
    names = [f"1717156800.{fraction}.png" for fraction in (9658000, 145716000)]
    (tmp_path / "track.csv").write_text("time,x,y\n1717156800,0,0\n1717156801,10,0\n")
    paths = [folder(tmp_path / "a", names) / names[0]]
    (frame,) = list_frames(paths, options=SourceOptions(positions=tmp_path / "track.csv"))
    assert frame.position == pytest.approx((0.09658, 0, 0), abs=1e-5)


def test_stamps_that_read_both_ways_are_refused():
    with pytest.raises(MroiError, match=r"\.965812300 or in \.009658123; rename"):
        stamps_in(["1717156800.9658123.png", "1717156800.145716123.png"])


def test_names_that_only_look_like_stamps_keep_their_order(tmp_path):
    names = [f"{chapter}.{n}" for chapter in (1, 2) for n in range(1, 13)]
    assert stems(folder(tmp_path / "a", [f"{name}.png" for name in names])) == names


def test_kitti_raw_has_its_times_by_line(tmp_path):
    images = folder(tmp_path / "data", ["0000000001.png", "0000000003.png"])
    lines = [f"2011-09-26 13:02:2{n}.964389445\r\n" if n != 2 else "\n" for n in range(4)]
    (tmp_path / "timestamps.txt").write_text("".join(lines))
    assert [(x.time, x.seconds) for x in list_frames(images)] == [
        ("2011-09-26T13:02:21.964389", 1),
        ("2011-09-26T13:02:23.964389", 3),
    ]
    (tmp_path / "timestamps.txt").write_text("another form\n")
    assert [x.time for x in list_frames(images)] == [None, None]


@pytest.mark.parametrize(
    ("colour", "grey", "is_depth"),
    [
        ("rgb/{}.png", "depth/{}.png", True),
        ("left/color/{}.png", "left/DepthMaps/0/{}.png", True),
        ("frame{}.jpg", "depth{}.png", True),
        ("{}_leftImg8bit.png", "{}_disparity.png", True),
        ("rgb/{}.png", "thermal/{}.png", False),
        ("depth_of_field/{}.jpg", "other/{}.png", False),
    ],
)
def test_depth_beside_colour_is_passed_over(tmp_path, colour, grey, is_depth):
    kinds = {colour: np.zeros((4, 4, 3), np.uint8), grey: np.zeros((4, 4), np.uint16)}
    paths = {form: [tmp_path / form.format(n) for n in range(2)] for form in kinds}
    for form, pixels in kinds.items():
        for path in paths[form]:
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(path)
    expected = paths[colour] + ([] if is_depth else paths[grey])
    assert {frame.path for frame in list_frames(tmp_path)} == set(expected)
    assert len(list_frames(paths[grey][0].parent)) == 2


def test_pictures_that_are_not_read_are_named(tmp_path):
    ((root, files),) = walk(folder(tmp_path / "a", ["1.jpg", "1.NEF", "2.mpo", "notes.txt"]))
    expected = {".NEF files": [root / "1.NEF"], ".MPO files": [root / "2.mpo"]}
    assert passed_over(root, files, "a") == expected


def test_the_samples(data):
    def listed(source, positions=None):
        positions = positions and data.parent / "inputs" / positions
        options = SourceOptions(positions=positions)
        return list_frames(data.parent / "inputs" / source, options=options)

    wrapped = listed("counter_wrap/walk", "counter_wrap/log.txt")
    assert [(x.number, x.position[0]) for x in wrapped][2:4] == [(9999, 48.002), (1, 48.003)]
    floats = listed("unpadded_stamps/floats")
    assert [x.path.stem[10:] for x in floats] == [".05", ".1", ".15", ".2", ".25", ".3"]
    counts = listed("unpadded_stamps/nanoseconds", "unpadded_stamps/track.csv")
    assert [round(x.position[0], 3) for x in counts] == [0.097, 0.458, 0.777, 1.457]
    times = [x.time for x in listed("kitti_raw/image_02/data")]
    assert times == [f"2024-05-31T12:00:0{n}.123456" for n in range(4)]
    assert [len(listed(f"depth_beside_colour/{x}")) for x in ("tum", "seq-01")] == [4, 4]
