"""Fills the template with a run's figures, plots and pictures."""

import base64
import collections
import io
from collections.abc import Mapping, Sequence

import numpy as np
from PIL import Image

from mroi_jax.evaluation.distances import median_errors
from mroi_jax.evaluation.summary import ERROR_DEFINITION, FIGURE_LABELS, definitions
from mroi_jax.extraction.extractor import Extractor
from mroi_jax.report import plots
from mroi_jax.report.answers import Answer, by_fate
from mroi_jax.report.pairs import choose_groups, draw_pairs
from mroi_jax.report.plan import plan_of
from mroi_jax.report.run import Run


def render(run: Run, extractor: Extractor, settings: Mapping[str, object]) -> str:
    import jinja2

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("mroi_jax.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(data_uri=_data_uri, thousands="{:,}".format, percent="{:.1%}".format)
    templates.filters.update(metres="{:,.2f} m".format)
    groups = choose_groups(run.answers)
    shown = [answer for group in groups for answer in group.shown]
    refusals = collections.Counter(x.best.refusal for x in run.answers if x.best.refusal)
    return templates.get_template("page.html").render(
        run=run,
        result=run.evaluation,
        recipe=extractor.recipe,
        settings=settings,
        fates=by_fate(run.answers),
        medians=median_errors(run.answers),
        error_definition=ERROR_DEFINITION,
        refusals=refusals.most_common(),
        plots=_plots(run, shown),
        groups=groups,
        pairs=draw_pairs(extractor, shown, run.places),
        figure_labels=FIGURE_LABELS,
        definitions=definitions(run.evaluation) if run.evaluation else {},
    )


def _plots(run: Run, pictured: Sequence[Answer]) -> dict[str, np.ndarray]:
    drawn = {"confidence": plots.confidence(run.answers), "matrix": plots.matrix(run.similarity)}
    if any(answer.error_metres is not None for answer in run.answers):
        drawn["error"] = plots.error(run.answers)
    if plan := plan_of(run.places.values()):
        drawn["route"] = plots.route(plan, run.answers, pictured)
    if run.evaluation:
        drawn["precision_recall"] = plots.precision_recall(run.evaluation)
        drawn["recall_at_n"] = plots.recall_at_n(run.evaluation)
    return drawn


def _data_uri(pixels_rgb: np.ndarray, kind: str) -> str:
    """Encoded afresh, so that no tag of the original file, such as its position, comes along."""
    content = io.BytesIO()
    Image.fromarray(pixels_rgb).save(content, kind, optimize=True)
    return f"data:image/{kind};base64,{base64.b64encode(content.getvalue()).decode()}"
