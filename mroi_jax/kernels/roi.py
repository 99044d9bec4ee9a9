"""RoI max pooling, as Fast R-CNN's Caffe layer does it.

Tables hold the maximum of every window whose sides are powers of two. Four of those windows cover
any bin, so a bin costs four look-ups whatever its size.
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int32, Real

from mroi_jax.errors import MroiError

_LONGEST_EXACT_BOX = 4096  # In cells.

Edges = tuple[Int32[Array, "boxes bins"], Int32[Array, "boxes bins"]]


@functools.partial(jax.jit, static_argnames=("output_size", "largest_box"))
def roi_max_pool(
    feature_map_hwc: Real[Array, "*batch height width channels"],
    boxes_xyxy: Real[Array, "*batch boxes 4"],
    spatial_scale: float = 1 / 16,
    output_size: int | tuple[int, int] = 6,
    *,
    mask: Bool[Array, "*batch boxes"] | None = None,
    largest_box: tuple[int, int] | None = None,
) -> Float[Array, "*batch boxes bin_rows bin_columns channels"]:
    """Cuts each box into a grid of bins, and takes each bin's maximum. An empty bin gives 0.

    Args:
        feature_map_hwc: Any values. The result has their dtype.
        boxes_xyxy: 0-based and inclusive, in pixels. They may reach outside the map.
        spatial_scale: Cells a pixel.
        output_size: The bins a side, or (rows, columns).
        mask: False for boxes that are only padding. They give zeros.
        largest_box: A promise that no box spans more (rows, columns) of cells. It saves work.
    """
    boxes_xyxy = jnp.asarray(boxes_xyxy)
    batch = feature_map_hwc.shape[:-3]
    if (
        feature_map_hwc.ndim < 3
        or boxes_xyxy.ndim < 2
        or boxes_xyxy.shape != (*batch, boxes_xyxy.shape[-2], 4)
    ):
        raise MroiError(
            "expected a map of (..., height, width, channels) and boxes of (..., boxes, 4), "
            f"not {feature_map_hwc.shape} and {boxes_xyxy.shape}"
        )
    if mask is not None and mask.shape != boxes_xyxy.shape[:-1]:
        raise MroiError(f"the mask must have one value a box, not shape {mask.shape}")
    bins = tuple(np.broadcast_to(output_size, 2).tolist())
    if min(bins) < 1:
        raise MroiError(f"output_size must be at least 1, not {output_size}")
    scaled = boxes_xyxy.astype(jnp.float32) * jnp.float32(spatial_scale)
    # C's round() takes halves away from zero; jnp.round takes them to even.
    cells = jax.lax.round(scaled, jax.lax.RoundingMethod.AWAY_FROM_ZERO)
    cells = cells.clip(-(2**24), 2**24).astype(jnp.int32)
    if mask is not None:
        cells = jnp.where(mask[..., None], cells, -1)  # Outside the map, every bin is empty.
    pool: Callable[..., jax.Array] = functools.partial(
        _pool_image, bins=bins, largest_box=largest_box
    )
    for _ in batch:
        pool = jax.vmap(pool)
    return pool(feature_map_hwc, cells)


def _pool_image(
    values: jax.Array, cells: jax.Array, bins: tuple[int, int], largest_box: tuple[int, int] | None
) -> jax.Array:
    height, width, _ = values.shape
    rows = _bin_edges(cells[:, 1], cells[:, 3], bins[0], height)
    columns = _bin_edges(cells[:, 0], cells[:, 2], bins[1], width)
    # Rounding each edge outwards adds up to a cell, and float32's error can add another.
    usual = tuple(
        min(-(-span // count) + 1, side)
        for span, count, side in zip(
            largest_box or (height, width), bins, (height, width), strict=True
        )
    )
    pool_usual = functools.partial(_pool, usual, values, rows, columns)
    if largest_box is not None:
        return pool_usual()
    fits = ((rows[1] - rows[0]) <= usual[0]).all() & ((columns[1] - columns[0]) <= usual[1]).all()
    pool_any = functools.partial(_pool, (height, width), values, rows, columns)
    return jax.lax.cond(fits, pool_usual, pool_any)


def _bin_edges(first: jax.Array, last: jax.Array, bins: int, side: int) -> Edges:
    length = jnp.maximum(last - first + 1, 1)
    # Caffe divides in float32. XLA would multiply by the inverse, which moves some edges.
    exact = jnp.asarray(np.arange(_LONGEST_EXACT_BOX, dtype=np.float32) / np.float32(bins))
    size = jnp.where(length < _LONGEST_EXACT_BOX, exact[length], length / bins)
    edges = size[:, None] * np.arange(bins + 1, dtype=np.float32)[None]
    starts = first[:, None] + jnp.floor(edges[:, :-1]).astype(jnp.int32)
    stops = first[:, None] + jnp.ceil(edges[:, 1:]).astype(jnp.int32)
    return starts.clip(0, side), stops.clip(0, side)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _pool(
    longest_bin: tuple[int, ...], values: jax.Array, rows: Edges, columns: Edges
) -> jax.Array:
    """Pools the floats' bits as integers, whose maximum need not look out for NaN."""
    if not jnp.issubdtype(values.dtype, jnp.floating):
        return _look_up(longest_bin, values, rows, columns)
    bits = jax.lax.bitcast_convert_type(values, jnp.dtype(f"int{8 * values.dtype.itemsize}"))
    pooled = _look_up(longest_bin, _reverse_negatives(bits), rows, columns)
    return jax.lax.bitcast_convert_type(_reverse_negatives(pooled), values.dtype)


@_pool.defjvp
def _pool_floats(
    longest_bin: tuple[int, ...], primals: tuple, tangents: tuple
) -> tuple[jax.Array, jax.Array]:
    values, rows, columns = primals
    return jax.jvp(lambda x: _look_up(longest_bin, x, rows, columns), (values,), tangents[:1])


def _reverse_negatives(bits: jax.Array) -> jax.Array:
    """Makes floats' bits order as the floats do. It is its own inverse."""
    return jnp.where(bits < 0, bits ^ jnp.iinfo(bits.dtype).max, bits)


def _look_up(
    longest_bin: tuple[int, ...], values: jax.Array, rows: Edges, columns: Edges
) -> jax.Array:
    height, width, channels = values.shape
    # Two windows of 2**level cover a bin of up to twice that.
    row_levels, column_levels = (max((length - 1).bit_length(), 1) for length in longest_bin)
    tables = jnp.stack(
        [
            table
            for by_rows in _running_maxima(values, 0, row_levels)
            for table in _running_maxima(by_rows, 1, column_levels)
        ]
    ).reshape(-1, channels)

    row_level, tops = _windows(rows, row_levels)
    column_level, lefts = _windows(columns, column_levels)
    corners = [
        tables.at[
            ((row_level * column_levels * height + top) * width)[:, :, None]
            + (column_level * height * width + left)[:, None, :]
        ].get(mode="clip")
        for top in tops
        for left in lefts
    ]
    has_cells = (rows[1] > rows[0])[:, :, None] & (columns[1] > columns[0])[:, None, :]
    return jnp.where(has_cells[..., None], functools.reduce(jnp.maximum, corners), 0)


def _running_maxima(values: jax.Array, axis: int, levels: int) -> list[jax.Array]:
    """Level k holds the maximum of 2**k cells from each position on, as far as they fit."""
    tables = [values]
    for level in range(1, levels):
        ahead = np.minimum(np.arange(values.shape[axis]) + 2 ** (level - 1), values.shape[axis] - 1)
        tables.append(jnp.maximum(tables[-1], jnp.take(tables[-1], ahead, axis, mode="clip")))
    return tables


def _windows(edges: Edges, levels: int) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
    """The level for each bin, and where its first and its last window start."""
    starts, stops = edges
    level = (31 - jax.lax.clz(stops - starts)).clip(0, levels - 1)
    return level, (starts, stops - (1 << level))
