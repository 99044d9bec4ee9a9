"""The slowest frame of a live camera whose map grows with every frame.

python -m experiments.growth [--frames 10000]

The frames are mosaics of Gardens Point's codes, so that all differ. The network's time does not
depend on the map, so it is measured apart, and its median is added to every frame.
"""

import contextlib
import functools
import itertools
import time
from collections.abc import Callable

import jax
import numpy as np
from absl import flags

import mroi_jax as mroi
from experiments import common, runner
from experiments.synthetic import mosaics
from experiments.traverses import Traverses
from mroi_jax.extraction.describing import describe_image
from mroi_jax.mapfile.header import Header
from mroi_jax.mapfile.store import Store
from mroi_jax.search.confidence import FALSE_ACCEPTS
from mroi_jax.search.index import Index

_FRAMES = flags.DEFINE_integer("frames", 10_000, "How many follow the first, which compiles.")
_LOOP_FRAMES = flags.DEFINE_integer(
    "loop_frames", None, "Fewer of them for loops, which take longer."
)

_MOST_OVER_MEDIAN = 5


def milliseconds(step: Callable[[mroi.Features, str], object], frames: mroi.Features) -> np.ndarray:
    stamps = []
    for number in range(frames.images):
        step(frames[[number]], f"walk/{number}")
        stamps.append(time.perf_counter())
    return 1000 * np.diff(stamps)


def localize_and_add(index: Index, query: mroi.Features, name: str) -> None:
    index.answer(query, 1, FALSE_ACCEPTS)
    index.store.append([mroi.Place(name, b"")], query)


def main() -> None:
    extractor = common.load("default")
    frames = mosaics(extractor.recipe, Traverses(extractor)["day_right"], _FRAMES.value + 1)
    photos = itertools.cycle(common.image_paths(common.gardens("day_left")))
    calls = {
        "network": lambda: jax.block_until_ready(describe_image(extractor, next(photos), "rgb"))
    }
    network = common.time_in_turns(calls, turns=5, repeats=3)["network"].median
    with mroi.LoopDetector(extractor) as detector:
        walk = frames[: (_LOOP_FRAMES.value or _FRAMES.value) + 1]
        times = {"Loops": milliseconds(detector.add_features, walk)}
    with contextlib.closing(Store.temporary(Header.of(extractor))) as store:
        index = Index(store)
        index.expected_queries = np.inf
        times["Localize, then add"] = milliseconds(
            functools.partial(localize_and_add, index), frames
        )
    rows = []
    for name, each in times.items():
        median, worst = float(np.median(each)), float(each.max())
        ratio = (worst + network) / (median + network)
        verdict = runner.verdict(ratio < _MOST_OVER_MEDIAN)
        rows.append(
            [name, len(each), median, worst, int(each.argmax()) + 1, worst / median, ratio, verdict]
        )
    runner.table(
        [
            "Work",
            "Frames",
            "Median, ms",
            "Worst",
            "At frame",
            "Ratio",
            "With the network",
            "Under 5",
        ],
        rows,
        f"The network takes {network:.1f} ms",
    )


if __name__ == "__main__":
    runner.run(main, obeys=lambda: [common.DATA, common.WEIGHTS])
