"""A descriptor from the user's own model: one vector, which stands in for an image's pixels."""

import dataclasses
import hashlib
import math
import numbers
from typing import Any

import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Float

from mroi_jax.errors import MroiError, UnreadableImageError
from mroi_jax.frames.images import Picture, Target, cause_of
from mroi_jax.frames.pixels import PixelReader
from mroi_jax.methods.method import MAX_VALUES


def is_vector(given: Any) -> bool:
    """Whether a caller passed a descriptor in place of an image. It may be a batch of one."""
    if isinstance(given, list | tuple):
        return bool(given) and isinstance(given[0], numbers.Real)
    shape = tuple(getattr(given, "shape", ()))
    return len(shape) == 1 or (len(shape) > 1 and is_flat(shape) and given.dtype != np.uint8)


def is_flat(shape: tuple[int, ...]) -> bool:
    """Whether at most one axis is longer than 1."""
    return math.prod(shape) == max(shape, default=0)


def as_numbers(given: Any, what: str) -> np.ndarray:
    """An array of real numbers, without a copy where that is possible. `what` starts an error."""
    try:
        array = np.asarray(given)
    except Exception as error:  # A ragged list, or a tensor that is on a GPU or has a gradient.
        raise MroiError(
            f"{what} cannot be read as an array ({cause_of(error)[:120]}); pass a NumPy array"
        ) from error
    if not np.can_cast(array.dtype, np.float64, "same_kind"):
        raise MroiError(f"{what} has the type {array.dtype}; give real numbers, such as float32")
    return array


def checked_vector(given: Any, what: str = "the descriptor") -> np.ndarray:
    """Refuses all but one row of finite numbers. `what` starts an error."""
    array = as_numbers(given, what)
    if not is_flat(array.shape) or not 2 <= array.size <= MAX_VALUES:
        raise MroiError(
            f"{what} has the shape {array.shape}; give one vector an image, of 2 to "
            f"{MAX_VALUES:,} values"
        )
    if not np.isfinite(array).all():
        fault = "NaN" if np.isnan(array).any() else "an infinite value"
        raise MroiError(f"{what} holds {fault}; compute it again, or leave that image out")
    return array.reshape(-1)


def in_float32(vector: ArrayLike) -> Float[np.ndarray, " values"]:
    """Scaled to at most 1, so that float32 can hold the squares of its values."""
    values = np.asarray(vector).reshape(-1)
    values = values.astype(np.float64 if values.itemsize > 4 else np.float32, copy=False)
    scaled: np.ndarray = values / (abs(values).max() or 1)
    return scaled.astype(np.float32, copy=False)


@dataclasses.dataclass(frozen=True, slots=True, eq=False)
class NoPixels(PixelReader):
    """For a frame that is only a descriptor, which then gives its digest too."""

    vector: ArrayLike

    def digest(self) -> bytes:
        return hashlib.sha256(in_float32(checked_vector(self.vector)).data).digest()

    def read(self, size: Target) -> Picture:
        raise UnreadableImageError("this frame has a descriptor and no pixels; give its image")
