"""Ground truth by the distance between positions."""

import math
from collections.abc import Mapping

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
        known_queries, known_places = _known(queries, "query"), _known(places, "place in the map")
        points = to_metres([*known_queries.values(), *known_places.values()])
        query_points, place_points = points[: len(known_queries)], points[len(known_queries) :]
        self._queries = dict(zip(known_queries, query_points.tolist(), strict=True))
        self._places = dict(zip(known_places, place_points.tolist(), strict=True))
        self._metres = metres
        distances, nearest = KDTree(place_points).query(query_points)
        names = list(known_places)
        self._nearest = dict(zip(known_queries, (names[row] for row in nearest), strict=True))
        if not any(map(self.has_positive, known_queries)):
            raise MroiError(
                f"no query is within {metres:g} m of a place (the nearest is "
                f"{distances.min():,.1f} m away); check the positions, or pass a larger --radius"
            )

        self.rule = f"a place is right within {metres:g} m of the query"
        self.unjudged = dict.fromkeys(name for name in queries if name not in known_queries)
        ignored = [name for name in places if name not in known_places]
        self.most_ignored = len(ignored)
        self.notes = [
            *note_on("Queries without a position, left out of every figure", self.unjudged),
            *note_on("Places without a position, ignored", ignored),
        ]

    def judge(self, query: str, place: str) -> Verdict:
        if query not in self._queries or place not in self._places:
            return Verdict.IGNORED
        distance = math.dist(self._queries[query], self._places[place])
        return Verdict.RIGHT if distance <= self._metres + _ROUNDING else Verdict.WRONG

    def right_place(self, query: str) -> str | None:
        nearest = self._nearest.get(query)
        return nearest if nearest and self.judge(query, nearest) is Verdict.RIGHT else None


def _known(positions: Mapping[str, Position | None], noun: str) -> dict[str, Position]:
    known = {name: position for name, position in positions.items() if position is not None}
    if not known:
        raise MroiError(
            f"no {noun} has a position to measure a radius from; "
            "give positions with --positions, or pass --tolerance or --ground_truth"
        )
    return known
