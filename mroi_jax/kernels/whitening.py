"""Whitens an image's cells against each other."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from mroi_jax.kernels.products import product

RIDGE_A_CELL = 1 / 22
NODES = ((1 + np.cos(np.pi * (np.arange(5) + 0.5) / 5)) / 2).tolist()  # Chebyshev's, from 1 to 0.


@functools.partial(jax.jit, static_argnames="dtype")
def whiten(
    cells: Float[Array, "batch cells values"], dtype: DTypeLike = jnp.float32
) -> Float[Array, "batch cells values"]:
    """Damps what many of an image's unit vectors share: sky, floor, a row of equal windows.

    It solves `(X X' + ridge) Y = X` for Y.
    """
    gram = product("bid,bjd->bij", cells, cells, dtype)
    return ridge_solve(gram, cells, RIDGE_A_CELL * cells.shape[1], dtype)


def ridge_solve(
    gram: Float[Array, "batch rows rows"],
    right: Float[Array, "batch rows columns"],
    ridge: float,
    dtype: DTypeLike,
) -> Float[Array, "batch rows columns"]:
    """Solves `(gram + ridge) Y = right` by Chebyshev's iteration, to a few percent.

    That takes only products, where a factorisation would call LAPACK, whose threads fight XLA's.
    """
    # No eigenvalue exceeds the Frobenius norm.
    reach = jnp.sqrt(jnp.square(gram).sum(axis=(1, 2), keepdims=True) + 1e-6)
    first, *others = (ridge + reach * node for node in NODES)
    solution = right / first
    for node in others:
        solution += (
            right - ridge * solution - product("bij,bjd->bid", gram, solution, dtype)
        ) / node
    return solution
