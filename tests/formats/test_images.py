import struct

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

from mroi_jax import MroiError, UnreadableImageError
from mroi_jax.formats.images import file_digest, read_picture, resize_array

SIZE = (35, 56)


@pytest.fixture
def photo(street):
    return Image.open(street / "day" / "3.jpg")


def error_from(path, photo):
    return abs(read_picture(path, SIZE).pixels_rgb.astype(int) - resize_array(photo, SIZE)).mean()


@pytest.mark.parametrize(
    ("suffix", "mode"),
    [
        ("jpg", "CMYK"),
        ("jpg", "L"),
        ("png", "RGBA"),
        ("png", "P"),
        ("webp", "RGB"),
        ("tif", "RGB"),
        ("bmp", "RGB"),
        ("pgm", "L"),
    ],
)
def test_formats_and_modes_give_the_same_pixels(photo, tmp_path, suffix, mode):
    photo.convert(mode).save(tmp_path / f"a.{suffix}")
    assert error_from(tmp_path / f"a.{suffix}", photo.convert("L") if mode == "L" else photo) < 4


@pytest.mark.parametrize("bits", [10, 12, 16])
def test_deep_grey_images_are_scaled_not_clipped(photo, tmp_path, bits):
    grey = photo.convert("L")
    deep = np.asarray(grey).astype(np.uint16) << (bits - 8)
    deep[0, 0] = 65535  # A hot pixel.
    Image.fromarray(deep).save(tmp_path / "a.png")
    assert error_from(tmp_path / "a.png", grey) < 0.01


@pytest.mark.parametrize(
    ("orientation", "stored"),
    [
        (2, "FLIP_LEFT_RIGHT"),
        (3, "ROTATE_180"),
        (4, "FLIP_TOP_BOTTOM"),
        (5, "TRANSPOSE"),
        (6, "ROTATE_90"),
        (7, "TRANSVERSE"),
        (8, "ROTATE_270"),
    ],
)
@pytest.mark.parametrize("name", ["a.jpg", "a.tif"])
def test_exif_orientation_is_applied(photo, tmp_path, orientation, stored, name):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    photo.transpose(Image.Transpose[stored]).save(tmp_path / name, exif=exif)
    assert error_from(tmp_path / name, photo) < 4


def test_a_malformed_tag_does_not_cost_the_photo(photo, tmp_path):
    orientation = struct.pack("<HHII", 0x0112, 3, 1, 3)
    resolution_unit_as_text = struct.pack("<HHI4s", 0x0128, 2, 2, b"2")
    exif = b"Exif\0\0II*\0\x08\0\0\0\x02\0" + orientation + resolution_unit_as_text + bytes(4)
    photo.rotate(180).save(tmp_path / "a.jpg", exif=exif)
    assert error_from(tmp_path / "a.jpg", photo) < 4


@pytest.mark.parametrize(
    ("stamp", "offset", "expected"),
    [
        ("2024:05:06 07:08:09", "+02:00", "2024-05-06T07:08:09+02:00"),
        ("2024:05:06 07:08:09", "   :  ", "2024-05-06T07:08:09"),
        ("0000:00:00 00:00:00", "", None),
    ],
)
def test_time_and_digest(photo, tmp_path, stamp, offset, expected):
    exif = Image.Exif()
    exif[ExifTags.IFD.Exif] = {0x9003: stamp, 0x9011: offset}
    photo.save(tmp_path / "a.jpg", exif=exif)
    picture = read_picture(tmp_path / "a.jpg", SIZE)
    assert (picture.time, picture.digest) == (expected, file_digest(tmp_path / "a.jpg"))


@pytest.mark.parametrize("kept", [0, 0.001, 0.5])
@pytest.mark.parametrize("suffix", ["jpg", "png"])
def test_a_cut_off_file_is_named(photo, tmp_path, suffix, kept):
    path = tmp_path / f"cut.{suffix}"
    photo.save(path)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    with pytest.raises(UnreadableImageError, match=f"cannot read .*cut.{suffix}"):
        read_picture(path, SIZE)


@pytest.mark.parametrize(
    "array", [np.zeros((9, 9, 3)), np.zeros((3, 9, 9), np.uint8), np.zeros((0, 9), np.uint8), None]
)
def test_wrong_arrays_are_told_what_is_expected(array):
    with pytest.raises(MroiError, match="must be uint8 of shape"):
        resize_array(array, SIZE)


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif", "avif"])
def test_the_source_size_is_upright_and_whole(tmp_path, suffix):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.new("RGB", (160, 80)).save(tmp_path / f"a.{suffix}", exif=exif)
    assert read_picture(tmp_path / f"a.{suffix}", (8, 8)).source_size == (160, 80)


@pytest.mark.parametrize("source", [(54, 90), (70, 112), (139, 223), (360, 640), (60, 1500)])
def test_shrinking_stays_close_to_the_area_filter(photo, source):
    pixels = np.asarray(photo.resize(source[::-1]))
    exact = cv2.resize(pixels, SIZE[::-1], interpolation=cv2.INTER_AREA)
    assert abs(resize_array(pixels, SIZE).astype(int) - exact).mean() < 1.5
