"""Keeps some of the frames of each traverse."""

import math

import numpy as np

from mroi_jax.errors import MroiError
from mroi_jax.frames.coordinates import to_metres
from mroi_jax.frames.frame import Frame, by_traverse, require_one_route
from mroi_jax.frames.options import SourceOptions
from mroi_jax.positions.clocks import elapsed_seconds

ROUNDING = 1e-6  # Seconds or metres. A frame that is just far enough must not be lost to floats.


def thin(frames: list[Frame], options: SourceOptions) -> list[Frame]:
    """Applies the range, the stride, the time, the distance and the sample, in this order."""
    steps = (options.every_nth, options.every_seconds, options.every_metres, options.sample)
    if not any(steps) and (options.first_frame, options.last_frame) == (None, None):
        return frames
    kept = [frame for traverse in by_traverse(frames) for frame in _thin(traverse, options)]
    if not kept:
        numbers = [frame.number or 0 for frame in frames]
        raise MroiError(
            "no frame lies between --first_frame and --last_frame; "
            f"choose numbers from {min(numbers)} to {max(numbers)}"
        )
    return kept


def _thin(frames: list[Frame], options: SourceOptions) -> list[Frame]:
    if (options.first_frame, options.last_frame) != (None, None):
        require_one_route(frames, "a range of frames")
        last = math.inf if options.last_frame is None else options.last_frame
        frames = [
            frame for frame in frames if (options.first_frame or 0) <= (frame.number or 0) <= last
        ]
    frames = frames[:: options.every_nth]
    if frames and options.every_seconds:
        frames = _by_time(frames, options.every_seconds)
    if frames and options.every_metres:
        frames = _by_distance(frames, options.every_metres)
    if options.sample and options.sample < len(frames):
        chosen = np.linspace(0, len(frames) - 1, options.sample).round().astype(int)
        frames = [frames[index] for index in chosen]
    return frames


def _by_time(frames: list[Frame], interval: float) -> list[Frame]:
    """Intervals count from the first frame, so 29.97 frames a second cause no drift."""
    firsts: dict[float, Frame] = {}
    for frame, seconds in zip(frames, elapsed_seconds(frames, "--every_seconds"), strict=True):
        firsts.setdefault((seconds + ROUNDING) // interval, frame)
    return list(firsts.values())


def _by_distance(frames: list[Frame], distance: float) -> list[Frame]:
    require_one_route(frames, "--every_metres")
    placed = [frame for frame in frames if frame.position]
    if not placed:
        raise MroiError(
            f"--every_metres needs positions, and {frames[0].traverse} has none; give --positions"
        )
    points = to_metres([frame.position for frame in frames if frame.position]).tolist()
    kept = [0]
    for index, point in enumerate(points[1:], start=1):
        if math.dist(point, points[kept[-1]]) + ROUNDING >= distance:
            kept.append(index)
    return [placed[index] for index in kept]
