"""Ground truth for one walk, as RTAB-Map draws it: row = current frame, column = earlier frame."""

import os
from pathlib import Path

import numpy as np
from PIL import Image

from mroi_jax.errors import MroiError
from mroi_jax.evaluation.copies import names_by_digest
from mroi_jax.evaluation.truth.base import GroundTruth, Verdict
from mroi_jax.evaluation.truth.indices import Images, evenly_spaced, left_out_of, numbers_of
from mroi_jax.evaluation.truth.reading import reading
from mroi_jax.frames.frame import Frame
from mroi_jax.mapfile.places import Place

MAX_FRAMES = 9_000

_LOOP = 255
_FRAMES_COMPARED = 10


class LoopBitmap(GroundTruth):
    """White marks a loop. Grey is ignored, as are the frame itself and every later one.

    The queries and the places are frames of one walk, joined by their frame numbers: the whole
    walk on both sides, or a part of it on each.
    """

    def __init__(self, path: str | os.PathLike[str], *, queries: Images, places: Images) -> None:
        path = Path(path)
        self._pixels = _read_pixels(path)
        self._rows, self._columns = _index_frames(path, len(self._pixels), queries, places)
        self._places = {column: name for name, column in self._columns.items()}
        if not any(map(self.has_positive, self._rows)):
            raise MroiError(
                f"{path} marks no loop from a query to an earlier frame in the map; "
                "map the first part of the walk, and query the rest"
            )
        self.rule = (
            f"a place is right if it is white in the query's row of {path.name}; "
            "grey, the frame itself and later frames are ignored"
        )
        columns = np.array(list(self._places))
        self.most_ignored = max(
            int(((self._pixels[row, columns] % _LOOP > 0) | (columns >= row)).sum())
            for row in self._rows.values()
        )

    def judge(self, query: str, place: str) -> Verdict:
        row = self._rows[query]
        column = self._columns.get(place, row)  # Another program may have added the place since.
        if column >= row or 0 < self._pixels[row, column] < _LOOP:
            return Verdict.IGNORED
        return Verdict.RIGHT if self._pixels[row, column] else Verdict.WRONG

    def right_place(self, query: str) -> str | None:
        row = self._rows[query]
        loops = np.flatnonzero(self._pixels[row, :row] == _LOOP).tolist()
        mapped = [self._places[column] for column in loops if column in self._places]
        return mapped[len(mapped) // 2] if mapped else None


def _read_pixels(path: Path) -> np.ndarray:
    with reading(path, "a bitmap"), Image.open(path, formats=("BMP", "PNG", "PPM")) as image:
        if image.width != image.height or image.width > MAX_FRAMES:
            raise MroiError(
                f"{path} has {image.height} rows and {image.width} columns; "
                f"a bitmap of loops has one of each for a frame, and at most {MAX_FRAMES:,}"
            )
        pixels = np.asarray(image.convert("L"))
    if pixels.max() == 1:
        pixels = pixels * np.uint8(_LOOP)
    is_loop = pixels == _LOOP
    if np.triu(is_loop, 1).any() and not np.tril(is_loop, -1).any():
        raise MroiError(
            f"{path} is transposed, with its loops above the diagonal; "
            "make a row the current frame and a column the earlier one"
        )
    return pixels


def _index_frames(
    path: Path, size: int, queries: Images, places: Images
) -> tuple[dict[str, int], dict[str, int]]:
    """The row of each query and the column of each place."""
    query_numbers, place_numbers = numbers_of(queries), numbers_of(places)
    if not all(x and len(set(x.values())) == len(x) for x in (query_numbers, place_numbers)):
        raise MroiError(
            f"{path} is about one walk, but these images are not numbered along one; "
            "give the map and the queries one folder each, with the walk's own frame numbers"
        )
    shared = set(query_numbers.values()) & set(place_numbers.values())
    _check_same_walk(path, [x for x in queries if query_numbers[x.name] in shared], places)

    given = {*query_numbers.values(), *place_numbers.values()}
    for frames in (given, {*given, *numbers_of(places, left_out_of(places) or []).values()}):
        for indices in ({x: n for n, x in enumerate(sorted(frames))}, evenly_spaced(frames)):
            if max(indices.values()) + 1 == size:
                rows = {name: indices[number] for name, number in query_numbers.items()}
                return rows, {name: indices[number] for name, number in place_numbers.items()}
    raise MroiError(
        f"{path} is for a walk of {size:,} frames, but the map and the queries hold "
        f"{len(given):,}, numbered {min(given)} to {max(given)}; pass the bitmap of this walk"
    )


def _check_same_walk(path: Path, shared: Images, places: Images) -> None:
    """Two traverses that both count from 0 would otherwise pass for one walk."""
    files = [image for image in shared if isinstance(image, Frame)][:_FRAMES_COMPARED]
    stored = {image.digest for image in places if isinstance(image, Place)}
    if files and stored and stored.isdisjoint(names_by_digest(files)):
        raise MroiError(
            f"{path} is about one walk, but {files[0].name} is not the map's frame of that number; "
            "for two traverses, pass --tolerance or another kind of ground truth"
        )
