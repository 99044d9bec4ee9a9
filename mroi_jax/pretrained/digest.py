"""Identifies weights by their content."""

import hashlib
from collections.abc import Mapping

import jax.numpy as jnp
import numpy as np


def weights_digest(tensors: Mapping[str, np.ndarray], preprocessing: str) -> str:
    """A SHA-256 of named tensors and of the preprocessing that they expect.

    Values are rounded to bfloat16 first, so a half-size copy of the weights has the same digest.
    """
    digest = hashlib.sha256(preprocessing.encode())
    for name in sorted(tensors):
        digest.update(f"{name}{tensors[name].shape}".encode())
        digest.update(tensors[name].astype(jnp.bfloat16, order="C").view(np.uint16).data)
    return digest.hexdigest()
