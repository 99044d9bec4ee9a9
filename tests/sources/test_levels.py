"""Raw thermal frames are stretched, and other images of 16 bits are not."""

import av
import numpy as np
import pytest
from PIL import Image

import mroi_jax as mroi
from mroi_jax.frames.images import read_picture
from mroi_jax.frames.levels import to_bytes
from mroi_jax.sources.listing import list_frames
from tests.sources.bags import SIZE, scene

SHADES = np.asarray(Image.fromarray(scene(1)[..., 0]).resize((160, 120)), float)
SHADES = (SHADES - SHADES.min()) / np.ptp(SHADES)


def between(low, high):
    return (low + SHADES * (high - low)).astype(np.uint16)


@pytest.mark.parametrize("levels", [(28_790, 30_811), (7_900, 8_200), (3_200, 4_100)])
def test_a_narrow_band_is_stretched_whatever_a_few_pixels_say(levels):
    deep = between(*levels)
    deep[0, 0], deep[3, 3] = 0, 65_535
    stretched = to_bytes(deep)
    assert np.percentile(stretched, [0.5, 99.5]) == pytest.approx([0, 255], abs=1)
    assert np.corrcoef(stretched.ravel(), SHADES.ravel())[0, 1] > 0.99


def test_something_hot_in_view_does_not_flatten_the_rest():
    deep = between(28_790, 30_811)
    deep[:30, :30] = 60_000
    assert np.ptp(to_bytes(deep)[30:]) > 240


def test_a_video_and_a_stream_are_stretched_too(tmp_path):
    with av.open(path := tmp_path / "a.mkv", "w") as video:
        stream = video.add_stream("ffv1", rate=9, width=160, height=120, pix_fmt="gray16le")
        video.mux(stream.encode(av.VideoFrame.from_ndarray(between(7_900, 8_400), "gray16le")))
        video.mux(stream.encode())
    for (frame,) in (list_frames(path), mroi.Camera(path.as_uri())):
        assert np.ptp(frame.reader.read(SIZE).pixels_rgb) > 240


def test_a_pgm_that_states_its_fourteen_bits(tmp_path):
    content = between(7_900, 8_400).astype(">u2").tobytes()
    (tmp_path / "a.pgm").write_bytes(b"P5 160 120 16383\n" + content)
    assert np.ptp(read_picture(tmp_path / "a.pgm", SIZE).pixels_rgb) > 240


@pytest.mark.parametrize(
    "deep",
    [
        pytest.param(between(30_000, 56_000), id="haze"),
        pytest.param(
            np.dstack([between(50_000 + x, 56_000) for x in (0, 9, 99)]), id="pale colour"
        ),
        pytest.param(np.full((120, 160), 40_000, np.uint16), id="flat"),
        pytest.param(np.random.default_rng(0).integers(39_000, 41_000, (120, 160)), id="noise"),
    ],
)
def test_photos_and_blank_frames_keep_their_levels(deep):
    np.testing.assert_array_equal(to_bytes(deep), deep >> 8)


def test_faint_shading_is_not_amplified():
    assert np.ptp(to_bytes(between(8_000, 8_004))) <= 4


@pytest.mark.slow
def test_each_thermal_frame_finds_itself(data, tmp_path):
    folder = data.parent / "inputs" / "raw_thermal"
    assert mroi.build_map(tmp_path / "m.mroi", folder).blank == 0
    with mroi.PlaceMap.open(tmp_path / "m.mroi") as places:
        answers = [(name, matches[0].place) for name, matches in places.query(folder)]
    assert answers == [(f"raw_thermal/0_{number}.png",) * 2 for number in range(4)]
