"""An evaluation as text and as JSON. Both state the rule and the definitions."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from mroi_jax.evaluation.distances import MedianError
from mroi_jax.evaluation.intervals import Estimate, describe_intervals
from mroi_jax.evaluation.outcomes import Evaluation

FIGURE_LABELS = {
    "auc": "AUC",
    "average_precision": "Average precision",
    "best_f1": "Best F1",
    "recall_at_full_precision": "Recall at 100% precision",
    "precision_at_full_recall": "Precision at 100% recall",
}
ERROR_DEFINITION = (
    "the metres from a query's own position to that of its best match, be that right or wrong"
)

_LEADING_FIGURES = ("auc", "recall_at_full_precision")


def definitions(result: Evaluation) -> dict[str, str]:
    """What each term of the output means."""
    return {
        "recall": "Recall@N is the share of all queries with a right place in their first N",
        **({"error": ERROR_DEFINITION} if result.median_errors else {}),
        **{name: curve.definition for name, curve in result.curves.items()},
        "figures": (
            "every distinct value is a threshold; AUC sums trapezoids, average precision sums "
            "steps, and precision at 100% recall accepts every best match; those that lead are of "
            "the curve 'positives'"
        ),
        "intervals": describe_intervals(result.queries),
    }


def recall_lines(result: Evaluation) -> list[str]:
    """The figures to publish, and then the rule, the counts and the notes that go with them."""
    lines = []
    for n, recall in result.recall.items():
        lines.append(f"{f'Recall@{n}:':<10} {_percent(recall)}")
        if result.unmapped_queries and result.recall_with_positive:
            mapped = _percent(result.recall_with_positive[n])
            lines[-1] = f"{lines[-1]:<36}{mapped} of those with a right place"
    for figure in _LEADING_FIGURES:
        lines.append(f"{FIGURE_LABELS[figure]}: {_share(result.figures['positives'][figure])}")
    if result.median_errors:
        lines.append(f"Median error: {_medians(result)}")
    lines.append(f"Queries: {result.queries:,} ({result.rule})")
    if result.unmapped_queries:
        lines.append(f"With no right place, and counted as misses: {result.unmapped_queries:,}")
    lines.append(f"Accepted: {result.accepted_right:,} right, {result.accepted_wrong:,} wrong")
    return [*lines, *result.notes]


def to_text(result: Evaluation) -> str:
    rows = [["Curve", *result.figures]]
    for figure, label in FIGURE_LABELS.items():
        rows.append([label, *(_share(curve[figure]) for curve in result.figures.values())])
    table = ["".join(f"{cell:<26}" for cell in row).rstrip() for row in rows]
    terms = [f"{term}: {meaning}" for term, meaning in definitions(result).items()]
    return "\n".join([*recall_lines(result), "", *table, "", *terms])


def to_json(result: Evaluation) -> dict[str, Any]:
    """Everything but the single verdicts and the points of the curves."""
    return {
        "rule": result.rule,
        "queries": result.queries,
        "unmapped_queries": result.unmapped_queries,
        "queries_in_map": len(result.queries_in_map),
        "accepted_right": result.accepted_right,
        "accepted_wrong": result.accepted_wrong,
        "recall_percent": result.recall_percent,
        "recall": _as_dicts(result.recall),
        "recall_with_positive": _as_dicts(result.recall_with_positive),
        "median_errors": _as_dicts(result.median_errors),
        "figures": {name: _as_dicts(figures) for name, figures in result.figures.items()},
        "notes": list(result.notes),
        "definitions": definitions(result),
        "error_metres": {
            x.query: x.error_metres for x in result.outcomes if x.error_metres is not None
        },
    }


def _medians(result: Evaluation) -> str:
    groups = {"all": "the best matches of {:,} queries", "accepted": "the {:,} accepted"}
    return ", ".join(
        f"{median.metres:,.2f} m over {groups[name].format(median.answers)}"
        for name, median in result.median_errors.items()
    )


def _as_dicts(estimates: Mapping[Any, Estimate | MedianError]) -> dict[Any, dict[str, float]]:
    return {key: dataclasses.asdict(estimate) for key, estimate in estimates.items()}


def _percent(share: Estimate) -> str:
    return f"{share.value:6.1%} ({100 * share.low:.1f} to {100 * share.high:.1f})"


def _share(share: Estimate) -> str:
    return f"{share.value:.3f} ({share.low:.3f} to {share.high:.3f})"
