"""Exact top-k of long vectors."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int32, Real

_BLOCK = 16


def largest(
    values: Real[Array, " length"], count: int
) -> tuple[Float[Array, " count"], Int32[Array, " count"]]:
    """The `count` largest values, as float32, and their indices. Ties go to the lower index.

    Past the end of `values`, the result is -inf.
    """
    best, indices = largest_by_column(values[:, None], count)
    return best[0], indices[0]


def largest_by_column(
    values: Real[Array, "length columns"], count: int
) -> tuple[Float[Array, "columns count"], Int32[Array, "columns count"]]:
    """Each column's `count` largest values, as float32, and their rows.

    They all lie in the `count` blocks that have the largest maxima, so only those are sorted.
    """
    values = values.astype(jnp.float32)  # On CPU, top_k is a hundred times slower on integers.
    length, columns = values.shape
    is_short = length <= 2 * count * _BLOCK
    spare = max(count - length, 0) if is_short else -length % _BLOCK
    values = jnp.pad(values, ((0, spare), (0, 0)), constant_values=-jnp.inf)
    if is_short:
        best, indices = jax.lax.top_k(values.T, count)
        return best, indices
    maxima = values.reshape(-1, _BLOCK, columns).max(axis=1)
    chosen = jnp.sort(largest_by_column(maxima, count)[1])
    rows = (chosen[..., None] * _BLOCK + jnp.arange(_BLOCK)[None, None]).reshape(columns, -1)
    best, within = jax.lax.top_k(jnp.take_along_axis(values, rows.T, 0, mode="clip").T, count)
    return best, jnp.take_along_axis(rows, within, 1, mode="clip")
