"""Reads a table as people and spreadsheets save it."""

import csv
import dataclasses
import io
import itertools
import math
import os
import re
import statistics
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from mroi_jax.errors import MroiError

Column = str | int  # A name from the caller's spellings, or an index from 0.

MAX_TABLE_BYTES = 128 * 2**20
MAX_LINES = 3_000_000
MAX_CELLS = 30_000_000

_DELIMITERS = ("\t", ";", ",", " ")  # A later one may be part of a cell, so the first to fit wins.
_ROWS_SEARCHED = 50  # For the header and the delimiter.
_NUMBER = {
    mark: re.compile(
        rf"[+-]?(\d*|[1-9]\d{{0,2}}([{group}' \xa0\u202f]\d{{3}})+)([{mark}]\d*)?([eE][+-]?\d+)?"
    )
    for mark, group in (".,", ",.")
}
_SIMPLE_NUMBER = re.compile(r"-?[0-9]{1,30}(?:\.[0-9]+)?(?:e[+-][0-9]{1,2})?")
_NOTHING = frozenset({"", "-", "na", "n/a", "#n/a", "nan", "none", "null"})
# A number, an angle such as 27°30'S, or a hemisphere.
_FIGURE = re.compile(r"[NSEW]|[NSEW]? ?[-+\N{MINUS SIGN}.]?\d(?:[\d\W]|deg|[eEº])*[NSW]?")


class Row(NamedTuple):
    """The cells of one row, stripped, and its line in the file, from 1."""

    line: int
    cells: list[str]


@dataclasses.dataclass(frozen=True)
class Table:
    """The rows below the header, all of one width.

    Attributes:
        columns: The index of each column that the header names; empty without a header.
        header: The header's cells as they are written, or none.
        title: The rows above the header, or above the figures of a table that has no header.
        preamble: The text of the title, and of the comments above the data.
    """

    path: Path
    columns: dict[str, int]
    rows: list[Row]
    delimiter: str
    header: Row
    title: list[Row]
    preamble: str = ""

    @property
    def width(self) -> int:
        return len(self.rows[0].cells)

    def where(self, row: Row) -> str:
        return f"{self.path}, line {row.line}"

    def error(self, row: Row, message: str) -> MroiError:
        """An error that names the file and the line."""
        return MroiError(f"{self.where(row)}: {message}")

    def texts(self, column: Column) -> list[str]:
        """One cell for each row."""
        index = self.columns[column] if isinstance(column, str) else column
        return [row.cells[index] for row in self.rows]

    def joined(self, *columns: str) -> list[str]:
        """Each row's cells in those of the columns that the table has, as one text."""
        indices = [self.columns[column] for column in columns if column in self.columns]
        return [" ".join([row.cells[index] for index in indices]).strip() for row in self.rows]

    def heading(self, index: int) -> str:
        """A column's cell in the header, which is empty if there is no such cell."""
        return "".join(self.header.cells[index : index + 1])

    def numbers(self, column: Column) -> list[float | None]:
        """One finite number for each row, or None for a cell that is empty or says "n/a"."""
        cells = [cell.replace("\N{MINUS SIGN}", "-") for cell in self.texts(column)]
        mark = self._decimal_mark(cells)
        return [self._number(row, cell, mark) for row, cell in zip(self.rows, cells, strict=True)]

    def _decimal_mark(self, cells: list[str]) -> str:
        """A column has one mark, so any cell that reads only one way settles the others."""
        doubtful: dict[str, tuple[Row, str]] = {}
        for row, cell in zip(self.rows, cells, strict=True):
            if len(marks := _marks_of(cell)) == 1:
                return marks[0]
            for mark in marks:
                if mark in cell:
                    doubtful.setdefault(mark, (row, cell))
        if not doubtful:
            return "."
        mark = "," if "," in doubtful else "."
        # Semicolons are what decimal commas come with. Another column may still speak against it.
        if (mark == "," and self.delimiter != ";") or self._has_marks_other_than(mark):
            row, cell = doubtful[mark]
            raise self.error(
                row,
                f"the {'comma' if mark == ',' else 'point'} in {cell} may mark decimals or "
                "thousands; use decimal points throughout, and no mark for thousands",
            )
        return mark

    def _has_marks_other_than(self, mark: str) -> bool:
        for cell in (cell for row in self.rows[:_ROWS_SEARCHED] for cell in row.cells):
            marks = _marks_of(cell)
            if "," in marks and "," in cell and self.delimiter == ";":
                marks = [","]
            if marks and mark not in marks:
                return True
        return False

    def _number(self, row: Row, cell: str, mark: str) -> float | None:
        if mark == "." and _SIMPLE_NUMBER.fullmatch(cell):  # Most are, and this is much quicker.
            return float(cell)
        if is_nothing(cell):
            return None
        if _NUMBER[mark].fullmatch(cell) and re.match(r"[^eE]*\d", cell):
            number = float(re.sub(rf"[^\deE+{mark}-]", "", cell).replace(",", "."))
            if math.isfinite(number):
                return number
        raise self.error(row, f"{cell[:40]!r} is not a number such as 12{mark}5; correct it")


def read_table(
    path: str | os.PathLike[str], spellings: Mapping[str, Iterable[str]] | None = None
) -> Table:
    """Reads cells parted by commas, semicolons, tabs or spaces.

    Args:
        path: A UTF-8 file. Empty rows and comments ("# ...") are passed over.
        spellings: The columns to look for, each with its other names. Letter case, punctuation
            and a unit in brackets do not count. The header is the row that names the most, two
            at least, and what stands above it is a title. Without one, every row is data.
    """
    known = by_spelling(spellings or {})
    table = read_cells(Path(path), lambda cell: known.get(plain(cell)))
    names = [known.get(plain(cell)) for cell in table.header.cells]
    return dataclasses.replace(table, columns=named_columns(table, names, "rename one"))


def read_cells(
    path: Path, column_of: Callable[[str], str | None], *, has_figures: bool = False
) -> Table:
    """Reads a table as `read_table` does, but leaves `columns` for the caller to fill.

    Args:
        path: A UTF-8 file.
        column_of: The column that a cell of the header would name, if any.
        has_figures: Whether each row holds coordinates, which tells it from a title.
    """
    text = _text(path, read_bytes(path))
    lines = max(text.count("\n"), text.count("\r"))
    _check_count(path, lines, MAX_LINES, "lines")
    starts = {delimiter: _first_rows(path, text, delimiter) for delimiter in _DELIMITERS}
    delimiter, header = _header(starts, column_of) or (_delimiter(starts), Row(0, []))
    _check_count(path, text.count(delimiter) + lines, MAX_CELLS, "cells")
    rows = [row for row in _rows(path, text, delimiter) if not _is_comment(row, delimiter)]
    title = list(itertools.takewhile(lambda row: row.line < header.line, rows))
    rows = [row for row in rows if row.line > header.line]
    if not rows:
        raise MroiError(f"{path} has no rows of data; check that it is the right file")
    if has_figures and not header.cells:
        first = next((n for n, row in enumerate(rows[:_ROWS_SEARCHED]) if _has_figures(row)), 0)
        title, rows = rows[:first], rows[first:]
    # OpenDroneMap's list starts with its projection, and any of its rows may have further cells.
    is_ragged = bool(title) and delimiter == " "
    width = len(header.cells) or _filled_width(rows, is_ragged)
    _check_count(path, len(rows) * width, MAX_CELLS, "cells")
    above = (
        row for row in starts[delimiter] if row.line < rows[0].line and row.line != header.line
    )
    preamble = "\n".join(" ".join(row.cells) for row in above)
    table = Table(path, {}, rows, delimiter, header, title, preamble)
    _square(table, width)
    return table


def by_spelling(spellings: Mapping[str, Iterable[str]]) -> dict[str, str]:
    """The column that each spelling names, keyed by its `plain` form."""
    return {plain(other): name for name, rest in spellings.items() for other in (name, *rest)}


def plain(heading: str) -> str:
    """A cell of a header without its letter case, its punctuation and what is in brackets."""
    return re.sub(r"\([^()]*\)|\[[^\[\]]*\]|[\W_]", "", heading.casefold())


def is_nothing(cell: str) -> bool:
    """Whether a cell is empty, or says so, as "n/a" does."""
    return cell.casefold() in _NOTHING


def named_columns(table: Table, names: list[str | None], cure: str) -> dict[str, int]:
    """The index of each name. One that repeats is an error, which ends with `cure`."""
    columns: dict[str, int] = {}
    for index, name in enumerate(names):
        if name and columns.setdefault(name, index) != index:
            raise table.error(table.header, f"two columns may be the {name}; {cure}")
    return columns


def read_bytes(path: Path) -> bytes:
    """The content of a table or a track, up to the limit."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_TABLE_BYTES + 1)
    except OSError as error:
        raise MroiError(f"cannot read {path} ({error.strerror}); check the path") from error
    if len(content) > MAX_TABLE_BYTES:
        raise MroiError(f"{path} is larger than the limit of {MAX_TABLE_BYTES >> 20} MB; split it")
    return content


def _marks_of(cell: str) -> list[str]:
    """The decimal marks with which a cell is a number."""
    return [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(cell)]


def _check_count(path: Path, count: int, limit: int, noun: str) -> None:
    if count > limit:
        raise MroiError(f"{path} has more than the limit of {limit:,} {noun}; split it")


def _text(path: Path, content: bytes) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise MroiError(f"{path}, line {line}: not UTF-8 text; save it as UTF-8") from error


def _rows(path: Path, text: str, delimiter: str) -> Iterator[Row]:
    lines: Iterable[str] = io.StringIO(text, newline=None)
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            if any(stripped := [cell.strip() for cell in cells]):
                yield Row(reader.line_num, stripped)
    except csv.Error as error:
        raise MroiError(
            f"{path}, line {reader.line_num}: {error}; look for a quote that is not closed"
        ) from error


def _first_rows(path: Path, text: str, delimiter: str) -> list[Row]:
    # Under the wrong delimiter a quote may never close, so this reads less than a cell's limit.
    start = text[: csv.field_size_limit() - 1]
    return list(itertools.islice(_rows(path, start, delimiter), _ROWS_SEARCHED))


def _is_comment(row: Row, delimiter: str) -> bool:
    """Excel's hint at the delimiter, such as "sep=;", counts as one."""
    first_word = delimiter.join(row.cells).split(maxsplit=1)[0]
    return first_word == "#" or (row.line == 1 and first_word.startswith("sep="))


def _uncommented(row: Row, delimiter: str) -> list[str]:
    """NumPy and TUM write the header as a comment, whose mark is no column."""
    return row.cells[1:] if delimiter == " " and row.cells[0] == "#" else row.cells


def _header(
    starts: dict[str, list[Row]], column_of: Callable[[str], str | None]
) -> tuple[str, Row] | None:
    """The delimiter and the row that name the most columns, if they name two."""
    headers = []
    for delimiter, rows in starts.items():
        for row in rows:
            cells = _uncommented(row, delimiter)
            if (count := len(set(map(column_of, cells)) - {None})) >= 2:
                # Words of a title may be names of columns, so spaces count only if all else fails.
                headers.append(((delimiter != " ", count), delimiter, Row(row.line, cells)))
    return max(headers, key=lambda header: header[0])[1:] if headers else None


def _has_figures(row: Row) -> bool:
    """Whether it has nothing but figures, or two side by side."""
    cells = [cell for cell in row.cells if cell]
    fits = [is_nothing(cell) or bool(_FIGURE.fullmatch(cell)) for cell in cells]
    return all(fits) or any(map(all, itertools.pairwise(fits)))


def _delimiter(starts: dict[str, list[Row]]) -> str:
    """The first that parts most rows, or all but a title."""
    for delimiter, rows in starts.items():
        parted = [len(row.cells) > 1 for row in rows if not _is_comment(row, delimiter)]
        if 2 * sum(parted) > len(parted) or parted == [False, True]:
            return delimiter
    return _DELIMITERS[0]


def _filled_width(rows: list[Row], is_ragged: bool) -> int:
    """Without the empty columns that a spreadsheet adds on the right."""
    usual = (max if is_ragged else statistics.mode)([len(row.cells) for row in rows])
    return max(
        (n for row in rows for n, cell in enumerate(row.cells[:usual], 1) if cell), default=1
    )


def _square(table: Table, width: int) -> None:
    """Pads short rows. A long one has a delimiter inside a cell, which would shift the rest."""
    if table.delimiter == " " and all(len(row.cells) < width for row in table.rows):
        raise table.error(
            table.rows[0], "fewer cells than the header has words; part the columns with commas"
        )
    for row in table.rows:
        if any(row.cells[width:]):
            raise table.error(
                row,
                f"{len(row.cells)} cells where the table has {width}; "
                f"put quotes around cells that hold {table.delimiter!r}",
            )
        row.cells[:] = (row.cells + [""] * width)[:width]
