"""Sends frames to a GPU, where JAX's own way takes longer than the work does."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

_PIECES = 8
_FEWEST_BYTES_TO_SPLIT = 2**22

_joined = jax.jit(jnp.concatenate)


def uploaded(frames: jax.Array | np.ndarray, mesh: Mesh | None) -> jax.Array | np.ndarray:
    """Sends a large batch to a lone GPU in pieces. Anything else is left for `jit` to send.

    JAX first copies each array into pinned memory, on one thread for each.
    """
    is_large = isinstance(frames, np.ndarray) and frames.nbytes >= _FEWEST_BYTES_TO_SPLIT
    if not is_large or mesh or jax.default_backend() == "cpu":
        return frames
    return _joined(np.array_split(frames, min(_PIECES, len(frames))))
