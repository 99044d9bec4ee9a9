"""Decodes JPEG files in full with OpenCV, and resizes them with its area filter."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np


def read_frame(path: Path, size: tuple[int, int]) -> np.ndarray:
    pixels = cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)
    assert pixels is not None
    return cv2.resize(pixels, size[::-1], interpolation=cv2.INTER_AREA)


def read_batches(paths: Sequence[Path], size: tuple[int, int], batch: int) -> Iterator[np.ndarray]:
    """Threads decode ahead while the caller computes."""
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        frames = [pool.submit(read_frame, path, size) for path in paths]
        for start in range(0, len(frames), batch):
            yield np.stack([frame.result() for frame in frames[start : start + batch]])
