"""What it takes for two contenders' outputs to count as the same."""

import numpy as np

from experiments.benchmark.contest import Agreement
from experiments.recall import TOLERANCE


def same_values(found: np.ndarray, expected: np.ndarray) -> bool:
    """bfloat16's rounding adds up to a few percent over a network."""
    found, expected = found.astype(np.float32), expected.astype(np.float32)
    return bool(np.linalg.norm(found - expected) <= 0.1 * np.linalg.norm(expected))


def same_places(originals: int, tolerance: int = TOLERANCE) -> Agreement:
    """For rows of (place, score) from methods that differ, in a map of copies of `originals`."""

    def agree(found: np.ndarray, expected: np.ndarray) -> bool:
        apart = abs(found[:, 0] % originals - expected[:, 0] % originals)
        return bool(np.mean(apart <= tolerance) >= 0.75)

    return agree


def same_answers(originals: int, tolerance: int = TOLERANCE) -> Agreement:
    """The same for one method, whose scores must agree too."""

    def agree(found: np.ndarray, expected: np.ndarray) -> bool:
        gap = np.median(abs(found[:, 1] - expected[:, 1]))
        return gap <= 0.02 and same_places(originals, tolerance)(found, expected)

    return agree
