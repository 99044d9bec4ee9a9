"""Measures the two constants behind `accepted`, and what they accept.

python -m experiments.threshold [--recipe NAME]

Each half of a route is mapped in turn. Its frames from another traverse are known places; frames
8 or more past its end are new ones. Every case has the same weight in the fit.
"""

import dataclasses
from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np
from absl import flags
from PIL import Image

import mroi_jax as mroi
from experiments import common, runner
from mroi_jax.extraction.batching import joined
from mroi_jax.formats.images import resize_array

_FALSE_ACCEPTS = flags.DEFINE_float("false_accepts", 0.01, "The share of new places to accept.")
_NORDLAND_FRAMES = flags.DEFINE_integer("nordland_frames", 1000, "How many, from the start.")
_SCENES_STEP = flags.DEFINE_integer("scenes_step", 1, "Take every nth photo of the scenes.")

MARGIN = 8
TOLERANCE = 3
SMALL_MAPS = (3, 10, 30)
DRAWS = 10


@dataclasses.dataclass(frozen=True)
class Case:
    """Two traverses with aligned frames or, unless `is_route`, queries from somewhere else."""

    name: str
    places: mroi.Features
    queries: mroi.Features
    is_route: bool = True

    def maps(self, size: int | None = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The frames of each map, whole halves or `size` of them, and the queries new to it."""
        random = np.random.RandomState(0)
        frames = np.arange(self.places.images)
        queries = np.arange(self.queries.images)
        for half in np.array_split(frames, 2):
            is_far = (queries <= half[0] - MARGIN) | (queries >= half[-1] + MARGIN)
            for _ in range(DRAWS if size else 1):
                mapped = random.choice(half, size, replace=False) if size else half
                yield mapped, queries[is_far] if self.is_route else queries

    def rank(self, recipe: mroi.Recipe, mapped: np.ndarray, queries: np.ndarray) -> mroi.Ranking:
        places = mroi.DeviceMap.from_features(recipe, self.places[mapped])
        ranking = mroi.rank_places(recipe, places, self.queries[queries])
        return jax.tree.map(lambda field: np.asarray(field)[:, 0], ranking)

    def new_places(self, recipe: mroi.Recipe, size: int | None = None) -> mroi.Ranking:
        rankings = [self.rank(recipe, mapped, new) for mapped, new in self.maps(size)]
        return joined(rankings)

    def known_places_found(self, recipe: mroi.Recipe) -> float:
        found: list[bool] = []
        for mapped, _ in self.maps():
            best = self.rank(recipe, mapped, mapped)
            found.extend(best.accepted & (abs(mapped[best.place_ids] - mapped) <= TOLERANCE))
        return float(np.mean(found))


def load_cases(extractor: mroi.Extractor) -> list[Case]:
    data, size = Path(common.DATA.value), extractor.recipe.image_size
    frames = {
        name: common.read_frames(common.gardens(name), size)
        for name in ("day_left", "day_right", "night_right")
    }
    frames["scenes"] = common.read_frames(data / "scenes", size)[:: _SCENES_STEP.value]
    for season in ("summer", "winter"):
        grey = np.load(data / "nordland_64x32" / f"{season}.npz")["grey"][: _NORDLAND_FRAMES.value]
        frames[season] = np.stack([resize_array(frame, size) for frame in grey])
    codes = {name: common.describe(extractor, images) for name, images in frames.items()}
    pairs = (*common.GARDENS_PAIRS, ("summer", "winter"), ("day_right", "scenes"))
    return [Case(f"{a} / {b}", codes[a], codes[b], is_route=b != "scenes") for a, b in pairs]


def pooled_quantile(samples: list[np.ndarray], share: float) -> float:
    weights = np.concatenate([np.full(len(sample), 1 / len(sample)) for sample in samples])
    return float(
        np.quantile(np.concatenate(samples), share, weights=weights, method="inverted_cdf")
    )


def fit(recipe: mroi.Recipe, cases: list[Case]) -> tuple[float, float]:
    """The prior is the median background of new places; the threshold follows from it."""
    new = [case.new_places(mroi.get_recipe(recipe, background_prior=0.0)) for case in cases]
    prior = pooled_quantile([np.asarray(best.scores - best.confidence) for best in new], 0.5)
    new = [case.new_places(mroi.get_recipe(recipe, background_prior=prior)) for case in cases]
    confidences = [np.asarray(best.confidence) for best in new]
    return prior, pooled_quantile(confidences, 1 - _FALSE_ACCEPTS.value)


def report_indoor_loop(extractor: mroi.Extractor, recipe: mroi.Recipe) -> None:
    """A route that has no part in the fit: its first lap is the map."""
    folder = Path(common.DATA.value, "rtabmap_loop")
    frames = common.read_frames(folder / "images", extractor.recipe.image_size)
    codes = common.describe(extractor, frames)
    truth = np.asarray(Image.open(folder / "ground_truth.bmp").convert("L")) == 255
    loops = np.flatnonzero(truth.any(axis=1))
    best = Case("indoors", codes, codes).rank(recipe, np.arange(loops[0]), loops)
    right = truth[loops, best.place_ids]
    print(
        f"\nIndoor loop, first {loops[0]} frames as the map: of {len(loops)} revisits, "
        f"{(best.accepted & right).sum()} accepted and right, "
        f"{(best.accepted & ~right).sum()} accepted and wrong"
    )


def main() -> None:
    extractor = common.load(common.RECIPE.value)
    recipe, cases = extractor.recipe, load_cases(extractor)
    print(f"Shipped: background_prior {recipe.background_prior}, threshold {recipe.threshold}")
    prior, threshold = (float(f"{value:.2g}") for value in fit(recipe, cases))
    print(f"Fitted, and used below: background_prior {prior}, threshold {threshold}")
    recipe = mroi.get_recipe(recipe, background_prior=prior, threshold=threshold)
    sizes = (None, *SMALL_MAPS[::-1])
    runner.table(
        ["Map / queries", "Known: accepted and right", "New: accepted"]
        + [f"New, map of {size}" for size in sizes[1:]],
        (
            [case.name, f"{case.known_places_found(recipe):.1%}" if case.is_route else ""]
            + [f"{case.new_places(recipe, size).accepted.mean():.1%}" for size in sizes]
            for case in cases
        ),
    )
    report_indoor_loop(extractor, recipe)


if __name__ == "__main__":
    runner.run(main)
