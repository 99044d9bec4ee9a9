import pytest

from mroi_jax import MroiError
from mroi_jax.frames.options import SourceOptions
from mroi_jax.sources.listing import list_frames
from tests.sources.clips import write_clip

STAMP = {"creation_time": "2024-05-01T10:00:00Z"}


def listed(source, **options):
    return list_frames(source, options=SourceOptions(**options))


def clip(path, tags=None, **settings):
    """Two seconds, at ten frames each."""
    return write_clip(path, tags=STAMP | (tags or {}), stamps=range(20), **settings)


def starts(source, **options):
    return [x.time and x.time[11:] for x in listed(source, **options) if x.number == 0]


@pytest.mark.parametrize(
    ("source", "options", "number", "latitude"),
    [
        ("video_clocks/pixel.mp4", {}, 0, 48.0054),
        ("video_clocks/pixel.mp4", {"time_zone": "Europe/Berlin"}, 0, 48.0054),
        ("video_clocks/chapters", {}, 0, 48.0),
        ("video_clocks/chapters", {}, 30, 48.0003),
        ("video_clocks/chapters/GH020042.MP4", {}, 0, 48.0003),
        ("video_clocks/local_as_utc.mp4", {"time_zone": "Europe/Berlin"}, 0, 48.018),
        ("time_lapse/ride.mp4", {"capture_rate": 1}, 20, 48.002),
    ],
)
def test_reported_cases(data, source, options, number, latitude):
    inputs = data.parent / "inputs"
    frames = listed(
        inputs / source, positions=inputs / source.split("/")[0] / "track.gpx", **options
    )
    assert frames[number].position.latitude == pytest.approx(latitude, abs=1e-7)


@pytest.mark.parametrize(
    ("name", "start"),
    [("iphone_x.mov", "2019-02-12T15:27:12+08:00"), ("android.mp4", "2024-02-03T07:05:38+00:00")],
)
def test_one_location_of_a_phone_is_no_track(data, name, start):
    frames = listed(data / "devices" / name, time_zone="-05:00")
    assert (frames[0].time, {frame.position for frame in frames}) == (start, {None})


@pytest.mark.parametrize(
    "marks",
    [
        {"tags": {"com.android.model": "Pixel 8"}},
        {"tags": {"com.samsung.android.utc_offset": "+0200"}},
        {"stream_tags": {"handler_name": "VideoHandle"}},
    ],
)
def test_any_android_file_stamps_its_end_in_true_utc(tmp_path, marks):
    assert starts(clip(tmp_path / "a.mp4", **marks), time_zone="+02:00") == ["09:59:58+00:00"]


@pytest.mark.parametrize(
    ("name", "marks", "start"),
    [
        ("a.mp4", {}, "10:00:00+02:00"),
        ("a.mkv", {}, "10:00:00+02:00"),
        ("a.mp4", {"stream_tags": {"timecode": "09:59:24:00"}}, "10:00:00+02:00"),
        ("a.mp4", {"stream_tags": {"timecode": "12:00:00:00"}}, "10:00:00+00:00"),
        ("DJI_20240501100000_0001_D.mp4", {}, "10:00:00+02:00"),
        ("DJI_20240501120000_0001_D.mp4", {}, "10:00:00+00:00"),
        ("a.mp4", {"tags": {"com.apple.quicktime.make": "Apple"}}, "10:00:00+00:00"),
    ],
)
def test_the_zone_applies_unless_the_stamp_shows_true_utc(tmp_path, name, marks, start):
    assert starts(clip(tmp_path / name, **marks), time_zone="Europe/Berlin") == [start]


def test_a_zone_that_the_track_needs_goes_to_the_video_only_if_that_fits(tmp_path):
    video, track = clip(tmp_path / "a.mp4"), tmp_path / "track.csv"

    def latitude(*hours):
        rows = [
            f"2024-05-01 {hour}:00:0{second},{hour},11" for hour in hours for second in range(4)
        ]
        track.write_text("\n".join(["time,lat,lon", *rows]))
        return listed(video, positions=track, time_zone="+02:00")[0].position.latitude

    assert (latitude(10), latitude(12)) == (10, 12)
    with pytest.raises(MroiError, match=r"--start_time 2024-05-01T10:00:00\+00:00 or .*\+02:00"):
        latitude(10, 12)


def test_a_track_shows_true_utc_only_if_it_covers_no_video_in_local_time(tmp_path):
    track = tmp_path / "track.csv"
    track.write_text("time,x,y\n2024-05-01T10:00:00Z,0,0\n2024-05-01T10:00:05Z,5,0\n")
    clip(tmp_path / "a.mp4")
    assert starts(tmp_path, positions=track, time_zone="+02:00") == ["10:00:00+00:00"]
    clip(tmp_path / "b.mp4", {"creation_time": "2024-05-01T12:00:00Z"})
    frames = listed(tmp_path, positions=track, time_zone="+02:00")
    assert {frame.folder.name for frame in frames if frame.position} == {"b.mp4"}


@pytest.mark.parametrize(
    "names",
    [
        ("GX010042.mp4", "GX020042.mp4", "gx030042.mp4"),
        ("GOPR0042.mp4", "GP010042.mp4", "GP020042.mp4"),
    ],
)
def test_chapters_with_one_stamp_follow_one_another(tmp_path, names):
    paths = [clip(tmp_path / name) for name in names]
    other_recording = clip(tmp_path / "GX010043.mp4")
    expected = ["10:00:00+00:00", "10:00:02+00:00", "10:00:04+00:00", "10:00:00+00:00"]
    assert [starts(path)[0] for path in [*paths, other_recording]] == expected
    assert starts(paths[2], capture_rate=1) == ["10:00:40+00:00"]
    paths[1].unlink()
    assert starts(paths[2]) == [None]


def test_chapters_with_their_own_stamps_keep_them(tmp_path):
    first = clip(tmp_path / "GH010042.mp4", {"creation_time": "2024-05-01T09:59:58Z"})
    assert starts(second := clip(tmp_path / "GH020042.mp4")) == ["10:00:00+00:00"]
    first.unlink()
    assert starts(second) == [None]
    assert starts(clip(second, {"firmware": "HD7.01.01.90.00"})) == ["10:00:00+00:00"]


@pytest.mark.parametrize(
    ("own_rate", "given", "start", "seconds"),
    [
        ("0.5", None, "09:59:20+00:00", 20),
        ("0.5", 4, "09:59:20+00:00", 20),
        ("40", None, "09:59:59.500000+00:00", 0.25),
        ("20", None, "09:59:58+00:00", 1),  # An ordinary video in poor light.
        ("10", 4, "09:59:55+00:00", 2.5),
        ("nan", None, "09:59:58+00:00", 1),
    ],
)
def test_the_capture_rate_sets_the_pace(tmp_path, own_rate, given, start, seconds):
    path = clip(tmp_path / "a.mp4", {"com.android.capture.fps": own_rate})
    frames = listed(path, capture_rate=given)
    assert (frames[0].time[11:], frames[10].seconds) == (start, pytest.approx(seconds))


def test_a_time_lapse_is_thinned_and_dated_in_real_time(tmp_path):
    options = {"capture_rate": 0.5, "every_seconds": 30, "start_time": "2024-06-01T08:00:00Z"}
    frames = listed(clip(tmp_path / "a.mp4"), **options)
    assert [(x.number, x.time[11:19]) for x in frames] == [(0, "08:00:00"), (15, "08:00:30")]
