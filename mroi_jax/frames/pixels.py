"""How a frame's pixels are read: from an image file, from memory, or in a source's own way."""

import abc
import contextlib
import dataclasses
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Self

from jax.typing import ArrayLike
from PIL import Image

from mroi_jax.errors import UnreadableImageError
from mroi_jax.frames.images import (
    Picture,
    Target,
    array_digest,
    array_picture,
    file_digest,
    read_picture,
)

MAX_THREADS = 8  # More only queue for the interpreter's lock.


def decoding_pool(stack: contextlib.ExitStack) -> ThreadPoolExecutor:
    """Threads whose work stops when `stack` is closed."""
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, MAX_THREADS))
    stack.callback(pool.shutdown, cancel_futures=True)
    return pool


class PixelReader(abc.ABC):
    """One frame's pixels, not yet decoded. A new kind of recording subclasses this."""

    __slots__ = ()

    @abc.abstractmethod
    def digest(self) -> bytes:
        """The digest that the picture will carry, found without decoding it."""

    @abc.abstractmethod
    def read(self, size: Target) -> Picture:
        """Decodes and resizes the frame, or raises `UnreadableImageError`."""

    @classmethod
    def start_reading(
        cls, readers: Sequence[Self], size: Target, stack: contextlib.ExitStack
    ) -> Iterator[Future[Picture]]:
        """Starts one read each time that it is advanced. Closing `stack` stops the work.

        By default the frames are read in parallel. Override it if they must be decoded in order.
        """
        pool = decoding_pool(stack)
        return (pool.submit(reader.read, size) for reader in readers)

    @classmethod
    def losses(cls, readers: Sequence[Self]) -> list[UnreadableImageError]:
        """An error for each recording that is known to lack frames, such as a cut-off video."""
        return []


class RecordingReader(PixelReader):
    """For frames that are fetched in order, by a `start_reading` that a subclass must override."""

    __slots__ = ()

    def read(self, size: Target) -> Picture:
        with contextlib.ExitStack() as stack:
            return next(self.start_reading([self], size, stack)).result()


@dataclasses.dataclass(frozen=True, slots=True)
class FileReader(PixelReader):
    path: Path

    def digest(self) -> bytes:
        return file_digest(self.path)

    def read(self, size: Target) -> Picture:
        return read_picture(self.path, size)


@dataclasses.dataclass(frozen=True, slots=True, eq=False)
class ArrayReader(PixelReader):
    image_rgb: ArrayLike | Image.Image

    def digest(self) -> bytes:
        return array_digest(self.image_rgb)

    def read(self, size: Target) -> Picture:
        return array_picture(self.image_rgb, size)
