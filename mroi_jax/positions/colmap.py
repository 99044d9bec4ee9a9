"""Reads where the cameras were from the images.txt of a COLMAP model."""

import contextlib
import itertools
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from mroi_jax.errors import MroiError
from mroi_jax.positions.columns import PositionTable
from mroi_jax.positions.poses import rotation_matrices
from mroi_jax.positions.tables import MAX_LINES, Row

MAX_LINE_LENGTH = 16 * 2**20  # A line lists an image's keypoints, in about 45 characters each.
MAX_MODEL_BYTES = 16 * 2**30

# IMAGE_ID QW QX QY QZ TX TY TZ CAMERA_ID NAME. A line of keypoints has only numbers.
_IMAGE = re.compile(r"\d+((?:\s+[-+.\deE]+){7})\s+\d+\s+(?=.*[^-+.\deE\s])(\S.*)")
_LONGEST_IMAGE_LINE = 1024
_KEYPOINTS = re.compile(r"[-+.\deE\s]*")


def is_colmap_model(path: Path) -> bool:
    """Whether it starts as COLMAP starts the file, or has that name and starts with an image."""
    start = ""
    with contextlib.suppress(OSError):
        if path.is_file():  # What is read from a pipe would be lost to the table's reader.
            with path.open(encoding="utf-8-sig", errors="replace") as file:
                start = file.read(_LONGEST_IMAGE_LINE)
    has_image = path.name == "images.txt" and bool(_IMAGE.match(start))
    return has_image or "# Image list with two lines of data per image" in start


def read_colmap_model(path: Path) -> PositionTable:
    """A table of each image's name and centre, in the model's own axes and scale."""
    lines, names, poses = [], [], []
    for number, line in _lines(path):
        if len(line) <= _LONGEST_IMAGE_LINE and (found := _IMAGE.fullmatch(line)):
            with contextlib.suppress(ValueError):
                poses.append([float(word) for word in found[1].split()])
                lines.append(number)
                names.append(found[2])
                continue
        elif line.startswith("#") or _KEYPOINTS.fullmatch(line):
            continue
        raise MroiError(
            f"{path}, line {number}: neither an image nor its keypoints; export the model again"
        )
    if not poses:
        raise MroiError(f"{path} lists no images; check that it is the right file")
    quaternions, translations = np.hsplit(np.array(poses), [4])
    # COLMAP's poses map the world to the camera, so a translation is not the camera's position.
    centres = -np.einsum("pij,pi->pj", rotation_matrices(quaternions), translations)
    rows = [
        Row(number, [name, *map(str, centre)])
        for number, name, centre in zip(lines, names, centres.tolist(), strict=True)
    ]
    columns = {"name": 0, "x": 1, "y": 2, "z": 3}
    return PositionTable(path, columns, rows, ",", Row(0, []), [], notes={"x": "m"})


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    """One at a time, since the keypoints may take gigabytes."""
    if path.stat().st_size > MAX_MODEL_BYTES:
        raise MroiError(f"{path} is larger than the limit of {MAX_MODEL_BYTES >> 30} GB; split it")
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for number in itertools.count(1):
            if not (line := file.readline(MAX_LINE_LENGTH)):
                return
            if len(line) == MAX_LINE_LENGTH or number > MAX_LINES:
                raise MroiError(
                    f"{path} is past the limit of {MAX_LINES:,} lines of "
                    f"{MAX_LINE_LENGTH >> 20} MB each; check that it is the right file"
                )
            yield number, line.strip()
