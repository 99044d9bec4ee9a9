"""Finds the units that a table states outside its header: in its cells, or in its title."""

import dataclasses
import re

from mroi_jax.errors import MroiError
from mroi_jax.positions.columns import UNIT_KINDS, PositionTable
from mroi_jax.positions.tables import is_nothing
from mroi_jax.positions.units import Unit, parse_unit

_METRE = Unit("length", 1)
_WORD = re.compile(r"°|[^\W\d_]+")
_WITH_UNIT = re.compile(r"([^a-zA-Z°]{0,40}\d) ?(°|[^\W\d_]+)")
# As in "all in mm", "Units: feet" and "Positions (cm)", but not in "a ride of 12 km".
_UNIT_IN_PROSE = re.compile(r"(?:\bin |\bunits?\W{1,4}(?:are |is )?|[(\[])(?=([a-z]+))")


def with_units_of_cells(table: PositionTable) -> PositionTable:
    """Moves units to the notes: from a second row of the header, or from behind each number."""
    measured = {name: index for name, index in table.columns.items() if name in UNIT_KINDS}
    said = {name: table.rows[0].cells[index] for name, index in measured.items()}
    has_unit = any(_is_unit_of(name, x) for name in said for x in _WORD.findall(said[name]))
    if has_unit and len(table.rows) > 1 and not re.search(r"\d", "".join(said.values())):
        table = dataclasses.replace(table, rows=table.rows[1:])
    else:
        said = {name: _take_unit(table, name) for name in measured}
    notes = {x: f"{table.notes.get(x, '')}; {said[x]}".strip("; ").casefold() for x in said}
    notes = {name: re.sub(r"[()\[\]]|(?<!\S)-$", "", note) for name, note in notes.items()}
    return dataclasses.replace(table, notes=table.notes | notes)


def _is_unit_of(column: str, word: str) -> bool:
    return bool((unit := parse_unit(word)) and unit.kind in UNIT_KINDS[column])


def _take_unit(table: PositionTable, column: str) -> str:
    """Cuts off the unit that all the column's numbers end with, if there is one, and returns it."""
    index, word, numbers = table.columns[column], "", []
    for row in table.rows:
        if not is_nothing(row.cells[index]):
            found = _WITH_UNIT.fullmatch(row.cells[index])
            if not found or found[2] != (word := word or found[2]) or not _is_unit_of(column, word):
                return ""
            numbers.append((row, found[1]))
    for row, number in numbers:
        row.cells[index] = number
    return word


def usual_unit(table: PositionTable, east: str, north: str) -> Unit | None:
    """The unit of the axes that state none: that of the other axis, or of a column of units."""
    if stated := table.unit(east) or table.unit(north):
        if len({(table.unit(column) or stated).kind for column in (east, north)}) > 1:
            raise MroiError(f"{table.path} mixes lengths and angles; give one unit with --units")
        return stated
    words = {word for word in table.joined("unit") if not is_nothing(word)}
    units = {parse_unit(word) for word in words if _is_unit_of(east, word)}
    if len(units) > 1:
        raise MroiError(f"the rows of {table.path} are in several units; convert them to one")
    if not units and east != "longitude":
        _check_metres(table, east, words)
    return units.pop() if units else None


def _check_metres(table: PositionTable, east: str, in_column: set[str]) -> None:
    """Refuses a table that speaks of another unit, without saying that the axes are in it."""
    mentioned = _UNIT_IN_PROSE.findall(table.preamble.casefold())
    others = [x for x in mentioned if x != "in" and _is_unit_of("z", x) and parse_unit(x) != _METRE]
    others += sorted(word for word in in_column if word.isalpha() and not parse_unit(word))
    if east == "x" and table.has("z") and table.unit("z") not in (None, _METRE):
        others.append(table.notes.get("z") or "the unit of z")
    if others:
        raise MroiError(
            f"{table.path} mentions {others[0][:40]!r}, which may be the unit of its positions; "
            "give theirs with --units, such as m, mm or 0.05m"
        )
