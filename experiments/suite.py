"""Recall@1 of single images on every route that we have, for any recipe or for plain VLAD.

python -m experiments.suite [--recipe NAME | --recipe vlad] [--routes london,essex,...]
python -m experiments.suite [--recipe NAME | --recipe vlad] --map FOLDER --queries FOLDER ...

Learned heads are never scored on places that they were trained on: for London they are fitted again
for each geographic strip, on everything else.
"""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from absl import flags

import mroi_jax as mroi
from experiments import common, routes, runner
from experiments.common import LONDON_METRES, metres_between
from experiments.hard_cases import HEIGHT, WIDTH, turned
from experiments.heads import fit_from_scratch, london, training_inputs
from experiments.routes import as_frames
from experiments.vlad import Vlad
from mroi_jax.frames.frame import by_traverse
from mroi_jax.mapfile.header import Header
from mroi_jax.mapfile.store import Store
from mroi_jax.search.index import Index
from mroi_jax.sequences.localizer import answer_in_sequence
from mroi_jax.sources.listing import list_frames

_ROUTES = flags.DEFINE_list(
    "routes", "london,essex,gardens,zoom,panoramas,drone,nordland", "Which of them to run."
)
_FOLDS = flags.DEFINE_integer("folds", 4, "How many strips London is cut into, from west to east.")

_DRONE_METRES = 40
MARGIN_METRES = 100  # Frames this near to a strip are not trained on either.
_PHOTOS_A_PANORAMA = 4
_QUERIES_A_CALL = 8

Frames = Sequence[mroi.Frame]
Row = tuple[str, float]
# For a map, its queries and a number of rotations: the index of each query's best place.
Search = Callable[[Frames, Frames, int], np.ndarray]


def best_places(
    extractor: mroi.Extractor, mapped: Frames, queries: Frames, turns: int
) -> np.ndarray:
    indices = {frame.name: index for index, frame in enumerate(mapped)}
    with mroi.PlaceMap.temporary(extractor) as places:
        places.add(mapped)
        return np.array(
            [indices[best.place] for _, (best,) in places.query(queries, rotations=turns)]
        )


def by_order(search: Search, mapped: Frames, queries: Frames, tolerance: int) -> float:
    """Query i shows place i."""
    return _percent(abs(search(mapped, queries, 1) - np.arange(len(queries))) <= tolerance)


def essex(search: Search) -> Iterator[Row]:
    sides = (list_frames(Path(common.DATA.value, "essex_thumbnails", x)) for x in ("ref", "query"))
    yield "`essex_thumbnails`", by_order(search, next(sides), next(sides), tolerance=0)


def gardens(search: Search) -> Iterator[Row]:
    for mapped, seen in common.GARDENS_PAIRS:
        sides = [list_frames(common.gardens(name)) for name in (mapped, seen)]
        yield f"Gardens Point, {mapped} / {seen}", by_order(search, sides[0], sides[1], tolerance=2)


def zoom(search: Search) -> Iterator[Row]:
    zoomed = as_frames("zoom", map(turned(0, 1.4), _photos("day_left")))
    mapped = list_frames(common.gardens("day_right"))
    yield "day_left, zoomed 1.4 times", by_order(search, mapped, zoomed, tolerance=2)


def panoramas(search: Search) -> Iterator[Row]:
    """Photos from far apart stand for a place's four sides. Each query starts somewhere else."""

    def stitched(traverse: str) -> np.ndarray:
        return np.concatenate(np.split(_photos(traverse), _PHOTOS_A_PANORAMA), axis=2)

    mapped, random = as_frames("day", stitched("day_right")), np.random.RandomState(0)
    for name in ("day_left", "night_right"):
        rolled = (np.roll(x, random.randint(x.shape[1]), axis=1) for x in stitched(name))
        yield (
            f"Panoramas, day_right / {name}",
            by_order(search, mapped, as_frames(name, rolled), 2),
        )


def drone(search: Search) -> Iterator[Row]:
    mapped, seen = (
        list_frames(Path(common.DATA.value, "seneca_drone", x)) for x in ("ref", "query")
    )
    is_right = metres_between(seen, mapped) <= _DRONE_METRES
    upright = [cv2.imread(str(frame.path))[..., ::-1] for frame in seen]  # type: ignore[index]
    for turns, rotations in [(0, 1), (1, 1), *((turns, 4) for turns in range(4))]:
        best = search(mapped, as_frames("drone", (np.rot90(x, turns) for x in upright)), rotations)
        name = f"`seneca_drone`, turned {90 * turns}°, `--rotations {rotations}`"
        yield name, _percent(is_right[np.arange(len(seen)), best])


def nordland(search: Search) -> Iterator[Row]:
    summer, winter = (
        as_frames(x, np.load(Path(common.DATA.value, "nordland_64x32", f"{x}.npz"))["grey"])
        for x in ("summer", "winter")
    )
    yield "Nordland thumbnails", by_order(search, summer, winter, tolerance=1)


def london_by_search(search: Search) -> Iterator[Row]:
    mapped, queries = london("ref"), london("query")
    metres = metres_between(queries, mapped)[np.arange(len(queries)), search(mapped, queries, 1)]
    yield "`london_west`", _percent(metres <= LONDON_METRES)


def london_in_detail(extractor: mroi.Extractor) -> Iterator[Row]:
    """The whole map is searched for each strip's queries, alone and in sequence."""
    mapped, queries = london("ref"), london("query")
    is_right = metres_between(queries, mapped) <= LONDON_METRES
    found: dict[str, Any] = {"": [], ", in the shortlist": [], ", `--sequence`": []}
    for own, features, chosen in _folds(extractor, [*mapped, *queries], len(mapped)):
        with contextlib.closing(Store.temporary(Header.of(own))) as store:
            places = [mroi.Place(x.name, b"-", x.folder, x.number) for x in mapped]
            store.append(places, features[: len(mapped)])
            index, seen = Index(store), features[len(mapped) :]
            for rows in np.array_split(chosen, -(-len(chosen) // _QUERIES_A_CALL)):
                ranked = index.rank(seen[np.resize(rows, _QUERIES_A_CALL)], 1)
                hits = np.take_along_axis(
                    is_right[rows], np.asarray(ranked.place_ids)[: len(rows)], 1
                )
                found[""] += hits[:, 0].tolist()
                found[", in the shortlist"] += hits.any(axis=1).tolist()
            ids, row_of = ({x.name: n for n, x in enumerate(side)} for side in (mapped, queries))
            for run in by_traverse(queries):
                steps = [row_of[frame.name] for frame in run]
                if np.isin(steps, chosen).any():
                    answers = answer_in_sequence(index, (seen[[row]] for row in steps), 1, 0.01)
                    found[", `--sequence`"] += [
                        is_right[row, ids[best.place]]
                        for row, (best,) in zip(steps, answers, strict=True)
                        if row in chosen
                    ]
    return ((f"`london_west`{name}", _percent(hits)) for name, hits in found.items())


def _folds(
    extractor: mroi.Extractor, frames: Frames, mapped: int
) -> Iterator[tuple[mroi.Extractor, mroi.Features, np.ndarray]]:
    """An extractor, its features of all London, and the queries that it may be scored on."""
    if not isinstance(extractor.recipe.method, mroi.WeightedCells):
        yield extractor, common.describe_source(extractor, frames), np.arange(len(frames) - mapped)
        return
    inputs = training_inputs(extractor)
    east = np.array([getattr(frame.position, "easting", np.nan) for frame in inputs.frames])
    edges = np.quantile(east[mapped : len(frames)], np.linspace(0, 1, _FOLDS.value + 1))
    strips = np.digitize(east[mapped : len(frames)], edges[1:-1])
    for strip in range(_FOLDS.value):
        is_near = (east > edges[strip] - MARGIN_METRES) & (east < edges[strip + 1] + MARGIN_METRES)
        heads = fit_from_scratch(inputs.only(~is_near)).heads
        own = dataclasses.replace(extractor, parameters=extractor.parameters | heads)
        yield own, inputs.described(heads)[: len(frames)], np.flatnonzero(strips == strip)


def _photos(traverse: str) -> np.ndarray:
    return common.read_frames(common.gardens(traverse), (HEIGHT, WIDTH))


def _percent(hits: Any) -> float:
    return round(100 * float(np.mean(hits)), 1)


def own_routes() -> Iterator[Row]:
    """The pairs that --map and --queries name."""
    pairs = routes.pairs()
    if common.RECIPE.value == "vlad":
        search = Vlad(common.WEIGHTS.value).best_places
        for pair in pairs:
            verdicts, best = pair.verdicts(), search(pair.places, pair.queries, 1)
            yield pair.name, _percent(verdicts[np.arange(len(best)), best] == mroi.Verdict.RIGHT)
    else:
        extractor = common.load(common.RECIPE.value)
        yield from ((x.name, round(x.evaluate(extractor).recall_percent[1], 1)) for x in pairs)


def our_routes() -> Iterator[Row]:
    by_name: dict[str, Callable[[Search], Iterator[Row]]] = {
        x.__name__: x for x in (essex, gardens, zoom, panoramas, drone, nordland)
    }
    search: Search
    if common.RECIPE.value == "vlad":
        search, by_name["london"] = Vlad(common.WEIGHTS.value).best_places, london_by_search
    else:
        extractor = common.load(common.RECIPE.value)
        search = functools.partial(best_places, extractor)
        by_name["london"] = lambda _: london_in_detail(extractor)
    for name in set(_ROUTES.value) - set(by_name):
        raise mroi.MroiError(f"there is no route {name}; choose from {', '.join(by_name)}")
    for name in _ROUTES.value:
        yield from by_name[name](search)


def main() -> None:
    rows = own_routes() if routes.are_given() else our_routes()
    runner.table(["Route", "Recall@1, %"], rows, common.RECIPE.value)


def obeyed() -> runner.Flags:
    is_vlad = common.RECIPE.value == "vlad"
    weights = [common.WEIGHTS] if is_vlad else common.flags_for(common.RECIPE.value)
    return [common.RECIPE, *weights, *(routes.obeyed() if routes.are_given() else [common.DATA])]


def ignored() -> runner.Flags:
    if routes.are_given():
        return [_ROUTES, _FOLDS]
    name = common.RECIPE.value
    has_heads = name != "vlad" and isinstance(mroi.get_recipe(name).method, mroi.WeightedCells)
    return [] if has_heads and "london" in _ROUTES.value else [_FOLDS]


if __name__ == "__main__":
    flags.set_default(routes.TOLERANCE, 2)
    runner.run(main, obeys=obeyed, ignores=ignored)
