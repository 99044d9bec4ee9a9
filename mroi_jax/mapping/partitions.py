"""Semantic partitioning (Sünderhauf et al. 2015): which classes of scene an image counts for."""

import numpy as np
from jaxtyping import Bool, Float

from mroi_jax.extraction.recipes import Recipe

Probabilities = Float[np.ndarray, "images classes"]
Members = Bool[np.ndarray, "images classes"]


def classes_of_places(recipe: Recipe, scenes: Probabilities) -> Members:
    """Every class above the threshold. The likeliest always counts, so that no place is lost."""
    return (scenes > recipe.scene_threshold) | _likeliest(scenes)


def classes_to_search(recipe: Recipe, scenes: Probabilities) -> Members:
    """A query that has none here, or only empty ones, searches everything."""
    likely = scenes > recipe.scene_threshold
    return likely & _likeliest(scenes) if recipe.scene_search == "top" else likely


def _likeliest(scenes: Probabilities) -> Members:
    return np.arange(scenes.shape[1]) == scenes.argmax(axis=1, keepdims=True)
