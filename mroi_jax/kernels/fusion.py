"""Fuses the features that several layers give for the same regions."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


@jax.jit
def l2_normalize(vectors: Float[Array, "*batch values"]) -> Float[Array, "*batch values"]:
    """Scales each vector to length 1, in float32. A zero vector stays zero."""
    vectors = vectors.astype(jnp.float32)
    squared_length = jnp.square(vectors).sum(axis=-1, keepdims=True)
    # Replacing the input, not the result, keeps the gradient at zero finite too.
    return vectors * jax.lax.rsqrt(jnp.where(squared_length > 0, squared_length, 1))


@jax.jit
def fuse_layers(layers: Sequence[Float[Array, "*batch _values"]]) -> Float[Array, "*batch fused"]:
    """L2-normalises each layer's vectors on their own, then joins them in the order given.

    Every layer then has the same weight, whatever the scale of its activations (Hou et al. 2017).
    """
    return jnp.concatenate([l2_normalize(layer) for layer in layers], axis=-1)
