"""Gaussian random projection (GRP)."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from mroi_jax.errors import MroiError
from mroi_jax.kernels.products import product

_VALUES_A_DRAW = 2**20  # NumPy draws float64, which for a whole matrix would treble the memory.


def gaussian_matrix(
    inputs: int, outputs: int, *, seed: int = 0, orthonormal: bool = False
) -> Float[np.ndarray, "inputs outputs"]:
    """Draws a float32 projection matrix with N(0, 1 / outputs) entries, on the host.

    With `orthonormal`, the columns are then made orthonormal, so that no two outputs repeat
    each other's information.
    """
    if orthonormal and outputs > inputs:
        raise MroiError(f"{inputs} values allow at most {inputs} orthonormal outputs: {outputs}")
    # RandomState's stream is frozen; jax.random's and default_rng's may change between releases.
    random = np.random.RandomState(seed)
    matrix = np.empty((inputs, outputs), np.float64 if orthonormal else np.float32)
    for rows in np.array_split(matrix, -(-matrix.size // _VALUES_A_DRAW)):
        rows[:] = random.normal(scale=outputs**-0.5, size=rows.shape)
    if orthonormal:
        basis, triangle = np.linalg.qr(matrix)
        matrix = basis * np.sign(np.diag(triangle))  # LAPACK leaves each column's sign open.
    return matrix.astype(np.float32, copy=False)


@jax.jit
def project(
    vectors: Float[Array, "*batch inputs"], matrix: Float[Array, "inputs outputs"]
) -> Float[Array, "*batch outputs"]:
    """Returns `vectors @ matrix` in float32, multiplying in bfloat16 if the matrix is that."""
    dtype = jnp.bfloat16 if matrix.dtype == jnp.bfloat16 else jnp.float32
    return product("...i,io->...o", vectors, matrix, dtype)
