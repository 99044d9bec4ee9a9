"""Where a place is, in one of three coordinate systems, and how far it is from another."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import utm  # type: ignore[import-untyped]
from jaxtyping import Float64

from mroi_jax.errors import MroiError


class Geographic(NamedTuple):
    """Degrees north and east, on WGS 84."""

    latitude: float
    longitude: float


class Utm(NamedTuple):
    """Metres in a zone such as "56J" (number and latitude band), or in no real zone ("")."""

    easting: float
    northing: float
    zone: str = ""


class Local(NamedTuple):
    """Metres along axes of the user's own."""

    x: float
    y: float
    z: float = 0.0


Position = Geographic | Utm | Local

SYSTEMS: dict[str, type[Position]] = {"wgs84": Geographic, "utm": Utm, "local": Local}

BAND_S_NORTHINGS = (35e5, 45e5)  # Metres, from 32° to 40° north, with a margin.

_BANDS = "CDEFGHJKLMNPQRSTUVWX"  # Each is 8° of latitude, from 80° south.
_SYSTEM_OF = {kind: system for system, kind in SYSTEMS.items()}
_KIND_WITH = {frozenset(kind._fields): kind for kind in SYSTEMS.values()}
_ZONE = re.compile(r"([1-9]|[1-5][0-9]|60)[C-HJ-NP-X]")
_FARTHEST = 1e9  # Metres.
_EQUATOR_RADIUS = 6_378_137.0
_ECCENTRICITY_SQUARED = 6.69437999014e-3


def system_of(position: Position) -> str:
    """The key of the position's type in `SYSTEMS`."""
    if type(position) not in _SYSTEM_OF:
        raise MroiError(f"{position!r} is not a position; pass a Geographic, a Utm or a Local")
    return _SYSTEM_OF[type(position)]


def common_system(positions: Iterable[Position | None]) -> str | None:
    """The one coordinate system of the positions, or None if there are none. Refuses a mixture."""
    known = [position for position in positions if position is not None]
    systems = sorted(set(map(system_of, known)))
    if len(systems) > 1:
        raise MroiError(
            f"the positions mix the coordinate frames {' and '.join(systems)}; give all in one"
        )
    if len({bool(position.zone) for position in known if isinstance(position, Utm)}) > 1:
        raise MroiError("some UTM positions have a zone and others have none; give each its zone")
    return systems[0] if systems else None


def checked(position: Position, where: str = "") -> Position:
    """Returns the position if it can exist. If not, raises an error that starts with `where`."""
    system_of(position)
    if fault := _fault(position):
        raise MroiError(f"{where}: {fault}" if where else fault)
    return position


def _fault(position: Position) -> str | None:
    for value in position:
        if not (isinstance(value, str) or abs(value) < _FARTHEST):
            return f"{position} is out of range; correct it"
    if isinstance(position, Geographic) and (abs(position[0]) > 90 or abs(position[1]) > 180):
        return (
            f"latitude {position.latitude:g}, longitude {position.longitude:g} is out of range; "
            "give degrees within ±90 and ±180, and check that the two are not swapped"
        )
    if isinstance(position, Utm) and position.zone and not _ZONE.fullmatch(position.zone):
        return f"{position.zone!r} is not a UTM zone; write its number and band, as in 56J"
    low, high = BAND_S_NORTHINGS
    if isinstance(position, Utm) and position.zone[-1:] == "S" and not low < position[1] < high:
        return (
            f"the S of zone {position.zone} is the band from 32° to 40° north, but the northing "
            "lies elsewhere; for the southern hemisphere write a band from C to M"
        )
    return None


def to_metres(positions: Sequence[Position]) -> Float64[np.ndarray, "positions 3"]:
    """Cartesian points whose distances are those between the positions.

    Only points from one call can be compared: UTM stays planar while all positions share a zone,
    and goes onto the globe otherwise. There a distance is the chord, 1 m short at 100 km.
    """
    system = common_system(positions)
    grid = [position for position in positions if isinstance(position, Utm)]
    # The bands of one zone number share a plane, except across the equator.
    if len({(zone[:-1], zone[-1:] >= "N") for _, _, zone in grid}) == 1:
        return np.array([(easting, northing, 0.0) for easting, northing, _ in grid], np.float64)
    if system in ("local", None):
        return np.array(positions, np.float64).reshape(-1, 3)
    degrees = np.array([to_geographic(position) for position in positions], np.float64)
    latitude, longitude = np.radians(degrees).T
    radius = _EQUATOR_RADIUS / np.sqrt(1 - _ECCENTRICITY_SQUARED * np.sin(latitude) ** 2)
    from_axis = radius * np.cos(latitude)
    height = radius * (1 - _ECCENTRICITY_SQUARED) * np.sin(latitude)
    return np.stack([from_axis * np.cos(longitude), from_axis * np.sin(longitude), height], axis=1)


def to_geographic(position: Position) -> Geographic | None:
    """Latitude and longitude, or None for a position that is not tied to the globe."""
    if isinstance(position, Utm) and position.zone:
        easting, northing, zone = position
        degrees = utm.to_latlon(easting, northing, int(zone[:-1]), zone[-1], strict=False)
        return Geographic(*map(float, degrees))
    return position if isinstance(position, Geographic) else None


def latitude_bands(
    points: Sequence[tuple[float, float]], are_southern: Sequence[bool]
) -> list[str]:
    """The letter of the band of each easting and northing, given its hemisphere."""
    if not points:
        return []
    easting, northing = np.clip(np.array(points, np.float64), 0, [1e6, 1e7]).T
    from_equator = northing - 1e7 * np.array(are_southern)
    # Every zone gives the same latitudes.
    latitudes, _ = utm.to_latlon(easting, from_equator, 31, northern=True, strict=False)
    steps = np.clip(np.abs(latitudes) // 8, 0, 9).astype(int)
    return [_BANDS[index] for index in np.where(are_southern, 9 - steps, 10 + steps)]


def to_json(position: Position) -> dict[str, float | str]:
    """The position by field, such as {"latitude": -27.5, "longitude": 153.0}."""
    fields = checked(position)._asdict()
    return {name: value if name == "zone" else float(value) for name, value in fields.items()}


def from_json(fields: object) -> Position:
    """The inverse of `to_json`. Checks everything, since a map may come from a stranger."""
    if isinstance(fields, dict) and (kind := _KIND_WITH.get(frozenset(fields))):
        position = kind(**fields)
        if all(map(isinstance, position, kind.__annotations__.values())):
            return checked(position)
    raise MroiError(f"{fields!r:.80} is not a stored position; build the map again")
