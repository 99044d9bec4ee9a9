"""Measures how far a camera's view has moved on."""

import numpy as np

from mroi_jax.extraction.features import Features
from mroi_jax.extraction.recipes import Recipe


class Novelty:
    """Gives each frame from 0, if it repeats the last one, to 1, if it is as another place."""

    def __init__(self, recipe: Recipe) -> None:
        self._repeat_share = recipe.repeat_share
        self._last: np.ndarray | None = None

    def __call__(self, query: Features) -> float:
        if not np.asarray(query.mask).any():  # A camera in a tunnel may well be moving.
            return 1
        if query.global_code is None:
            mean = np.asarray(query.descriptors, np.float32)[0].mean(axis=0)
            signs = mean > mean.mean()
        else:
            signs = np.unpackbits(np.asarray(query.global_code).view(np.uint8))
        last, self._last = self._last, signs
        return 1 if last is None else min(float(np.mean(signs != last)) / self._repeat_share, 1)
