"""Lays out a map's places: in a row along their traverses, and on a plane in metres."""

import dataclasses
from collections.abc import Iterable, Sequence

import numpy as np
from jaxtyping import Float64

from mroi_jax.frames.coordinates import Geographic, Local, to_geographic, to_metres
from mroi_jax.mapfile.ordering import Timed, along_route
from mroi_jax.mapfile.places import Place


@dataclasses.dataclass(frozen=True)
class Plan:
    """The places that have a position, seen from above.

    Attributes:
        points: Each one's metres along the two axes, by name.
        axes: What the axes are called.
    """

    points: dict[str, Float64[np.ndarray, "2"]]
    axes: tuple[str, ...]


def in_route_order(places: Iterable[Place]) -> list[Place]:
    """Traverse after traverse, each by its frame numbers, and by time or name among equal ones."""
    traverses: dict[object, list[Place]] = {}
    for place in places:
        traverses.setdefault(place.source or (place.traverse, place.folder), []).append(place)
    route = []
    for traverse in traverses.values():
        traverse.sort(key=lambda place: place.frame or 0)
        numbered = {x.name: Timed(x.name, x.frame, x.time) for x in traverse if x.frame is not None}
        if len({x.number for x in numbered.values()}) < len(numbered):
            turns = {x.name: turn for turn, x in enumerate(along_route([*numbered.values()]))}
            traverse.sort(key=lambda place: turns.get(place.name, -1))
        route += traverse
    return route


def plan_of(places: Iterable[Place]) -> Plan | None:
    """None if no place has a position."""
    named = {place.name: place.position for place in places if place.position}
    if not named:
        return None
    positions = list(named.values())
    if isinstance(positions[0], Local):
        # Which axis points up is the user's choice (KITTI's is y), and a route varies least on it.
        points = to_metres(positions)
        level = np.delete(np.arange(3), 2 - np.ptp(points, axis=0)[::-1].argmin())
        points, axes = points[:, level], tuple(Local._fields[axis] for axis in level)
    else:
        on_globe = [degrees for position in positions if (degrees := to_geographic(position))]
        points = _east_and_north(on_globe) if on_globe else to_metres(positions)[:, :2]
        points, axes = points - points[0], ("East of the first place", "North of the first place")
    return Plan(dict(zip(named, points, strict=True)), axes)


def _east_and_north(positions: Sequence[Geographic]) -> Float64[np.ndarray, "positions 2"]:
    """Projects onto the plane that touches the globe at the first position."""
    latitude, longitude = np.radians(positions[0])
    east = np.array([-np.sin(longitude), np.cos(longitude), 0])
    up = np.array([*np.cos(latitude) * np.array([east[1], -east[0]]), np.sin(latitude)])
    return to_metres(positions) @ np.stack([east, np.cross(up, east)], axis=1)
