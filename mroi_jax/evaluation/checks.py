"""Refuses arrays from which a metric would give a figure that means nothing."""

import numpy as np
from numpy.typing import ArrayLike

from mroi_jax.errors import MroiError


def checked_numbers(
    name: str, values: ArrayLike, *, axes: int = 1, shape: tuple[int, ...] | None = None
) -> np.ndarray:
    """Floats on `axes` axes, of `shape` if it is given. None is NaN."""
    array = _real_array(name, values, shape)
    if array.ndim != axes or not array.size:
        wanted = "a value for each query" if axes == 1 else "a matrix of queries and places"
        raise MroiError(f"{name} has shape {array.shape}; pass {wanted}")
    if np.isnan(array).any():
        raise MroiError(f"{name} holds NaN, which has no rank; mend or drop those values")
    return array if array.dtype.kind == "f" else array.astype(float)


def checked_flags(name: str, values: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    """Booleans of `shape`."""
    array = _real_array(name, values, shape)
    flags = array.astype(bool)
    if (flags != array).any():
        raise MroiError(f"{name} holds values other than 0 and 1; pass booleans")
    return flags


def _real_array(name: str, values: ArrayLike, shape: tuple[int, ...] | None) -> np.ndarray:
    try:
        array = np.asarray(values)
        if array.dtype.kind not in "biuf":
            array = array.astype(float, casting="same_kind")  # Admits JAX's bfloat16.
    except (TypeError, ValueError):
        raise MroiError(f"{name} is ragged or not numeric; pass an array of numbers") from None
    if shape is not None and array.shape != shape:
        cure = "transpose it" if array.shape == shape[::-1] else "give both the same shape"
        raise MroiError(f"{name} has shape {array.shape}, but the scores have {shape}; {cure}")
    return array
