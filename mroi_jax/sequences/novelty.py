"""Measures how far a camera's view has moved on."""

import numpy as np

from mroi_jax.methods.features import Features
from mroi_jax.methods.method import Method


class Novelty:
    """Rates each frame: 0 if it repeats the last one, up to 1 if it could be another place."""

    def __init__(self, method: Method) -> None:
        self._method = method
        self._first: np.ndarray | None = None
        self._farthest = np.float64(0)  # From the first frame, which shows how much places differ.
        self._last: np.ndarray | None = None

    def __call__(self, query: Features) -> float:
        if not np.asarray(query.mask).any():  # A camera in a tunnel may well be moving.
            return 1
        codes = query.landmark_codes if query.global_code is None else query.global_code
        if codes is None:
            mean = np.asarray(query.descriptors, np.float32)[0].mean(axis=0)
            signs = mean > mean.mean()
        else:
            signs = np.unpackbits(np.ascontiguousarray(codes).view(np.uint8))
        last, self._last = self._last, signs
        if last is None:
            self._first = signs
            return 1
        self._farthest = np.maximum(self._farthest, np.mean(signs != self._first))
        return min(float(np.mean(signs != last)) / self._method.repeat_limit(self._farthest), 1)
