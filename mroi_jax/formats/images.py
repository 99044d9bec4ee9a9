"""Decodes images and resizes them on the host, so that mixed sizes cost no compilation."""

import contextlib
import dataclasses
import hashlib
import io
from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import UInt8
from PIL import ExifTags, Image

from mroi_jax.errors import MroiError, UnreadableImageError
from mroi_jax.extraction.recipes import Size
from mroi_jax.formats.exif import gps_position, time_taken
from mroi_jax.formats.positions import Geographic

_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "PPM", "GIF", "AVIF")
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
# A JPEG decodes quicker at 1/2, 1/4 or 1/8 scale. Keeping this many times the final size leaves
# the area filter enough pixels to give nearly the same result.
_MARGIN = 1.5


Target = Size | Callable[[Size], Size]  # The size to read at, or its choice from the source's.


@dataclasses.dataclass(frozen=True)
class Picture:
    """An upright, resized image, with the digest, upright size and time of its source."""

    pixels_rgb: UInt8[np.ndarray, "height width 3"]
    digest: bytes
    source_size: tuple[int, int]
    time: str | None = None


def size_of(target: Target, source_size: Size) -> Size:
    return target(source_size) if callable(target) else target


def read_picture(path: Path, target: Target) -> Picture:
    """Reads an image file at a size."""
    with _naming_failures(path), path.open("rb") as file:
        Image.open(file, formats=_FORMATS)  # Refuses a video or an archive before reading it all.
        file.seek(0)
        content = file.read()
        image = Image.open(io.BytesIO(content), formats=_FORMATS)
        exif = image.getexif()
        is_sideways = exif.get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
        # Pillow gives the size of a TIFF upright, and that of other formats as stored.
        width, height = image.size[::-1] if is_sideways and image.format != "TIFF" else image.size
        size = size_of(target, (height, width))
        least_height, least_width = (round(side * _MARGIN) for side in size)
        image.draft(
            None, (least_height, least_width) if is_sideways else (least_width, least_height)
        )
        time = time_taken(exif)
        pixels = _pixels(image)
    return Picture(_resize(pixels, size), hashlib.sha256(content).digest(), (height, width), time)


def read_tags(path: Path) -> tuple[Geographic | None, str | None]:
    """Where and when an image was taken, from its header alone."""
    # A damaged file is reported when it is decoded.
    with contextlib.suppress(Exception), Image.open(path, formats=_FORMATS) as image:
        # Asked for tags that are not in its header, a PNG decodes all its pixels.
        if "exif" in image.info or image.format == "TIFF":
            exif = image.getexif()
            return gps_position(exif), time_taken(exif)
    return None, None


def file_digest(path: Path) -> bytes:
    """The digest that `read_picture` would give, without decoding."""
    with _naming_failures(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def array_digest(image: ArrayLike | Image.Image) -> bytes:
    """The digest of an image that has no file."""
    return hashlib.sha256(np.ascontiguousarray(_checked_pixels(image)).data).digest()


def resize_array(
    image: ArrayLike | Image.Image, target: Target
) -> UInt8[np.ndarray, "height width 3"]:
    """Resizes a caller's colour or grey image."""
    pixels = _checked_pixels(image)
    return _resize(pixels, size_of(target, (pixels.shape[0], pixels.shape[1])))


@contextlib.contextmanager
def _naming_failures(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Pillow reports a damaged file with errors of many types.
        if isinstance(error, Image.UnidentifiedImageError):
            cause = "not a JPEG, PNG, WebP, TIFF, BMP or PGM image"
        else:
            cause = getattr(error, "strerror", None) or str(error)
        raise UnreadableImageError(
            f"cannot read {path} ({cause}); replace, convert or remove it"
        ) from error


def _pixels(image: Image.Image) -> np.ndarray:
    image.load()  # This turns a TIFF upright, and drops its tag.
    # ImageOps.exif_transpose also rewrites the other tags, and fails if any one is malformed.
    turn = _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    if turn is not None:
        image = image.transpose(turn)
    if image.mode.startswith("I"):
        # Pillow's own conversion clips at 255. Many cameras fill only 10 or 12 of the 16 bits,
        # and the percentile keeps a few hot pixels from hiding that.
        deep = np.asarray(image)
        spare_bits = max(int(np.percentile(deep, 99.9)).bit_length() - 8, 0)
        return (deep >> spare_bits).clip(0, 255).astype(np.uint8)
    if image.mode == "F":
        raise MroiError("its pixels are floats, whose range is unknown")
    if image.mode == "P":
        image = image.convert("RGBA")  # Straight to RGB, Pillow warns about transparency.
    return np.asarray(image if image.mode in ("L", "RGB") else image.convert("RGB"))


def _checked_pixels(image: ArrayLike | Image.Image) -> np.ndarray:
    if isinstance(image, Image.Image):
        return _pixels(image)
    pixels = np.asarray(image)
    is_image = pixels.ndim >= 2 and pixels.shape[2:] in ((), (1,), (3,)) and pixels.size
    if pixels.dtype != np.uint8 or not is_image:
        raise MroiError(
            "an image must be uint8 of shape (height, width, 3) or (height, width), "
            f"not {pixels.dtype} {pixels.shape}"
        )
    return pixels


def _resize(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """OpenCV's area filter is quick only at halving, so that does most of the work."""
    shape = np.array(pixels.shape[:2])
    while (shape / size).min() > 4 * _MARGIN and not (shape % 2).any():
        shape //= 2
        pixels = _scaled(pixels, shape, cv2.INTER_AREA)
    ratios = shape / size
    if ratios.min() > _MARGIN:
        # A bilinear step to a multiple of the size skips no pixel, and blurs little.
        halvings = np.ceil(np.log2(ratios / _MARGIN)).astype(int)
        pixels = _scaled(pixels, size << halvings, cv2.INTER_LINEAR)
        for done in range(1, halvings.max() + 1):
            pixels = _scaled(pixels, size << (halvings - done).clip(min=0), cv2.INTER_AREA)
    else:
        # Shrinking comes first and alone: OpenCV drops the area filter if either axis grows.
        pixels = _scaled(pixels, np.minimum(size, shape), cv2.INTER_AREA)
        pixels = _scaled(pixels, np.array(size), cv2.INTER_LINEAR)
    return cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB) if pixels.ndim == 2 else pixels


def _scaled(pixels: np.ndarray, size: np.ndarray, interpolation: int) -> np.ndarray:
    return cv2.resize(pixels, size.tolist()[::-1], interpolation=interpolation)
