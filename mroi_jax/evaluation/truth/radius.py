"""Ground truth by the distance between positions, and the angle between headings."""

import itertools
import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from mroi_jax.errors import MroiError
from mroi_jax.evaluation.truth.base import GroundTruth, Verdict, note_on
from mroi_jax.frames.coordinates import Position, to_metres

DEFAULT_RADIUS = 25.0

_ROUNDING = 1e-6  # Metres or degrees. Without it, a place exactly on the bound may fall outside.


class Facing(NamedTuple):
    """The most degrees by which a right place may face another way, and the headings by name."""

    degrees: float
    queries: Mapping[str, float]
    places: Mapping[str, float]

    def allows(self, query: str, place: str) -> bool:
        turn = (self.queries[query] - self.places[place] + 180) % 360 - 180
        return abs(turn) <= self.degrees + _ROUNDING


class Radius(GroundTruth):
    """A place is right if it lies within `metres` of the query, and any `facing` allows it.

    A position may be None.
    """

    def __init__(
        self,
        *,
        queries: Mapping[str, Position | None],
        places: Mapping[str, Position | None],
        metres: float = DEFAULT_RADIUS,
        facing: Facing | None = None,
    ) -> None:
        # Imported here since it is slow to import, and needed nowhere else.
        from scipy.spatial import KDTree  # type: ignore[import-untyped]

        if not 0 <= metres < math.inf:
            raise MroiError(f"the radius is {metres:g}; pass 0 or more metres")
        query_names, place_names = _placed(queries, "query"), _placed(places, "place in the map")
        known = [x for x in itertools.chain(queries.values(), places.values()) if x is not None]
        query_points, place_points = np.split(to_metres(known), [len(query_names)])
        self._reach = metres + _ROUNDING
        distances, _ = KDTree(query_points).query(place_points)
        near = np.flatnonzero(distances <= self._reach)  # The others are wrong for every query.
        if not len(near):
            raise MroiError(
                f"no query is within {metres:g} m of a place (the nearest is "
                f"{distances.min():,.1f} m away); check the positions, or pass a larger --radius"
            )
        self._queries = {name: row for row, name in enumerate(query_names)}
        self._places = {place_names[old]: row for row, old in enumerate(near)}
        self._query_points, self._place_points = query_points.copy(), place_points[near]
        self._place_names, self._tree = list(self._places), KDTree(self._place_points)
        self._facing = facing

        angle = f" and {facing.degrees:g}°" if facing else ""
        self.rule = f"a place is right within {metres:g} m{angle} of the query"
        self.unjudged = dict.fromkeys(name for name in queries if name not in self._queries)
        self._ignored = dict.fromkeys(name for name, x in places.items() if x is None)
        self.most_ignored = len(self._ignored)
        self.notes = [
            *note_on("Queries without a position, left out of every figure", self.unjudged),
            *note_on("Places without a position, ignored", self._ignored),
        ]
        if facing and not any(map(self.has_positive, query_names)):
            raise MroiError(
                f"no place within {metres:g} m of a query faces within {facing.degrees:g}° of it; "
                "check that both sides measure headings alike, or leave out --angle"
            )

    def judge(self, query: str, place: str) -> Verdict:
        if query not in self._queries or place in self._ignored:
            return Verdict.IGNORED
        if place not in self._places or (self._facing and not self._facing.allows(query, place)):
            return Verdict.WRONG
        ends = self._query_points[self._queries[query]], self._place_points[self._places[place]]
        return Verdict.RIGHT if math.dist(*ends) <= self._reach else Verdict.WRONG

    def right_place(self, query: str) -> str | None:
        """The nearest of the right places."""
        if query not in self._queries:
            return None
        point = self._query_points[self._queries[query]]
        # Only a heading can make the nearest place wrong while another is right.
        within = self._tree.query_ball_point(point, self._reach) if self._facing else []
        _, rows = self._tree.query(point, max(len(within), 1))
        near = (self._place_names[row] for row in np.atleast_1d(rows))
        return next((place for place in near if self.judge(query, place) is Verdict.RIGHT), None)


def _placed(positions: Mapping[str, Position | None], noun: str) -> list[str]:
    known = [name for name, position in positions.items() if position is not None]
    if not known:
        raise MroiError(
            f"no {noun} has a position to measure a radius from; "
            "give positions with --positions, or pass --tolerance or --ground_truth"
        )
    return known
