"""The one rule for matrix products: operands at a chosen precision, results in float32."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike


def product(
    subscripts: str, left: jax.Array | np.ndarray, right: jax.Array | np.ndarray, dtype: DTypeLike
) -> jax.Array:
    """An `einsum` of operands cast to `dtype`, accumulated and returned in float32."""
    return jnp.einsum(
        subscripts,
        left.astype(dtype),
        right.astype(dtype),
        precision=precision_for(dtype),
        preferred_element_type=jnp.float32,
    )


def precision_for(dtype: DTypeLike) -> str:
    """Left to itself, a GPU rounds float32 operands to TF32, which flips sign bits near zero."""
    return "highest" if jnp.dtype(dtype) == jnp.float32 else "default"
