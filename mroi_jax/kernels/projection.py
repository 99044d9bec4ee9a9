"""Gaussian random projection (GRP)."""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from mroi_jax.errors import MroiError
from mroi_jax.kernels.products import product

_ROWS_A_BLOCK = 4608  # 6x6 bins of 128 channels, so that no block straddles two pooled layers.
_VALUES_A_DRAW = 2**20  # NumPy draws float64, which for a whole matrix would treble the memory.


def gaussian_matrix(
    inputs: int,
    outputs: int,
    *,
    seed: int = 0,
    orthonormal: bool = False,
    dtype: DTypeLike = np.float32,
) -> Float[np.ndarray, "inputs outputs"]:
    """Draws a projection matrix with N(0, 1 / outputs) entries, on the host.

    With `orthonormal`, the columns are then made orthonormal, so that no two outputs repeat
    each other's information.
    """
    if orthonormal and outputs > inputs:
        raise MroiError(f"{inputs} values allow at most {inputs} orthonormal outputs: {outputs}")
    # RandomState's stream is frozen; jax.random's and default_rng's may change between releases.
    random = np.random.RandomState(seed)
    matrix = np.empty((inputs, outputs), np.float64 if orthonormal else dtype)
    for rows in np.array_split(matrix, -(-matrix.size // _VALUES_A_DRAW)):
        drawn = random.normal(scale=outputs**-0.5, size=rows.shape)
        # Releases of ml_dtypes differ in how they round float64 to bfloat16, but not float32.
        rows[:] = drawn if orthonormal else drawn.astype(np.float32)
    if orthonormal:
        basis, triangle = np.linalg.qr(matrix)
        matrix = basis * np.sign(np.diag(triangle))  # LAPACK leaves each column's sign open.
    return matrix.astype(dtype, copy=False)


def folded_length(inputs: int, outputs: int) -> int:
    """What to `fold` to before a projection, so that it adds little to the projection's error."""
    return min(inputs, _ROWS_A_BLOCK * -(-4 * outputs // _ROWS_A_BLOCK))


def fold(
    parts: Sequence[Float[Array, "*batch _values"]], length: int, seed: int
) -> Float[Array, "*batch length"]:
    """Gives each value a random sign, cuts each part into pieces of `length`, and sums them all.

    This count sketch keeps angles as well as a Gaussian matrix of `length` columns, in one pass.
    """
    random = np.random.RandomState([seed, 1])
    total = jnp.zeros((*parts[0].shape[:-1], length), jnp.float32)
    for part in parts:
        for start in range(0, part.shape[-1], length):
            piece = part[..., start : start + length]
            signs = random.choice(np.array([-1, 1], np.float32), piece.shape[-1])
            spare = [(0, 0)] * (piece.ndim - 1) + [(0, length - len(signs))]
            total += jnp.pad(piece * jnp.broadcast_to(signs, piece.shape), spare)
    return total


def row_blocks(matrix: np.ndarray) -> list[np.ndarray]:
    """Splits a tall matrix for `project`. Whole, it can be three times slower on CPU."""
    return np.split(matrix, range(_ROWS_A_BLOCK, len(matrix), _ROWS_A_BLOCK))


@jax.jit
def project(
    vectors: Float[Array, "*batch inputs"],
    matrix: Float[Array, "inputs outputs"] | Sequence[Float[Array, "_rows outputs"]],
) -> Float[Array, "*batch outputs"]:
    """Returns `vectors @ matrix` in float32, multiplying in bfloat16 if the matrix is that.

    The matrix may come as a list of blocks of its rows.
    """
    blocks = jax.tree.leaves(matrix)
    dtype = jnp.bfloat16 if blocks[0].dtype == jnp.bfloat16 else jnp.float32
    starts = np.cumsum([0, *map(len, blocks)]).tolist()
    if starts[-1] != vectors.shape[-1]:
        raise MroiError(
            f"vectors of {vectors.shape[-1]} values need as many rows, not {starts[-1]}"
        )
    terms = [
        product("...i,io->...o", vectors[..., start : start + len(block)], block, dtype)
        for start, block in zip(starts, blocks, strict=False)
    ]
    return functools.reduce(jnp.add, terms)
