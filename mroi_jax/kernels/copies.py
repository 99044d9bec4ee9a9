"""Keeps data movement quick on CPU, where XLA's own choices make it several times slower."""

from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp

Arrays = TypeVar("Arrays")


def to_bits(values: jax.Array) -> jax.Array:
    """Views floats as integers. To move bfloat16, XLA would take it to float32 and back."""
    return jax.lax.bitcast_convert_type(values, jnp.dtype(f"int{8 * values.dtype.itemsize}"))


def unfused(compute: Callable[[], Arrays]) -> Arrays:
    """Has a CPU write the result out in the shape that it has.

    XLA would fuse a later reshape into the loop, which then divides to find each element and is
    not vectorised. An optimisation barrier does not stop that, but a branch does.
    """

    def in_a_branch() -> Arrays:
        always = jax.lax.optimization_barrier(True)
        return jax.lax.cond(
            always, compute, lambda: jax.tree.map(jnp.zeros_like, jax.eval_shape(compute))
        )

    return jax.lax.platform_dependent(cpu=in_a_branch, default=compute)


def rows_of(values: jax.Array, start: jax.Array, count: int) -> jax.Array:
    """A dynamic slice. Of bfloat16, a plain one in a loop would first convert the whole array."""
    if values.dtype != jnp.bfloat16:
        return jax.lax.dynamic_slice_in_dim(values, start, count)
    return unfused(lambda: rows_of(to_bits(values), start, count).view(values.dtype))
