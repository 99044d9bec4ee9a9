"""Runs an extractor on resized frames from the host, in only two batch shapes."""

from collections.abc import Sequence

import jax
import numpy as np

from mroi_jax.extraction.extractor import Extractor
from mroi_jax.extraction.features import Features


def batch_size() -> int:
    """Past 8 images, a CPU gains nothing more."""
    return 8 if jax.default_backend() == "cpu" else 64


def encode(extractor: Extractor, frames: Sequence[np.ndarray], *, alone: bool = False) -> Features:
    """Describes up to a batch of frames. Unless `alone`, blank ones fill the batch up."""
    batch = np.zeros((1 if alone else batch_size(), *frames[0].shape), np.uint8)
    batch[: len(frames)] = frames
    return _codes(extractor, batch)


@jax.jit
def _codes(extractor: Extractor, frames: np.ndarray) -> Features:
    features = extractor(frames)
    return Features(features.global_code, features.landmark_codes, features.mask)
