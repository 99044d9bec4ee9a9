"""Reads images and resizes them on the host, so that mixed sizes cost no compilation."""

import contextlib
import dataclasses
import hashlib
import io
import stat
from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import UInt8
from PIL import Image

from mroi_jax.errors import MroiError, UnreadableImageError
from mroi_jax.frames.coordinates import Geographic
from mroi_jax.frames.decoding import decode, open_image, upright_pixels
from mroi_jax.frames.exif import gps_heading, gps_position, time_taken
from mroi_jax.kernels.resize import Size

MAX_IMAGE_BYTES = 2**30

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
    with _opened(path) as file:
        open_image(file)  # Refuses a video or an archive before reading it all.
        file.seek(0)
        content = file.read()
        return content_picture(content, target, hashlib.sha256(content).digest())


def content_picture(content: bytes, target: Target, digest: bytes) -> Picture:
    """Decodes the bytes of an image file at a size. Damage raises errors of many types."""

    def least_size(source_size: Size) -> Size:
        height, width = size_of(target, source_size)
        return round(height * _MARGIN), round(width * _MARGIN)

    pixels, source_size, time = decode(content, least_size)
    return Picture(_resize(pixels, size_of(target, source_size)), digest, source_size, time)


def read_format(path: Path) -> str | None:
    """Pillow's name for the format, whatever the suffix says. None if the file is unreadable."""
    with contextlib.suppress(UnreadableImageError), _opened(path) as file:
        return open_image(file).format
    return None


def read_tags(path: Path) -> tuple[Geographic | None, float | None, str | None]:
    """Where, facing which way and when an image was taken, from its header alone."""
    # A damaged file is reported when it is decoded.
    with contextlib.suppress(UnreadableImageError), _opened(path) as file:
        image = open_image(file)
        # Asked for tags that are not in its header, a PNG decodes all its pixels.
        if "exif" in image.info or image.format != "PNG":
            exif = image.getexif()
            return gps_position(exif), gps_heading(exif), time_taken(exif)
    return None, None, None


def file_digest(path: Path) -> bytes:
    """The digest that `read_picture` would give, without decoding."""
    with _opened(path) as file:
        return hashlib.file_digest(file, "sha256").digest()


def array_digest(image: ArrayLike | Image.Image) -> bytes:
    """The digest of an image that has no file."""
    return hashlib.sha256(np.ascontiguousarray(_checked_pixels(image)).data).digest()


def array_picture(
    image: ArrayLike | Image.Image, target: Target, *, digest: bool = True
) -> Picture:
    """Resizes an image in memory, and takes the digest of its pixels."""
    pixels = _checked_pixels(image)
    height, width = pixels.shape[:2]
    return Picture(
        resize_array(pixels, target), array_digest(pixels) if digest else b"", (height, width)
    )


def resize_array(
    image: ArrayLike | Image.Image, target: Target
) -> UInt8[np.ndarray, "height width 3"]:
    """Resizes a caller's colour or grey image."""
    pixels = _checked_pixels(image)
    return _resize(pixels, size_of(target, (pixels.shape[0], pixels.shape[1])))


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[io.BufferedReader]:
    """Any failure inside the block names the file."""
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):  # A pipe or a device may never end.
            raise MroiError("not a plain file")
        if status.st_size > MAX_IMAGE_BYTES:
            raise MroiError(f"it is larger than the limit of {MAX_IMAGE_BYTES >> 20:,} MB")
        with path.open("rb") as file:
            yield file
    except Exception as error:  # Pillow reports a damaged file with errors of many types.
        raise UnreadableImageError(
            f"cannot read {path} ({cause_of(error)}); replace, convert or remove it"
        ) from error


def cause_of(error: Exception) -> str:
    """What a library's error says, in one line."""
    return getattr(error, "strerror", None) or " ".join(str(error).split()) or type(error).__name__


def _checked_pixels(image: ArrayLike | Image.Image) -> np.ndarray:
    expected = "an image must be uint8 of shape (height, width, 3) or (height, width)"
    try:
        pixels = upright_pixels(image) if isinstance(image, Image.Image) else np.asarray(image)
    except Exception as error:  # A ragged list, a tensor on a GPU, a PIL image of a cut-off file.
        raise MroiError(
            f"this {type(image).__name__} gives no pixels ({cause_of(error)}); {expected}"
        ) from error
    is_image = pixels.ndim >= 2 and pixels.shape[2:] in ((), (1,), (3,)) and pixels.size
    if pixels.dtype != np.uint8 or not is_image:
        raise MroiError(f"{expected}, not {pixels.dtype} {pixels.shape}")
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
