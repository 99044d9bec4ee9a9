"""BING objectness proposals (Cheng et al. 2014), with the arithmetic of OpenCV's `saliency` module.

BING shrinks the image once for each window size, so that a window becomes 8x8. Here those copies
form one atlas, with a band of rows for each window height and a band of columns for each width.
Every step then runs once, on the whole atlas.
"""

import dataclasses
import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, Int32, UInt8

from mroi_jax.errors import MroiError
from mroi_jax.kernels.copies import unfused
from mroi_jax.kernels.top_k import largest

_WINDOW = 8
_BOXES_A_SIZE = 250
_SIDES = 16 * 2 ** np.arange(6)


@dataclasses.dataclass(frozen=True)
class BingModel:
    """The trained numbers, for the colour space that OpenCV lists first (MAXBGR).

    Attributes:
        filter: The 8x8 weights, row by row.
        sizes: Size `r` is a window `16 << r // 6` high and `16 << r % 6` wide.
        slopes: For each size, the factor that makes its scores comparable with the others'.
        offsets: For each size, the term that does so.
    """

    filter: tuple[float, ...]
    sizes: tuple[int, ...]
    slopes: tuple[float, ...]
    offsets: tuple[float, ...]


class _Axis(NamedTuple):
    """One axis of the atlas, with an entry for each position along it."""

    band: np.ndarray  # An index of _SIDES.
    source: np.ndarray  # The first of the two pixels that it blends.
    weight: np.ndarray  # The second pixel's share, in 256ths.
    before: np.ndarray  # The neighbours in the same band; itself at a border.
    after: np.ndarray
    has_window: np.ndarray  # Whether a whole window starts here.
    first_pixel: np.ndarray  # That window in the image, inclusive.
    last_pixel: np.ndarray


@functools.partial(jax.jit, static_argnames=("model", "count"))
def propose_boxes(
    model: BingModel, image: UInt8[Array, "height width 3"], count: int
) -> tuple[Int32[Array, "count 4"], Bool[Array, " count"]]:
    """Returns the best boxes as inclusive xyxy, and which of them exist. Channel order is free."""
    if image.dtype != jnp.uint8 or image.ndim != 3 or min(image.shape[:2]) < _SIDES[0]:
        raise MroiError(
            f"BING needs a uint8 image of (height, width, 3), at least {_SIDES[0]} pixels a side, "
            f"not {image.dtype} {image.shape}"
        )
    if count < 1:
        raise MroiError(f"count must be at least 1, not {count}")
    rows, columns = _axis(image.shape[0]), _axis(image.shape[1])

    def filtered(dtype: type) -> jax.Array:
        gradient = _gradient(_shrink(image, rows, columns, dtype), rows, columns)
        return _filter(model, gradient)

    # A CPU fits twice as many 16-bit values in a register. With those, an H100 gave other boxes.
    scores = jax.lax.platform_dependent(
        cpu=lambda: filtered(jnp.int16), default=lambda: filtered(jnp.int32)
    )

    slopes, offsets = (
        jnp.asarray(table)[rows.band][:, columns.band] for table in _calibration(model)
    )
    is_window = (slopes != 0) & rows.has_window[:, None] & columns.has_window[None, :]
    objectness = scores * slopes + offsets
    # A size ranks by falling objectness, and so can be cut short, unless its slope is negative
    # or the limit on its boxes comes into play.
    in_order = (slopes > 0) & (count <= _BOXES_A_SIZE)
    kept = _suppress(jnp.where(is_window, scores, -jnp.inf), objectness, in_order, count)
    for size, slope in zip(model.sizes, model.slopes, strict=True):
        if slope < 0 or count > _BOXES_A_SIZE:
            kept = _limit(kept, scores, rows.band == size // 6, columns.band == size % 6)

    best, positions = largest(jnp.where(kept, objectness, -jnp.inf).ravel(), count)
    y, x = jnp.divmod(positions, len(columns.band))
    sides = (
        (columns.first_pixel, x),
        (rows.first_pixel, y),
        (columns.last_pixel, x),
        (rows.last_pixel, y),
    )
    boxes = jnp.stack([jnp.asarray(pixels, jnp.int32)[at] for pixels, at in sides], axis=-1)
    exists = best > -jnp.inf
    return jnp.where(exists[:, None], boxes, boxes[:1]), exists


def _axis(pixels: int) -> _Axis:
    bands: list[_Axis] = []
    for band, side in enumerate(_SIDES[2 * pixels >= _SIDES]):
        window = min(side, pixels)
        length = round(_WINDOW * pixels / window)
        at = np.arange(length)
        centre = ((at + 0.5) * (1 / (length / pixels)) - 0.5).clip(0, pixels - 1)
        start = sum(len(earlier.band) for earlier in bands)
        first_pixel = at * (window // _WINDOW)
        bands.append(
            _Axis(
                band=np.full(length, band),
                source=centre.astype(int),
                weight=np.round(centre % 1 * 256).astype(np.int32),
                before=start + np.maximum(at - 1, 0),
                after=start + np.minimum(at + 1, length - 1),
                has_window=at <= length - _WINDOW,
                first_pixel=first_pixel,
                last_pixel=np.minimum(first_pixel + window, pixels) - 1,
            )
        )
    return _Axis(*map(np.concatenate, zip(*bands, strict=True)))


def _calibration(model: BingModel) -> np.ndarray:
    """Slopes and offsets by (height band, width band). A size that the model lacks has slope 0."""
    tables = np.zeros((2, len(_SIDES) ** 2), np.float32)
    tables[:, model.sizes] = model.slopes, model.offsets
    return tables.reshape(2, len(_SIDES), len(_SIDES))


def _shrink(
    image: jax.Array, rows: _Axis, columns: _Axis, dtype: type
) -> Int[Array, "3 columns rows"]:
    """OpenCV's `INTER_LINEAR_EXACT`: both blends in integers, and one rounding at the end."""

    def blend(values: jax.Array, axis: _Axis) -> jax.Array:
        first, second = (
            jnp.take(values, axis.source + step, axis=0, mode="clip").astype(jnp.int32)
            for step in (0, 1)
        )
        weight = axis.weight[:, None]
        return first * (256 - weight) + second * weight

    # Whole rows are quicker to gather than columns, so each axis takes its turn as the rows.
    by_rows = unfused(lambda: blend(image.reshape(len(image), -1), rows).astype(jnp.uint16))
    turned = unfused(lambda: by_rows.T).reshape(image.shape[1], -1)
    atlas = unfused(lambda: ((blend(turned, columns) + 32768) >> 16).astype(dtype))
    return atlas.reshape(len(atlas), -1, len(rows.band)).swapaxes(0, 1)


def _gradient(atlas: jax.Array, rows: _Axis, columns: _Axis) -> Int[Array, "rows columns"]:
    """The four leading bits of the normed gradient."""

    def along(axis: _Axis, number: int) -> jax.Array:
        at = np.arange(len(axis.band))
        has_before, has_after = (
            np.expand_dims(other != at, 1 - number) for other in (axis.before, axis.after)
        )
        steps = [
            abs(
                jnp.where(has_after, _shifted(plane, number, 1), plane)
                - jnp.where(has_before, _shifted(plane, number, -1), plane)
            )
            for plane in atlas
        ]
        step = functools.reduce(jnp.maximum, steps)
        return jnp.where(has_before & has_after, step, 2 * step)

    return unfused(lambda: jnp.minimum(along(columns, 0) + along(rows, 1), 255) >> 4).T


def _shifted(values: jax.Array, axis: int, step: int) -> jax.Array:
    padding = [(-step, step, 0) if other == axis else (0, 0, 0) for other in range(2)]
    return jax.lax.pad(values, jnp.zeros((), values.dtype), padding)


def _filter(model: BingModel, gradient: jax.Array) -> Float[Array, "rows columns"]:
    """Correlates with the filter's approximation by two terms, each a pattern of signs."""
    height, width = gradient.shape
    padded = jnp.pad(gradient, (0, _WINDOW - 1))
    rest = np.array(model.filter, np.float32).reshape(_WINDOW, _WINDOW)
    terms = []
    for _ in range(2):
        signs, size = np.where(rest >= 0, 1, -1).astype(np.int16), abs(rest).mean()
        rest = rest - size * signs
        parts = [
            sign * padded[y : y + height, x : x + width] for (y, x), sign in np.ndenumerate(signs)
        ]
        terms.append(size * functools.reduce(jnp.add, parts).astype(jnp.float32))
    return terms[0] + terms[1]


def _suppress(
    scores: jax.Array, objectness: jax.Array, in_order: jax.Array, count: int
) -> Bool[Array, "rows columns"]:
    """Greedy suppression within 5x5, in rounds, until the best `count` windows are settled.

    Each round keeps every window that beats all its undecided neighbours, as the greedy order
    would, and strikes out those neighbours.
    """

    def unsettled(state: tuple[jax.Array, jax.Array]) -> jax.Array:
        undecided, kept = state
        is_open = undecided > -jnp.inf
        best_open = jnp.where(is_open | (kept & ~in_order), objectness, -jnp.inf).max()
        # Floats, which a CPU reduces several times quicker.
        settled = jnp.where(kept & (objectness > best_open), 1.0, 0.0).sum()
        return (undecided.max() > -jnp.inf) & (settled < count)

    def next_round(state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        undecided, kept = state
        wins = unfused(lambda: _beats_neighbours(undecided))
        is_struck = functools.reduce(jnp.maximum, _best_neighbours(wins, 0), wins) > 0
        return jnp.where(is_struck, -jnp.inf, undecided), kept | (wins > 0)

    return jax.lax.while_loop(unsettled, next_round, (scores, jnp.zeros(scores.shape, bool)))[1]


def _limit(kept: jax.Array, scores: jax.Array, rows: np.ndarray, columns: np.ndarray) -> jax.Array:
    """Keeps only the best-scoring boxes of the size that lies in these rows and columns."""
    if rows.sum() * columns.sum() <= _BOXES_A_SIZE:
        return kept
    band = tuple(slice(axis.argmax(), axis.argmax() + axis.sum()) for axis in (rows, columns))
    latest_first = unfused(lambda: jnp.flip(jnp.where(kept[band], scores[band], -jnp.inf))).ravel()
    chosen = (
        jnp.zeros(latest_first.shape, bool).at[largest(latest_first, _BOXES_A_SIZE)[1]].set(True)
    )
    return kept.at[band].set(kept[band] & chosen[::-1].reshape(kept[band].shape))


def _beats_neighbours(scores: jax.Array) -> UInt8[Array, "rows columns"]:
    earlier, later = _best_neighbours(scores, -jnp.inf)
    # The later of two equals goes first.
    return ((scores >= earlier) & (scores > later)).astype(jnp.uint8)


def _best_neighbours(values: jax.Array, least: float) -> tuple[jax.Array, jax.Array]:
    """The maxima of the 12 neighbours before each position, row by row, and of the 12 after it."""
    height, width = values.shape
    padded = jnp.pad(values, 2, constant_values=least)
    across = [padded[:, x : x + width] for x in range(5)]
    fives = functools.reduce(jnp.maximum, across)
    earlier = [fives[:height], fives[1:-3], across[0][2:-2], across[1][2:-2]]
    later = [fives[3:-1], fives[4:], across[3][2:-2], across[4][2:-2]]
    return functools.reduce(jnp.maximum, earlier), functools.reduce(jnp.maximum, later)
