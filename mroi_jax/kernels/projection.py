"""Gaussian random projection (GRP)."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from mroi_jax.errors import MroiError
from mroi_jax.kernels.products import product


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
    matrix = np.random.RandomState(seed).normal(scale=outputs**-0.5, size=(inputs, outputs))
    if orthonormal:
        basis, triangle = np.linalg.qr(matrix)
        matrix = basis * np.sign(np.diag(triangle))  # LAPACK leaves each column's sign open.
    return matrix.astype(np.float32)


@jax.jit
def project(
    vectors: Float[Array, "*batch inputs"], matrix: Float[Array, "inputs outputs"]
) -> Float[Array, "*batch outputs"]:
    """Returns `vectors @ matrix` in float32, multiplying in bfloat16 if the matrix is that."""
    dtype = jnp.bfloat16 if matrix.dtype == jnp.bfloat16 else jnp.float32
    return product("...i,io->...o", vectors, matrix, dtype)
