"""How many new and known places are accepted on each route, and the constants that they suggest.

python -m experiments.acceptance [--recipe NAME] [--settings JSON] [--routes NAME,...]
python -m experiments.acceptance [--recipe NAME] --map FOLDER --queries FOLDER ...

For a recipe with shipped constants, each route is also run with those fitted on the other routes.
A fit uses only queries that are not in their map.
"""

import dataclasses
import functools
import json
from collections.abc import Sequence

import jax
import numpy as np
from absl import flags

import mroi_jax as mroi
from experiments import common, routes, runner, traverses
from experiments.acceptance_cases import ROUTES, Case, of_pair
from experiments.traverses import Traverses, in_calls, padded_map
from mroi_jax.extraction.batching import joined
from mroi_jax.methods.method import Method
from mroi_jax.search.acceptance import Ranking, decide, order_by_score
from mroi_jax.search.chance import Chance, shipped_chance
from mroi_jax.search.confidence import FALSE_ACCEPTS
from mroi_jax.search.ranking import scored_shortlist
from mroi_jax.search.shortlist import Shortlist

_ROUTES = flags.DEFINE_list("routes", list(ROUTES), "Which of them to run.")
_SETTINGS = flags.DEFINE_string("settings", "{}", 'Changes to the recipe, such as {"bits": 64}.')

_FITTED_ON = ("gardens", "nordland", "indoors", "london")
_OWN_ROUTE = "yours"
_MOST_NEW = 0.015  # On any one route, so that the pooled share is near 1%.
_LEADS = np.arange(0.05, 2, 0.01)
_RATES = (0.1, 0.03, 0.01, 0.003, 0.001)
_ROWS_A_CALL = 256


@dataclasses.dataclass(frozen=True)
class Answers:
    """One kind of map, with a row for each query. `is_right` is for each of its candidates."""

    route: str
    name: str
    chance: Chance
    shortlist: Shortlist
    scores: np.ndarray
    is_featureless: np.ndarray
    is_new: np.ndarray
    is_known: np.ndarray
    is_right: np.ndarray

    def best(self, method: Method, chance: Chance | None, rate: float = FALSE_ACCEPTS) -> Ranking:
        """With other constants than the maps' own, if some are given."""
        count = len(self.scores)
        given = self.chance if chance is None else Chance(*(np.full(count, x) for x in chance))
        rows = (given, self.shortlist, self.scores, self.is_featureless)
        ranked = in_calls(functools.partial(_order_each, method), rows, _ROWS_A_CALL)
        return jax.tree.map(lambda field: field[:, 0], decide(ranked, rate))

    def percents(self, method: Method, chance: Chance | None = None) -> list[float | None]:
        """New places accepted, and known ones accepted and right."""
        accepted = np.asarray(self.best(method, chance).accepted)
        return [_percent(accepted[self.is_new]), _percent((accepted & self.found)[self.is_known])]

    @property
    def found(self) -> np.ndarray:
        return self.is_right[np.arange(len(self.scores)), self.scores.argmax(axis=1)]


@functools.partial(jax.jit, static_argnames="method")
def _order_each(method: Method, rows: tuple) -> object:
    def order(chance: Chance, *row: object) -> object:
        ranked = order_by_score(method, chance, *jax.tree.map(lambda x: x[None], row))
        return jax.tree.map(lambda field: field[0], ranked)

    return jax.vmap(order)(*rows)


def answer(recipe: mroi.Recipe, case: Case) -> list:
    places, count = padded_map(recipe, case.places), case.queries.images
    shortlist, scores = in_calls(functools.partial(_scored, recipe.method, places), case.queries)
    scores = np.where(shortlist.place_ids >= 0, scores, 0)
    is_right = np.take_along_axis(case.is_right, shortlist.place_ids, axis=1)
    chance = Chance(*(np.full(count, x) for x in places.chance))
    labels = (case.is_new, case.is_known, is_right)
    return [chance, shortlist, scores, case.queries.is_featureless, *labels]


_scored = jax.jit(scored_shortlist, static_argnames="method")


def gather(codes: Traverses) -> list[Answers]:
    pooled: dict[tuple[str, str], list[list]] = {}
    cases = (
        ((_OWN_ROUTE, case) for pair in routes.pairs() for case in of_pair(pair, codes))
        if routes.are_given()
        else ((route, case) for route in _ROUTES.value for case in ROUTES[route](codes))
    )
    for route, case in cases:
        pooled.setdefault((route, case.name), []).append(answer(codes.extractor.recipe, case))
    return [Answers(*key, *joined(parts)) for key, parts in pooled.items()]


def fit(method: Method, kinds: Sequence[Answers]) -> Chance:
    """The lowest constants at which no route lets too many new places through."""
    by_route = [[x for x in kinds if x.route == route] for route in {x.route for x in kinds}]
    best_scores = [np.hstack([x.scores[x.is_new].max(axis=1) for x in route]) for route in by_route]
    score = np.float32(max(np.quantile(scores, 1 - FALSE_ACCEPTS) for scores in best_scores))
    leads = map(np.float32, _LEADS)
    return next(
        chance
        for chance in (Chance(lead, score) for lead in leads)
        if all(share_of_new(method, route, chance) <= _MOST_NEW for route in by_route)
    )


def share_of_new(
    method: Method, kinds: Sequence[Answers], chance: Chance | None, rate: float = FALSE_ACCEPTS
) -> float:
    return float(np.hstack([x.best(method, chance, rate).accepted[x.is_new] for x in kinds]).mean())


def _percent(hits: np.ndarray) -> float | None:
    return round(100 * float(hits.mean()), 1) if len(hits) else None


def main() -> None:
    codes = Traverses(common.load(common.RECIPE.value, **json.loads(_SETTINGS.value)))
    recipe, kinds = codes.extractor.recipe, gather(codes)
    pooled_over = (_OWN_ROUTE,) if routes.are_given() else _FITTED_ON
    method, usual = recipe.method, [x for x in kinds if x.route in pooled_over]
    header = ["New accepted, %", "Known accepted and right, %"]
    rows = [
        [x.route, x.name, int(x.is_new.sum()), _percent(x.found[x.is_known]), *x.percents(method)]
        for x in kinds
    ]
    if (shipped := shipped_chance(recipe)) and not routes.are_given():
        runner.say(f"Shipped: {shipped}\n\nFitted here: {fit(method, usual)}")
        without = functools.cache(lambda route: fit(method, [x for x in usual if x.route != route]))
        header += [f"{name}, fitted on the others" for name in header]
        rows = [
            row + x.percents(method, without(x.route)) for row, x in zip(rows, kinds, strict=True)
        ]
    runner.table(["Route", "Map / queries", "New queries", "Recall@1", *header], rows)
    shares = [(rate, share_of_new(method, usual, None, rate)) for rate in _RATES]
    runner.table(["--false_accepts", f"Accepted, pooled over {', '.join(pooled_over)}"], shares)


def obeyed() -> runner.Flags:
    if routes.are_given():
        return [*routes.obeyed(), *common.recipe_flags()]
    by_route = {
        "nordland": traverses.NORDLAND_FLAGS,
        "london": [traverses.LONDON_STEP],
        "scenes": [traverses.SCENES_STEP],
    }
    of_routes = [flag for route in _ROUTES.value for flag in by_route.get(route, ())]
    return [common.DATA, *common.recipe_flags(), *of_routes]


if __name__ == "__main__":
    runner.run(main, obeys=obeyed, ignores=lambda: [_ROUTES] * routes.are_given())
