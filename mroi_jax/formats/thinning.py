"""Keeps some of the frames of each traverse."""

import math

import numpy as np

from mroi_jax.errors import MroiError
from mroi_jax.formats.clocks import elapsed_seconds
from mroi_jax.formats.image_file import ImageFile, by_traverse, require_one_route
from mroi_jax.formats.options import SourceOptions
from mroi_jax.formats.positions import to_metres

_ROUNDING = 1e-6  # Seconds or metres. A frame that is just far enough must not be lost to floats.


def thin(files: list[ImageFile], options: SourceOptions) -> list[ImageFile]:
    """Applies the range, the stride, the time, the distance and the sample, in this order."""
    steps = (options.every_nth, options.every_seconds, options.every_metres, options.sample)
    if not any(steps) and (options.first_frame, options.last_frame) == (None, None):
        return files
    kept = [file for traverse in by_traverse(files) for file in _thin(traverse, options)]
    if not kept:
        raise MroiError(
            "no frame lies between --first_frame and --last_frame; "
            f"choose numbers from {files[0].frame} to {files[-1].frame}"
        )
    return kept


def _thin(files: list[ImageFile], options: SourceOptions) -> list[ImageFile]:
    if (options.first_frame, options.last_frame) != (None, None):
        require_one_route(files, "a range of frames")
        last = math.inf if options.last_frame is None else options.last_frame
        files = [file for file in files if (options.first_frame or 0) <= (file.frame or 0) <= last]
    files = files[:: options.every_nth]
    if files and options.every_seconds:
        files = _by_time(files, options.every_seconds)
    if files and options.every_metres:
        files = _by_distance(files, options.every_metres)
    if options.sample and options.sample < len(files):
        chosen = np.linspace(0, len(files) - 1, options.sample).round().astype(int)
        files = [files[index] for index in chosen]
    return files


def _by_time(files: list[ImageFile], interval: float) -> list[ImageFile]:
    """Intervals count from the first frame, so 29.97 frames a second cause no drift."""
    firsts: dict[float, ImageFile] = {}
    for file, seconds in zip(files, elapsed_seconds(files, "--every_seconds"), strict=True):
        firsts.setdefault((seconds + _ROUNDING) // interval, file)
    return list(firsts.values())


def _by_distance(files: list[ImageFile], distance: float) -> list[ImageFile]:
    require_one_route(files, "--every_metres")
    placed = [file for file in files if file.position]
    if not placed:
        raise MroiError(
            f"--every_metres needs positions, and {files[0].traverse} has none; give --positions"
        )
    points = to_metres([file.position for file in files if file.position]).tolist()
    kept = [0]
    for index, point in enumerate(points[1:], start=1):
        if math.dist(point, points[kept[-1]]) + _ROUNDING >= distance:
            kept.append(index)
    return [placed[index] for index in kept]
