"""What `mroi adapt --from_scratch` on the western half of London gains on the eastern half.

python -m experiments.adapting [--recipe NAME]
"""

import dataclasses
import functools
import tempfile
import time
from pathlib import Path

import numpy as np

import mroi_jax as mroi
from experiments import common, runner
from experiments.common import LONDON_METRES, metres_between
from experiments.heads import london
from experiments.suite import MARGIN_METRES, best_places
from mroi_jax.methods.weighted_cells import seeded_heads


def easting(frame: mroi.Frame) -> float:
    assert isinstance(frame.position, mroi.Utm)
    return frame.position.easting


def main() -> None:
    mapped, queries = london("ref"), london("query")
    middle = np.median(list(map(easting, queries)))
    west = [x for x in (*mapped, *queries) if easting(x) < middle - MARGIN_METRES]
    start = time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        adapt = functools.partial(mroi.adapt_extractor, weights=common.WEIGHTS.value)
        adapted = adapt(Path(folder, "heads"), west, common.RECIPE.value, from_scratch=True)
    runner.say(f"{adapted}, from {len(west):,} frames in {time.perf_counter() - start:.0f} s")

    queries = [x for x in queries if easting(x) >= middle]
    mapped = [x for x in mapped if easting(x) >= middle - LONDON_METRES]
    is_right = metres_between(queries, mapped) <= LONDON_METRES
    learned = adapted.extractor
    seeded = seeded_heads(len(learned.parameters["heads"]), learned.recipe.method.seed)
    before = dataclasses.replace(learned, parameters=learned.parameters | seeded)
    rows = []
    for name, extractor in (("Seeded", before), ("Adapted", learned)):
        best = best_places(extractor, mapped, queries, 1)
        rows.append([name, 100 * is_right[np.arange(len(queries)), best].mean()])
    runner.table(["Heads", "Recall@1 in the east, %"], rows)


if __name__ == "__main__":
    runner.run(main, obeys=lambda: [common.DATA, common.WEIGHTS, common.RECIPE])
