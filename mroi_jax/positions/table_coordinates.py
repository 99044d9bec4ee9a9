"""Reads the position in each row of a table, in the coordinate system that the table uses."""

import contextlib
import math
import re
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float64

from mroi_jax.errors import MroiError
from mroi_jax.frames.coordinates import SYSTEMS, Geographic, Local, Position, Utm, checked
from mroi_jax.frames.frame import Frame
from mroi_jax.frames.images import read_tags
from mroi_jax.positions.columns import PositionTable
from mroi_jax.positions.degrees import read_degrees
from mroi_jax.positions.table_times import read_seconds
from mroi_jax.positions.table_units import usual_unit
from mroi_jax.positions.units import Unit
from mroi_jax.positions.zones import read_zones

_Numbers = list[float | None]
_Points = Float64[np.ndarray, "rows 2"]

# The columns that go east and north in each system, in the order in which they are preferred.
_AXES: dict[type[Position], tuple[str, str]] = {
    Geographic: ("longitude", "latitude"),
    Utm: ("easting", "northing"),
    Local: ("x", "y"),
}
_FINE_UNIT = 0.02  # Metres. Millimetres and centimetres are usually whole.
_NEAREST_LAND = 4.5  # Degrees from latitude 0, longitude 0.
_WIDEST_SURVEY = 0.5  # Degrees, which is 55 km. In metres it is too small to be a route.
_LONGEST_STEP = 0.003  # Degrees between rows, which is 330 m.
_ROOM_SIZE, _ROOM_STEP = 25, 0.05  # Metres. In degrees, such a step would be over 5 km.
_FASTEST = 0.02  # Degrees a second, which is 2 km. In metres it is a crawl.
_EXIF_REACH = 0.002  # Degrees.


def read_positions(table: PositionTable, frames: Sequence[Frame]) -> list[Position | None]:
    """One for each row, or None for a row without a fix. The frames' EXIF may settle a doubt."""
    kind, east, north = _axes(table)
    unit = usual_unit(table, east, north)
    if table.crs and kind is not Geographic:
        kind = SYSTEMS[table.crs.system]
    has_poses = "qw" in table.columns or "r00" in table.columns
    is_settled = kind is Geographic or unit or table.crs or has_poses
    if unit and unit.kind == "angle":
        kind = Geographic
    elif not is_settled and (degrees := _axes_if_degrees(table, east, north, frames)):
        kind, (east, north) = Geographic, degrees
    columns: list[Sequence]
    if kind is Geographic:
        if unit and unit.kind != "angle":
            raise MroiError(f"{table.path} has lengths, and --crs names degrees; correct one")
        axes = {"latitude": north, "longitude": east}
        columns = [read_degrees(table, axis, column, unit) for axis, column in axes.items()]
        if not unit:
            _check_not_radians(table, _points(*columns))
    else:
        columns = [_metres(table, column, unit) for column in (east, north)]
        if kind is Utm:
            columns.append(read_zones(table, *columns))
        elif table.has("z"):
            columns.append(_metres(table, "z", unit))
    positions: list[Position | None] = []
    for row, *values in zip(table.rows, *columns, strict=True):
        # Loggers write zeros before their first fix.
        if values[:2] == [None, None] or (kind is Geographic and values == [0, 0]):
            positions.append(None)
        elif None in values:
            raise table.error(row, "a coordinate is missing; fill it in, or empty the others")
        else:
            positions.append(checked(kind(*values), table.where(row)))
    if not any(positions):
        raise MroiError(f"no row of {table.path} has a position; check that it is the right file")
    return positions


def _axes(table: PositionTable) -> tuple[type[Position], str, str]:
    """The pair of columns to read: the one that the flags point to, or else the first."""
    wanted = SYSTEMS[table.crs.system] if table.crs else None
    kinds = [kind for kind, axes in _AXES.items() if set(axes) <= set(table.columns)]
    if not kinds:
        raise MroiError(
            f"cannot tell the columns of {table.path}; give it a header with name, frame or time, "
            "and latitude and longitude, easting and northing, or x and y, or number them as in "
            "--columns name=1,latitude=2,longitude=3"
        )
    kind = min(kinds, key=lambda kind: (table.chosen.isdisjoint(_AXES[kind]), kind is not wanted))
    if kind is Geographic and wanted is Local:
        raise MroiError(f"{table.path} has latitudes and longitudes; leave out --crs local")
    return kind, *_AXES[kind]


def _metres(table: PositionTable, column: str, usual: Unit | None) -> _Numbers:
    unit = table.unit(column) or usual
    numbers = table.numbers(column)
    if unit and unit.size < _FINE_UNIT:
        _check_not_thousands(table, column)
    return [number and number * unit.size for number in numbers] if unit else numbers


def _check_not_thousands(table: PositionTable, column: str) -> None:
    """Among whole millimetres, 1.500 is as likely to be 1500 as 1.5."""
    cells = table.texts(column)
    pointed = [(row, cell) for row, cell in zip(table.rows, cells, strict=True) if "." in cell]
    is_grouped = all(re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", cell) for _, cell in pointed)
    if pointed and is_grouped and any(cell.isdecimal() for cell in cells):
        row, cell = pointed[0]
        raise table.error(
            row,
            f"the point in {cell} may mark decimals or thousands; "
            "give every number its decimals, and no mark for thousands",
        )


def _points(first: Sequence[float | None], second: Sequence[float | None]) -> _Points:
    points = np.array([first, second], np.float64).T
    return points[np.isfinite(points).all(axis=1)]


def _axes_if_degrees(
    table: PositionTable, east: str, north: str, frames: Sequence[Frame]
) -> tuple[str, str] | None:
    """The columns of longitude and latitude if the photos' GPS shows that they are, else None.

    Columns that look like degrees without that proof are an error.
    """
    points = _points(table.numbers(east), table.numbers(north))
    if not len(points) or (largest := np.abs(points).max(axis=0)).max() > 180 or min(largest) > 90:
        return None
    paths = [frame.path for frame in (*frames[:1], *frames[1:][-1:]) if frame.path]
    if fixes := [fix for path in paths if (fix := read_tags(path)[0])]:
        for axes, ordered in (((east, north), points[:, ::-1]), ((north, east), points)):
            if any(np.abs(ordered - fix).max(axis=1).min() < _EXIF_REACH for fix in fixes):
                return axes
    if _look_like_degrees(points) and not _is_too_fast_for_degrees(table, east, north):
        first, second = (table.label(table.columns[column]) for column in (east, north))
        # The list without a header is COLMAP's, which has the latitude first.
        is_latitude_first = largest[1] > 90 or (not table.header.cells and largest[0] <= 90)
        order = ("latitude", "longitude") if is_latitude_first else ("longitude", "latitude")
        raise MroiError(
            f"the {east} and {north} of {table.path} look like degrees, not metres; add --columns "
            f"{order[0]}={first},{order[1]}={second} (or the reverse) if they are, or --units m"
        )
    return None


def _look_like_degrees(points: _Points) -> bool:
    """Degrees lie far from the origin and barely change. A robot's metres do not do both."""
    fixes = points[points.any(axis=1)]  # Loggers write zeros before their first fix.
    if not len(fixes) or (distance := np.hypot(*fixes.T).min()) < _NEAREST_LAND:
        return False
    steps = np.hypot(*np.diff(fixes, axis=0).T)
    if not steps.any():
        return _is_finer_than(fixes, decimals=3) and len(fixes) == len(points)
    step, extent = np.median(steps[steps > 0]), np.ptp(fixes, axis=0).max()
    if distance < _ROOM_SIZE and step >= _ROOM_STEP and not _is_finer_than(fixes, decimals=2):
        return False
    is_fine = all(_is_finer_than(axis, decimals=3) for axis in fixes.T)
    is_small = extent < _WIDEST_SURVEY or (is_fine and extent < distance / 10)
    is_dense = step < _LONGEST_STEP and extent < distance / 4
    return bool(is_dense or (is_small and len(fixes) == len(points)))


def _is_too_fast_for_degrees(table: PositionTable, east: str, north: str) -> bool:
    with contextlib.suppress(MroiError):  # Rows that pair by name need no readable times.
        if table.has("time"):
            rows = np.array(
                [read_seconds(table, None)[0], *map(table.numbers, (east, north))], float
            )
            pauses, *steps = np.diff(rows[:, np.isfinite(rows).all(axis=0)])
            speeds = np.hypot(*steps)[pauses > 0] / pauses[pauses > 0]
            return bool(speeds.any() and np.median(speeds[speeds > 0]) > _FASTEST)
    return False


def _check_not_radians(table: PositionTable, points: _Points) -> None:
    """Radians that are taken for degrees all lie in the sea, near latitude 0 and longitude 0."""
    if (
        len(points)
        and (np.abs(points) <= (math.pi / 2, math.pi)).all()
        and np.abs(points).max() > 0.1
        and all(_is_finer_than(axis, decimals=5) for axis in points.T)
    ):
        raise MroiError(
            f"the latitudes and longitudes of {table.path} look like radians; "
            "add --units rad if they are, or --units deg"
        )


def _is_finer_than(numbers: Float64[np.ndarray, "..."], decimals: int) -> bool:
    return bool(np.abs(numbers - numbers.round(decimals)).max() > 1e-12)
