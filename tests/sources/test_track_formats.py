"""Tracks in GPX, TCX, FIT and NMEA, as devices write them and as damage leaves them."""

import functools
import gzip
import operator
import struct

import pytest
from fitdecode.utils import compute_crc

from mroi_jax import MroiError
from mroi_jax.frames.frame import Frame
from mroi_jax.frames.options import SourceOptions
from mroi_jax.positions import fit as fit_reader
from mroi_jax.sources.listing import list_frames
from tests.damage import capped, fuzz
from tests.sources.test_srt import FIRST_FIXES

NOON = 1717156800  # 2024-05-31 12:00 UTC.
FIXES = [(second, -48 - second / 1e4, -11.0) for second in range(8)]


def gpx(fixes=FIXES, extra=""):
    point = '<trkpt lat="{1}" lon="{2}"><time>2024-05-31T12:00:0{0}Z</time>' + extra + "</trkpt>"
    points = "".join(point.format(*fix) for fix in fixes)
    return f'<gpx version="1.1"><trk><trkseg>{points}</trkseg></trk></gpx>'.encode()


def tcx():
    """Each point is a lap of its own, with a heart rate beside it. Strava starts with spaces."""
    lap = (
        "<Lap><Track><Trackpoint><Time>2024-05-31T12:00:0{0}Z</Time><Position><LatitudeDegrees>{1}"
        "</LatitudeDegrees><LongitudeDegrees>{2}</LongitudeDegrees></Position></Trackpoint>"
        "<Trackpoint><Time>2024-05-31T12:00:0{0}Z</Time></Trackpoint></Track></Lap>"
    )
    return (
        '   <?xml version="1.0"?><TrainingCenterDatabase xmlns="urn:tcx"><Activities><Activity>'
        + "".join(lap.format(*fix) for fix in FIXES)
        + "</Activity></Activities></TrainingCenterDatabase>"
    ).encode()


def fit_messages():
    """Records, of which the first has no position yet and the last has a compressed stamp."""
    start, record = NOON - 631_065_600, 20
    position = bytes([0, 4, 0x85, 1, 4, 0x85])
    body = struct.pack("<BxBHB", 0x40, 0, record, 3) + bytes([253, 4, 0x86]) + position
    body += struct.pack("<BxBHB", 0x41, 0, record, 2) + position
    body += struct.pack("<BIii", 0, start - 1, 0x7FFFFFFF, 0x7FFFFFFF)
    for second, *degrees in FIXES:
        semicircles = struct.pack("<ii", *(round(x / 180 * 2**31) for x in degrees))
        compressed = bytes([0xA0 | (start + second) % 32])
        body += (compressed if second == 7 else struct.pack("<BI", 0, start + second)) + semicircles
    return body


def fit(messages=None):
    messages = fit_messages() if messages is None else messages
    content = struct.pack("<BBHI4s", 12, 16, 2100, len(messages), b".FIT") + messages
    return content + struct.pack("<H", compute_crc(content))


def sentence(text):
    return f"${text}*{functools.reduce(operator.xor, text.encode()):02X}\r\n".encode()


RMC = "GNRMC,{time},A,{at},21.6,180.0,310524,,,A,V"
GGA = "GPGGA,{time},{at},1,08,0.9,545.4,M,46.9,M,,"


def nmea(*forms, times=tuple(f"12000{second}.00" for second in range(8))):
    return b"".join(
        sentence(form.format(time=time, at=f"48{second * 0.006:07.4f},S,01100.0000,W"))
        for second, time in enumerate(times)
        for form in forms
    )


FILES = {
    "a.gpx": gpx(),
    "a.tcx": tcx(),
    "a.fit": fit(),
    "a.nmea": nmea(GGA, "GPGSV,1,1,00", RMC),
}


@pytest.fixture
def placed(tmp_path):
    def placed(name, content=None, seconds=(1, 6.5), **options):
        if content is not None:
            (tmp_path / name).write_bytes(content)
        frames = [Frame(f"walk/{x}", "unread.jpg", NOON + x) for x in seconds]
        return list_frames(frames, options=SourceOptions(positions=tmp_path / name, **options))

    return placed


def assert_on_track(frames):
    expected = [pytest.approx((latitude, -11), abs=1e-6) for latitude in (-48.0001, -48.00065)]
    assert [frame.position for frame in frames] == expected


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("saved_as", ["{}", "{}.gz", "LOG.TXT", "1234.gz", "no_suffix"])
def test_each_format_is_known_by_its_content(placed, name, saved_as):
    content = gzip.compress(FILES[name]) if saved_as.endswith(".gz") else FILES[name]
    frames = placed(saved_as.format(name), content)
    assert_on_track(frames)
    assert frames[0].placed_by == saved_as.format(name)


@pytest.mark.parametrize(
    "content",
    [
        nmea(GGA),
        nmea("GPGLL,{at},{time},A,A"),
        nmea("GNGNS,{time},{at},AN,08,0.9,545.4,46.9,,"),
        nmea(GGA, "GPZDA,{time},31,05,2024,00,00"),
        b"\xef\xbb\xbfRide of 31 May\n\n" + nmea(RMC).replace(b"\r\n", b"\r\r"),
        nmea(RMC).replace(b"$", b"NMEA,$").replace(b"\r", b",1717156800000"),
        nmea(RMC).replace(b"\r\n", b"\xb5b\x01\x07\xff\x00"),
        b"\n".join(line[:-3] for line in nmea(RMC).splitlines()),
        nmea(RMC) + b"$GNRMC,120001.00,A,1000.0000,S,01100.0000,W,21.6,180.0,3105",
        nmea(RMC).replace(b"4800.0060", b"4900.0060"),
        nmea(RMC) + sentence("GPRMC,120006.50,V,4800.0000,S,01100.0000,W,,,310524,,,N"),
    ],
    ids=lambda content: str(len(content)),
)
def test_nmea_as_loggers_write_it(placed, content):
    assert_on_track(placed("gps.log", content))


@pytest.mark.parametrize("last", [b"", sentence("GPZDA,000005.00,01,06,2024,00,00")])
def test_nmea_runs_on_past_midnight(placed, last):
    times = ["235957", "235958", "235959", *(f"00000{second}" for second in range(5))]
    start = 12 * 3600 - 3
    assert_on_track(placed("a.nmea", nmea(GGA, times=times) + last, (start + 1, start + 6.5)))


def test_a_log_without_dates_fits_one_outing_only(placed):
    with pytest.raises(MroiError, match="has no dates"):
        placed("a.nmea", nmea(GGA), (1, 86_401))


def test_the_course_is_the_heading_while_the_receiver_moves(placed):
    assert placed("a.nmea", nmea(RMC))[0].heading == 180
    assert placed("a.nmea", nmea(RMC.replace("21.6", "0.1")))[0].heading is None
    extension = '<extensions><x:course xmlns:x="urn:x">90</x:course></extensions>'
    assert placed("a.gpx", gpx(extra=extension))[0].heading == 90


def test_a_table_that_quotes_sentences_is_still_a_table(placed):
    text = b'name,x,y,raw\nwalk/1,3,4,"%b"\n' % nmea(RMC).splitlines()[0]
    assert placed("a.csv", text)[0].position == (3, 4, 0)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.fit", fit()[:-9], "not a whole FIT file"),
        ("a.fit", fit()[:-3] + b"\1" + fit()[-2:], "CRC"),
        ("a.fit", b"name,x,y\n1,2,3\n", "not a whole FIT file"),
        ("a.fit", fit(b""), "no positions with a time"),
        ("a.fit.gz", gzip.compress(fit())[:-9], "not a whole gzip file"),
        ("a.tcx", tcx()[:-9], "not whole XML"),
        ("a.nmea", nmea("GPRMC,{time},V,,,,,,,310524,,,N"), "with a fix"),
        ("a.nmea", None, "cannot read"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_name_the_cause(placed, name, content, message):
    with pytest.raises(MroiError, match=message):
        placed(name, content)


@pytest.mark.parametrize(
    ("name", "make", "message"),
    [
        ("a.gpx.gz", lambda: gzip.compress(bytes(2**20)) * 2000, "limit of 128 MB"),
        ("a.fit", lambda: bytes(33 * 2**20), "limit of 32 MB"),
        ("a.nmea", lambda: b"$" * 3_000_001, "limit of 3,000,000 sentences"),
    ],
)
def test_a_file_past_a_limit_is_refused_at_once(placed, name, make, message):
    content = make()
    with capped(megabytes=500, seconds=5), pytest.raises(MroiError, match=message):
        placed(name, content)


def test_fit_messages_are_counted(placed, monkeypatch):
    monkeypatch.setattr(fit_reader, "MAX_MESSAGES", 5)
    with pytest.raises(MroiError, match="limit of 5 messages"):
        placed("a.fit", fit())


@pytest.mark.parametrize(
    ("name", "content", "pack"),
    [
        ("a.tcx", tcx(), bytes),
        ("a.fit", fit(), bytes),
        ("a.fit", fit_messages(), fit),
        ("a.gpx.gz", gzip.compress(gpx()), bytes),
        ("a.nmea", nmea(RMC, times=["120000", "120002"]).replace(b"*", b" "), bytes),
        ("a.nmea", nmea(GGA, "GPZDA,{time},31,05,2024", times=["120001"]), bytes),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damage_gives_a_clear_error(placed, tmp_path, name, content, pack):
    (tmp_path / name).write_bytes(pack(content))
    fuzz(tmp_path / name, lambda: placed(name), content=content, pack=pack)


@pytest.mark.parametrize("name", ["track.tcx", "track.nmea"])
def test_the_sample_tracks(data, name):
    case = data.parent / "inputs" / "tcx_and_nmea"
    frames = list_frames(case / "walk", options=SourceOptions(positions=case / name))
    assert [frame.position[0] for frame in frames] == pytest.approx([48.0001, 48.0005], abs=1e-7)


@pytest.mark.parametrize(("name", "first"), FIRST_FIXES)
def test_a_drones_subtitles_can_be_named_as_the_track(data, name, first):
    frames = [Frame("flight.mp4#0", "unread.jpg", number=0, seconds=0)]
    options = SourceOptions(positions=data / "devices" / "dji" / name)
    assert list_frames(frames, options=options)[0].position == pytest.approx(first, abs=1e-6)


def test_an_offset_moves_a_video_along_its_own_track(data):
    path = data / "devices" / "gopro_max.mp4"
    plain, moved = (list_frames(path, options=SourceOptions(clock_offset=x)) for x in (0, 5))
    later = min(plain, key=lambda frame: abs(frame.seconds - 5))
    assert moved[0].position == pytest.approx(later.position, abs=1e-6)
    assert moved[0].position != pytest.approx(plain[0].position, abs=1e-6)
    assert moved[-1].position is None
