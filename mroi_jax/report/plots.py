"""The report's plots, as RGB arrays. They hold no names: those stay text, in the page."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from mroi_jax.evaluation.outcomes import Evaluation
from mroi_jax.report.answers import Answer, by_fate
from mroi_jax.report.plan import Plan
from mroi_jax.report.similarity import Similarity

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_INCHES = (4.8, 3.7)  # Small enough for the text to be read on a phone.
_DOTS_AN_INCH = 220
_INK, _GREY = "#1f66b3", "#c9ced6"
_SHARE_LIMITS = (0, 1.03)


def precision_recall(result: Evaluation) -> np.ndarray:
    axes = _axes("Recall", "Precision")
    styles = ((_INK, "-"), ("#2a9d8f", "--"), ("#777777", ":"))
    for (name, curve), (colour, dashes) in zip(result.curves.items(), styles, strict=False):
        axes.plot(curve.recall, curve.precision, dashes, color=colour, label=name)
    axes.set(xlim=_SHARE_LIMITS, ylim=_SHARE_LIMITS)
    return _pixels(axes)


def recall_at_n(result: Evaluation) -> np.ndarray:
    axes = _axes("N", "Recall@N")
    shown = {"all queries": (result.recall, _INK)}
    if result.unmapped_queries and result.recall_with_positive:
        shown["those with a right place"] = (result.recall_with_positive, "#2a9d8f")
    for label, (recall, colour) in shown.items():
        values, lows, highs = zip(*((x.value, x.low, x.high) for x in recall.values()), strict=True)
        axes.plot(list(recall), values, "o-", color=colour, label=label)
        axes.fill_between(list(recall), lows, highs, color=colour, alpha=0.15, linewidth=0)
    axes.set(xticks=list(result.recall), ylim=_SHARE_LIMITS)
    return _pixels(axes)


def confidence(answers: Sequence[Answer]) -> np.ndarray:
    axes = _axes("Query", "Confidence")
    _dots(axes, answers, {x.number: (x.number, x.best.confidence) for x in answers})
    axes.locator_params("x", integer=True, min_n_ticks=1, nbins=6)
    return _pixels(axes)


def error(answers: Sequence[Answer]) -> np.ndarray:
    """The scale is linear up to a metre and logarithmic above, since a wrong answer is far off."""
    axes = _axes("Query", "Error (m)")
    points = {x.number: (x.number, error) for x in answers if (error := x.error_metres) is not None}
    axes.set_yscale("symlog", linthresh=1)
    _dots(axes, [answer for answer in answers if answer.number in points], points)
    axes.set_ylim(-0.1, 2 * max(1, *(metres for _, metres in points.values())))
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.locator_params("x", integer=True, min_n_ticks=1, nbins=6)
    return _pixels(axes)


def matrix(similarity: Similarity) -> np.ndarray:
    axes = _axes("Place, in route order", "Query")
    edges = (-0.5, similarity.places - 0.5, similarity.queries - 0.5, -0.5)
    image = axes.imshow(
        similarity.scores, "viridis_r", aspect="auto", interpolation="nearest", extent=edges
    )
    axes.figure.colorbar(image, label="Score")
    axes.grid(False)
    axes.locator_params(integer=True, min_n_ticks=1, nbins=6)
    return _pixels(axes)


def route(plan: Plan, answers: Sequence[Answer], pictured: Sequence[Answer]) -> np.ndarray:
    """Only the pictured failures get a line to their right place: more would hide the route."""
    axes = _axes(*(f"{axis} (m)" for axis in plan.axes))
    points = plan.points
    x, y = np.transpose(list(points.values()))
    axes.scatter(x, y, s=40, c=_GREY, linewidths=0, label="map")
    for answer in pictured:
        ends = [points[x] for x in (answer.missed_place, answer.best.place) if x and x in points]
        if len(ends) == 2:
            axes.plot(*np.transpose(ends), color=answer.fate.colour, linewidth=0.8)
    located = [answer for answer in answers if answer.best.place in points]
    _dots(axes, located, {answer.number: points[answer.best.place] for answer in located})
    axes.set_aspect("equal", adjustable="datalim")
    axes.locator_params(nbins=6)
    return _pixels(axes)


def _axes(x_label: str, y_label: str) -> "Axes":
    from matplotlib.figure import Figure

    axes = Figure(_INCHES, _DOTS_AN_INCH, layout="constrained").subplots()
    axes.set(xlabel=x_label, ylabel=y_label, axisbelow=True)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#eceef1")
    return axes


def _dots(axes: "Axes", answers: Sequence[Answer], points: Mapping[int, ArrayLike]) -> None:
    """Draws each answer at the point for its number, with the worst on top."""
    area = np.clip(3000 / max(len(answers), 1), 5, 24)
    for fate, group in by_fate(answers).items():
        x, y = np.array([points[answer.number] for answer in group]).reshape(-1, 2).T
        axes.scatter(x, y, area, fate.colour, linewidths=0, zorder=3)
        # The legend's dot stays large, however small the others are.
        axes.plot([], "o", color=fate.colour, label=fate.label)


def _pixels(axes: "Axes") -> np.ndarray:
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    if entries := len(axes.get_legend_handles_labels()[1]):
        axes.figure.legend(
            loc="outside upper center",
            ncols=2 if entries == 4 else 3,
            frameon=False,
            handlelength=1.6,
            handletextpad=0.4,
            columnspacing=1.0,
        )
    canvas = FigureCanvasAgg(axes.get_figure(root=True))
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., :3]
