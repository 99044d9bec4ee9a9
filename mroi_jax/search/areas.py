"""Limits a search to the places near a query's rough position."""

import functools
import math
import os
import threading
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mroi_jax.errors import MroiError
from mroi_jax.frames.coordinates import Position, checked, system_of, to_geographic
from mroi_jax.frames.frame import AnyImage, Frame
from mroi_jax.kernels.search import NO_PLACE
from mroi_jax.mapfile.points import as_points
from mroi_jax.mapfile.store import Store
from mroi_jax.search.acceptance import Ranked
from mroi_jax.sources.listing import list_frames
from mroi_jax.sources.live import with_checked_positions


class Area(NamedTuple):
    """All that lies within `metres` of `centre`."""

    centre: Position
    metres: float


def area_around(position: Position | None, within: float | None) -> Area | None:
    """None stands for the whole map: a query without a position could be anywhere."""
    if within is not None and not 0 < within < math.inf:
        raise MroiError(f"--within is {within}; give a number of metres above 0")
    return None if position is None or within is None else Area(checked(position), within)


def area_of_image(image: AnyImage, position: Position | None, within: float | None) -> Area | None:
    """The area around the position that a caller gives, or else around that of an image file."""
    if within is not None and position is None and isinstance(image, str | os.PathLike):
        position = list_frames(image)[0].position
    if within is not None and position is None:
        raise MroiError("`within` needs a position, and the image has none; pass it as `position`")
    return area_around(position, within)


def check_within(store: Store, within: float | None) -> None:
    """Refuses a distance that is none, and a map that cannot be limited."""
    area_around(None, within)
    if within is not None:
        _require_comparable(store, [])


def require_positions(store: Store, frames: Sequence[Frame]) -> None:
    """Refuses queries of which none can be limited to an area of this map."""
    positions = [frame.position for frame in frames if frame.position is not None]
    _require_comparable(store, positions[:1])
    if not positions:
        raise MroiError(
            "--within needs the queries' rough positions, and none has one; give them with "
            "--positions, or leave out --within"
        )


def fit_for_areas(store: Store, frames: Iterator[Frame], within: float | None) -> Iterator[Frame]:
    """A live frame whose position does not suit the map becomes unreadable, and the rest go on."""
    if within is None:
        return frames
    return with_checked_positions(frames, functools.partial(_require_comparable, store))


def _require_comparable(store: Store, positions: list[Position]) -> None:
    """Refuses a map without positions, and positions that have no distance to the map's."""
    if (own := store.any_position()) is None:
        if not store.count():  # A robot asks before it adds its first place.
            return
        raise MroiError(
            f"--within needs a map with positions, and {store.path} has none; "
            "give them with `mroi add --positions`"
        )
    for position in positions:
        if _axes_of(position) != _axes_of(own):
            raise MroiError(
                f"--within cannot compare a query's position ({_axes_of(position)}) with the "
                f"map's ({_axes_of(own)}); give it in the map's coordinates"
            )


def _axes_of(position: Position) -> str:
    return "on the globe" if to_geographic(position) else f"{system_of(position)} metres"


class Points:
    """The places' positions in memory. They follow additions and moves, but not removals."""

    def __init__(self, store: Store) -> None:
        self._store, self._lock = store, threading.Lock()
        self._forget(store.moves())

    def inside(self, area: Area) -> np.ndarray:
        """The rising ids of the places in an area. A place without a position is in none."""
        _require_comparable(self._store, [area.centre])
        (centre,) = as_points([area.centre])
        with self._lock:
            self._refresh()
            count, axis = self._count, self._widest
            # One coordinate rules out nearly all, at a fraction of the cost of a distance.
            along = self._points[axis, :count]
            low, high = centre[axis] - area.metres, centre[axis] + area.metres
            rows = np.flatnonzero((along >= low) & (along <= high))
            squares = sum((self._points[x].take(rows) - centre[x]) ** 2 for x in range(3))
            return rows[squares <= area.metres**2].astype(np.int32)

    def _forget(self, moves: int) -> None:
        self._moves, self._count, self._widest = moves, 0, 0
        self._points = np.empty((3, 0))

    def _refresh(self) -> None:
        if (moves := self._store.moves()) != self._moves:
            self._forget(moves)
        if (count := self._store.count()) <= self._count:
            return
        place_ids, points = self._store.points(self._count)
        place_ids, points = place_ids[place_ids < count], points[place_ids < count]
        if count > (room := self._points.shape[1]):
            spare = count + count // 8 - room
            self._points = np.pad(self._points, ((0, 0), (0, spare)), constant_values=np.nan)
        self._points[:, place_ids] = points.T
        if len(points) > self._count:
            self._widest = int(np.ptp(points, axis=0).argmax())
        self._count = count


def only_among(ranked: Ranked, place_ids: np.ndarray | None) -> Ranked:
    """One query's ranking without the places that these rising ids leave out. None leaves none."""
    if place_ids is None:
        return ranked
    (found,) = np.asarray(ranked.place_ids)
    is_kept = is_among(found, place_ids)
    order = np.argsort(~is_kept, kind="stable")
    ranked = ranked._replace(place_ids=np.where(is_kept, found, NO_PLACE)[None])
    return Ranked(*(field[:, order] for field in ranked))


def is_among(some: np.ndarray, rising: np.ndarray) -> np.ndarray:
    """`np.isin`, at a cost that hardly grows with the length of `rising`."""
    return np.searchsorted(rising, some, "right") > np.searchsorted(rising, some)
