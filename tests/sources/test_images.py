import io
import struct

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

from mroi_jax import MroiError, UnreadableImageError
from mroi_jax.frames.images import file_digest, read_picture, resize_array
from tests.sources.photos import save_photo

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
        ("png", "LA"),
        ("tif", "CMYK"),
        ("bmp", "P"),
        ("heic", "RGB"),
        ("heic", "RGBA"),
        ("heic", "L"),
    ],
)
def test_formats_and_modes_give_the_same_pixels(photo, tmp_path, suffix, mode):
    path = save_photo(photo.convert(mode), tmp_path / f"a.{suffix}")
    assert error_from(path, photo.convert("L") if mode[0] == "L" else photo) < 4


@pytest.mark.parametrize("bits", [10, 12, 16])
@pytest.mark.parametrize(
    ("suffix", "mode"),
    [("png", "L"), ("tif", "L"), ("pgm", "L"), ("png", "RGB"), ("tif", "RGB"), ("ppm", "RGB")],
)
def test_deep_images_are_scaled_not_clipped(photo, tmp_path, suffix, mode, bits):
    twin = photo.convert(mode).point(lambda level: level // 2)  # Dim, and it must stay so.
    deep = np.atleast_3d(twin).astype(np.uint16) << (bits - 8)
    deep[0, 0] = 65535  # A hot pixel.
    cv2.imwrite(str(tmp_path / f"a.{suffix}"), deep[..., ::-1])
    assert error_from(tmp_path / f"a.{suffix}", twin) < 0.01


def test_a_pgm_that_states_its_ten_bits(photo, tmp_path):
    deep = np.asarray(photo.convert("L"), np.uint16) << 2
    (tmp_path / "a.pgm").write_bytes(b"P5 %d %d 1023\n" % photo.size + deep.astype(">u2").tobytes())
    assert error_from(tmp_path / "a.pgm", photo.convert("L")) == 0


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_deep_tiff_is_turned_once(tmp_path, orientation):
    pixels = np.random.default_rng(0).integers(0, 256, (4, 6, 3), np.uint8)
    Image.fromarray(pixels).save(tmp_path / "plain.tif", tiffinfo={274: orientation})
    # Pillow writes no deep colour, so the bytes of a row twice as wide get another header.
    wide = (pixels.astype("<u2") << 4).view(np.uint8).reshape(4, 12, 3)
    Image.fromarray(wide).save(tmp_path / "deep.tif", tiffinfo={274: orientation})
    content = (tmp_path / "deep.tif").read_bytes().replace(b"\x08\0" * 3, b"\x10\0" * 3, 1)
    widths = (struct.pack("<HHII", 256, 4, 1, width) for width in (12, 6))
    (tmp_path / "deep.tif").write_bytes(content.replace(*widths))
    plain, deep = (read_picture(tmp_path / x, lambda size: size) for x in ("plain.tif", "deep.tif"))
    np.testing.assert_array_equal(deep.pixels_rgb, plain.pixels_rgb)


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
@pytest.mark.parametrize("name", ["a.jpg", "a.tif", "a.png", "a.webp", "a.heic"])
def test_exif_orientation_is_applied(photo, tmp_path, orientation, stored, name):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    small = photo.resize(SIZE[::-1]).convert("L")
    path = save_photo(
        small.transpose(Image.Transpose[stored]), tmp_path / name, exif=exif, quality=95
    )
    assert error_from(path, small) < 4


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp"])
def test_exif_that_is_no_exif_does_not_cost_the_photo(photo, tmp_path, name):
    photo.save(tmp_path / name, exif=b"Exif\0\0nothing at all")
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


@pytest.mark.parametrize("kept", [0, 0.001, 0.5, 0.98])
@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif", "bmp", "ppm", "heic"])
def test_a_cut_off_file_is_named(photo, tmp_path, suffix, kept):
    path = tmp_path / f"cut.{suffix}"
    save_photo(photo.resize((96, 64)), path)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    with pytest.raises(UnreadableImageError, match=f"cannot read .*cut.{suffix}"):
        read_picture(path, SIZE)


@pytest.mark.parametrize("suffix", ["png", "tif", "ppm"])
def test_a_cut_off_deep_file_is_named(photo, tmp_path, suffix):
    _, content = cv2.imencode(f".{suffix}", np.asarray(photo, np.uint16) << 4)
    content[: len(content) // 2].tofile(tmp_path / "cut")
    with pytest.raises(UnreadableImageError, match=r"cannot read .*cut"):
        read_picture(tmp_path / "cut", SIZE)


def test_a_pil_image_of_a_cut_off_file(street):
    with pytest.raises(MroiError, match="truncated"):
        resize_array(Image.open(io.BytesIO((street / "day" / "3.jpg").read_bytes()[:3000])), SIZE)


@pytest.mark.parametrize(
    "array",
    [
        np.zeros((9, 9, 3)),
        np.zeros((3, 9, 9), np.uint8),
        np.zeros((9, 9, 4), np.uint8),
        np.zeros((1, 9, 9, 3), np.uint8),
        np.zeros((0, 9), np.uint8),
        [[1, 2], [3]],
        Image.new("F", (9, 9)),
        None,
    ],
)
def test_wrong_arrays_are_told_what_is_expected(array):
    with pytest.raises(MroiError, match="must be uint8 of shape"):
        resize_array(array, SIZE)


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif", "avif", "heic"])
def test_the_source_size_is_upright_and_whole(tmp_path, suffix):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    save_photo(Image.new("RGB", (160, 80)), tmp_path / f"a.{suffix}", exif=exif)
    assert read_picture(tmp_path / f"a.{suffix}", (8, 8)).source_size == (160, 80)


@pytest.mark.parametrize("source", [(54, 90), (70, 112), (139, 223), (360, 640), (60, 1500)])
def test_shrinking_stays_close_to_the_area_filter(photo, source):
    pixels = np.asarray(photo.resize(source[::-1]))
    exact = cv2.resize(pixels, SIZE[::-1], interpolation=cv2.INTER_AREA)
    assert abs(resize_array(pixels, SIZE).astype(int) - exact).mean() < 1.5
