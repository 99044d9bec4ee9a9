"""Saves an extractor as one self-contained program."""

import dataclasses
from collections.abc import Sequence

import jax
import numpy as np

from mroi_jax.extraction.extractor import Extractor


def export_extractor(
    extractor: Extractor, frames_shape: Sequence[int], platforms: Sequence[str] = ("cpu", "cuda")
) -> jax.export.Exported:
    """A `jax.export` program, weights included, from uint8 RGB frames of one shape.

    It returns the fields of `Features` as a dict, so loading it needs JAX and nothing else.
    """

    def describe(frames_rgb: jax.Array) -> dict[str, jax.Array]:
        # XLA would work through every step on the weights alone as it compiles, for half a minute.
        fields = vars(jax.lax.optimization_barrier(on_host)(frames_rgb))
        return {name: field for name, field in fields.items() if field is not None}

    on_host = dataclasses.replace(jax.device_get(extractor), mesh=None)
    frames = jax.ShapeDtypeStruct(tuple(frames_shape), np.uint8)
    return jax.export.export(jax.jit(describe), platforms=platforms)(frames)
