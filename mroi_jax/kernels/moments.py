"""Describes an image by the second moments of its cells, which ignore where in it the cells lie."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from mroi_jax.kernels.products import product
from mroi_jax.kernels.whitening import ridge_solve

RIDGE_A_CELL = 1 / 75


@functools.partial(jax.jit, static_argnames="dtype")
def second_moments(
    cells: Float[Array, "batch cells values"], dtype: DTypeLike = jnp.float32
) -> Float[Array, "batch pairs"]:
    """The upper triangle of `M (M + ridge)^-1`, where `M = X'X` for an image's cells `X`.

    The second factor levels the directions that many cells share, so that a large wall counts no
    more than a small sign. Cells should have a length of about 1, times any weight.
    """
    moments = product("bni,bnj->bij", cells, cells, dtype)
    levelled = ridge_solve(moments, moments, RIDGE_A_CELL * cells.shape[1], dtype)
    rows, columns = np.triu_indices(cells.shape[-1], 1)
    return levelled.reshape(len(cells), -1)[:, rows * cells.shape[-1] + columns]


def moment_count(values: int) -> int:
    return values * (values - 1) // 2
