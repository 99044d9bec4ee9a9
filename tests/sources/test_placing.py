import pytest
from PIL import ExifTags, Image
from PIL.TiffImagePlugin import IFDRational

from mroi_jax import MroiError
from mroi_jax.frames.coordinates import Geographic, Local, Utm
from mroi_jax.frames.options import SourceOptions
from mroi_jax.frames.times import parse_time
from mroi_jax.sources.listing import list_frames
from tests.sources.clips import write_clip
from tests.sources.photos import save_photo


def gpx(*segments):
    """Each point is (seconds after 10:00 UTC, latitude, longitude)."""
    point = '<trkpt lat="{1}" lon="{2}"><time>2024-05-01T10:00:{0:02d}Z</time></trkpt>'
    body = "</trkseg><trkseg>".join(
        "".join(point.format(*fix) for fix in segment) for segment in segments
    )
    return (
        '<gpx xmlns="http://www.topografix.com/GPX/1/1"><wpt lat="9" lon="9"/>'
        f"<trk><trkseg>{body}</trkseg></trk></gpx>"
    )


TRACK = gpx([(0, 10, 20), (4, 14, 24)])


def folder(path, names):
    path.mkdir()
    for name in names:
        (path / name).touch()
    return path


def photo(path, gps=None, time=None):
    exif = Image.Exif()
    exif[ExifTags.IFD.GPSInfo] = dict(enumerate(gps or (), start=1))
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.DateTimeOriginal: time or ""}
    return save_photo(Image.new("RGB", (8, 8)), path, exif=exif)


@pytest.fixture
def walk(tmp_path):
    return folder(tmp_path / "walk", ["0.jpg", "1.jpg", "2.jpg"])


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    path = tmp_path_factory.mktemp("clip") / "clip.mp4"
    return write_clip(path, tags={"creation_time": "2024-05-01T10:00:00Z"})


@pytest.fixture
def positions(tmp_path):
    def listed(source, text, prefix="", **options):
        path = tmp_path / ("track.gpx" if text.startswith("<") else "table.csv")
        path.write_text(text, encoding="utf-8")
        files = list_frames(source, prefix, SourceOptions(positions=path, **options))
        return [file.position for file in files]

    return listed


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "heic", "avif"])
def test_exif_gps(tmp_path, suffix):
    path = photo(tmp_path / f"a.{suffix}", ["S", (27, 30, 0), "W", (153, 0, 36)])
    assert list_frames(path)[0].position == pytest.approx((-27.5, -153.01))
    assert list_frames(path, options=SourceOptions(read_exif=False))[0].position is None


@pytest.mark.parametrize("degrees", [(0, 0, 0), (IFDRational(0, 0),) * 3])
def test_exif_without_a_fix(tmp_path, degrees):
    path = photo(tmp_path / "a.jpg", ["N", degrees, "E", degrees])
    assert list_frames(path)[0].position is None


def test_utm_names_give_positions_and_no_order(tmp_path):
    real = folder(tmp_path / "a@b", ["@0500123.45@6958000.10@56@J@-27.5@153.0@@.jpg"])
    fake = folder(tmp_path / "fake", ["@0@2.4@@@@@.jpg"])
    (file,) = list_frames(real)
    assert (file.position, file.number) == (Utm(500123.45, 6958000.1, "56J"), None)
    assert list_frames(fake)[0].position == Utm(0, 2.4, "")
    with pytest.raises(MroiError, match="mix the coordinate frames utm and wgs84"):
        list_frames([real, photo(tmp_path / "a.jpg", ["N", (1, 0, 0), "E", (1, 0, 0)])])


@pytest.mark.parametrize(
    ("text", "kind", "expected"),
    [
        ("name,lat,lon\n2.jpg,3,4\n0.jpg,1.5,2\nx.jpg,5,5\n", Geographic, [(1.5, 2), None, (3, 4)]),
        ("File;X;Y\nC:\\a\\walk\\1.JPG;1,5;2\n", Local, [None, (1.5, 2, 0), None]),
        ("frame,easting,northing,zone\n0,1,2,06 j\n", Utm, [(1, 2, "6J"), None, None]),
        ("27.5,153\n0,0\n0,0\n", Geographic, [(27.5, 153), None, None]),
        ("1 0 0 4 0 1 0 5 0 0 1 6.0e+00\n" * 3, Local, [(4, 5, 6)] * 3),
    ],
)
def test_tables(positions, walk, text, kind, expected):
    found = positions(walk, text, prefix="monday")
    assert found == expected
    assert {type(position) for position in found if position} == {kind}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,lat,lon\nnight/0.jpg,1,2\n", "for other frames"),
        ("frame,x,y\n7,1,2\n", "for other frames"),
        ("name,lat,lon\n0.jpg,153,-27\n", "line 2: latitude 153, longitude -27 is out of range"),
        ("name,lat,lon\n0.jpg,1,\n", "line 2: a coordinate is missing"),
        ("name,x,y\n0.jpg,1,2\n0,1,3\n", "line 3: 0 has another position"),
        ("a,b,c\n1,2,3\n", "cannot tell the columns"),
        ("1,2\n" * 30, "30 lines for the 3 frames"),
        ("1,2\n\n3,4\n", "2 lines for the 3 frames"),
        (TRACK, "that of the frames is unknown"),
        (TRACK[:-9], "not whole XML"),
        (gpx([(0, 91, 0)]), "point 1: latitude 91"),
        (gpx([]), "no positions with a time"),
        ('<!DOCTYPE gpx [<!ENTITY a "b">]><gpx>&a;</gpx>', "entities"),
        ("<a>" * 40, "nests deeper"),
    ],
)
def test_bad_files_name_the_cause(positions, walk, text, message):
    with pytest.raises(MroiError, match=message):
        positions(walk, text)


def test_lines_fit_one_traverse(positions, walk, clip):
    with pytest.raises(MroiError, match="fits one traverse, but there are 2"):
        positions([walk, clip], "1,2\n" * 43)


def test_a_track_is_interpolated_inside_segments_only(positions, clip):
    track = gpx([(0, 10, 179.5), (1, 11, -179.5)], [(3, 50, 60), (5, 52, 62)])
    found = positions(clip, track)
    assert found[8] == pytest.approx((10.8, -179.7))
    assert found[11:31] == [None] * 19 + [(50, 60)]


def test_offset_and_start_time_move_the_frames_along_the_track(positions, clip):
    assert positions(clip, TRACK, clock_offset=1)[0] == (11, 21)
    assert positions(clip, TRACK, start_time="2024-05-01 12:00:02+02:00")[0] == (12, 22)
    with pytest.raises(MroiError, match=r"10:00:04 UTC.*12:00:00 UTC.*--clock_offset=-7200 "):
        positions(clip, TRACK, start_time="2024-05-01T12:00:00Z")


@pytest.mark.parametrize(
    "text",
    [
        "seconds,x,y\n0,0,0\n4,8,0\n",
        "timestamp,x,y\n1714557600000,0,0\n1714557604000,8,0\n",
        "Date;Time;x;y\n01.05.2024;10:00:00;0;0\n01.05.2024;10:00:04;8;0\n",
    ],
)
def test_tables_by_time(positions, clip, text):
    assert positions(clip, text, time_zone="UTC")[15] == pytest.approx((3, 0, 0))


def test_exif_times_need_a_zone(positions, tmp_path):
    path = photo(tmp_path / "a.jpg", time="2024:05:01 12:00:01")
    with pytest.raises(MroiError, match=r"a\.jpg has no zone.*--time_zone"):
        positions(path, TRACK)
    assert positions(path, TRACK, time_zone="+02:00") == [(11, 21)]


@pytest.mark.parametrize("listed", [False, True])
def test_tum_takes_the_nearest_pose(positions, tmp_path, listed):
    stamps = ["1305031102.175", "1305031102.500"]
    names = ["a.png", "b.png"] if listed else [f"{stamp}.png" for stamp in stamps]
    if listed:
        lines = [f"{stamp} rgb/{name}\n" for stamp, name in zip(stamps, names, strict=True)]
        (tmp_path / "rgb.txt").write_text("# color images\n# timestamp filename\n" + "".join(lines))
    poses = "# ground truth\n# timestamp tx ty tz qx qy qz qw\n" + "".join(
        f"1305031102.{part} {part} 0 0 0 0 0 1\n" for part in (160, 170, 190, 900)
    )
    assert positions(folder(tmp_path / "rgb", names), poses) == [(170, 0, 0), None]


def test_kitti_is_thinned_by_its_list_of_times(tmp_path):
    images = folder(tmp_path / "image_0", [f"{number:06d}.png" for number in range(6)])
    (tmp_path / "times.txt").write_text("".join(f"{0.4 * number:e}\n" for number in range(6)))
    files = list_frames(images, options=SourceOptions(every_seconds=1))
    assert [file.number for file in files] == [0, 3, 5]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"every_seconds": 1.3}, [0, 13, 26, 39]),
        ({"every_metres": 5}, [0, 10, 20, 30]),
        ({"first_frame": 5, "last_frame": 15, "every_nth": 5}, [5, 10, 15]),
        ({"sample": 4}, [0, 13, 26, 39]),
    ],
)
def test_thinning_keeps_the_names(clip, tmp_path, options, expected):
    (tmp_path / "t.csv").write_text("time,x,y\n0,0,0\n4,12,16\n")
    files = list_frames(clip, options=SourceOptions(positions=tmp_path / "t.csv", **options))
    assert [file.name for file in files] == [f"clip.mp4#{number}" for number in expected]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"every_seconds": 1}, "needs the time of each frame"),
        ({"every_metres": 1}, "needs positions"),
        ({"every_nth": 0}, "above 0"),
        ({"first_frame": 9}, "no frame lies"),
        ({"clock_offset": 1}, "add --positions"),
        ({"time_zone": "Mars"}, "not a time zone"),
        ({"start_time": "12:00:00"}, "not a date and time"),
        ({"start_time": "2024-05-01 12:00 CST"}, "not a date and time"),
        ({"start_time": "01/05/2024 12:00"}, "day and month may swap"),
    ],
)
def test_options_that_cannot_work(walk, options, message):
    with pytest.raises(MroiError, match=message):
        list_frames(walk, options=SourceOptions(**options))


@pytest.mark.parametrize(
    "text", ["2024:05:31 14:03:00+02:00", "5/31/2024 2:03 PM UTC+2", "31 May 2024 12:03 UTC"]
)
def test_spellings_of_a_time(text):
    assert parse_time(text) == parse_time("2024-05-31T12:03:00Z")


@pytest.mark.parametrize(
    "text",
    [
        "Walk of 1 May;;\r\n\r\nFile Name;Lat.;Long (°)\r\nC:\\walk\\007.JPG;1,5;2\r\n;;\r\n"
        "C:\\walk\\a b.jpg;3;4\r\n",
        "\ufeffimage,lat,lng\n7,1.5,2\na\N{NO-BREAK SPACE}b,3,4\n",
        "sep=;\n1,5;2\n3;4\n",
    ],
)
def test_tables_as_spreadsheets_save_them(positions, tmp_path, text):
    assert positions(folder(tmp_path / "walk", ["007.jpg", "a b.jpg"]), text) == [(1.5, 2), (3, 4)]


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (("45413.41667", "45413.41670"), "count days"),
        (("2024-05-01 10:00", "2024-05-01 10:00"), "line 3: a time repeats"),
        (("1.71456E+09", "1.71456E+09"), "line 3: a time repeats"),
    ],
)
def test_times_that_a_spreadsheet_spoilt_are_refused(positions, clip, times, message):
    with pytest.raises(MroiError, match=message):
        positions(clip, "time,x,y\n{},1,1\n{},2,2\n".format(*times), time_zone="UTC")


def test_a_table_may_hold_other_traverses_of_the_same_name(positions, walk):
    text = f"name,x,y\nelsewhere/walk/0.jpg,1,1\n{walk.parent.name}/walk/0.jpg,2,2\n"
    assert positions(walk, text)[0] == (2, 2, 0)
