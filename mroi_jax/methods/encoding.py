"""The steps from layers to codes that several methods share."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt32

from mroi_jax.errors import MroiError
from mroi_jax.kernels.hashing import WORD_BITS, pack_signs
from mroi_jax.kernels.moments import moment_count
from mroi_jax.kernels.projection import gaussian_matrix, row_blocks
from mroi_jax.kernels.resize import Size, resize_area
from mroi_jax.methods.features import Features
from mroi_jax.methods.method import MAX_DIMENSIONS, check_count

Maps = Sequence[Float[Array, "batch _rows _columns _channels"]]

HYPERPLANES = ("dense", "structured")

_MAX_MATRIX_VALUES = 2**30  # Twice the paper's hyperplanes for conv3.
_MAX_TILES = 256
_BITS_A_TILE = 256
MOMENT_VALUES = 96
# An even number, which the index of a very large map needs in order to read every second word.
MOMENT_WORDS = 2 * -(-moment_count(MOMENT_VALUES) // (2 * WORD_BITS))


def check_bits(bits: int | None, *, optional: bool = False) -> None:
    check_count("bits", bits, MAX_DIMENSIONS, optional=optional)
    if bits and bits % WORD_BITS:
        raise MroiError(f"bits must be a multiple of {WORD_BITS}, not {bits}")


def check_global_grids(grids: tuple[Size, ...]) -> None:
    for side in [side for rows, columns in grids for side in (rows, columns)]:
        check_count("a side of global_grids", side, _MAX_TILES)
    check_count("the number of tiles in global_grids", _tile_count(grids), _MAX_TILES)


def dense_matrix(inputs: int, outputs: int, seed: int, *, orthonormal: bool = False) -> np.ndarray:
    """A Gaussian matrix in bfloat16, so that it is the same at every precision."""
    if inputs * outputs > _MAX_MATRIX_VALUES:
        raise MroiError(
            f"a matrix of {inputs:,} x {outputs:,} values is too large; "
            "choose fewer layers or bits, a smaller image, or structured hyperplanes"
        )
    return gaussian_matrix(inputs, outputs, seed=seed, orthonormal=orthonormal, dtype=jnp.bfloat16)


def in_blocks(matrix: np.ndarray, dtype: np.dtype) -> list[np.ndarray]:
    """The matrix as `project` takes it, with exactly the values that a map would store."""
    return row_blocks(matrix.astype(jnp.bfloat16, copy=False).astype(dtype, copy=False))


def flat_cells(maps: Maps) -> list[Float[Array, "batch cells _channels"]]:
    """Each layer's cells in a row, centred over their channels."""
    layers = [x.reshape(len(x), -1, x.shape[-1]).astype(jnp.float32) for x in maps]
    return [cells - cells.mean(axis=-1, keepdims=True) for cells in layers]


def bias_of_cells(
    bias: Float[Array, "_rows _columns values"], grid: Size
) -> Float[Array, "1 cells values"]:
    """A bias by position, stretched to another grid, in the order of `flat_cells`."""
    values = bias.shape[-1]
    return jax.image.resize(bias, (*grid, values), "linear", antialias=False).reshape(1, -1, values)


def grid_tiles(maps: Maps, grids: tuple[Size, ...]) -> Float[Array, "batch tiles values"]:
    """Averages the cells on each coarse grid, and subtracts that grid's mean tile."""
    parts = []
    for rows, columns in grids:
        tiles = jnp.concatenate([resize_area(layer, (rows, columns)) for layer in maps], axis=-1)
        tiles = tiles.reshape(len(tiles), rows * columns, -1)
        parts.append(tiles - tiles.mean(axis=1, keepdims=True))
    return jnp.concatenate(parts, axis=1)


def tile_bits(bits: int) -> int:
    """How many of a region's bits each tile of the global code keeps."""
    return min(bits, _BITS_A_TILE)


def tile_code_words(grids: tuple[Size, ...], bits: int) -> int:
    return _tile_count(grids) * tile_bits(bits) // WORD_BITS


def pack_moments(moments: Float[Array, "batch pairs"]) -> UInt32[Array, "batch words"]:
    code = pack_signs(moments)
    return jnp.pad(code, ((0, 0), (0, MOMENT_WORDS - code.shape[1])))


def pack_tiles(tiles: Float[Array, "batch tiles bits"]) -> UInt32[Array, "batch words"]:
    return pack_signs(tiles.reshape(len(tiles), -1))


def cosines_by_bits(
    queries: Features, candidates: Features, distances: Float[Array, "batch ranks"], bits: int
) -> Float[Array, "batch ranks"]:
    """Estimates cosines from the Hamming distances of sign-LSH codes. A blank image scores 0."""
    assert queries.mask is not None
    assert candidates.mask is not None
    cosines = jnp.cos(distances * (jnp.pi / bits))  # P(a bit differs) = angle / pi.
    return jnp.where(queries.mask & candidates.mask[..., 0], cosines, 0)


def _tile_count(grids: tuple[Size, ...]) -> int:
    return sum(rows * columns for rows, columns in grids)
