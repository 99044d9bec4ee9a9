"""Maps with known and new queries: large and small, and with places that repeat."""

import dataclasses
from collections.abc import Iterator

import numpy as np

import mroi_jax as mroi
from experiments import common
from experiments.traverses import DENSE_VIEWS, Traverses
from mroi_jax.extraction.batching import joined

MARGIN = 8  # A query this many frames from every mapped one is a new place.
SMALL_MAPS = (3, 10, 30)

_DRAWS = 10
_QUERIES_A_DRAW = 16
_MOST_QUERIES = 700
_INDOOR_LAP = 40


@dataclasses.dataclass(frozen=True)
class Case:
    """One map and its queries, each with its frame number. Cases of one name are pooled."""

    route: str
    name: str
    places: mroi.Features
    place_frames: np.ndarray
    queries: mroi.Features
    query_frames: np.ndarray

    @property
    def gaps(self) -> np.ndarray:
        """From each query to the nearest mapped frame."""
        return abs(self.query_frames[:, None] - np.unique(self.place_frames)[None]).min(axis=1)


def cases(codes: Traverses) -> Iterator[Case]:
    same_light = [(name, name) for name in ("day_right", "night_right")]
    for mapped, seen in (*common.GARDENS_PAIRS, *same_light):
        yield from _halves("Gardens Point", mapped, seen, codes)
    if codes.extractor.recipe.shortlist:  # A linear search has no codes to tell repeats by.
        yield from _repeats(codes)
    for seen in ("winter", "summer"):
        yield from _halves("Nordland", "summer", seen, codes)
    yield from _halves("Scenes", "scenes", "scenes", codes)
    half, elsewhere = np.arange(100), np.full(codes["scenes"].images, -MARGIN)
    yield Case(
        "Scenes", "day_right / scenes", codes["day_right"][half], half, codes["scenes"], elsewhere
    )
    for start in range(0, _INDOOR_LAP, 4):  # The walk goes twice round.
        mapped_lap, seen_lap = start + np.arange(14), start + np.r_[:14, 21:33]
        indoors = codes["indoors"]
        places, queries = (
            indoors[mapped_lap % _INDOOR_LAP],
            indoors[seen_lap % _INDOOR_LAP + _INDOOR_LAP],
        )
        yield Case("Indoors", "14 frames / second lap", places, mapped_lap, queries, seen_lap)


def _halves(route: str, mapped: str, seen: str, codes: Traverses) -> Iterator[Case]:
    """Each half in turn, then small maps from it: scattered frames, and runs of frames."""
    random, frames = np.random.RandomState(0), np.arange(codes[mapped].images)

    def case(suffix: str, kept: np.ndarray, asked: np.ndarray) -> Case:
        asked = np.setdiff1d(asked, kept) if mapped == seen else asked
        name = f"{mapped} / {seen}{suffix}"
        return Case(route, name, codes[mapped][kept], kept, codes[seen][asked], asked)

    for half in np.array_split(frames, 2):
        if codes.extractor.recipe.method.ranks_sequences:  # It needs whole runs on both sides.
            yield case("", half, frames)
            continue
        yield case("", half, frames[:: -(-len(frames) // _MOST_QUERIES)])
        far = frames[(frames <= half[0] - MARGIN) | (frames >= half[-1] + MARGIN)]
        for size in SMALL_MAPS:
            for draw in range(_DRAWS):
                kept = random.choice(half[:-size]) + np.arange(size)
                kept = random.choice(half, size, replace=False) if draw % 2 else kept
                known = random.choice(kept, 3, replace=False)
                yield case(
                    f", {size} places", kept, np.r_[random.choice(far, _QUERIES_A_DRAW - 3), known]
                )


def _repeats(codes: Traverses) -> Iterator[Case]:
    half, dense = np.arange(100), np.arange(100).repeat(DENSE_VIEWS)
    stop = np.tile(np.arange(50 * DENSE_VIEWS, 51 * DENSE_VIEWS), 25)
    day_right, day_left = codes["day_right"][half], codes["day_left"][half]
    maps = {
        "a stop of 200 frames": ([day_right, codes["dense"][stop]], [half, dense[stop]]),
        "a dense video": ([codes["dense"]], [dense]),
        "a dense video and two walks": ([codes["dense"], day_right, day_left], [dense, half, half]),
    }
    for name, (parts, frames) in maps.items():
        night = codes["night_right"], np.arange(200)
        yield Case("Gardens Point", f"{name} / night", joined(parts), np.hstack(frames), *night)
