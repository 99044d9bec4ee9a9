"""Matches, and the CSV that carries them."""

import csv
import dataclasses
import math
import re
from collections.abc import Iterable
from typing import TextIO

from mroi_jax.frames.coordinates import SYSTEMS, Geographic, Position

DEGREE_DECIMALS = 8  # About a millimetre.
FIGURE_DECIMALS = 4

_METRE_DECIMALS = 3
# A spreadsheet may start a cell at any of these, and outside English it heeds no quotes there.
_CELL_BREAK = re.compile(r"[;\t\r\n]")
_FORMULA = re.compile(
    rf"""(?:^|(?<={_CELL_BREAK.pattern}))"""
    r"""(?=[ "]*[-=+@\t\r\n\uff0d\uff1d\uff0b\uff20]|\./)"""  # With "./", the mark itself.
)
_VALUE = re.compile(r"[\d\s.,:/%$()e+-]+|true|false", re.IGNORECASE)  # 007, 1e5, or 3/4 as a date.


@dataclasses.dataclass(frozen=True)
class Match:
    """One place that a query may show.

    Attributes:
        place: The place's name.
        score: How well the landmarks match: 1 for equal images, near 0 for unrelated ones.
        confidence: From 0 to 4. At 2, one new place in a hundred would match as well.
        accepted: Whether to act on this match. Only the best match can be accepted.
        position: Where the place is, or None in a map without positions.
        traverse: The place's traverse, as `mroi info` lists it. Where two traverses share a name,
            this tells them apart.
        refusal: For a best match that is not accepted, the reason in words.
    """

    place: str
    score: float
    confidence: float
    accepted: bool
    position: Position | None = None
    traverse: str = dataclasses.field(default="", compare=False)
    refusal: str = dataclasses.field(default="", compare=False)


Answer = tuple[str, list[Match]]  # A query's name, and its matches from the best.
Answers = Iterable[Answer]

NO_MATCH = Match("", math.nan, math.nan, False)  # It is written as a row with empty cells.


def write_matches(
    answers: Answers, stream: TextIO, system: str | None = None, *, with_traverse: bool = False
) -> int:
    """Writes one row for each match of each named query, as they arrive, and counts the queries.

    The map's coordinate `system`, if it has one, adds the columns of its positions.
    """
    axes = axes_of(system)
    writer = csv.writer(stream, lineterminator="\n")
    quoting_writer = csv.writer(stream, lineterminator="\n", quoting=csv.QUOTE_ALL)
    header = ["query", "rank", "place", "score", "confidence", "accepted", *axes]
    writer.writerow(header + ["traverse"] * with_traverse)
    queries = 0
    for query, matches in answers:
        queries += 1
        for rank, match in enumerate(matches, start=1):
            figures = (_figure(match.score), _figure(match.confidence), str(match.accepted).lower())
            position = _cells(match.position) if axes and match.position else [""] * len(axes)
            row = [as_text(query), rank, as_text(match.place), *figures, *position]
            if with_traverse:
                row.append(as_text(match.traverse))
            has_break = _CELL_BREAK.search(query + match.place + match.traverse)
            (quoting_writer if has_break else writer).writerow(row)
    return queries


def name_in_cell(cell: str) -> str:
    """The name that a cell of the CSV stands for."""
    return re.sub(rf"(^|{_CELL_BREAK.pattern})\./", r"\1", cell)


def axes_of(system: str | None) -> tuple[str, ...]:
    return SYSTEMS[system]._fields if system else ()


def decimals_of(position: Position) -> int:
    return DEGREE_DECIMALS if isinstance(position, Geographic) else _METRE_DECIMALS


def _figure(value: float) -> str:
    return "" if math.isnan(value) else f"{value:.{FIGURE_DECIMALS}f}"


def _cells(position: Position) -> list[str]:
    decimals = decimals_of(position)
    return [value if isinstance(value, str) else f"{value:.{decimals}f}" for value in position]


def as_text(name: str) -> str:
    """Puts "./" before what a spreadsheet would run or convert. In front, it keeps the path."""
    marked = _FORMULA.sub("./", name)
    return f"./{marked}" if _VALUE.fullmatch(name) and not marked.startswith("./") else marked
