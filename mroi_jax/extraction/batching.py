"""Runs an extractor on resized frames from the host, in only two sizes of batch."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import TypeVar

import jax
import numpy as np

from mroi_jax.extraction.extractor import Extractor
from mroi_jax.extraction.recipes import Recipe
from mroi_jax.kernels.sharding import device_count
from mroi_jax.kernels.transfers import uploaded
from mroi_jax.methods.features import Features
from mroi_jax.programs import kept_jit

Batch = TypeVar("Batch")

_FEWEST_IN_A_CPU_BATCH = 6  # Fewer are quicker one at a time than padded to 8.


def full_batch(extractor: Extractor) -> int:
    """How many images its devices describe at once, all together."""
    return extractor.recipe.method.batch_size() * device_count(extractor.mesh)


def encode(extractor: Extractor, frames: Sequence[np.ndarray], *, alone: bool = False) -> Features:
    """Describes up to a batch of frames as a map keeps them. Unless `alone`, it pads the batch."""
    if len({frame.shape for frame in frames}) > 1:
        return _encode_mixed(extractor, frames)
    padding = 0 if alone else full_batch(extractor) - len(frames)
    return _codes(extractor, uploaded(np.stack([*frames, *[frames[-1]] * padding]), extractor.mesh))


def _encode_mixed(extractor: Extractor, frames: Sequence[np.ndarray]) -> Features:
    """A shape gets a padded batch if it has enough frames, and else they go one at a time."""
    size = full_batch(extractor)
    enough = _FEWEST_IN_A_CPU_BATCH if jax.default_backend() == "cpu" else 2
    parts: list[tuple[list[int], Features]] = []
    for shape in dict.fromkeys(frame.shape for frame in frames):
        alike = [row for row, frame in enumerate(frames) if frame.shape == shape]
        for rows in [alike] if len(alike) >= enough else [[row] for row in alike]:
            parts.append((rows, encode(extractor, [frames[x] for x in rows], alone=len(rows) == 1)))
    order = np.argsort(np.concatenate([rows for rows, _ in parts]))
    features = joined([jax.device_get(part)[: len(rows)] for rows, part in parts])
    return features[np.pad(order, (0, size - len(frames)), "edge")]


def joined(batches: Sequence[Batch]) -> Batch:
    """Joins pytrees of batches, such as features or rankings, into one on the host."""
    return jax.tree.map(lambda *fields: np.concatenate(fields), *batches)


@functools.partial(jax.jit, static_argnames="recipe")
def as_stored(recipe: Recipe, features: Features) -> Features:
    """All that a search needs of features. A map keeps the same, but for `is_featureless`."""
    whole = {name: getattr(features, name) for name in ("global_code", "scenes", "is_featureless")}
    return dataclasses.replace(recipe.method.stored_landmarks(features), **whole)


@kept_jit
def _codes(extractor: Extractor, frames: jax.Array | np.ndarray) -> Features:
    features: Features = as_stored(extractor.recipe, extractor(frames))
    return features
