"""Which way the camera looked in each row of a table, where the table's convention is known."""

import math
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float64

from mroi_jax.errors import MroiError
from mroi_jax.frames.coordinates import Local, Position
from mroi_jax.frames.options import SourceOptions
from mroi_jax.positions.columns import PositionTable, read_position_table
from mroi_jax.positions.poses import pose_headings, rotation_matrices

_QUATERNION = ("qw", "qx", "qy", "qz")
_MATRIX = tuple(f"r{row}{column}" for row in range(3) for column in range(3))


def read_headings(table: PositionTable, positions: Sequence[Position | None]) -> list[float | None]:
    """For each row, degrees clockwise from north or from local +y, or None if that is unknown."""
    is_local = any(isinstance(position, Local) for position in positions)
    try:
        headings = _headings(table, positions, is_local)
    except MroiError:
        # A table's positions are of use without its headings, unless the user asked for those.
        if table.chosen & {"heading", "yaw"}:
            raise
        headings = None
    if headings is None:
        return [None] * len(positions)
    return [heading % 360 if math.isfinite(heading) else None for heading in headings.tolist()]


def _headings(
    table: PositionTable, positions: Sequence[Position | None], is_local: bool
) -> Float64[np.ndarray, " rows"] | None:
    if table.has("yaw"):  # Anticlockwise from east, as in ROS and KITTI.
        return 90 - _degrees(table, "yaw")
    if table.has("heading"):
        unit = table.unit("heading")
        # Robots count radians from +x as often as from +y, and either way round.
        if is_local and unit and unit.size != 1 and "heading" not in table.chosen:
            return None
        headings = _degrees(table, "heading")
        if (headings > 180).any():  # Then a negative one is a logger's mark for "unknown".
            headings[headings < 0] = np.nan
        is_magnetic = [ref[:1] in ("M", "m") for ref in table.joined("heading_ref")]
        return np.where(is_magnetic, np.nan, headings)
    if table.path.name == "postprocessed.csv":
        return _from_msls_raw(table)
    if not is_local or "heading" in table.chosen:
        return None
    if all(map(table.has, _MATRIX)):
        rotations = _array(table, _MATRIX).reshape(-1, 3, 3)
    elif all(map(table.has, _QUATERNION)):
        rotations = rotation_matrices(_array(table, _QUATERNION))
    else:
        return None
    points = np.array([position or (np.nan,) * 3 for position in positions], np.float64)
    is_euroc = "q_RS" in table.heading(table.columns.get("qw", 0))
    return pose_headings(rotations, points, is_euroc=is_euroc)


def _array(table: PositionTable, columns: Sequence[str]) -> Float64[np.ndarray, "rows columns"]:
    """Empty cells give NaN, as do numbers that are too large to be an angle or a rotation."""
    numbers = np.array([table.numbers(column) for column in columns], np.float64).T
    return np.where(np.abs(numbers) < 1e12, numbers, np.nan)


def _degrees(table: PositionTable, column: str) -> Float64[np.ndarray, " rows"]:
    angles, unit = _array(table, [column])[:, 0], table.unit(column)
    if not unit and not (np.abs(angles) > math.tau + 0.01).any():
        raise MroiError(
            f"the {column} in {table.path} may be in degrees or radians; "
            f"add --units {column}=deg or --units {column}=rad"
        )
    return angles * unit.size if unit else angles


def _from_msls_raw(table: PositionTable) -> Float64[np.ndarray, " rows"] | None:
    """MSLS keeps the compass angles in another file, with the same keys in its second column."""
    raw = read_position_table(table.path.with_name("raw.csv"), SourceOptions())
    if table.heading(1) != "key" or raw.heading(1) != "key":
        return None
    by_key = dict(zip(raw.texts(1), read_headings(raw, [None] * len(raw.rows)), strict=True))
    return np.array([by_key.get(key) for key in table.texts(1)], np.float64)
