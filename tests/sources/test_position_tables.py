"""What a table says about its positions is read, or refused with the flag that settles it."""

import math

import pytest
from PIL import Image

from mroi_jax import MroiError
from mroi_jax.frames.coordinates import Geographic, Local, Utm
from mroi_jax.frames.frame import Frame
from mroi_jax.frames.options import SourceOptions
from mroi_jax.positions.position_tables import place_by_table
from tests.sources.test_exif import saved

NAMES = ("a.jpg", "b.jpg", "c.jpg")


@pytest.fixture
def place(tmp_path):
    """Places frames that are a second apart, or have no times."""

    def placed(text, names=NAMES, *, file="table.csv", is_timed=False, **options):
        (path := tmp_path / file).write_text(text, encoding="utf-8")
        frames = [
            Frame(
                f"walk/{name}",
                tmp_path / "walk" / name,
                f"2024-05-01T10:00:0{number}+00:00" if is_timed else None,
                number=number,
                seconds=number if is_timed else None,
                folder=tmp_path / "walk",
            )
            for number, name in enumerate(names)
        ]
        return place_by_table(path, frames, SourceOptions(positions=path, **options))

    return placed


def assert_at(frame, expected):
    assert type(frame.position) is type(expected)
    assert frame.position == pytest.approx(expected, abs=1e-6)


def eastings(frames):
    return [frame.position and round(frame.position[0], 6) for frame in frames]


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("GPSLatitude,GPSLatitudeRef,GPSLongitude,GPSLongitudeRef", "27.51,S,73.25,W"),
        ("GPSLatitude,GPSLatitudeRef,GPSLongitude,GPSLongitudeRef", "-27.51,South,-73.25,West"),
        ("lat,N/S,lon,E/W", "27.51,s,73.25,w"),
        ("lat,lon,one,other", "27.51,73.25,W,S"),
        ("lat,lon,one,other", "27.51,73.25,W,S\nb.jpg,n/a,n/a,n/a,n/a"),
        ("lat,lon,lat_ref,lon_ref", "-27.51,-73.25,-27.5,-73.2"),
        ("lat,lon,time_s,time_ms", "-27.51,-73.25,1,1000"),
        ("Lat (WGS-84),Lon (GDA94; deg.)", "-27.51,-73.25"),
        ("lat,lon\n,degrees_south,degrees_west", "27.51,73.25"),
        ("x,y", "-73.25°,-27.51°"),
        ("lat,lon,unit", f"{math.radians(-27.51)},{math.radians(-73.25)},rad"),
        ("lat,lon", "27.51S,73.25 W"),
        ("lat,lon", "S 27.51°,W73.25"),
        ("lat,lon", '"27,51 S","73,25 W"'),
        ("lat,lon", '"27 deg 30\' 36.00"" S","73 deg 15\' 0.00"" W"'),
        ("lat,lon", "27°30\N{PRIME}36\N{DOUBLE PRIME}S,73°15'W"),
        ("lat,lon", "-27:30:36,-73 15"),
        ("lat,lon", "S27 30.6,W073 15.000"),
        ("Latitude (°S),Longitude (degrees west)", "27.51,73.25"),
        ("lat_S,lon_W", "27.51,73.25"),
        ("Latitude (°N),Longitude (E/W)", "-27.51,-73.25"),
        ("Lat (WGS84),Lon (decimal degrees)", "-27.51,-73.25"),
        ("lat_deg,lat_min,lat_sec,lon_deg,lon_min", "-27,30,36,-73,15"),
        ("lat,lat_min,lon", "-27.51,-28,-73.25"),
        ("lat_rad,lon [rad]", f"{math.radians(-27.51)},{math.radians(-73.25)}"),
        ("lat (rad),lon", f"{math.radians(-27.51)},{math.radians(-73.25)}"),
        ("latitudeE7,longitudeE7", "-275100000,-732500000"),
        ("x (deg),y (deg)", "-73.25,-27.51"),
        ("X/Longitude,Y/Latitude", "-73.25,-27.51"),
    ],
)
def test_spellings_of_degrees(place, header, row):
    assert_at(place(f"name,{header}\na.jpg,{row}\n")[0], Geographic(-27.51, -73.25))


def test_the_sign_of_zero_degrees_is_kept(place):
    for text in ("lat,lon\n51 30,-0 15\n", "lat,lat_min,lon,lon_min\n51,30,-0,15\n"):
        assert_at(place(text, ["a.jpg"])[0], Geographic(51.5, -0.25))


@pytest.mark.parametrize(
    ("header", "metres"),
    [
        ("x (mm),y (mm),z", 1e-3),
        ("x_cm,y_cm,z_cm", 1e-2),
        ("X [km],Y,Z", 1e3),
        ("x / ft,y / ft,z / ft", 0.3048),
        ("x in feet,y in feet,z in feet", 0.3048),
        ("x (in),y (in),z (in)", 0.0254),
        ("x [in] (forward),y [in.] (left),z", 0.0254),
        ("x,y,z\n,[cm],[cm],-", 1e-2),
        ("x,y,z\n# A ride of 12 km", 1),
        ('"x (east, m)","y (north, m)",z (up)', 1),
    ],
)
def test_lengths_become_metres(place, header, metres):
    frame = place(f"name,{header}\na.jpg,1500,2,3\n")[0]
    assert_at(frame, Local(1500 * metres, 2 * metres, 3 * metres))


def test_a_unit_may_follow_every_number(place):
    assert eastings(place("x,y\n1500 mm,0mm\n,\n2500 mm,1mm\nn/a,n/a\n")) == [1.5, 2.5, None]
    with pytest.raises(MroiError, match="'1500 mm' is not a number"):
        place("x,y\n1500 mm,0\n2 m,0\n3 m,0\n")


@pytest.mark.parametrize(("step", "unit"), [(100, "ms"), (10**5, "us"), (10**8, "ns")])
def test_times_that_far_outlast_the_frames_need_their_unit(place, step, unit):
    text = "time,x,y\n" + "".join(f"{n * step},{n},0\n" for n in range(21))
    with pytest.raises(MroiError, match="--units time=ms"):
        place(text, is_timed=True)
    assert eastings(place(text, is_timed=True, units=f"time={unit}")) == [0, 10, 20]


@pytest.mark.parametrize(
    ("header", "start", "end"),
    [
        ("time (ms)", 0, 4000),
        ("t_us", 0, 4e6),
        ("timestamp [ns]", 0, 4e9),
        ("Time (min)", 0, 4 / 60),
        ("timestampMs", 1714557600000, 1714557604000),
        ("time_utc", "2024-05-01 10:00:00", "2024-05-01 10:00:04"),
        ("Time (GMT + 2)", "2024-05-01 12:00:00", "2024-05-01 12:00:04"),
        ("Time (UTC-8)", "2024-05-01 02:00:00", "2024-05-01 02:00:04"),
    ],
)
def test_times_in_any_unit(place, header, start, end):
    text = f"{header},x,y\n{start},0,0\n{end},8,0\n"
    assert eastings(place(text, is_timed=True, time_zone="+05:00")) == [0, 2, 4]


@pytest.mark.parametrize("is_timed", [False, True])
def test_a_log_with_a_row_a_frame_may_have_a_clock_of_its_own(place, is_timed):
    text = "time_ms,x,y\n1500,1,0\n2500,2,0\n3500,3,0\n"
    assert eastings(place(text, is_timed=is_timed)) == [1, 2, 3]


DEGREES = "name,x,y\na.jpg,11.0,48.0\nb.jpg,11.0,48.001\n"
REGION = "name,x,y\na.jpg,11.57549,48.13743\nb.jpg,11.07752,49.45421\n"
ZONE_S = "name,easting,northing,zone\na.jpg,5e5,4e6,33S\n"
RADIANS = "name,lat,lon\na.jpg,0.837758041,0.191986218\n"
ONE_SIDE = "name,lat,lon,way\na.jpg,27.5,153,S\n"
COLMAP_DEGREES = "a.jpg 48.0 11.0 100\nb.jpg 48.001 11.0 100\n"


@pytest.mark.parametrize(
    ("text", "flag", "expected"),
    [
        (DEGREES, "--columns longitude=x,latitude=y", Geographic(48, 11)),
        (DEGREES, "--units m", Local(11, 48)),
        (REGION, "--columns longitude=x,latitude=y", Geographic(48.13743, 11.57549)),
        ("name,x,y,z (mm)\na.jpg,1500,0,300\n", "mm", Local(1.5, 0, 0.3)),
        ("# Units: mm\nname,x,y\na.jpg,1500,0\n", "mm", Local(1.5, 0)),
        ("In millimetres\na.jpg 1500 0 0\n", "mm", Local(1.5, 0)),
        ("name,x,y,units\na.jpg,100,20,px\n", "0.05m", Local(5, 1)),
        (COLMAP_DEGREES, "--columns latitude=2,longitude=3", Geographic(48, 11)),
        (ZONE_S, "--crs EPSG:32633", Utm(5e5, 4e6, "33S")),
        (ZONE_S.replace("33S", "33 s"), "EPSG:32733", Utm(5e5, 4e6, "33F")),
        (RADIANS, "--units rad", Geographic(48, 11)),
        (ONE_SIDE, "--columns north_south=way", Geographic(-27.5, 153)),
        (ONE_SIDE, "--columns north_south=", Geographic(27.5, 153)),
        ("name,x (px),y (px)\na.jpg,100,20\n", "0.05m", Local(5, 1)),
        ("EPSG:2056\na.jpg 2600000 1200000\n", "--crs local", Local(26e5, 12e5)),
        ("Bild,B,L\na.jpg,48,11\n", "--columns name=1,latitude=2,longitude=3", Geographic(48, 11)),
    ],
)
def test_a_doubt_is_refused_with_the_flag_that_settles_it(place, text, flag, expected):
    with pytest.raises(MroiError, match=flag):
        place(text)
    name, _, value = flag.rpartition(" ")
    name = name.lstrip("-") or ("crs" if "EPSG" in value else "units")
    assert_at(place(text, **{name: value})[0], expected)


@pytest.mark.parametrize(
    "points",
    [
        [(0, 0), (0.01, 0), (0.02, 0.001)],
        [(1.3405, 0.6266), (1.3411, 0.6261), (1.3419, 0.6254)],
        [(11, 48), (11.5, 48), (12, 48.1)],
        [(20.123456, 30.1), (20.4, 30.1), (20.9, 30.2)],
        [(0, 0), (10, 5), (10.2, 5)],
        [(30, 1.25)] * 3,
        [(12.31, 4.2), (12.4, 4.25), (12.52, 4.31)],
    ],
)
def test_a_robots_metres_need_no_flag(place, points):
    frames = place("x,y\n" + "".join(f"{x},{y}\n" for x, y in points))
    assert [frame.position for frame in frames] == [Local(*point) for point in points]


def test_what_is_too_fast_for_degrees_is_in_metres(place):
    rows = "".join(f"{n / 20},{10 + n / 500},5.12345\n" for n in range(41))
    assert eastings(place(f"time,x,y\n{rows}", is_timed=True)) == [10, 10.04, 10.08]


def test_the_unit_of_angles_is_meant_for_x_and_y_if_there_is_no_other(place):
    assert_at(place(DEGREES, units="deg")[0], Geographic(48, 11))
    assert_at(place("name,x,y,heading\na.jpg,1,2,3\n", units="deg")[0], Local(1, 2))


def test_a_long_drive_in_degrees_is_doubted_too(place):
    rows = "".join(f"{n},{10 + n / 1000},63.4\n" for n in range(2000))
    with pytest.raises(MroiError, match="look like degrees"):
        place(f"frame,x,y\n9999,0,0\n{rows}")


@pytest.mark.parametrize("header", ["name,x,y", "name,y,x"])
def test_exif_shows_that_x_and_y_are_degrees(place, tmp_path, header):
    (tmp_path / "walk").mkdir()
    exif = saved({1: "N", 2: (48, 0, 0), 3: "E", 4: (11, 0, 1)})
    Image.new("RGB", (8, 8)).save(tmp_path / "walk/a.jpg", exif=exif)
    assert_at(place(DEGREES.replace("name,x,y", header))[1], Geographic(48.001, 11))


@pytest.mark.parametrize(
    ("header", "rows", "zone"),
    [
        ("zone", ["6958000,56S"], "56J"),
        ("zone", ["4e6,33S", "4.6e6,33S"], "33F"),
        ("zone", ["4e6,33S", "4.6e6,33T"], "33S"),
        ("zone", ["4e6,33 south"], "33F"),
        ("zone,band", ["4e6,33,S"], "33S"),
        ("zone,hemisphere", ["4e6,33,S"], "33F"),
        ("zone,hemisphere", ["5400000,32,N"], "32U"),
    ],
)
def test_the_data_may_settle_a_zones_letter(place, header, rows, zone):
    text = f"easting,northing,{header}\n" + "".join(f"5e5,{row}\n" for row in rows)
    assert place(text, NAMES[: len(rows)])[0].position.zone == zone


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (",key,x,y\n0,c,3,0\n1,a,1,0\n2,b,2,0\n", NAMES),
        ("Aufnahme,x,y\nC.JPG,3,0\nd.jpg,4,0\na.jpg,1,0\nb.jpg,2,0\n", NAMES),
        ("time,shot,x,y\n0,c,3,0\n1,a,1,0\n2,b,2,0\n", NAMES),
        ("n,x,y\n30,3,0\n10,1,0\n20,2,0\n", ["010.jpg", "020.jpg", "030.jpg"]),
        ("n,x,y\n2,3,0\n0,1,0\n1,2,0\n", NAMES),
        ("at,x,y\n1305031102.2,2,0\n1305031102.1,1,0\n", ["1305031102.1.png", "1305031102.2.png"]),
        ("frame,key,x,y\n0,c,3,0\n1,a,1,0\n2,b,2,0\n", NAMES),
        ("name,shot,x,y\nhall,c.jpg,3,0\nden,a.jpg,1,0\nyard,b.jpg,2,0\n", NAMES),
        ("id,x,y\n30.0,3,0\n10.0,1,0\n20.0,2,0\n", ["010.jpg", "020.jpg", "030.jpg"]),
        ("shot,x,y\n1b,2,0\n1a,1,0\n", ["1a.jpg", "1b.jpg"]),
        ("shot,x,y\n12.00.02,2,0\n12.00.01,1,0\n", ["12.00.01.jpg", "12.00.02.jpg"]),
        # These name nothing, so the rows pair in order.
        (",x,y\n0,1,0\n1,2,0\n2,3,0\n", ["1.jpg", "2.jpg", "3.jpg"]),
        ("label,x,y\nhall,1,0\nden,2,0\n", ["1.jpg", "2.jpg"]),
        ("point,x,y\nwp1,1,0\nwp2,2,0\n", ["1.jpg", "2.jpg"]),
        ("camera,x,y\ncam0,1,0\ncam1,2,0\ncam0,3,0\n", NAMES),
        ("id,x,y\n1,1,0\n2,2,0\n3,3,0\n", NAMES),
        ("note,speed,alt,x,y\nstart,5km/h,501,1,0\nbridge,7km/h,503,2,0\nend,0,502,3,0\n", NAMES),
    ],
)
def test_a_column_that_names_the_frames_is_found(place, text, names):
    assert eastings(place(text, names)) == [1, 2, 3][: len(names)]


def test_names_come_before_times_unless_a_flag_asks_for_those(place):
    text = "shot,time,x,y\na,1,1,0\nb,2,2,0\nc,3,3,0\n"
    assert eastings(place(text, is_timed=True)) == [1, 2, 3]
    assert eastings(place(text, is_timed=True, columns="name=")) == [None, 1, 2]
    assert eastings(place(text, is_timed=True, clock_offset=0.5)) == [None, 1.5, 2.5]


def test_rows_with_the_newest_first_do_not_pair_by_line(place):
    text = "logged,x,y\n" + "".join(f"2024-05-01T10:00:0{n}Z,{n},0\n" for n in (2, 1, 0))
    with pytest.raises(MroiError, match="--columns time=logged"):
        place(text, is_timed=True)
    assert eastings(place(text, is_timed=True, columns="time=logged")) == [0, 1, 2]
    assert eastings(place(text, is_timed=True, columns="time=")) == [2, 1, 0]


def test_minutes_under_a_heading_of_their_own_are_not_lost(place):
    text = "name,lat,min,lon,min\na.jpg,48,30,11,15\n"
    with pytest.raises(MroiError, match="--columns latitude_minutes=3"):
        place(text)
    columns = "latitude_minutes=3,longitude_minutes=5"
    assert_at(place(text, columns=columns)[0], Geographic(48.5, 11.25))


def test_the_numbers_of_renamed_images_raise_a_doubt(place):
    with pytest.raises(MroiError, match="may name the frames"):
        place("shot,x,y\nimg 2,2,0\nimg 1,1,0\n", ["IMG_1.jpg", "IMG_2.jpg"])


@pytest.mark.parametrize(
    "cells",
    [
        ("key", "p", "q", "r"),
        ("shot", "x.jpg", "y.jpg", "z.jpg"),
        ("shot", "IMG_7", "IMG_8", "IMG_9"),
        ("shot", "b", "start", "end"),
        ("id", "4711", "815", "99"),
        ("n", "2", "1", "7"),
    ],
)
def test_rows_do_not_pair_by_line_while_a_column_could_name_them(place, cells):
    text = "{},x,y\n{},1,0\n{},2,0\n{},3,0\n".format(*cells)
    with pytest.raises(MroiError, match=f"column {cells[0]} .* may name.*--columns name= "):
        place(text)
    assert eastings(place(text, columns="name=")) == [1, 2, 3]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("lat,N/S,lon\n-27,N,11\n", {}, "line 2: the latitude's sign and hemisphere disagree"),
        ("lat,lon\n27S,11\n28,11\n", {}, "line 3: the latitude has no hemisphere"),
        ("lat,lon\n11E,48N\n", {}, "'e' is not a hemisphere of a latitude"),
        ("lat,lon\n27 75,11\n", {}, "line 2: '27 75' is not a number"),
        ("lat (gon),lon\n1,2\n", {}, "'gon' is not a known unit for the latitude"),
        ("time (ticks),x,y\n1,2,3\n", {}, "'ticks' is not a known unit for the time"),
        ("x (mm),y\n0,0\n1.500,0\n", {}, "line 3: the point in 1.500"),
        ("x (m),y (deg)\n1,2\n", {}, "mixes lengths and angles"),
        ("x,y,unit\n1,2,mm\n1,2,m\n", {}, "several units"),
        ("east,north\n1,2\n", {}, "cannot tell the columns"),
        (COLMAP_DEGREES, {"crs": "EPSG:4326"}, "latitude=2,longitude=3"),
        ("lat,lon\n1,2\n", {"crs": "local"}, "leave out --crs"),
        ("x,y\n1,2\n", {"crs": "EPSG:3857"}, "--crs is 'EPSG:3857'"),
        ("x,y\n1,2\n", {"units": "time=mm"}, "--units has 'time=mm'"),
        ("x,y\n1,2\n", {"columns": "height=x"}, "--columns has 'height=x'"),
        ("x,y\n1,2\n", {"columns": "name=3"}, "number from 1 to 2"),
        ("x,y,a\n1,2,3\n", {"columns": "yaw=a"}, "--units yaw=rad"),
    ],
)
def test_errors_name_the_cause(place, text, options, message):
    with pytest.raises(MroiError, match=message):
        place(text, **options)


def test_numbered_columns_overrule_the_format_that_the_width_suggests(place):
    frames = place("7 7 7 7 1 2 7 7\n" * 3, columns="x=5,y=6")
    assert_at(frames[0], Local(1, 2))


def test_the_flags_need_a_table():
    with pytest.raises(MroiError, match="add --positions"):
        SourceOptions(units="mm")


@pytest.mark.parametrize(
    ("header", "cells", "options", "expected"),
    [
        ("lat,lon,heading", (350, 20, ""), {}, [350, 20, None]),
        ("lat,lon,heading", (-90, 20, 0), {}, [270, 20, 0]),
        ("lat,lon,ca", (350, 20, -1), {}, [350, 20, None]),
        ("lat,lon,heading (rad)", (math.pi, 0, 0), {}, [180, 0, 0]),
        ("lat,lon,GPSImgDirection,GPSImgDirectionRef", ("9,T", "9,M", ","), {}, [9, None, None]),
        ("lat,lon,heading", (1, 2, 3), {"units": "heading=deg"}, [1, 2, 3]),
        ("x,y,yaw", (0, 90, 180), {"columns": "heading=yaw"}, [0, 90, 180]),
        ("x,y,theta_rad", (0, math.pi, 0), {"columns": "yaw=theta_rad"}, [90, 270, 90]),
        # These may be meant in several ways.
        ("lat,lon,heading", (1, 2, 3), {}, [None] * 3),
        ("lat,lon,heading (magnetic)", (10, 20, 30), {}, [None] * 3),
        ("lat,lon,heading", ("NE", "E", "E"), {}, [None] * 3),
        ("x,y,heading (rad)", (1, 2, 3), {}, [None] * 3),
        ("lat,lon,heading,ca", ("10,20",) * 3, {}, [None] * 3),
        ("x,y,yaw", (10, 20, 30), {}, [None] * 3),
    ],
)
def test_headings_are_kept_where_their_convention_is_known(place, header, cells, options, expected):
    rows = "".join(f"{name},1,2,{cell}\n" for name, cell in zip(NAMES, cells, strict=True))
    frames = place(f"name,{header}\n{rows}", **options)
    assert [frame.heading for frame in frames] == pytest.approx(expected)
