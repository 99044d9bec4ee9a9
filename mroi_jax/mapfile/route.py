"""The order of a map's places along their traverses."""

import dataclasses
import functools
from typing import Self

import numpy as np

from mroi_jax.frames.order import route_order
from mroi_jax.mapfile.places import read_rows
from mroi_jax.mapfile.store import Store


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
        for first, last in np.flatnonzero(np.diff(shares_number, append=False)).reshape(-1, 2):
            place_ids[first : last + 1] = _untied(store, place_ids[first : last + 1].tolist())
        return cls(place_ids.astype(np.int32), np.argsort(place_ids), starts.cumsum(dtype=np.int32))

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


def _untied(store: Store, place_ids: list[int]) -> list[int]:
    """Orders places that share a frame number."""
    with store.transaction() as database:
        rows = {row.name: row for x in place_ids for row in read_rows(database, "id = ?", x)}
    if len(rows) < len(place_ids):  # Some were removed meanwhile, which the caller will notice.
        return place_ids
    return [rows[name].id for name in route_order({name: x.time for name, x in rows.items()})]


@functools.lru_cache(maxsize=1)  # A walk asks for a longer route at every frame.
def _counting_to(stop: int) -> np.ndarray:
    return np.arange(stop, dtype=np.int32)
