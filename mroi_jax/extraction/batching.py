"""Runs an extractor on resized frames from the host, in only two sizes of batch."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import TypeVar

import jax
import numpy as np

from mroi_jax.cache import traced_once
from mroi_jax.extraction.extractor import Extractor
from mroi_jax.extraction.features import Features, landmarks_of
from mroi_jax.extraction.recipes import Recipe

Batch = TypeVar("Batch")


def batch_size(recipe: Recipe) -> int:
    """A CPU gains nothing past 8 small images, and box recipes fill its caches with one."""
    is_cpu = jax.default_backend() == "cpu"
    if not recipe.has_boxes:
        return 8 if is_cpu else 64
    return 1 if is_cpu or recipe.crop_side else 16


def encode(extractor: Extractor, frames: Sequence[np.ndarray], *, alone: bool = False) -> Features:
    """Describes up to a batch of frames as a map keeps them. Unless `alone`, it pads the batch."""
    if len({frame.shape for frame in frames}) > 1:
        singles = [encode(extractor, [frame], alone=True) for frame in frames]
        return joined(singles + singles[-1:] * (batch_size(extractor.recipe) - len(frames)))
    padding = 0 if alone else batch_size(extractor.recipe) - len(frames)
    return _codes(extractor, np.stack([*frames, *[frames[-1]] * padding]))


def joined(batches: Sequence[Batch]) -> Batch:
    """Joins pytrees of batches, such as features or rankings, into one on the host."""
    return jax.tree.map(lambda *fields: np.concatenate(fields), *batches)


@functools.partial(jax.jit, static_argnames="recipe")
def as_stored(recipe: Recipe, features: Features) -> Features:
    """What a map keeps of features, which is all that a search needs."""
    landmarks = landmarks_of(recipe, features)
    return dataclasses.replace(landmarks, global_code=features.global_code, scenes=features.scenes)


@jax.jit
@traced_once
def _codes(extractor: Extractor, frames: np.ndarray) -> Features:
    features: Features = as_stored(extractor.recipe, extractor(frames))
    return features
