"""Fits the constants behind `accepted`, and reports each route with those fitted on the others.

python -m experiments.calibration [--recipe NAME]

The fit uses only queries that are not in their map, and gives every kind of map equal weight.
"""

import dataclasses
import itertools
from collections.abc import Sequence

import jax
import numpy as np
from absl import flags

import mroi_jax as mroi
from experiments import common, runner
from experiments.acceptance_cases import MARGIN, Case, cases
from experiments.synthetic import mosaics
from experiments.traverses import Traverses, best_places
from mroi_jax.extraction.batching import joined
from mroi_jax.mapfile.route import Route
from mroi_jax.methods.calibration import FALSE_ACCEPTS, Calibration, confidence_for_rate
from mroi_jax.search.acceptance import Ranked
from mroi_jax.sequences.localizer import ranked_sequence

_PLACES = flags.DEFINE_integer("places", 100_000, "In the synthetic map, which is not fitted on.")

TOLERANCE = 3
# With these constants, a confidence is 2 + log(score / background).
_NEUTRAL = Calibration(floor=1e-4, prior=1e-4, ceiling=1, threshold=1e-4, exponent=1, spread=1)


@dataclasses.dataclass(frozen=True)
class Answers:
    """The best matches of one kind of map. For SeqSLAM, a score is its ratio of costs."""

    route: str
    name: str
    score: np.ndarray
    background: np.ndarray
    is_new: np.ndarray
    is_known: np.ndarray
    is_right: np.ndarray

    def accepted(self, calibration: Calibration, rate: float = FALSE_ACCEPTS) -> np.ndarray:
        confidence = calibration.confidence(
            jax.device_put(self.score), jax.device_put(self.background)
        )
        return np.asarray(confidence) >= confidence_for_rate(rate)

    def percents(self, calibration: Calibration) -> list[float | None]:
        accepted = self.accepted(calibration)
        parts = (accepted[self.is_new], (accepted & self.is_right)[self.is_known])
        return [100 * float(part.mean()) if len(part) else None for part in parts]


def answer(recipe: mroi.Recipe, case: Case) -> list[np.ndarray]:
    neutral = mroi.get_recipe(recipe, calibration=_NEUTRAL)
    best = (
        _seqslam(neutral, case)
        if recipe.method.ranks_sequences
        else best_places(neutral, case.places, case.queries)
    )
    lead, score = np.exp(np.asarray(best.confidence) - 2), np.asarray(best.scores)
    background = np.where(score / lead > 2 * _NEUTRAL.prior, score / lead, 0)
    if recipe.method.ranks_sequences:
        score, background = lead * _NEUTRAL.threshold, np.zeros_like(score)
    is_right = (
        abs(case.place_frames.take(best.place_ids, mode="clip") - case.query_frames) <= TOLERANCE
    )
    return [score, background, case.gaps >= MARGIN, case.gaps == 0, is_right]


def _seqslam(recipe: mroi.Recipe, case: Case) -> Ranked:
    route = Route.of_one_walk(case.places.images)
    rows = np.asarray(jax.jit(recipe.method.score_all)(case.queries, case.places))
    ranking = joined(list(ranked_sequence(recipe, route, rows, length=1)))
    return jax.tree.map(np.ravel, ranking)


def gather(recipe: mroi.Recipe, all_cases: Sequence[Case]) -> list[Answers]:
    pooled: dict[tuple[str, str], list[list[np.ndarray]]] = {}
    for case in all_cases:
        pooled.setdefault((case.route, case.name), []).append(answer(recipe, case))
    return [Answers(*key, *joined(parts)) for key, parts in pooled.items()]


def fit(kinds: Sequence[Answers]) -> Calibration:
    """Quantile regression of the new places' scores on their backgrounds, by a grid search."""
    kept = [kind.is_new & (kind.score > 0) for kind in kinds]
    log_score, background = (
        np.hstack([getattr(kind, name)[rows] for kind, rows in zip(kinds, kept, strict=True)])
        for name in ("score", "background")
    )
    log_score = np.log(log_score)
    weights = np.hstack([np.full(rows.sum(), 1 / rows.sum()) for rows in kept])

    def quantile(values: np.ndarray, share: float) -> float:
        return float(np.quantile(values, share, weights=weights, method="inverted_cdf"))

    # An unseen background is taken to be a high one. SeqSLAM never has any.
    prior, ceiling = (quantile(background, share) or 1 for share in (0.9, 0.999))
    background = np.where(background > 0, background, prior)
    best = (np.inf, _NEUTRAL)
    floors = [quantile(background, share) for share in np.arange(0.05, 0.8, 0.05)]
    for floor, exponent in itertools.product(floors, np.arange(0, 2, 0.05)):
        rest = log_score - exponent * np.log(background.clip(floor, ceiling) / floor)
        line = quantile(rest, 1 - FALSE_ACCEPTS)
        loss = weights @ ((rest - line) * ((rest > line) - FALSE_ACCEPTS))
        if loss < best[0]:
            spread = (quantile(rest, 0.999) - quantile(rest, 0.9)) / 2
            constants = (floor, prior, ceiling, np.exp(line), exponent, spread)
            best = loss, Calibration(*(float(f"{x:.3g}") for x in constants))
    return best[1]


def large_map(codes: Traverses) -> Case:
    """Far more lookalikes than any route has: each place is stitched from two real ones."""
    half = np.arange(100)
    real = joined([codes[name][half] for name in ("day_left", "day_right")])
    places = joined(
        [codes["day_right"][half], mosaics(codes.extractor.recipe, real, _PLACES.value)]
    )
    frames = np.r_[half, np.full(_PLACES.value, -MARGIN)]
    name = f"{_PLACES.value:,} mosaics / night"
    return Case("Synthetic", name, places, frames, codes["night_right"], np.arange(200))


def main() -> None:
    codes = Traverses(common.load(common.RECIPE.value))
    recipe = codes.extractor.recipe
    kinds = gather(recipe, list(cases(codes)))
    # The scenes are labelled by class and not by place, so two of them may well show the same one.
    fitted_on = [kind for kind in kinds if not kind.name.startswith("scenes")]
    calibration = fit(fitted_on)
    runner.say(f"Shipped: {recipe.calibration}\n\nFitted, and used below: {calibration}")
    # Held-out fits take the scenes back: without Gardens Point, no other map has a low background.
    without = {
        route: fit([x for x in kinds if x.route != route]) for route in {x.route for x in kinds}
    }
    if recipe.shortlist and recipe.method.has_landmarks and _PLACES.value:
        large = gather(recipe, [large_map(codes)])[0]
        kinds.append(dataclasses.replace(large, is_known=large.is_known & False))
    header = ["New accepted, %", "Known accepted and right, %"]
    runner.table(
        ["Route", "Map / queries", *header, *(f"{x}, fitted on the others" for x in header)],
        [
            [
                x.route,
                x.name,
                *x.percents(calibration),
                *x.percents(without.get(x.route, calibration)),
            ]
            for x in kinds
        ],
    )
    rates = (0.1, 0.03, 0.01, 0.003, 0.001)
    passed = [
        float(np.mean([x.accepted(calibration, rate)[x.is_new].mean() for x in fitted_on]))
        for rate in rates
    ]
    runner.table(
        ["--false_accepts", "Accepted, over all kinds of map"], zip(rates, passed, strict=True)
    )


if __name__ == "__main__":
    runner.run(main)
