"""Fuses the features that several layers give for the same regions."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from mroi_jax.kernels.copies import unfused


@jax.jit
def l2_normalize(vectors: Float[Array, "*batch values"]) -> Float[Array, "*batch values"]:
    """Scales each vector to length 1, in float32. A zero vector stays zero."""

    def measure() -> jax.Array:
        return jnp.square(vectors.astype(jnp.float32)).sum(axis=-1, keepdims=True)

    # Otherwise the two passes share a float32 copy, which is written out.
    squared_length = measure() if vectors.dtype == jnp.float32 else unfused(measure)
    # Replacing the input, not the result, keeps the gradient at zero finite too.
    return vectors.astype(jnp.float32) * jax.lax.rsqrt(
        jnp.where(squared_length > 0, squared_length, 1)
    )


@jax.jit
def fuse_layers(layers: Sequence[Float[Array, "*batch _values"]]) -> Float[Array, "*batch fused"]:
    """L2-normalises each layer's vectors on their own, then joins them in the order given.

    Every layer then has the same weight, whatever the scale of its activations (Hou et al. 2017).
    """
    return jnp.concatenate([l2_normalize(layer) for layer in layers], axis=-1)
