"""Writes answers as JSON lines, for programs."""

import json
import math
from typing import TextIO

from mroi_jax.results.matches import FIGURE_DECIMALS, Answers, Match, axes_of, decimals_of


def write_json_lines(
    answers: Answers, stream: TextIO, system: str | None = None, *, with_traverse: bool = False
) -> int:
    """Writes one object for each row of the CSV, with its columns as keys. Counts the queries."""
    queries = 0
    for query, matches in answers:
        queries += 1
        for rank, match in enumerate(matches, start=1):
            fields = json_fields(query, rank, match) | _coordinates(match, system)
            stream.write(json.dumps(fields | json_traverse(match, with_traverse)) + "\n")
    return queries


def json_fields(query: str, rank: int, match: Match) -> dict[str, object]:
    """The columns that every row has."""
    return {
        "query": query,
        "rank": rank,
        "place": match.place or None,
        "score": _rounded(match.score, FIGURE_DECIMALS),
        "confidence": _rounded(match.confidence, FIGURE_DECIMALS),
        "accepted": bool(match.accepted),
    }


def json_traverse(match: Match, is_wanted: bool) -> dict[str, object]:
    return {"traverse": match.traverse if match.place else None} if is_wanted else {}


def _coordinates(match: Match, system: str | None) -> dict[str, object]:
    if not match.position:
        return dict.fromkeys(axes_of(system))
    decimals = decimals_of(match.position)
    return {
        axis: value if isinstance(value, str) else _rounded(value, decimals)
        for axis, value in match.position._asdict().items()
    }


def _rounded(value: float, decimals: int) -> float | None:
    return round(float(value), decimals) if math.isfinite(value) else None  # JSON has no NaN.
