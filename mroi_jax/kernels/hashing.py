"""Sign-LSH (Charikar 2002), with the bits packed into 32-bit words."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt32

from mroi_jax.kernels.projection import project

WORD_BITS = 32


@jax.jit
def pack_signs(values: Float[Array, "*batch bits"]) -> UInt32[Array, "*batch words"]:
    """Sets bit `i % 32` of word `i // 32` where value `i` is at least 0. Spare bits are 0."""
    *batch, bits = values.shape
    words = -(-bits // WORD_BITS)
    signs = jnp.pad(values >= 0, [(0, 0)] * len(batch) + [(0, words * WORD_BITS - bits)])
    signs = signs.reshape(*batch, words, WORD_BITS)
    place_values = np.uint32(1) << np.arange(WORD_BITS, dtype=np.uint32)
    place_values = np.broadcast_to(place_values, (1,) * (signs.ndim - 1) + (WORD_BITS,))
    return jnp.where(signs, place_values, np.uint32(0)).sum(axis=-1, dtype=jnp.uint32)


@jax.jit
def sign_lsh(
    vectors: Float[Array, "*batch values"], hyperplanes: Float[Array, "values bits"]
) -> UInt32[Array, "*batch words"]:
    """Hashes each vector to the sides of the hyperplanes that it lies on.

    With Gaussian hyperplanes, a bit differs between two vectors with probability `angle / pi`.
    """
    return pack_signs(project(vectors, hyperplanes))
