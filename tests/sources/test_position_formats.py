"""The lists of positions that data sets and photogrammetry programs write."""

import math

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from mroi_jax import MroiError
from mroi_jax.frames.coordinates import Geographic, Local, Utm
from mroi_jax.frames.frame import Frame
from mroi_jax.frames.options import SourceOptions
from mroi_jax.positions import colmap, oxts
from mroi_jax.positions.position_tables import place_by_table
from mroi_jax.sources.listing import list_frames
from tests.damage import fuzz
from tests.sources.test_position_tables import assert_at, eastings, place  # noqa: F401

# ruff: noqa: F811

EUROC = "#timestamp, " + ", ".join(
    [*(f"p_RS_R_{x} [m]" for x in "xyz"), *(f"q_RS_{x} []" for x in "wxyz")]
)
MODEL = """# Image list with two lines of data per image:
#   IMAGE_ID, QW, QX, QY, QZ, TX, TY, TZ, CAMERA_ID, NAME
2 0.70710678 0 0 0.70710678 2 -1 -3 1 b.jpg
1.5 2.5 -1 3.5 4.5 7 5.5 6.5 -1 7e-1 8 9
1 1 0 0 0 0 0 0 1 a.jpg

"""


def packet(latitude, yaw=0.0):
    return f"{latitude} 11 500 0 0 {yaw}" + " 0" * 24 + "\n"


@pytest.mark.parametrize(
    ("case", "source", "table", "expected"),
    [
        (
            "msls_csv",
            "database/images",
            "database/postprocessed.csv",
            [Utm(500_000 + x, 5_316_000) for x in (300, 100, 200, 0)],
        ),
        (
            "units_and_signs",
            "day",
            "hemisphere.csv",
            [Geographic(-27.4772, -73.0281), Geographic(-27.47721, -73.02811)],
        ),
        ("units_and_signs", "day", "millimetres.csv", [Local(0, 0), Local(1.5, 0)]),
        (
            "euroc_truth",
            "mav0/cam0/data",
            "mav0/state_groundtruth_estimate0/data.csv",
            [Local(x, 2, 3) for x in range(4)],
        ),
        *(
            ("kitti_raw", "image_02/data", table, [Geographic(48 + n / 1e4, 11) for n in range(4)])
            for table in ("oxts", "oxts/data", "oxts.txt")
        ),
        ("headerless_names", "images", "geo.txt", [Geographic(48 + n / 1e3, 11) for n in range(3)]),
        ("headerless_names", "images", "colmap.txt", [Local(x, 2, 3) for x in (0, 10, 20)]),
    ],
)
def test_the_samples(data, case, source, table, expected):
    folder = data.parent / "inputs" / case
    frames = list_frames(folder / source, options=SourceOptions(positions=folder / table))
    for frame, position in zip(frames, expected, strict=True):
        assert_at(frame, position)


def test_the_samples_that_need_a_flag(data):
    inputs = data.parent / "inputs"
    options = {"positions": inputs / "degrees_as_xy/cameras.csv", "every_metres": 50}
    with pytest.raises(MroiError, match=r"look like degrees.*--columns longitude=x,latitude=y"):
        list_frames(inputs / "degrees_as_xy/images", options=SourceOptions(**options))
    settled = SourceOptions(**options, columns="longitude=x,latitude=y")
    assert len(list_frames(inputs / "degrees_as_xy/images", options=settled)) == 3
    others = SourceOptions(positions=inputs / "msls_csv/query/postprocessed.csv")
    with pytest.raises(MroiError, match=r"column key .* may name the frames"):
        list_frames(inputs / "msls_csv/database/images", options=others)


def test_both_tables_of_msls_give_its_compass_angles(place):
    raw = ",key,lon,lat,ca,captured_at,pano\n0,b,11,48,200.5,2017-06-01,False\n"
    raw += "1,a,12,49,10,2017-06-02,False\n"
    frames = place(raw, file="raw.csv")
    assert [(x.position, x.heading) for x in frames[:2]] == [((49, 12), 10), ((48, 11), 200.5)]
    processed = ",key,easting,northing\n0,a,5e5,5e6\n1,b,6e5,5e6\n"
    assert [x.heading for x in place(processed, file="postprocessed.csv")] == [10, 200.5, None]


@pytest.mark.parametrize(
    ("projection", "row", "expected"),
    [
        ("EPSG:4326", "-91.5 46.5", Geographic(46.5, -91.5)),
        ("+proj=longlat +datum=WGS84 +no_defs", "-91.5 46.5", Geographic(46.5, -91.5)),
        ("EPSG:32632", "5e5 5400000", Utm(5e5, 5400000, "32U")),
        ("WGS84 UTM 33S", "5e5 4e6", Utm(5e5, 4e6, "33F")),
        ("+proj=utm +zone=56 +south +ellps=WGS84 +units=m", "5e5 6958000", Utm(5e5, 6958e3, "56J")),
    ],
)
def test_open_drone_map(place, projection, row, expected):
    assert_at(place(f"{projection}\na.jpg {row}\n")[0], expected)
    frames = place(
        f"{projection}\nb.jpg {row}\nc.jpg {row} 9\na.jpg {row} 9 135 0 0 1 1 my label\n"
    )
    assert_at(frames[0], expected)
    assert [frame.heading for frame in frames] == [135, None, None]


def test_a_projection_on_another_datum_is_refused(place):
    with pytest.raises(MroiError, match="neither degrees nor UTM on WGS 84"):
        place("+proj=utm +zone=10 +datum=NAD27\na.jpg 5e5 4e6\n")


def test_a_colmap_model_gives_the_centres_of_its_cameras(place):
    frames = place(MODEL, file="images.txt")
    assert_at(frames[0], Local(0, 0, 0))
    assert_at(frames[1], Local(1, 2, 3))
    assert eastings(place(MODEL, units="2m")) == [0, 2, None]


# Where each format's body axes point when its camera looks along +y, or along +z in KITTI's world.
@pytest.mark.parametrize(
    ("header", "mounting", "up"),
    [
        ("", [[1, 0, 0], [0, 0, 1], [0, -1, 0]], [0, 0, 1]),  # A camera, as in TUM RGB-D.
        ("", [[0, -1, 0], [1, 0, 0], [0, 0, 1]], [0, 0, 1]),  # A vehicle, as in ROS.
        (EUROC, [[0, 1, 0], [0, 0, 1], [1, 0, 0]], [0, 0, 1]),
        (None, np.eye(3), [0, -1, 0]),  # KITTI.
    ],
)
def test_poses_give_headings(place, header, mounting, up):
    headings, lines = [10, 40, 300], [header or ""]
    point = np.zeros(3)
    for second, heading in enumerate(headings):
        turn = Rotation.from_rotvec(-heading * np.array(up), degrees=True)
        pose = turn * Rotation.from_matrix(mounting)
        if header is None:
            numbers = np.column_stack([pose.as_matrix(), point]).ravel()
        else:
            numbers = [second, *point, *np.roll(pose.as_quat(), 1 if header else 0)]
        lines.append(",".join(map(str, numbers)))
        point = point + turn.apply([0, 0, 1] if header is None else [0, 1, 0])
    frames = place("\n".join(lines), is_timed=True)
    assert [frame.heading for frame in frames] == pytest.approx(headings)


def test_poses_in_unknown_axes_give_no_heading(place):
    frames = place("".join(f"{n} 0 {n} 0 0 0 0 1\n" for n in range(3)), is_timed=True)
    assert [(x.position, x.heading) for x in frames] == [((0, n, 0), None) for n in range(3)]


@pytest.fixture
def drive(tmp_path):
    """Eleven packets, a tenth of a second apart, from a car that faces north-west."""
    (folder := tmp_path / "oxts/data").mkdir(parents=True)
    for number in range(11):
        (folder / f"{number:010d}.txt").write_text(packet(48 + number, 0.75 * math.pi))
    times = [f"2011-09-26 13:02:{25 + number / 10:.9f}\n" for number in range(11)]
    (folder.parent / "timestamps.txt").write_text("".join(times))
    return folder.parent


def place_on(drive, numbers):
    frames = [Frame(f"{n}.png", "", f"2011-09-26T13:02:25.{n}5", number=n) for n in numbers]
    return place_by_table(drive, frames, SourceOptions(positions=drive))


def test_oxts_packets_pair_by_number_or_else_by_time(drive):
    frames = place_on(drive, [3, 10])
    assert eastings(frames) == [51, 58]
    assert frames[0].heading == pytest.approx(315)
    assert eastings(place_on(drive, [0, 1])) == pytest.approx([48.5, 49.5], abs=1e-4)
    (drive / "timestamps.txt").unlink()
    with pytest.raises(MroiError, match="11 packets"):
        place_on(drive, [0, 1])


def test_limits(place, drive, monkeypatch):
    (drive / "data/0000000003.txt").write_text("0 " * 3000)
    with pytest.raises(MroiError, match="limit of 4,096 bytes"):
        place_on(drive, [10])
    monkeypatch.setattr(oxts, "MAX_PACKETS", 10)
    with pytest.raises(MroiError, match="limit of 10 packets"):
        place_on(drive, [10])
    monkeypatch.setattr(colmap, "MAX_LINE_LENGTH", 50)
    with pytest.raises(MroiError, match="past the limit"):
        place(MODEL)


SAMPLES = {
    "angles.csv": "name,lat,N/S,lon (°W),heading\na.jpg,27°30'36,S,73 15,9\nb.jpg,1,N,2.5W,350\n",
    "units.csv": "time_ms;x (mm);y [ft];unit\n0;1,5;2;m\n4000;3;4;m\n",
    "keys.csv": ",key,easting,northing,zone\n0,b,500000,6958000,56S\n1,a,500000,4000000,33S\n",
    "ids.csv": "id,x,y\n2,1,0\n0,20,0\n1,30,0\n",
    "geo.txt": "+proj=utm +zone=10 +south\na.jpg 500000 4000000 9 135 0 0\nb.jpg 500001 4000000\n",
    "list.txt": "a.jpg 0.5 2 3\nb.jpg 10 2 3\n",
    "euroc.csv": f"{EUROC}\n0,1,2,3,0.7,0,-0.7,0\n1,2,2,3,0.7,0,-0.7,0\n",
    "images.txt": MODEL,
}


@pytest.mark.filterwarnings("ignore")  # NumPy remarks on some damage.
@pytest.mark.parametrize("name", SAMPLES)
def test_damaged_lists(tmp_path, name):
    (path := tmp_path / name).write_text(SAMPLES[name], encoding="utf-8")
    frames = [Frame(f"{x}.jpg", "", number=n, seconds=n) for n, x in enumerate("abc")]
    fuzz(path, lambda: place_by_table(path, frames, SourceOptions(positions=path)))


@pytest.mark.parametrize("name", ["data/0000000001.txt", "timestamps.txt"])
def test_damaged_drives(drive, name):
    fuzz(drive / name, lambda: place_on(drive, [0, 1]))
