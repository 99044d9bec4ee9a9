"""The order of a map's places along their traverses."""

import dataclasses
from typing import Self

import numpy as np

from mroi_jax.mapping.store import Store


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
        place_ids, traverses, is_ordered = np.array(store.in_route_order(), int).reshape(-1, 3).T
        starts = (np.diff(traverses, prepend=-1) != 0) | (is_ordered == 0)
        return cls(place_ids.astype(np.int32), np.argsort(place_ids), starts.cumsum(dtype=np.int32))

    @classmethod
    def of_one_walk(cls, places: int) -> Self:
        """For places that were added in their order."""
        order = np.arange(places, dtype=np.int32)
        return cls(order, order, np.zeros(places, np.int32))

    def __len__(self) -> int:
        return len(self.place_ids)
