"""Reads a table's latitudes and longitudes: decimal or sexagesimal, signed or with a hemisphere."""

import re

from mroi_jax.errors import MroiError
from mroi_jax.positions.columns import PositionTable
from mroi_jax.positions.tables import Row, is_nothing
from mroi_jax.positions.units import Unit

_SIDE_COLUMNS = {"latitude": "north_south", "longitude": "east_west"}
_SIGNS = {
    "latitude": {"n": 1, "north": 1, "northern": 1, "s": -1, "south": -1, "southern": -1},
    "longitude": {"e": 1, "east": 1, "w": -1, "west": -1},
}
_SIDE = r"north|south|east|west|[nsew]"
_PART = r"\d{1,3}(?:[.,]\d+)?"
_DECIMAL = re.compile(r"-?\d+[.,]\d*[1-9]\d*")
_MINUTES = re.compile(r"((lat|lon)\w*?[\W_]*)?(m|mins?|minutes?|')")
_MINUTE_MARK = "['\N{PRIME}\N{RIGHT SINGLE QUOTATION MARK}]"
_SECOND_MARK = f'["\N{DOUBLE PRIME}\N{RIGHT DOUBLE QUOTATION MARK}]|{_MINUTE_MARK}{{2}}'
_ANGLE = re.compile(
    rf"(?P<before>{_SIDE})? ?(?P<sign>[-+\N{{MINUS SIGN}}])?(?P<degrees>{_PART}) ?(?:[°º:]|deg|d)?"
    rf"(?: ?(?<!\d)(?P<minutes>{_PART}) ?(?:{_MINUTE_MARK}|:)?"
    rf"(?: ?(?<!\d)(?P<seconds>{_PART}) ?(?:{_SECOND_MARK})?)?)? ?(?P<after>{_SIDE})?"
)


def read_degrees(
    table: PositionTable, axis: str, column: str, usual: Unit | None
) -> list[float | None]:
    """The "latitude" or the "longitude" of each row, from `column` and the columns beside it.

    `usual` is the unit of a column that states none.
    """
    unit = table.unit(column) or usual
    angles, sides = _angles(table, column)
    angles = _with_minutes(table, axis, column, angles)
    if (index := _side_column(table, axis)) is not None:
        sides = [side or cell for side, cell in zip(sides, table.texts(index), strict=True)]
    signs = [
        None if angle is None or is_nothing(side) else hemisphere_sign(table, row, axis, side)
        for row, angle, side in zip(table.rows, angles, sides, strict=True)
    ]
    noted = {_SIGNS[axis].get(word) for word in re.findall("[a-z]+", table.notes.get(column, ""))}
    usual_sign = -1 if noted - {None} == {-1} else 1  # As under "Longitude (°W)".
    lacks_side = -1 in signs and usual_sign == 1
    degrees: list[float | None] = []
    for row, angle, sign in zip(table.rows, angles, signs, strict=True):
        if angle and angle < 0 and sign == 1:
            raise table.error(row, f"the {axis}'s sign and hemisphere disagree; correct one")
        if angle and angle > 0 and sign is None and lacks_side:
            raise table.error(row, f"the {axis} has no hemisphere, unlike others; add it")
        if angle is not None and angle > 0:  # Some programs write both the minus and the S.
            angle *= sign or usual_sign
        degrees.append(angle * unit.size if angle and unit else angle)
    return degrees


def hemisphere_sign(table: PositionTable, row: Row, axis: str, side: str) -> int:
    """1 for north or east, and -1 for south or west."""
    if (sign := _SIGNS[axis].get(side.casefold())) is None:
        raise table.error(
            row,
            f"{side[:40]!r} is not a hemisphere of a {axis}; correct it, "
            f"or choose the columns with --columns {axis}=...,{_SIDE_COLUMNS[axis]}=...",
        )
    return sign


def _angles(table: PositionTable, column: str) -> tuple[list[float | None], list[str]]:
    """Each row's angle, and the hemisphere that its cell names, if any."""
    try:
        return table.numbers(column), [""] * len(table.rows)
    except MroiError:  # Not all are plain numbers.
        cells = zip(table.rows, table.texts(column), strict=True)
        angles = [
            (None, "") if is_nothing(cell) else _angle(table, row, cell) for row, cell in cells
        ]
        return [angle for angle, _ in angles], [side for _, side in angles]


def _angle(table: PositionTable, row: Row, cell: str) -> tuple[float, str]:
    found = _ANGLE.fullmatch(" ".join(cell.casefold().split()))
    if found and not (found["before"] and found["after"]):
        texts = filter(None, found.group("degrees", "minutes", "seconds"))
        if (size := _sexagesimal([float(text.replace(",", ".")) for text in texts])) is not None:
            is_negative = found["sign"] not in (None, "+")
            return -size if is_negative else size, found["before"] or found["after"] or ""
    raise table.error(
        row, f"{cell[:40]!r} is not a number such as -27.5, or an angle as in 27°30'S; correct it"
    )


def _sexagesimal(parts: list[float]) -> float | None:
    """Degrees from degrees, minutes and seconds, or None if the parts cannot be those."""
    if any(part % 1 for part in parts[:-1]) or not all(0 <= part <= 60 for part in parts[1:]):
        return None
    return sum(part / 60**place for place, part in enumerate(parts))


def _with_minutes(
    table: PositionTable, axis: str, column: str, angles: list[float | None]
) -> list[float | None]:
    """Adds the columns of minutes and seconds. Beside a fraction, "lat_min" is a minimum."""
    columns = [name for name in (f"{axis}_minutes", f"{axis}_seconds") if table.has(name)]
    if any(angle % 1 for angle in angles if angle):
        return angles
    if not table.has(minutes := f"{axis}_minutes"):
        index = table.columns[column] + 1
        if minutes not in table.chosen and _MINUTES.fullmatch(table.heading(index).casefold()):
            raise MroiError(
                f"column {index + 1} of {table.path} may hold the {axis}'s minutes; number the "
                f"parts as in --columns {minutes}={index + 1},{axis}_seconds={index + 2}"
            )
        return angles
    whole: list[float | None] = []
    for row, angle, *rest in zip(table.rows, angles, *map(table.numbers, columns), strict=True):
        size = None if angle is None else _sexagesimal([abs(angle), *(x or 0 for x in rest)])
        if angle is not None and size is None:
            raise table.error(row, f"the minutes or seconds of the {axis} are wrong; correct them")
        # The text of the number keeps the sign of -0, as in -0° 7'.
        whole.append(-size if size and str(angle).startswith("-") else size)
    return whole


def _side_column(table: PositionTable, axis: str) -> int | None:
    """The column of hemispheres: by its header, or by its cells if both axes have one."""
    column = _SIDE_COLUMNS[axis]
    if column in table.chosen:
        return table.columns.get(column)
    # With figures, "lat_ref" is the latitude of some reference.
    if column in table.columns and not any(map(_DECIMAL.fullmatch, table.texts(column))):
        return table.columns[column]
    fits = {name: _columns_of_sides(table, name) for name in _SIGNS}
    if fits[axis] and all(len(fits[x]) + table.has(y) == 1 for x, y in _SIDE_COLUMNS.items()):
        return fits[axis][0]
    for index in fits[axis]:
        if any(_SIGNS[axis].get(cell.casefold()) == -1 for cell in table.texts(index)):
            label = table.label(index)
            raise MroiError(
                f"column {label} of {table.path} may hold the {axis}'s hemisphere; "
                f"add --columns {column}={label} if it does, or else --columns {column}="
            )
    return None


def _columns_of_sides(table: PositionTable, axis: str) -> list[int]:
    def holds_sides(index: int) -> bool:
        cells = (row.cells[index] for row in table.rows)
        fits = (cell.casefold() in _SIGNS[axis] for cell in cells if not is_nothing(cell))
        return next(fits, False) and all(fits)

    return list(filter(holds_sides, table.spare_columns()))
