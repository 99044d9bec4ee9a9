"""Boxes that depend on no image, and the conversions between ways to write a box."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from mroi_jax.kernels.resize import Size


def window_boxes(grid: Size, frame_size: Size, window: int) -> Float[np.ndarray, "windows 4"]:
    """The inclusive xyxy boxes, in a frame, of every window of cells, row by row."""
    rows, columns = np.indices((grid[0] - window + 1, grid[1] - window + 1)).reshape(2, -1)
    corners = np.stack([columns, rows], axis=-1)
    cell = np.divide(frame_size, grid)[::-1]
    starts = corners * cell
    stops = np.maximum((corners + window) * cell - 1, starts)
    return np.concatenate([starts, stops], axis=-1).astype(np.float32)


def grid_boxes(count: int, frame_size: Size) -> Float[np.ndarray, "count 4"]:
    """Grids of 1x1, 2x2, 3x3... boxes that overlap by half. The last is thinned to fit `count`."""
    boxes = np.empty((0, 4), np.float32)
    for side in itertools.count(1):
        level = window_boxes((side + 1, side + 1), frame_size, window=2)
        kept = np.linspace(0, len(level) - 1, min(len(level), count - len(boxes))).round()
        boxes = np.concatenate([boxes, level[kept.astype(int)]])
        if len(boxes) == count:
            break
    return boxes


def rescale(boxes_xyxy: Float[Array, "batch boxes 4"], old: Size, new: Size) -> jax.Array:
    """Multiplies the coordinates with no offset, as Fast R-CNN does, and clips them."""
    scaled = boxes_xyxy * (_xyxy(new) / _xyxy(old))
    return scaled.clip(0, _xyxy(new) - 1)


def as_shares(boxes_xyxy: Float[Array, "batch boxes 4"], size: Size) -> jax.Array:
    """The boxes' outer edges as shares of the image, which compare across image sizes."""
    return (boxes_xyxy + jnp.array([[[0, 0, 1, 1]]], jnp.float32)) / _xyxy(size)


def _xyxy(size: Size) -> np.ndarray:
    return np.array([[size[::-1] * 2]], np.float32)
