"""Errors of --sequence beside single images and SeqSLAM, and what it accepts.

python -m experiments.sequence [--recipe NAME] [--map FOLDER --queries FOLDER ...]

Your own routes get only the table of errors.
"""

import contextlib
from collections.abc import Iterator, Sequence

import numpy as np
from absl import flags

import mroi_jax as mroi
from experiments import common, routes, runner
from experiments.acceptance_cases import MARGIN
from experiments.traverses import NORDLAND_FLAGS, Traverses, best_places
from mroi_jax.mapfile.header import Header
from mroi_jax.mapfile.store import Store
from mroi_jax.search.confidence import FALSE_ACCEPTS
from mroi_jax.search.index import Index
from mroi_jax.sequences.localizer import answer_in_sequence


def orders(frames: int) -> Iterator[tuple[str, np.ndarray]]:
    random, plain = np.random.RandomState(1), np.arange(frames)
    yield "As recorded", plain
    yield "A third dropped", plain[random.rand(frames) > 1 / 3]
    yield "Each 1 to 3 times", plain.repeat(random.randint(1, 4, frames))
    yield "Reversed", plain[::-1]
    quarter = frames // 4
    stop, back = [quarter] * 15, plain[quarter : quarter // 2 : -1]
    yield "Stop, turn, jump, run", np.r_[plain[:quarter], stop, back, plain[2 * quarter :: 2]]


def in_sequence(
    codes: Traverses, places: mroi.Features, queries: mroi.Features
) -> tuple[np.ndarray, np.ndarray]:
    """The frame of each query's best place, and whether it is accepted."""
    with contextlib.closing(Store.temporary(Header.of(codes.extractor))) as store:
        store.append([mroi.Place(f"walk/{x}", b"-") for x in range(places.images)], places)
        frames = (queries[[row]] for row in range(queries.images))
        answers = answer_in_sequence(Index(store), frames, 1, FALSE_ACCEPTS)
        best = [match for (match,) in answers]
    return np.array([int(x.place[5:]) for x in best]), np.array([x.accepted for x in best])


def error_rows(
    name: str, sides: Sequence[tuple[Traverses, mroi.Features, mroi.Features]], is_wrong: np.ndarray
) -> Iterator[list[object]]:
    """`sides` has the features of the map and the queries: the recipe's, and then SeqSLAM's."""
    codes, places, queries = sides[0]
    alone = np.asarray(best_places(codes.extractor.recipe, places, queries).place_ids)
    for label, order in orders(len(alone)):
        found = [in_sequence(x, mapped, seen[order])[0] for x, mapped, seen in sides]
        counts = [int(is_wrong[order, x].sum()) for x in (*found, alone[order])]
        is_met = counts[0] <= min(counts[1] / 2, counts[2])
        yield [name, label, len(order), *counts, runner.verdict(is_met)]


def accepting_rows(codes: Traverses, mapped: str, seen: str) -> Iterator[list[object]]:
    frames, half = np.arange(codes[seen].images), codes[seen].images // 2
    for label, order in (("Leaving", frames), ("Joining", frames[::-1])):
        best, accepted = in_sequence(codes, codes[mapped][:half], codes[seen][order])
        known = (accepted & (abs(best - order) <= 3))[order < half]
        new = accepted[order >= half - 1 + MARGIN]
        yield [f"{mapped} / {seen}", label, 100 * float(new.mean()), 100 * float(known.mean())]


def main() -> None:
    pairs = routes.pairs() if routes.are_given() else []
    both = [Traverses(common.load(x)) for x in (common.RECIPE.value, "seqslam")]
    errors: list[list[object]] = []
    accepting: list[list[object]] = []
    for pair in pairs:
        is_wrong, describe = pair.verdicts() == mroi.Verdict.WRONG, common.describe_source
        sides = [
            (x, describe(x.extractor, pair.places), describe(x.extractor, pair.queries))
            for x in both
        ]
        errors += error_rows(pair.name, sides, is_wrong)
    for mapped, seen in () if pairs else (*common.GARDENS_PAIRS, ("summer", "winter")):
        frames = np.arange(both[0][seen].images)
        is_wrong = abs(frames[:, None] - frames) > (1 if seen == "winter" else 2)
        errors += error_rows(
            f"{mapped} / {seen}", [(x, x[mapped], x[seen]) for x in both], is_wrong
        )
        accepting += accepting_rows(both[0], mapped, seen)
    header = [
        "--sequence",
        "seqslam",
        "Single images",
        "Half of seqslam's, and no more than single",
    ]
    runner.table(["Map / queries", "Frames", "Queries", *header], errors, "Wrong best matches")
    if accepting:
        header = ["Map / queries", "The route", "New accepted, %", "Known accepted and right, %"]
        runner.table(header, accepting, "With the first half as the map")


def obeyed() -> runner.Flags:
    of_routes = routes.obeyed() if routes.are_given() else [common.DATA, *NORDLAND_FLAGS]
    return [*common.recipe_flags(), *of_routes]


if __name__ == "__main__":
    flags.set_default(routes.TOLERANCE, 2)
    runner.run(main, obeys=obeyed)
