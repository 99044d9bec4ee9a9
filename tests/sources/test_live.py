"""Cameras, streams and lines of paths, as frames."""

import io
import socket
import threading
import time
import traceback
from pathlib import Path

import av
import pytest

import mroi_jax as mroi
from mroi_jax.sources.addresses import address_of, without_logins
from mroi_jax.sources.path_lines import MAX_LINE_BYTES, read_path_lines
from mroi_jax.sources.thinning import thin
from tests.damage import fuzz
from tests.sources import clips
from tests.sources.senders import MJPEG_HEAD, jpeg_part, mjpeg, sender, web_file


def shown(frame):
    return clips.number_shown(frame.reader.read(clips.SIZE))


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return clips.write_clip(tmp_path_factory.mktemp("clip") / "clip.ts").read_bytes()


def test_a_slow_reader_gets_the_newest_frame_and_the_others_are_counted():
    go_on = threading.Event()

    def script(send, finished):
        send(MJPEG_HEAD + b"".join(jpeg_part(clips.scene(n)) for n in range(20)))
        go_on.wait()
        send(b"".join(jpeg_part(clips.scene(n)) for n in range(20, 40)))

    with sender(script) as host:
        camera = mroi.Camera(f"http://{host}/video")
        frames = iter(camera)
        next(frames)
        go_on.set()
        for _ in range(2000):
            time.sleep(0.01 * (camera.dropped < 38))
        newest = next(frames)
        with pytest.raises(mroi.MroiError, match=r"broke off \(the connection was closed\)"):
            next(frames)
    assert (newest.name, shown(newest)) == (f"http://{host}#39", 39)
    assert (camera.taken, camera.dropped) == (2, 38)


def test_a_stream_that_states_its_length_drops_nothing_and_ends_quietly(clip):
    with sender(web_file(clip)) as host:
        camera = mroi.Camera(f"http://{host}/clip.ts")
        assert [shown(frame) for frame in camera] == list(range(clips.FRAMES))
    assert camera.dropped == 0


def test_a_stream_that_is_cut_short_gives_its_frames_and_then_an_error(clip):
    frames = []
    with (
        sender(web_file(clip, sent=len(clip) * 3 // 4)) as host,
        pytest.raises(mroi.MroiError, match="broke off"),
    ):
        frames.extend(mroi.Camera(f"http://{host}/clip.ts"))
    assert 10 < len(frames) < clips.FRAMES
    assert all(shown(frame) == frame.number for frame in frames[:10])


def test_a_stream_that_stalls_ends_with_an_error():
    with (
        sender(mjpeg(map(clips.scene, range(20)), then_stall=True)) as host,
        pytest.raises(mroi.MroiError, match=r"no picture came for 0\.3 s"),
    ):
        list(mroi.Camera(f"http://{host}", timeout=0.3))


def test_a_stream_ends_at_its_last_frame(clip):
    options = mroi.SourceOptions(first_frame=5, last_frame=30, every_seconds=1)
    with sender(web_file(clip)) as host:
        assert [shown(x) for x in mroi.Camera(f"http://{host}").frames(options)] == [5, 15, 25]


def test_a_stream_is_recorded_as_one_traverse(clip):
    with (
        sender(web_file(clip)) as host,
        mroi.PlaceMap.temporary(mroi.load_extractor("seqslam")) as places,
    ):
        places.add(mroi.Camera(f"http://{host}"))
        recorded = [(place.name, place.frame) for place in places.places()]
    assert recorded == [(f"http://{host}#{n}", n) for n in range(clips.FRAMES)]


def test_a_camera_is_opened_as_a_device(monkeypatch):
    real_open, opened = av.open, []

    def open_pattern(target, *, format, **more):
        opened.append((target, format))
        return real_open("testsrc=size=64x48,realtime", format="lavfi", **more)

    monkeypatch.setattr(av, "open", open_pattern)
    monkeypatch.setattr("sys.platform", "linux")
    (frame,) = mroi.Camera("camera:2").frames(mroi.SourceOptions(last_frame=0))
    assert opened == [("/dev/video2", "v4l2")]
    assert (frame.name, frame.pixels.shape) == ("camera:2#0", (48, 64, 3))


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("rtsp://me:secret@cam:554/live", "rtsp://cam:554"),
        ("rtsp://me:sec@ret@cam/live", "rtsp://cam"),
        ("rtsp://me:sec/ret@cam/live", "rtsp://..."),
        ("rtsp://cam/user=me&password=secret", "rtsp://cam"),
        ("srt://cam:9000?passphrase=secret", "srt://cam:9000"),
        ("http://cam/video?pwd=sec@ret", "http://..."),
    ],
)
def test_a_name_holds_no_password(url, name):
    assert mroi.Camera(url).name == name


def test_an_error_holds_no_password():
    with socket.socket() as deaf:  # Bound but not listening, it refuses connections.
        deaf.bind(("127.0.0.1", 0))
        url = f"http://me:secret@127.0.0.1:{deaf.getsockname()[1]}/?key=secret"
        with pytest.raises(mroi.MroiError, match=r"cannot read .*refused") as raised:
            list(mroi.Camera(url))
    assert "secret" not in "".join(traceback.format_exception(raised.value))
    assert without_logins("rtsp:/me:secret@cam is no map") == "rtsp:/cam is no map"


@pytest.mark.parametrize("path", ["camera", "C://photos/@1@2@.jpg", "dev/video0", "a/http://b"])
def test_a_path_is_no_address(path):
    assert address_of(path) is None
    assert without_logins(path) == path


@pytest.mark.parametrize(
    "options",
    [
        {"every_nth": 3, "first_frame": 4, "last_frame": 20},
        {"every_seconds": 0.3, "first_frame": 1},
        {"every_metres": 5, "every_nth": 2},
    ],
)
def test_live_frames_are_thinned_like_a_recording(options):
    options = mroi.SourceOptions(**options)
    frames = [
        mroi.Frame(str(n), clips.scene(0), None, mroi.Local(n, 0), number=n, seconds=n / 10)
        for n in range(30)
    ]
    kept = [frame.name for frame in mroi.LiveSource(frames).frames(options)]
    assert kept == [frame.name for frame in thin(frames, options)]
    assert 3 < len(kept) < 15


def lines(content):
    return list(read_path_lines(io.BytesIO(content)))


@pytest.mark.parametrize(
    "content",
    [
        b"a b.jpg\n{1}.jpg\n",
        b"\xef\xbb\xbfa b.jpg\r\n\r\n {1}.jpg ",
        b'"a b.jpg"\n{"Path": "{1}.jpg", "latitude": null, "longitude": null}\n\n',
    ],
)
def test_lines_are_read_however_they_were_saved(content):
    frames = [(x.name, x.path) for x in lines(content)]
    assert frames == [(name, Path(name)) for name in ("a b.jpg", "{1}.jpg")]


@pytest.mark.parametrize(
    ("fields", "position"),
    [
        (b'"longitude": 11, "latitude": 48.5', mroi.Geographic(48.5, 11)),
        (b'"easting": 5e5, "northing": 6958000, "zone": "56J"', mroi.Utm(5e5, 6958e3, "56J")),
        (b'"x": 1, "y": -2, "speed": 3', mroi.Local(1, -2)),
    ],
)
def test_a_line_may_give_a_name_and_a_position(fields, position):
    (frame,) = lines(b'{"path": "a.jpg", "name": "7", %s}' % fields)
    assert (frame.name, frame.position, type(frame.position)) == ("7", position, type(position))


@pytest.mark.parametrize("name", ["7", "1700000000123456789", "0.50"])
def test_a_name_may_be_a_number(name):
    assert [x.name for x in lines(b'{"path": "a.jpg", "name": %s}' % name.encode())] == [name]


def test_a_folder_may_be_named_like_a_camera(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert address_of("camera:left")
    Path("camera:left").mkdir()
    assert not address_of("camera:left")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b"{path: a.jpg}", "line 1: it is not JSON"),
        (b'{"a":' * 5000 + b"}", "not JSON"),
        (b'{"file": "a.jpg"}', "no path"),
        (b'{"path": "a.jpg", "lat": 1, "lon": 2}', "a.jpg: .* is no position"),
        (b'{"path": "a.jpg", "x": "1", "y": true}', "no position"),
        (b'{"path": "a.jpg", "latitude": 153, "longitude": -27}', "out of range"),
        (b'{"path": "a.jpg", "x": NaN, "y": 0}', "out of range"),
        (b"a" * 3 * MAX_LINE_BYTES, "limit of 65,536 bytes"),
        (b"a\0.jpg", "cannot read"),
    ],
    ids=range(9),
)
def test_a_faulty_line_is_one_unreadable_frame(line, message):
    faulty, following = lines(line + b"\nb.jpg\n")
    with pytest.raises(mroi.UnreadableImageError, match=message):
        faulty.reader.read(clips.SIZE)
    assert following.name == "b.jpg"


def test_damaged_lines(tmp_path):
    (path := tmp_path / "lines").write_text('{"path": "a", "name": "b", "x": 1.5, "y": 2}\nc\n')

    def read():
        for frame in lines(path.read_bytes()):
            if frame.path is None:
                frame.digest()

    fuzz(path, read)
