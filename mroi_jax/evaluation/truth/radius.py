"""Ground truth by the distance between positions."""

import math
from collections.abc import Mapping

import numpy as np

from mroi_jax.errors import MroiError
from mroi_jax.evaluation.truth.base import GroundTruth, Verdict, note_on
from mroi_jax.formats.positions import Position, to_metres

DEFAULT_RADIUS = 25.0

_ROUNDING = 1e-6  # Metres. Without it, a place exactly on the bound may fall outside.


class Radius(GroundTruth):
    """A place is right if it lies within `metres` of the query. A position may be None."""

    def __init__(
        self,
        *,
        queries: Mapping[str, Position | None],
        places: Mapping[str, Position | None],
        metres: float = DEFAULT_RADIUS,
    ) -> None:
        # Imported here since it is slow to import, and needed nowhere else.
        from scipy.spatial import KDTree  # type: ignore[import-untyped]

        if not 0 <= metres < math.inf:
            raise MroiError(f"the radius is {metres:g}; pass 0 or more metres")
        self._queries, self._places = _rows(queries, "query"), _rows(places, "place in the map")
        known = [x for x in (*queries.values(), *places.values()) if x is not None]
        self._query_points, self._place_points = np.split(to_metres(known), [len(self._queries)])
        self._metres = metres
        distances, nearest = KDTree(self._place_points).query(self._query_points)
        names = list(self._places)
        self._nearest = dict(zip(self._queries, (names[row] for row in nearest), strict=True))
        if not any(map(self.has_positive, self._queries)):
            raise MroiError(
                f"no query is within {metres:g} m of a place (the nearest is "
                f"{distances.min():,.1f} m away); check the positions, or pass a larger --radius"
            )

        self.rule = f"a place is right within {metres:g} m of the query"
        self.unjudged = dict.fromkeys(name for name in queries if name not in self._queries)
        ignored = [name for name in places if name not in self._places]
        self.most_ignored = len(ignored)
        self.notes = [
            *note_on("Queries without a position, left out of every figure", self.unjudged),
            *note_on("Places without a position, ignored", ignored),
        ]

    def judge(self, query: str, place: str) -> Verdict:
        if query not in self._queries or place not in self._places:
            return Verdict.IGNORED
        ends = self._query_points[self._queries[query]], self._place_points[self._places[place]]
        distance = math.dist(*ends)
        return Verdict.RIGHT if distance <= self._metres + _ROUNDING else Verdict.WRONG

    def right_place(self, query: str) -> str | None:
        nearest = self._nearest.get(query)
        return nearest if nearest and self.judge(query, nearest) is Verdict.RIGHT else None


def _rows(positions: Mapping[str, Position | None], noun: str) -> dict[str, int]:
    """Numbers those that have a position."""
    names = (name for name, position in positions.items() if position is not None)
    known = {name: row for row, name in enumerate(names)}
    if not known:
        raise MroiError(
            f"no {noun} has a position to measure a radius from; "
            "give positions with --positions, or pass --tolerance or --ground_truth"
        )
    return known
