"""What a rough position is worth: `within` on London, with noise on each query's position.

python -m experiments.areas [--noise 30] [--within 100]

A query's place is new if its position is given as that of a place over 500 m away.
"""

import contextlib

import numpy as np
from absl import flags

import mroi_jax as mroi
from experiments import common, runner
from experiments.traverses import LONDON_STEP, Traverses, frames_of
from mroi_jax.mapfile.header import Header
from mroi_jax.mapfile.store import Store
from mroi_jax.search.areas import Area
from mroi_jax.search.confidence import FALSE_ACCEPTS
from mroi_jax.search.index import Index

_NOISE = flags.DEFINE_float("noise", 30, "Its standard deviation along each axis, in metres.")
_WITHIN = flags.DEFINE_list("within", "100", "The distances to try, in metres.")

_RIGHT, _FAR = 25, 500  # Metres.


def _points(frames: list[mroi.Frame]) -> np.ndarray:
    return np.array([frame.position[:2] for frame in frames if frame.position])


def best_matches(
    index: Index, queries: mroi.Features, centres: np.ndarray, metres: float | None
) -> tuple[np.ndarray, np.ndarray]:
    """Each query's best place, or -1, and whether it is accepted."""
    found = []
    for row, centre in enumerate(centres.tolist()):
        area = None if metres is None else Area(mroi.Local(*centre), metres)
        (matches,) = index.answer(queries[[row]], 1, FALSE_ACCEPTS, area=area)
        found.append((int(matches[0].place), matches[0].accepted) if matches else (-1, False))
    place_ids, accepted = map(np.array, zip(*found, strict=True))
    return place_ids, accepted


def main() -> None:
    codes, random = Traverses(common.load("default")), np.random.default_rng(0)
    mapped, asked = (_points(frames_of(x)) for x in ("london's west", "london queries"))
    distances = np.linalg.norm(asked[:, None] - mapped[None], axis=-1)
    is_known = distances.min(axis=1) <= _RIGHT
    queries, distances = codes["london queries"][is_known], distances[is_known]
    noise = random.normal(0, _NOISE.value, (queries.images, 2))
    elsewhere = mapped[[random.choice(np.flatnonzero(row > _FAR)) for row in distances]]
    rows = []
    with contextlib.closing(Store.temporary(Header.of(codes.extractor))) as store:
        places = [mroi.Place(str(n), b"", position=mroi.Local(*x)) for n, x in enumerate(mapped)]
        store.append(places, codes["london's west"])
        index = Index(store)
        for metres in (None, *map(float, _WITHIN.value)):
            best, accepted = best_matches(index, queries, asked[is_known] + noise, metres)
            is_right = (best >= 0) & (distances[np.arange(len(best)), best] <= _RIGHT)
            new = best_matches(index, queries, elsewhere + noise, metres)[1] if metres else np.nan
            shares = (is_right, is_right & accepted, accepted & ~is_right, new)
            rows.append([metres or "All", *(100 * float(np.mean(x)) for x in shares)])
    runner.table(
        ["Within, m", "Recall@1", "Right and accepted", "Wrong and accepted", "New and accepted"],
        rows,
        f"Percent of {queries.images} queries among {len(mapped)} places",
    )


if __name__ == "__main__":
    runner.run(main, obeys=lambda: [common.DATA, common.WEIGHTS, LONDON_STEP])
