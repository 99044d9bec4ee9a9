"""The encodings of images in ROS bags."""

import hashlib

import numpy as np
import pytest

from experiments.bag_writing import recording
from mroi_jax import MroiError
from mroi_jax.sources.listing import list_frames
from tests.sources.bags import SIZE, START, file_bytes, scene

RGB = scene(0)
GREY = RGB[..., 1]
ALPHA = np.full(SIZE, 255, np.uint8)


@pytest.fixture
def decoded(tmp_path):
    """Gives the picture of one message, which the `Recorder`'s method of that name writes."""

    def write_and_read(method, *arguments, **fields):
        with recording(tmp_path / "a.bag") as bag:
            getattr(bag, method)(START, *arguments, **fields)
        return list_frames(tmp_path / "a.bag")[0].reader.read(SIZE)

    return write_and_read


def error(picture, expected):
    return abs(picture.pixels_rgb.astype(int) - np.atleast_3d(expected)).mean()


def mosaic(pattern):
    pixels = np.empty(SIZE, np.uint8)
    for index, colour in enumerate(pattern):
        cell = np.s_[index // 2 :: 2, index % 2 :: 2]
        pixels[cell] = RGB[..., "rgb".index(colour)][cell]
    return pixels


def yuv():
    """BT.601, in the range of video."""
    matrix = [[0.257, 0.504, 0.098], [-0.148, -0.291, 0.439], [0.439, -0.368, -0.071]]
    planes = (RGB @ np.transpose(matrix) + [16, 128, 128]).round().astype(np.uint8)
    return np.moveaxis(planes, -1, 0)


@pytest.mark.parametrize(
    ("encoding", "stored", "expected"),
    [
        ("rgb8", RGB, RGB),
        ("bgr8", RGB[..., ::-1], RGB),
        ("8UC3", RGB[..., ::-1], RGB),
        ("rgba8", np.dstack([RGB, ALPHA]), RGB),
        ("bgra8", np.dstack([RGB[..., ::-1], ALPHA]), RGB),
        ("mono8", GREY, GREY),
        ("8UC1", GREY, GREY),
        ("mono16", GREY.astype("<u2") << 8, GREY),
        ("16UC1", GREY.astype("<u2") << 4, GREY),
        ("bgr16", RGB[..., ::-1].astype("<u2") << 2, RGB),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_plain_encodings_are_exact(decoded, encoding, stored, expected):
    assert error(decoded("image", stored, encoding), expected) == 0


def test_padded_rows_of_big_endian_values(decoded):
    rows = (GREY.astype(np.uint16) << 4).astype(">u2").view(np.uint8)
    padded = np.pad(rows, ((0, 0), (0, 3)), constant_values=255)
    assert error(decoded("image", padded, "mono16", width=SIZE[1], is_bigendian=1), GREY) == 0


def test_an_unset_step(decoded):
    assert error(decoded("image", RGB, step=0), RGB) == 0


@pytest.mark.parametrize("bits", [8, 16])
@pytest.mark.parametrize("pattern", ["rggb", "bggr", "gbrg", "grbg"])
def test_mosaics(decoded, pattern, bits):
    stored = mosaic(pattern).astype(f"<u{bits // 8}") << (bits - 8)
    assert error(decoded("image", stored, f"bayer_{pattern}{bits}"), RGB) < 2


@pytest.mark.parametrize("encoding", ["yuv422", "uyvy", "yuv422_yuy2", "yuyv"])
def test_packed_yuv(decoded, encoding):
    y, u, v = yuv()
    colours = np.dstack([u[:, ::2], v[:, ::2]]).reshape(SIZE)
    stored = np.dstack([colours, y] if encoding in ("yuv422", "uyvy") else [y, colours])
    assert error(decoded("image", stored, encoding), RGB) < 4


@pytest.mark.parametrize(("encoding", "height"), [("nv12", 32), ("nv21", 32), ("nv21", 48)])
def test_planar_yuv(decoded, encoding, height):
    y, u, v = yuv()
    colours = np.dstack([u, v] if encoding == "nv12" else [v, u])[::2, ::2].reshape(-1, SIZE[1])
    picture = decoded("image", np.vstack([y, colours]), encoding, height=height)
    assert (error(picture, RGB) < 5, picture.source_size) == (True, SIZE)


@pytest.mark.parametrize(
    ("named", "stored", "file_format", "expected"),
    [
        ("jpg", RGB, "JPEG", RGB),
        ("rgb8; jpeg compressed bgr8", RGB, "JPEG", RGB),
        ("", RGB, "PNG", RGB),
        ("mono16; png compressed ", GREY.astype(np.uint16) << 4, "PNG", GREY),
        ("bayer_grbg8; png compressed ", mosaic("grbg"), "PNG", RGB),
        ("bayer_grbg8; jpeg compressed mono8", GREY, "JPEG", GREY),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_compressed_images(decoded, named, stored, file_format, expected):
    picture = decoded("compressed", content := file_bytes(stored, file_format), named)
    assert error(picture, expected) < 4
    assert picture.digest == hashlib.sha256(content).digest()


def test_a_thermal_frame_is_stretched(decoded):
    picture = decoded("image", GREY.astype("<u2") * 10 + 28_000, "mono16")
    assert np.ptp(picture.pixels_rgb) > 240


@pytest.mark.parametrize(
    ("arguments", "fields", "message"),
    [
        (("image", GREY.astype(np.float32), "32FC1"), {}, "'32FC1'.*not grey, colour"),
        (("compressed", b"\0\0\0\1" * 9, "h264"), {}, "'h264'.*not a whole JPEG"),
        (("image", RGB), {"height": 33}, "cut off"),
        (("image", RGB), {"height": 2**20, "width": 2**20}, "more than the limit"),
    ],
)
def test_what_cannot_be_decoded_is_refused(decoded, arguments, fields, message):
    with pytest.raises(MroiError, match=message):
        decoded(*arguments, **fields)
