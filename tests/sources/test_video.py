import fractions
import threading

import av
import numpy as np
import pytest

from mroi_jax import MroiError, PlaceMap, load_extractor
from mroi_jax.frames.options import SourceOptions
from mroi_jax.sources import video_index
from mroi_jax.sources.listing import list_frames
from mroi_jax.sources.reading import read_batches, read_chosen
from tests.sources.clips import FRAMES, RATE, SIZE, number_shown, scene, write_clip

KINDS = [
    ("a.mp4", "libx264", None),
    ("open.mp4", "libx264", {"x264-params": "open-gop=1:b-adapt=0:keyint=8:scenecut=0"}),
    ("a.mov", "libx265", {"x265-params": "log-level=none"}),
    ("a.mkv", "libx264", None),
    ("a.ts", "libx264", None),
    ("a.avi", "libx264", None),
    ("b.avi", "mpeg4", None),
    ("c.avi", "mjpeg", None),
]


def read(files, size=SIZE, **options):
    return [pair for batch in read_batches(files, size, 4, **options) for pair in batch]


def assert_true_to_their_names(pairs):
    assert [number_shown(picture) for _, picture in pairs] == [file.number for file, _ in pairs]


@pytest.fixture
def clip(tmp_path):
    return write_clip(tmp_path / "clip.mp4")


@pytest.mark.parametrize(("name", "codec", "options"), KINDS)
def test_frames_are_numbered_as_they_are_shown(tmp_path, name, codec, options):
    files = list_frames(write_clip(tmp_path / name, codec, options=options))
    assert [file.name for file in files] == [f"{name}#{number}" for number in range(FRAMES)]
    assert [file.seconds for file in files] == pytest.approx(np.arange(FRAMES) / RATE)
    pairs = read(files)
    assert_true_to_their_names(pairs)
    assert [picture.digest for _, picture in pairs] == [file.digest() for file in files]
    assert len({file.digest() for file in files}) == FRAMES
    for stride in (7, 13):
        for (_, thinned), (_, whole) in zip(read(files[::stride]), pairs[::stride], strict=True):
            np.testing.assert_array_equal(thinned.pixels_rgb, whole.pixels_rgb)


def test_chosen_frames_are_read_again_in_any_order(clip, street):
    files = list_frames([clip, street / "day" / "0.jpg"])
    chosen = [files[31], files[-1], files[2], files[31]]
    assert [file for file, _ in read(chosen)] == chosen
    pictures = read_chosen(chosen, SIZE)
    assert set(pictures) == set(chosen)
    assert number_shown(pictures[files[31]]) == 31


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("quarters", range(4))
def test_the_rotation_flag_is_honoured(tmp_path, quarters, mirrored):
    path = write_clip(tmp_path / "a.mp4", turn=(90 * quarters, mirrored), stamps=[0])
    upright = np.rot90(scene(0), quarters)[:, :: -1 if mirrored else 1]
    ((_, picture),) = read(list_frames(path), upright.shape[:2])
    assert picture.source_size == upright.shape[:2]
    assert np.abs(picture.pixels_rgb - upright.astype(int)).mean() < 4


def test_a_variable_frame_rate_is_thinned_by_its_stamps(tmp_path):
    path = write_clip(tmp_path / "a.mp4", stamps=[0, 1, 2, 10, 11, 25, 29, 30])
    files = list_frames(path, options=SourceOptions(every_seconds=1))
    assert [file.number for file in files] == [0, 3, 5, 7]


def test_a_trimmed_clip_starts_at_its_first_shown_frame(tmp_path):
    pairs = read(list_frames(write_clip(tmp_path / "a.mp4", stamps=range(-3, 17))))
    assert [(file.number, number_shown(picture)) for file, picture in pairs] == [
        (number, number + 3) for number in range(17)
    ]


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({}, "2024-05-01T10:00:01+00:00"),
        ({"com.android.version": "14"}, "2024-05-01T09:59:57+00:00"),
        (
            {"com.apple.quicktime.creationdate": "2024-04-30T08:00:00+0200"},
            "2024-04-30T08:00:01+02:00",
        ),
        ({"creation_time": "1970-01-01T00:00:00Z"}, None),
    ],
)
def test_the_start_is_read_as_each_phone_writes_it(tmp_path, tags, expected):
    path = write_clip(tmp_path / "a.mp4", tags={"creation_time": "2024-05-01T10:00:00Z"} | tags)
    with PlaceMap.temporary(load_extractor("seqslam")) as places:
        places.add([frame := list_frames(path)[RATE]])
        assert frame.time == places.places()[0].time == expected


@pytest.mark.parametrize(("name", "codec", "options"), [KINDS[0], KINDS[3], KINDS[7]])
def test_a_cut_off_video_gives_what_it_has(tmp_path, name, codec, options):
    path = write_clip(tmp_path / name, codec, options=options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    errors = []
    pairs = read(list_frames(path), on_unreadable=errors.append)
    assert 10 < len(pairs) < FRAMES
    assert_true_to_their_names(pairs)
    (error,) = errors
    assert f"frames from {len(pairs)} on are missing" in str(error)


def test_a_damaged_frame_is_named_and_shifts_no_other(tmp_path):
    path = write_clip(tmp_path / "a.avi", "mjpeg")
    with av.open(str(path)) as container:
        packet = bytes(list(container.demux())[17])
    path.write_bytes(path.read_bytes().replace(packet, bytes(len(packet))))
    errors = []
    pairs = read(list_frames(path), on_unreadable=errors.append)
    assert_true_to_their_names(pairs)
    assert (len(pairs), ["frame 17 " in str(error) for error in errors]) == (FRAMES - 1, [True])


@pytest.mark.parametrize("content", [b"", b"not a video", b"ffconcat version 1.0\nfile clip.mp4\n"])
def test_what_will_not_decode_is_refused_when_listed(clip, content):
    clip.with_name("bad.mp4").write_bytes(content)
    with pytest.raises(MroiError, match=r"cannot decode the video .*bad\.mp4"):
        list_frames(clip.with_name("bad.mp4"))


@pytest.mark.parametrize("limit", ["MAX_FRAMES", "MAX_PIXELS"])
def test_limits(clip, monkeypatch, limit):
    monkeypatch.setattr(video_index, limit, 20)
    with pytest.raises(MroiError, match="more than"):
        list_frames(clip)


def test_a_folder_stands_for_its_videos_only_without_images(clip):
    last = list_frames(clip.parent, "monday")[-1]
    assert (last.name, last.traverse) == (f"monday/{clip.parent.name}/clip.mp4#39", clip)
    clip.with_suffix(".jpg").touch()
    assert [file.path.name for file in list_frames(clip.parent)] == ["clip.jpg"]


def test_stopping_early_leaves_no_thread(clip):
    before = set(threading.enumerate())
    batches = read_batches(list_frames(clip), SIZE, 2)
    next(batches)
    batches.close()
    assert all(thread.daemon for thread in set(threading.enumerate()) - before)


def test_a_dash_camera_clip(data):
    files = list_frames(data / "video/solidWhiteRight.mp4", options=SourceOptions(every_seconds=2))
    assert [file.number for file in files] == [0, 50, 100, 150, 200]
    assert {picture.source_size for _, picture in read(files)} == {(540, 960)}


def test_a_tag_that_is_not_utf8_does_no_harm(tmp_path):
    path = write_clip(tmp_path / "clip.mp4", tags={"title": "cafe-title"})
    frames = len(list_frames(path))
    path.write_bytes(path.read_bytes().replace(b"cafe-title", b"caf\xe9-title"))
    assert b"caf\xe9" in path.read_bytes()
    assert len(list_frames(path)) == frames


@pytest.mark.parametrize(("turn", "size"), [(None, (48, 96)), ((90,), (96, 48))])
def test_pixels_that_are_not_square_are_stretched(tmp_path, turn, size):
    wide = {"sample_aspect_ratio": fractions.Fraction(3, 2)}
    files = list_frames(write_clip(tmp_path / "a.mp4", turn=turn, stamps=[0], settings=wide))
    ((_, picture),) = read(files, lambda own: own)
    assert picture.pixels_rgb.shape[:2] == picture.source_size == size


@pytest.mark.parametrize("is_full_range", [False, True])
def test_the_range_of_levels_is_the_one_that_the_video_states(tmp_path, is_full_range):
    """Phones use all of 0 to 255. The clip's grey of 20 is stored as 33 either way."""
    settings = {"color_range": 1 + is_full_range}
    files = list_frames(write_clip(tmp_path / "a.mp4", stamps=[0], settings=settings))
    ((_, picture),) = read(files, lambda own: own)
    assert picture.pixels_rgb[24, 32].mean() == pytest.approx(33 if is_full_range else 20, abs=2)
