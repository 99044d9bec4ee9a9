"""An evaluation as text and as JSON. Both state the rule and the definitions."""

import dataclasses
from typing import Any

from mroi_jax.evaluation.intervals import Estimate, describe_intervals
from mroi_jax.evaluation.outcomes import Evaluation

FIGURE_LABELS = {
    "auc": "AUC",
    "average_precision": "Average precision",
    "best_f1": "Best F1",
    "recall_at_full_precision": "Recall at 100% precision",
    "precision_at_full_recall": "Precision at 100% recall",
}


def definitions(result: Evaluation) -> dict[str, str]:
    """What each term of the output means."""
    return {
        "recall": "Recall@N is the share of all queries with a right place in their first N",
        **{name: curve.definition for name, curve in result.curves.items()},
        "figures": (
            "every distinct value is a threshold; AUC sums trapezoids, average precision sums "
            "steps, and precision at 100% recall accepts every best match"
        ),
        "intervals": describe_intervals(result.queries),
    }


def recall_lines(result: Evaluation) -> list[str]:
    """The rule, Recall@N, the accepted matches and the notes."""
    lines = [f"Queries: {result.queries:,} ({result.rule})"]
    for n, recall in result.recall.items():
        lines.append(f"{f'Recall@{n}:':<10} {_percent(recall)}")
        if result.unmapped_queries and result.recall_with_positive:
            mapped = _percent(result.recall_with_positive[n])
            lines[-1] = f"{lines[-1]:<36}{mapped} of those with a right place"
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
    """Everything but the single outcomes and the points of the curves."""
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
        "figures": {name: _as_dicts(figures) for name, figures in result.figures.items()},
        "notes": list(result.notes),
        "definitions": definitions(result),
    }


def _as_dicts(estimates: dict[Any, Estimate]) -> dict[Any, dict[str, float]]:
    return {key: dataclasses.asdict(estimate) for key, estimate in estimates.items()}


def _percent(share: Estimate) -> str:
    return f"{share.value:6.1%} ({100 * share.low:.1f} to {100 * share.high:.1f})"


def _share(share: Estimate) -> str:
    return f"{share.value:.3f} ({share.low:.3f} to {share.high:.3f})"
