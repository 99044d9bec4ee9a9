"""A comparison's plots. Each method has the same colour and marker in all of them."""

import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from mroi_jax.comparison.results import Comparison, MethodResult
from mroi_jax.comparison.tables import CURVE

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_PERCENT_LIMITS = (-2, 102)
_MARKERS = "osD^vPX"  # Seven of them and ten colours tell 70 methods apart.
_LONGEST_LABEL = 60


def draw_curves(comparison: Comparison) -> "Figure":
    """Precision against recall, beside Recall@N."""
    figure, (curves, ranks) = _figure(comparison, columns=2)
    for label, method, style in _styled(comparison):
        curve, recall = method.evaluation.curves[CURVE], method.evaluation.recall_percent
        curves.plot(100 * curve.recall, 100 * curve.precision, markevery=[-1], **style)
        ranks.plot(list(recall), list(recall.values()), label=label, **style)
    curves.set(xlabel="Recall, %", ylabel="Precision, %", xlim=_PERCENT_LIMITS)
    ranks.set(xlabel="N", ylabel="Recall@N, %", xticks=list(comparison.baseline.evaluation.recall))
    return _with_legend(figure)


def draw_recall_against_time(comparison: Comparison) -> "Figure":
    """Recall@1 with its interval. A hollow marker has the time of the search alone."""
    figure, (axes,) = _figure(comparison, columns=1)
    for label, method, style in _styled(comparison):
        if method.seconds_a_query is None:
            continue
        ms, recall = 1000 * method.seconds_a_query, method.evaluation.recall[1]
        if method.is_search_only:
            label, style = f"{label} (search only)", style | {"markerfacecolor": "white"}
        axes.vlines(ms, 100 * recall.low, 100 * recall.high, style["color"])
        axes.plot(ms, 100 * recall.value, linestyle="", markersize=8, label=label, **style)
    axes.set(xlabel="Time a query, ms", ylabel="Recall@1, %", xscale="log")
    least, most = axes.get_xlim()
    axes.set_xlim(least / 2, most * 2)  # So that it holds a few labelled ticks.
    axes.locator_params("x", subs=(1, 3))
    axes.xaxis.set_major_formatter("{x:,g}")
    axes.tick_params("x", which="minor", labelbottom=False)
    return _with_legend(figure)


def _styled(comparison: Comparison) -> Iterator[tuple[str, MethodResult, dict[str, Any]]]:
    """Labels start with the method's row, since a legend would drop one that starts with _."""
    marked = zip(comparison.methods.items(), itertools.cycle(_MARKERS))
    for row, ((name, method), marker) in enumerate(marked):
        shown = name if len(name) <= _LONGEST_LABEL else f"{name[:_LONGEST_LABEL]}..."
        yield f"{row + 1}. {shown}", method, {"color": f"C{row}", "marker": marker}


def _figure(comparison: Comparison, columns: int) -> tuple["Figure", list["Axes"]]:
    from matplotlib.figure import Figure

    inches = (2 + 4 * columns, 4 + 0.22 * len(comparison.methods))
    figure = Figure(inches, dpi=150, layout="constrained")
    plots = list(figure.subplots(1, columns, squeeze=False).flat)
    for axes in plots:
        axes.set(ylim=_PERCENT_LIMITS, axisbelow=True)
        axes.grid(color="#eceef1")
    return figure, plots


def _with_legend(figure: "Figure") -> "Figure":
    if any(axes.lines for axes in figure.axes):  # Without times, their plot is empty.
        for text in figure.legend(loc="outside lower center", frameon=False).get_texts():
            text.set_parse_math(False)
    return figure
