import datetime
import struct

import numpy as np
import pytest

from mroi_jax import MroiError
from mroi_jax.frames.coordinates import to_metres
from mroi_jax.positions import gpmf
from mroi_jax.sources import video_telemetry
from tests.damage import ROUNDS, fuzz
from tests.sources.clips import write_clip
from tests.sources.test_video_clocks import STAMP, listed

START = datetime.datetime(2024, 5, 1, 8, tzinfo=datetime.UTC)  # Two hours before STAMP.
STEP = 1e-4  # Degrees north in each second of playing.


def entry(key, kind, *samples):
    content = b"".join(samples)
    size, count = (len(samples[0]), len(samples)) if kind != b"\0" else (1, len(content))
    return struct.pack(">4scBH", key, kind, size, count) + content + bytes(-len(content) % 4)


def payload(second, kind="GPS5", *, lock=3, dilution=150, north=48.0, speed=1, late=0):
    """Five samples, which start at this second of playing."""
    times = [START + datetime.timedelta(seconds=late + speed * (second + x / 5)) for x in range(5)]
    rows = [
        struct.pack(">5i", round(1e7 * (north + STEP * (second + x / 5))), -110_000_000, 0, 0, 0)
        for x in range(5)
    ]
    scales = [10**7, 10**7, 1000, 1000, 100]
    if kind == "GPS5":
        settings = [
            entry(b"GPSF", b"L", struct.pack(">I", lock)),
            entry(b"GPSU", b"U", f"{times[0]:%y%m%d%H%M%S.%f}"[:16].encode()),
            entry(b"GPSP", b"S", struct.pack(">H", dilution)),
        ]
    else:
        settings, scales = [entry(b"TYPE", b"c", b"lllllllSS")], [*scales, 1, 1000, 100, 1]
        ages = [time - datetime.datetime(2000, 1, 1, tzinfo=datetime.UTC) for time in times]
        ends = [(x.days, 1000 * x.seconds + x.microseconds // 1000, dilution, lock) for x in ages]
        rows = [row + struct.pack(">2i2H", *end) for row, end in zip(rows, ends, strict=True)]
    settings.append(entry(b"SCAL", b"l", *(struct.pack(">i", scale) for scale in scales)))
    gps = entry(b"STRM", b"\0", *settings, entry(kind.encode(), b"l", *rows))
    other = entry(b"STRM", b"\0", entry(b"SCAL", b"s", b"\0\1"), entry(b"ACCL", b"s", bytes(6)))
    return entry(b"DEVC", b"\0", entry(b"DVNM", b"c", b"Camera"), other, gps)


def write_gopro(path, payloads):
    """At two frames a second, with a payload for each second."""
    packets = [(second, 1, content) for second, content in enumerate(payloads)]
    stamps = range(2 * len(payloads))
    return write_clip(path, tags=STAMP, rate=2, stamps=stamps, extra=("bin_data", packets))


def seconds_north(frames):
    return [x.position and round((x.position.latitude - 48) / STEP, 2) for x in frames]


def test_a_real_video_needs_no_flag(data):
    frames = listed(data / "devices/gopro_max.mp4")
    assert frames[0].position == pytest.approx((33.1267700, -117.3273436), abs=1e-8)
    assert frames[0].time == "2019-11-18T23:45:14+00:00"
    assert {frame.placed_by for frame in frames} == {"GoPro GPS"}
    assert frames[-1].seconds == pytest.approx(314 * 1.001 / 30)
    kept = listed(data / "devices/gopro_max.mp4", every_metres=2)
    steps = np.linalg.norm(np.diff(to_metres([x.position for x in kept]), axis=0), axis=1)
    assert steps == pytest.approx([2] * 6, abs=0.1)


def test_a_real_payload(data):
    samples = gpmf.read_payload((data / "devices/gopro_hero5.gpmf").read_bytes())
    assert len(samples) == 18
    assert samples[0].position == pytest.approx((33.1264969, -117.3273542), abs=1e-8)


@pytest.mark.parametrize("kind", ["GPS5", "GPS9"])
def test_frames_get_the_receivers_positions_and_times(tmp_path, kind):
    path = write_gopro(tmp_path / "a.mp4", [payload(second, kind) for second in range(3)])
    frames = listed(path, time_zone="+05:00")
    assert seconds_north(frames) == [0, 0.5, 1, 1.5, 2, 2.5]
    assert (frames[3].time, frames[3].position.longitude) == (
        "2024-05-01T08:00:01.500000+00:00",
        -11,
    )
    assert seconds_north(listed(path, read_exif=False)) == [None] * 6


@pytest.mark.parametrize("kind", ["GPS5", "GPS9"])
@pytest.mark.parametrize("fault", [{"lock": 0}, {"dilution": 9999}])
def test_fixes_without_a_lock_are_dropped(tmp_path, kind, fault):
    stale = [payload(second, kind, late=-600, **fault) for second in range(2)]
    frames = listed(write_gopro(tmp_path / "a.mp4", [*stale, payload(2, kind), payload(3, kind)]))
    assert seconds_north(frames) == [None] * 4 + [2, 2.5, 3, 3.5]
    assert frames[0].time == START.isoformat()
    never = listed(write_gopro(tmp_path / "b.mp4", stale))
    assert (seconds_north(never), never[0].time) == ([None] * 4, "2024-05-01T10:00:00+00:00")


def test_gps9_comes_before_gps5():
    assert gpmf.read_payload(payload(0, north=10) + payload(0, "GPS9"))[0].position == (48, -11)


@pytest.mark.parametrize(
    "bad", [payload(5, north=48.1), payload(5)[:-9], payload(5, late=3600), payload(5, late=-1e7)]
)
def test_a_damaged_payload_moves_no_frame(tmp_path, bad):
    payloads = [bad if second == 5 else payload(second) for second in range(11)]
    frames = listed(write_gopro(tmp_path / "a.mp4", payloads))
    found = seconds_north(frames)
    assert all(north in (number / 2, None) or number == 10 for number, north in enumerate(found))
    assert (found.count(None) <= 2, found[10] in (4.8, 5, None)) == (True, True)
    assert [frame.time[11:19] for frame in frames[::2]] == [f"08:00:{x:02}" for x in range(11)]


def test_a_time_lapse_takes_its_pace_from_the_receiver(tmp_path):
    frames = listed(write_gopro(tmp_path / "a.mp4", [payload(x, speed=30) for x in range(4)]))
    assert seconds_north(frames) == [number / 2 for number in range(8)]
    assert (frames[7].seconds, frames[7].time) == (105, "2024-05-01T08:01:45+00:00")


@pytest.mark.parametrize(("clock_offset", "expected"), [(0, 10), (2, 12), (-7200, 10), (-7199, 11)])
def test_positions_replace_telemetry_and_its_clock_is_corrected_once(
    tmp_path, clock_offset, expected
):
    path = write_gopro(tmp_path / "a.mp4", [payload(0), payload(1)])
    rows = [f"2024-05-01T08:00:0{second}Z,{10 + second},0" for second in range(6)]
    (track := tmp_path / "track.csv").write_text("\n".join(["time,x,y", *rows]))
    assert listed(path, positions=track, clock_offset=clock_offset)[0].position.x == expected


def test_limits(tmp_path, monkeypatch):
    with pytest.raises(MroiError, match="limit of 1 MB"):
        gpmf.read_payload(payload(0) + bytes(gpmf.MAX_PAYLOAD_BYTES))
    monkeypatch.setattr(video_telemetry, "MAX_FIXES", 7)
    with pytest.raises(MroiError, match="limit of 7 fixes"):
        listed(write_gopro(tmp_path / "a.mp4", [payload(0), payload(1)]))


@pytest.mark.parametrize("kind", ["GPS5", "GPS9"])
def test_fuzzed_payloads(tmp_path, kind):
    (path := tmp_path / "a.gpmf").write_bytes(payload(0, kind))
    fuzz(path, lambda: gpmf.read_payload(path.read_bytes()), rounds=5 * ROUNDS)


def test_fuzzed_videos(tmp_path):
    path = write_gopro(tmp_path / "a.mp4", [payload(second, "GPS9") for second in range(3)])
    fuzz(path, lambda: listed(path), rounds=ROUNDS // 2)
