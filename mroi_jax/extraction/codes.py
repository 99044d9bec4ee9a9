"""From pooled regions to descriptors and codes, for each kind of region."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, UInt32

from mroi_jax.extraction.features import Features
from mroi_jax.extraction.pooling import Maps, Pooled, pool_cells
from mroi_jax.extraction.recipes import Recipe
from mroi_jax.kernels.copies import unfused
from mroi_jax.kernels.fusion import fuse_layers, l2_normalize
from mroi_jax.kernels.hashing import pack_signs
from mroi_jax.kernels.projection import fold, project
from mroi_jax.kernels.resize import resize_area
from mroi_jax.kernels.structured import StructuredProjection
from mroi_jax.kernels.whitening import whiten

Matrix = list[Float[Array, "_rows dimensions"]]  # In blocks of rows.


def describe_whole(
    recipe: Recipe, pooled: Pooled, projection: Matrix | StructuredProjection
) -> Features:
    if recipe.seqslam_frames:  # Its differences are between the values as they are.
        return Features(descriptors=pooled[0])
    fused = fuse_layers(pooled)
    if not recipe.bits:
        return Features(descriptors=l2_normalize(fused))
    projected = project(fused, projection) if isinstance(projection, list) else projection(fused)
    return Features(pack_signs(projected[:, 0]), descriptors=l2_normalize(projected))


def describe_cells(
    recipe: Recipe,
    maps: Maps,
    matrix: Matrix,
    position_bias: Float[Array, "_rows _columns dimensions"] | None,
) -> Features:
    batch, rows, columns, _ = maps[0].shape
    cells = project(centred_cells(maps), matrix)
    if position_bias is not None:
        shape = (rows, columns, recipe.dimensions)
        bias = jax.image.resize(position_bias, shape, "linear", antialias=False)
        cells -= bias.reshape(1, rows * columns, -1)
    cells = l2_normalize(whiten(l2_normalize(cells), matrix[0].dtype))
    fine = cells[..., : recipe.global_bits_a_cell].reshape(batch, rows, columns, -1)
    return Features(
        global_code=_pack(_coarse(recipe, [fine])) if recipe.shortlist else None,
        landmark_codes=pack_signs(cells),
        descriptors=cells,
        grid=jnp.tile(jnp.array([[rows, columns]], jnp.uint16), (batch, 1)),
    )


def centred_cells(maps: Maps) -> Float[Array, "batch cells fused"]:
    """The fused cells less their mean, which carries much of an image's lighting and season."""
    fused = fuse_layers(pool_cells(maps))
    return fused - fused.mean(axis=1, keepdims=True)


def describe_boxes(
    recipe: Recipe, maps: Maps, pooled: Pooled, mask: Bool[Array, "batch boxes"], matrix: Matrix
) -> Features:
    if recipe.hyperplanes == "structured":
        length = sum(map(len, matrix))
        fused = unfused(lambda: fold(list(map(l2_normalize, pooled)), length, recipe.seed))
    else:
        fused = fuse_layers(pooled)
    projected = project(fused, matrix)
    if not recipe.bits:
        return Features(descriptors=l2_normalize(projected))
    # Left in, the image's mean box would give all boxes the same signs.
    count = mask.sum(axis=1)[:, None, None]
    weights = jnp.where(count > 1, mask[..., None] / count, 0)  # A lone box would vanish.
    projected -= (projected * weights).sum(axis=1, keepdims=True)
    global_code = None
    if recipe.shortlist:
        layers = zip(pool_cells(maps), maps, strict=True)
        coarse = _coarse(recipe, [l2_normalize(cells).reshape(x.shape) for cells, x in layers])
        # A corner of a random matrix is one too, so the global code needs none of its own.
        corner = matrix[0][: coarse.shape[-1], : recipe.global_bits_a_cell]
        global_code = _pack(project(coarse, corner))
    return Features(global_code, pack_signs(projected), descriptors=l2_normalize(projected))


def _coarse(recipe: Recipe, maps: Maps) -> Float[Array, "batch tiles values"]:
    """Averages the cells on each of the global grids, and centres each grid."""
    parts = []
    for rows, columns in recipe.global_grids:
        tiles = jnp.concatenate([resize_area(layer, (rows, columns)) for layer in maps], axis=-1)
        tiles = tiles.reshape(len(tiles), rows * columns, -1)
        parts.append(tiles - tiles.mean(axis=1, keepdims=True))
    return jnp.concatenate(parts, axis=1)


def _pack(tiles: Float[Array, "batch tiles bits"]) -> UInt32[Array, "batch words"]:
    return pack_signs(tiles.reshape(len(tiles), -1))
