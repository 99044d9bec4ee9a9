"""Exact top-k of long vectors."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int32, Real

_BLOCK = 32


def largest(
    values: Real[Array, " length"], count: int
) -> tuple[Float[Array, " count"], Int32[Array, " count"]]:
    """The `count` largest values, as float32, and their indices. Ties go to the lower index.

    They all lie in the `count` blocks that have the largest maxima, so only those are sorted.
    Past the end of `values`, the result is -inf.
    """
    values = values.astype(jnp.float32)  # On CPU, top_k is a hundred times slower on integers.
    if len(values) <= 2 * count * _BLOCK:
        values = jnp.pad(values, (0, max(count - len(values), 0)), constant_values=-jnp.inf)
        best, indices = jax.lax.top_k(values, count)
        return best, indices
    blocks = jnp.pad(values, (0, -len(values) % _BLOCK), constant_values=-jnp.inf)
    blocks = blocks.reshape(-1, _BLOCK)
    chosen = jnp.sort(largest(blocks.max(axis=1), count)[1])
    best, within = largest(blocks[chosen].ravel(), count)
    return best, chosen[within // _BLOCK] * _BLOCK + within % _BLOCK
