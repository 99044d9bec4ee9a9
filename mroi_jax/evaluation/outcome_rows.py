"""Writes a row for each query of an evaluation, as CSV or as JSON lines."""

import csv
import json
from collections.abc import Iterable, Sequence
from typing import TextIO

from mroi_jax.evaluation.outcomes import Evaluation, Outcome
from mroi_jax.results.json_lines import json_fields
from mroi_jax.results.matches import NO_MATCH, as_text

FORMATS = ("csv", "jsonl")

_METRE_DECIMALS = 3


def write_outcomes(result: Evaluation, stream: TextIO, format: str) -> None:
    rows = list(map(_row, result.outcomes))
    if format == "jsonl":
        stream.writelines(json.dumps(row) + "\n" for row in rows)
        return
    write_table(list(rows[0]), (row.values() for row in rows), stream)


def write_table(header: Sequence[str], rows: Iterable[Iterable[object]], stream: TextIO) -> None:
    """Writes CSV in which text stays text for a spreadsheet. The header holds no user's text."""
    stream.write(",".join(header) + "\n")
    # Names are quoted, since a spreadsheet may also start a cell at a semicolon or a tab.
    writer = csv.writer(stream, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows(map(_cell, row) for row in rows)


def _row(outcome: Outcome) -> dict[str, object]:
    error = outcome.error_metres
    return json_fields(outcome.query, 1, outcome.best or NO_MATCH) | {
        "verdict": outcome.verdict.value,
        "error_metres": None if error is None else round(error, _METRE_DECIMALS),
        "right_place": outcome.right_place,
        "first_right_rank": outcome.first_right_rank,
    }


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    return as_text(value) if isinstance(value, str) else value
