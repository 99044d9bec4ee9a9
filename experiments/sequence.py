"""Errors of --sequence beside single images and SeqSLAM, and what it accepts.

python -m experiments.sequence [--recipe NAME]
"""

import contextlib
from collections.abc import Iterator

import numpy as np

import mroi_jax as mroi
from experiments import common, runner
from experiments.acceptance_cases import MARGIN
from experiments.traverses import Traverses, best_places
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


def main() -> None:
    codes, thumbnails = (Traverses(common.load(x)) for x in (common.RECIPE.value, "seqslam"))
    errors, accepting = [], []
    for mapped, seen in (*common.GARDENS_PAIRS, ("summer", "winter")):
        name, tolerance = f"{mapped} / {seen}", 1 if seen == "winter" else 2
        alone = np.asarray(
            best_places(codes.extractor.recipe, codes[mapped], codes[seen]).place_ids
        )
        for label, order in orders(len(alone)):
            found = [in_sequence(x, x[mapped], x[seen][order])[0] for x in (codes, thumbnails)]
            counts = [int((abs(x - order) > tolerance).sum()) for x in (*found, alone[order])]
            is_met = counts[0] <= min(counts[1] / 2, counts[2])
            errors.append([name, label, len(order), *counts, runner.verdict(is_met)])

        frames, half = np.arange(len(alone)), len(alone) // 2
        for label, order in (("Leaving", frames), ("Joining", frames[::-1])):
            best, accepted = in_sequence(codes, codes[mapped][:half], codes[seen][order])
            known = (accepted & (abs(best - order) <= 3))[order < half]
            new = accepted[order >= half - 1 + MARGIN]
            accepting.append([name, label, 100 * float(new.mean()), 100 * float(known.mean())])
    header = [
        "--sequence",
        "seqslam",
        "Single images",
        "Half of seqslam's, and no more than single",
    ]
    runner.table(["Map / queries", "Frames", "Queries", *header], errors, "Wrong best matches")
    header = ["Map / queries", "The route", "New accepted, %", "Known accepted and right, %"]
    runner.table(header, accepting, "With the first half as the map")


if __name__ == "__main__":
    runner.run(main)
