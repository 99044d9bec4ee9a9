"""Reads `.npz` ground truth: VPR_Tutorial's matrices, and Patch-NetVLAD's positions."""

import zipfile
from pathlib import Path

import numpy as np

from mroi_jax.errors import MroiError
from mroi_jax.evaluation.checks import checked_flags, checked_numbers
from mroi_jax.evaluation.distances import metres_between
from mroi_jax.evaluation.truth.base import GroundTruth
from mroi_jax.evaluation.truth.indices import Images, Indexed, fit_both
from mroi_jax.evaluation.truth.pairs import ListedPairs, check_pair_count
from mroi_jax.evaluation.truth.radius import Radius
from mroi_jax.evaluation.truth.reading import INDEX_ORDER, check_size, reading
from mroi_jax.frames.coordinates import Local, Position, checked
from mroi_jax.results.matches import Match

MAX_UNPACKED_BYTES = 2 * 2**30

_MATRICES = ("GThard", "GTsoft")
_POSITIONS = ("utmQ", "utmDb", "posDistThr")


class _ListedPositions(Radius):
    """Measures errors too by the file's positions, which the map need not share."""

    def __init__(
        self, queries: dict[str, Position], places: dict[str, Position], metres: float
    ) -> None:
        super().__init__(queries=queries, places=places, metres=metres)
        self._listed_queries, self._listed_places = queries, places

    def error_metres(self, query: str, match: Match) -> float | None:
        return metres_between(self._listed_queries.get(query), self._listed_places.get(match.place))


def read_archive(path: Path, queries: Images, places: Images) -> GroundTruth:
    with reading(path, "a NumPy archive"):
        with zipfile.ZipFile(path) as packed:
            check_size(path, sum(x.file_size for x in packed.infolist()), MAX_UNPACKED_BYTES)
        with np.load(path) as archive:
            arrays = {
                key: np.asarray(archive[key]) for key in _MATRICES + _POSITIONS if key in archive
            }
    if "GThard" in arrays:
        return _matrices(path, arrays, queries, places)
    if all(key in arrays for key in _POSITIONS):
        return _positions(path, arrays, queries, places)
    raise MroiError(
        f"{path} holds neither GThard nor utmQ, utmDb and posDistThr; save it under those keys"
    )


def _matrices(
    path: Path, arrays: dict[str, np.ndarray], queries: Images, places: Images
) -> ListedPairs:
    hard, soft = arrays["GThard"], arrays.get("GTsoft", arrays["GThard"])
    if hard.ndim != 2 or soft.shape != hard.shape:
        raise MroiError(
            f"GThard and GTsoft in {path} are not matrices of one shape; "
            "save both as (places, queries)"
        )
    columns, rows = fit_both(
        path, queries, places, query_count=hard.shape[1], place_count=hard.shape[0]
    )
    hard = checked_flags(f"GThard in {path}", hard, hard.shape)
    soft = checked_flags(f"GTsoft in {path}", soft, hard.shape) & ~hard
    check_pair_count(path, int(hard.sum() + soft.sum()))
    right, ignored = (
        {name: rows.at(np.flatnonzero(marks[:, n]).tolist()) for n, name in columns.names.items()}
        for marks in (hard, soft)
    )
    rule = f"a place is right if GThard in {path.name} marks it"
    if soft.any():
        rule += ", and ignored if only GTsoft does"
    rule += f"; a row is a place, a column is a query, and {INDEX_ORDER}"
    return ListedPairs(rule, right, ignored, [*columns.notes("queries"), *rows.notes("places")])


def _positions(
    path: Path, arrays: dict[str, np.ndarray], queries: Images, places: Images
) -> Radius:
    query_points, place_points, metres = (
        checked_numbers(f"{key} in {path}", np.atleast_2d(arrays[key]), axes=2)
        for key in _POSITIONS
    )
    if (query_points.shape[1], place_points.shape[1], metres.size) != (2, 2, 1):
        raise MroiError(
            f"{path} has utmQ of shape {query_points.shape} and utmDb of {place_points.shape}; "
            "save them as (queries, 2) and (places, 2), with one number for posDistThr"
        )
    indexed_queries, indexed_places = fit_both(
        path, queries, places, query_count=len(query_points), place_count=len(place_points)
    )
    truth = _ListedPositions(
        _by_name(indexed_queries, query_points),
        _by_name(indexed_places, place_points),
        metres.item(),
    )
    truth.rule += f", by the positions in {path.name}; {INDEX_ORDER}"
    truth.notes = [*indexed_queries.notes("queries"), *indexed_places.notes("places")]
    return truth


def _by_name(indexed: Indexed, points: np.ndarray) -> dict[str, Position]:
    return {name: checked(Local(*points[row].tolist())) for row, name in indexed.names.items()}
