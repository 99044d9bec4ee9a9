"""The order of a map's places along their traverses."""

import dataclasses
import functools
from typing import Self

import numpy as np

from mroi_jax.mapfile.ordering import Timed, along_route
from mroi_jax.mapfile.places import read_rows
from mroi_jax.mapfile.store import Store

_NEIGHBOURS = 4  # On each side of places that share a number. They show what orders the traverse.


@dataclasses.dataclass(frozen=True)
class Route:
    """All traverses end to end. A *stop* is an index along them.

    Attributes:
        place_ids: The place at each stop.
        stops: The stop of each place.
        traverses: A label for each stop's traverse. A place that has no order is one by itself.
    """

    place_ids: np.ndarray
    stops: np.ndarray
    traverses: np.ndarray

    @classmethod
    def of(cls, store: Store) -> Self:
        return cls._of_rows(store, store.in_route_order())

    @classmethod
    def _of_rows(cls, store: Store, rows: np.ndarray) -> Self:
        place_ids, traverses, frames = rows.T
        is_alone = frames == 0
        starts = (np.diff(traverses, prepend=-1) != 0) | is_alone | np.roll(is_alone, 1)
        shares_number = ~starts & (np.diff(frames, prepend=-1) == 0)  # With the one before.
        labels = starts.cumsum(dtype=np.int32)
        for first, last in np.flatnonzero(np.diff(shares_number, append=False)).reshape(-1, 2):
            near = slice(max(first - _NEIGHBOURS, 0), last + 1 + _NEIGHBOURS)
            stretch = place_ids[near][labels[near] == labels[first]].tolist()
            turns = _turns(store, stretch)
            tied = place_ids[first : last + 1].tolist()
            place_ids[first : last + 1] = sorted(tied, key=lambda x: turns.get(x, 0))
        return cls(place_ids.astype(np.int32), np.argsort(place_ids), labels)

    @classmethod
    def of_one_walk(cls, places: int) -> Self:
        """For places that were added in their order."""
        order = _counting_to(1 << places.bit_length())[:places]
        return cls(order, order, np.broadcast_to(np.int32(0), places))

    def grown(self, store: Store) -> Self:
        """With the places added since. Only those are read, if they all come after the others."""
        if not len(self):
            return self.of(store)
        last = int(self.place_ids[-1])
        tail = self._of_rows(store, store.in_route_order(start=len(self), also=last))
        if tail.place_ids[:1].tolist() != [last]:
            return self.of(store)
        return type(self)(
            np.append(self.place_ids, tail.place_ids[1:]),
            np.append(self.stops, tail.stops[1:] + len(self) - 1),
            np.append(self.traverses, tail.traverses[1:] + self.traverses[-1] - 1),
        )

    def __len__(self) -> int:
        return len(self.place_ids)


def _turns(store: Store, place_ids: list[int]) -> dict[int, int]:
    """Where each place comes along a stretch. One that was removed meanwhile is left out."""
    with store.transaction() as database:
        rows = {row.name: row for x in place_ids for row in read_rows(database, "id = ?", x)}
    route = along_route([Timed(x.name, x.frame or 0, x.time) for x in rows.values()])
    return {rows[frame.name].id: turn for turn, frame in enumerate(route)}


@functools.lru_cache(maxsize=1)  # A walk asks for a longer route at every frame.
def _counting_to(stop: int) -> np.ndarray:
    return np.arange(stop, dtype=np.int32)
