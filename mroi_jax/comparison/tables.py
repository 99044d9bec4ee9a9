"""A comparison as text, Markdown and CSV."""

import dataclasses
import re
from collections.abc import Iterator, Sequence
from typing import TextIO

from mroi_jax.comparison.results import Comparison, MethodResult
from mroi_jax.evaluation.intervals import Estimate, describe_intervals
from mroi_jax.evaluation.outcome_rows import write_table
from mroi_jax.evaluation.outcomes import RECALL_RANKS
from mroi_jax.evaluation.paired import describe_test

CURVE = "positives"  # The one whose figures `eval` leads with.

_SMALLEST_P = 0.001
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])")  # An inner _ is only a letter.
_HEADER = (
    "Method",
    *(f"Recall@{n}" for n in RECALL_RANKS),
    "Recall at 100% precision",
    "Bytes a place",
    "ms a query",
    "Recall@1 against the first",
    "p",
)


def to_text(comparison: Comparison) -> list[str]:
    """The table in aligned lines, and then what its reader should know."""
    rows = _padded([_HEADER, *_rows(comparison)])
    return [*("  ".join(row).rstrip() for row in rows), "", *_notes(comparison)]


def to_markdown(comparison: Comparison) -> str:
    header, *rows = _padded([_HEADER, *([_escaped(x[0]), *x[1:]] for x in _rows(comparison))])
    rule = ["-" * max(len(cell), 3) for cell in header]
    table = [f"| {' | '.join(row)} |" for row in (header, rule, *rows)]
    return "\n".join([*table, "", *(f"- {_escaped(note)}" for note in _notes(comparison)), ""])


def write_figures(comparison: Comparison, stream: TextIO) -> None:
    """The table, with each number in a column of its own."""

    def with_ends(name: str) -> list[str]:
        return [name, f"{name}_low", f"{name}_high"]

    shares = [*(f"recall_at_{n}" for n in RECALL_RANKS), "recall_at_full_precision"]
    header = ["method", *(column for name in shares for column in with_ends(name))]
    header += ["bytes_a_place", "ms_a_query", "search_only", *with_ends("difference")]
    rows = []
    for name, method in comparison.methods.items():
        row = [name, *(x for share in _shares(method) for x in _percents(share))]
        ms = method.seconds_a_query and round(1000 * method.seconds_a_query, 3)
        row += [method.bytes_a_place, ms, method.is_search_only]
        if test := comparison.tests.get(name):
            row += [*_percents(test.difference), test.wins, test.losses]
            rows.append([*row, float(f"{test.p_value:.3g}")])
        else:
            rows.append([*row, *[None] * 6])
    write_table([*header, "wins", "losses", "p_value"], rows, stream)


def write_curves(comparison: Comparison, stream: TextIO) -> None:
    """Every point of each method's three precision-recall curves."""
    rows = (
        (name, kind, *point)
        for name, method in comparison.methods.items()
        for kind, curve in method.evaluation.curves.items()
        for point in zip(
            curve.thresholds.tolist(), curve.precision.tolist(), curve.recall.tolist(), strict=True
        )
    )
    write_table(["method", "curve", "threshold", "precision", "recall"], rows, stream)


def write_differences(comparison: Comparison, stream: TextIO) -> None:
    """Each method's answer to each query that some get right and others wrong."""
    outcomes = (
        (name, method.evaluation.outcomes[index])
        for index in comparison.differing_queries
        for name, method in comparison.methods.items()
    )
    rows = (
        (x.query, name, x.verdict.value, x.best and x.best.place, x.right_place, x.first_right_rank)
        for name, x in outcomes
    )
    header = ["query", "method", "verdict", "place", "right_place", "first_right_rank"]
    write_table(header, rows, stream)


def _rows(comparison: Comparison) -> Iterator[list[str]]:
    for name, method in comparison.methods.items():
        row = [name, *map(_with_interval, _shares(method)), f"{method.bytes_a_place:,}"]
        row.append(_time(method))
        if test := comparison.tests.get(name):
            p_value = f"<{_SMALLEST_P}" if test.p_value < _SMALLEST_P else f"{test.p_value:.3f}"
            yield [*row, _with_interval(test.difference, sign="+"), p_value]
        else:
            yield [*row, "", ""]


def _notes(comparison: Comparison) -> list[str]:
    first, methods = comparison.baseline.evaluation, comparison.methods.values()
    notes = [f"{first.queries:,} queries and {comparison.places:,} places; {first.rule}"]
    if first.unmapped_queries:
        notes.append(f"With no right place, and counted as misses: {first.unmapped_queries:,}")
    notes.append(f"Recall is in percent. Intervals: {describe_intervals(first.queries)}")
    if comparison.tests:
        notes.append(f"p is {describe_test(first.queries)}")
    if any(method.seconds_a_query for method in methods):
        notes.append(
            f"Times are of reading, describing and searching, in batches, on "
            f"{comparison.settings['device']}. They leave out compilation, and use no cache"
        )
    for name, method in comparison.methods.items():
        for note in method.evaluation.notes:
            is_shared = all(note in other.evaluation.notes for other in methods)
            notes.append(note if is_shared else f"For {name}: {note}")
    return list(dict.fromkeys(notes))


def _shares(method: MethodResult) -> list[Estimate]:
    result = method.evaluation
    return [*result.recall.values(), result.figures[CURVE]["recall_at_full_precision"]]


def _percents(share: Estimate) -> list[float]:
    return [round(100 * value, 1) for value in dataclasses.astuple(share)]


def _with_interval(share: Estimate, sign: str = "") -> str:
    return "{} ({} to {})".format(*(f"{x:{sign}.1f}" for x in _percents(share)))


def _time(method: MethodResult) -> str:
    if method.seconds_a_query is None:
        return ""
    ms = 1000 * method.seconds_a_query
    return (f"{ms:,.1f}" if ms >= 0.05 else "<0.1") + " (search only)" * method.is_search_only


def _padded(rows: Sequence[Sequence[str]]) -> list[list[str]]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [list(map(str.ljust, row, widths)) for row in rows]


def _escaped(text: str) -> str:
    """Markdown that shows the text as it is, on one line."""
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.splitlines()))
