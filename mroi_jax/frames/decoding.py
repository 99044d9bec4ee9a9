"""Turns an image of any format, mode, depth and orientation into upright, 8-bit pixels."""

import contextlib
import io
import re
import threading
from collections.abc import Callable
from typing import Any, BinaryIO, NamedTuple

import cv2
import numpy as np
from jaxtyping import UInt8
from PIL import ExifTags, Image, JpegImagePlugin

from mroi_jax.errors import MroiError
from mroi_jax.frames.exif import time_taken
from mroi_jax.frames.levels import to_bytes
from mroi_jax.kernels.resize import Size

FORMAT_NAMES = "JPEG, PNG, HEIC, WebP, AVIF, TIFF, BMP, GIF or PGM"
MAX_PIXELS = 2**27  # Four times 8K.
MAX_PHONE_PIXELS = 2**28  # For JPEG and HEIC, in which phones save 200 million.

_OTHER_FORMATS = ("PNG", "WEBP", "TIFF", "BMP", "PPM", "GIF", "AVIF")
# What makes the stored pixels upright, by EXIF orientation.
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_SIDEWAYS = (5, 6, 7, 8)
_PILLOWS_LIMIT = threading.Lock()

Pixels = UInt8[np.ndarray, "height width *channels"]  # Grey or RGB.


class Decoded(NamedTuple):
    """The pixels of a file, with its whole upright size and the time in its EXIF."""

    pixels: Pixels
    size: Size
    time: str | None


def open_image(file: BinaryIO) -> Image.Image:
    """Reads the header of an image that is within the limits."""
    is_jpeg = file.read(3) == b"\xff\xd8\xff"
    file.seek(0)
    image = _open_jpeg(file) if is_jpeg else _open_other(file)
    limit = MAX_PHONE_PIXELS if image.format in ("JPEG", "HEIF") else MAX_PIXELS
    if image.width * image.height > limit:
        raise _too_large(limit)
    return image


def decode(content: bytes, least_size: Callable[[Size], Size]) -> Decoded:
    """A JPEG may come at 1/2, 1/4 or 1/8 scale, but not below `least_size` of its whole size."""
    image = open_image(io.BytesIO(content))
    is_deep = _is_deep(image)
    if image.format == "PNG":
        image.load()  # Its EXIF may follow its pixels.
    orientation, time = _orientation(image), None
    with contextlib.suppress(Exception):  # A malformed tag must not cost the photo.
        time = time_taken(image.getexif())
    if image.format == "TIFF":
        orientation = None  # Both decoders give its size and its pixels upright.
    step = -1 if orientation in _SIDEWAYS else 1
    height, width = (image.height, image.width)[::step]
    if image.format == "JPEG":
        least_height, least_width = least_size((height, width))[::step]
        image.draft(None, (least_width, least_height))
    pixels = _pixels(_decode_deep(content) if is_deep else image, orientation)
    return Decoded(pixels, (height, width), time)


def upright_pixels(image: Image.Image) -> Pixels:
    """The pixels of a PIL image that a caller has opened, turned as its EXIF says."""
    image.load()  # This turns a TIFF upright, and drops its tag.
    return _pixels(image, _orientation(image))


def _too_large(limit: int) -> MroiError:
    return MroiError(f"it has more than the limit of {limit:,} pixels")


def _open_jpeg(file: BinaryIO) -> Image.Image:
    """Pillow's own limit would refuse a phone's largest photos.

    It is a setting of the whole program, so it is raised only while the header is read.
    """
    with _PILLOWS_LIMIT:
        theirs = Image.MAX_IMAGE_PIXELS
        Image.MAX_IMAGE_PIXELS = theirs and max(theirs, MAX_PHONE_PIXELS)
        try:
            return JpegImagePlugin.JpegImageFile(file)
        except Image.DecompressionBombError as error:
            raise _too_large(MAX_PHONE_PIXELS) from error
        finally:
            Image.MAX_IMAGE_PIXELS = theirs


def _open_other(file: BinaryIO) -> Image.Image:
    try:
        return Image.open(file, formats=_OTHER_FORMATS)
    except Image.DecompressionBombError as error:
        raise _too_large(MAX_PIXELS) from error
    except Image.UnidentifiedImageError as error:
        import pillow_heif  # Late, and not registered with Pillow: only such a file pays for it.

        file.seek(0)
        if not pillow_heif.is_supported(file):
            raise MroiError(f"not a whole {FORMAT_NAMES} image") from error
        return pillow_heif.HeifImageFile(file)  # It turns the pixels itself, and resets the tag.


def _orientation(image: Image.Image) -> int | None:
    with contextlib.suppress(Exception):  # Pillow reports malformed EXIF with errors of many types.
        return int(image.getexif()[ExifTags.Base.Orientation])
    return None


def _is_deep(image: Any) -> bool:
    """Whether Pillow would keep only the high bytes, which are near 0 if 10 or 12 bits are used."""
    if image.format == "PPM":  # It would also scale any depth but 8 and 16 in a Python loop.
        return image.tile[0].codec_name == "ppm" and image.tile[0].args[-1] > 255
    if image.format in ("PNG", "TIFF"):
        return bool(re.search(r"(RGB[AX]?|LA);16", str(image.tile[0].args)))
    return False


def _decode_deep(content: bytes) -> Image.Image:
    flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION
    deep_bgr = cv2.imdecode(np.frombuffer(content, np.uint8), flags)
    if deep_bgr is None:
        raise MroiError("its pixels are cut off or damaged")
    return Image.fromarray(to_bytes(deep_bgr)[..., ::-1])


def _pixels(image: Image.Image, orientation: int | None) -> Pixels:
    # ImageOps.exif_transpose also rewrites the other tags, and fails if any one is malformed.
    if orientation in _UPRIGHT:
        image = image.transpose(_UPRIGHT[orientation])
    if image.mode.startswith("I"):  # Pillow's own conversion clips at 255.
        return to_bytes(np.asarray(image))
    if image.mode == "F":
        raise MroiError("its pixels are floats, whose range is unknown")
    if image.mode == "P":
        image = image.convert("RGBA")  # Straight to RGB, Pillow warns about transparency.
    return np.asarray(image if image.mode in ("L", "RGB") else image.convert("RGB"))
