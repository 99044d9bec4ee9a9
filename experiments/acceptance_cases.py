"""Maps with known and new queries: large and small, with repeats, twins and things on the lens."""

import dataclasses
from collections.abc import Callable, Iterator

import numpy as np

import mroi_jax as mroi
from experiments.common import GARDENS_PAIRS, LONDON_METRES, describe_source, metres_between
from experiments.overlays import OVERLAYS
from experiments.routes import Pair
from experiments.traverses import DENSE_FRAMES, DENSE_VIEWS, Traverses, frames_of
from mroi_jax.extraction.batching import joined

MARGIN = 8  # A query this many frames from every mapped one is a new place.
TOLERANCE = 3

_SMALL_MAPS = (3, 10, 30)
_DRAWS = 4
_QUERIES_A_DRAW = 16
_INDOOR_LAP = 40
_NEW_METRES = 300


@dataclasses.dataclass(frozen=True)
class Case:
    """One map and its queries. Cases of one name are pooled. `is_right` is by query and place."""

    name: str
    places: mroi.Features
    queries: mroi.Features
    is_new: np.ndarray
    is_known: np.ndarray
    is_right: np.ndarray


def by_gaps(name: str, places: mroi.Features, queries: mroi.Features, gaps: np.ndarray) -> Case:
    """`gaps` are the frames from each query to each place."""
    nearest = abs(gaps).min(axis=1)
    return Case(name, places, queries, nearest >= MARGIN, nearest == 0, abs(gaps) <= TOLERANCE)


def all_new(name: str, places: mroi.Features, queries: mroi.Features) -> Case:
    return by_gaps(name, places, queries, np.full((queries.images, places.images), MARGIN))


def gardens(codes: Traverses) -> Iterator[Case]:
    same_light = [(name, name) for name in ("day_right", "night_right")]
    for mapped, seen in (*GARDENS_PAIRS, *same_light):
        yield from _halves(mapped, seen, codes)


def nordland(codes: Traverses) -> Iterator[Case]:
    for seen in ("winter", "summer"):
        yield from _halves("summer", seen, codes)


def indoors(codes: Traverses) -> Iterator[Case]:
    walk, frames = codes["indoors"], np.arange(_INDOOR_LAP)
    for start in frames[::4]:  # The walk goes twice round.
        mapped, seen = start + np.arange(14), start + np.r_[:14, 21:33]
        sides = walk[mapped % _INDOOR_LAP], walk[seen % _INDOOR_LAP + _INDOOR_LAP]
        yield by_gaps("14 frames / second lap", *sides, seen[:, None] - mapped)


def london(codes: Traverses) -> Iterator[Case]:
    metres = metres_between(frames_of("london queries"), frames_of("london's west"))
    nearest, sides = metres.min(axis=1), (codes["london's west"], codes["london queries"])
    labels = nearest >= _NEW_METRES, nearest <= LONDON_METRES, metres <= LONDON_METRES
    yield Case("the western half / queries", *sides, *labels)


def scenes(codes: Traverses) -> Iterator[Case]:
    """They are labelled by class and not by place, so two of them may well show the same one."""
    yield all_new("scenes / scenes", codes["scenes"][::2], codes["scenes"][1::2])
    yield all_new("day_right / scenes", codes["day_right"][:100], codes["scenes"])


def small(codes: Traverses) -> Iterator[Case]:
    """Scattered frames, and runs of frames."""
    random, half = np.random.RandomState(0), np.arange(100)
    for size in _SMALL_MAPS:
        for seen in ("day_left", "night_right"):
            for draw in range(_DRAWS):
                kept = random.choice(half[:-size]) + np.arange(size)
                kept = np.sort(random.choice(half, size, replace=False)) if draw % 2 else kept
                new = random.choice(np.arange(100 + MARGIN, 200), _QUERIES_A_DRAW - 3)
                asked = np.r_[new, random.choice(kept, 3, replace=False)]
                sides = codes["day_right"][kept], codes[seen][asked]
                yield by_gaps(f"{size} places of day_right", *sides, asked[:, None] - kept)


def repeats(codes: Traverses) -> Iterator[Case]:
    half, dense = np.arange(100), np.arange(DENSE_FRAMES).repeat(DENSE_VIEWS)
    stop = np.tile(np.flatnonzero(dense == DENSE_FRAMES // 2), 200 // DENSE_VIEWS)
    day_right, day_left = codes["day_right"][half], codes["day_left"][half]
    maps = {
        "two walks": ([day_right, day_left], [half, half]),
        "a stop of 200 frames": ([day_right, codes["dense"][stop]], [half, dense[stop]]),
        "a dense video": ([codes["dense"]], [dense]),
        "a dense video and two walks": ([codes["dense"], day_right, day_left], [dense, half, half]),
    }
    for name, (parts, frames) in maps.items():
        gaps = np.arange(200)[:, None] - np.hstack(frames)
        yield by_gaps(f"{name} / night_right", joined(parts), codes["night_right"], gaps)


def tower(codes: Traverses) -> Iterator[Case]:
    names = [frame.name for frame in frames_of("tower")]
    is_mapped = np.array([any(f"floor{n}" in name for n in (3, 5, 7)) for name in names])
    floors, day = codes["tower"][is_mapped], codes["day_right"][:100]
    yield all_new("floors 3, 5 and 7 / the others", floors, codes["tower"][~is_mapped])
    gaps = np.arange(200)[:, None] - np.r_[:100, [-MARGIN] * floors.images]
    yield by_gaps(
        "day_right and those floors / night_right",
        joined([day, floors]),
        codes["night_right"],
        gaps,
    )


def road(codes: Traverses) -> Iterator[Case]:
    """The clip has 25 frames a second."""
    mapped, frames = np.arange(0, 75, 5), np.arange(codes["dash camera"].images)
    seen = np.setdiff1d(frames, mapped)
    sides = codes["dash camera"][mapped], codes["dash camera"][seen]
    is_right = abs(seen[:, None] - mapped) <= 5
    yield Case("the first 3 s / the rest", *sides, seen >= 150, seen < 75, is_right)


def overlays(codes: Traverses) -> Iterator[Case]:
    """Every query has the overlay, and so do some of the places. All are every second frame."""
    clean, places = codes["day_right"][:100:2], np.arange(50)
    gaps = 2 * (np.arange(100)[:, None] - places)
    yield by_gaps("none", clean, codes["day_left"][::2], gaps)
    for name in OVERLAYS:
        both = joined([clean, codes[f"day_right+{name}"]])
        for share, has_it in {
            "one": places == 20,
            "a quarter": places % 4 == 0,
            "all": True,
        }.items():
            mapped = both[places + len(places) * has_it]
            yield by_gaps(f"{name}, on {share}", mapped, codes[f"day_left+{name}"], gaps)


def inputs(codes: Traverses) -> Iterator[Case]:
    for name in ("dashboard", "fisheye_circle"):
        yield all_new(name, codes[f"inputs/{name}/map"], codes[f"inputs/{name}/new"])
    places = joined([codes["day_right"], codes["inputs/featureless/map"]])
    yield all_new("featureless", places, codes["inputs/featureless/new"])


def of_pair(pair: Pair, codes: Traverses) -> Iterator[Case]:
    """Each half of the map in turn. A query is new if its right places lie well outside it."""
    places, queries = (describe_source(codes.extractor, x) for x in (pair.places, pair.queries))
    is_right, frames = pair.verdicts() == mroi.Verdict.RIGHT, np.arange(places.images)
    for half in np.array_split(frames, 2):
        is_near = abs(frames - frames.clip(half[0], half[-1])) < MARGIN - TOLERANCE
        is_new, is_known = ~is_right[:, is_near].any(axis=1), is_right[:, half].any(axis=1)
        yield Case(pair.name, places[half], queries, is_new, is_known, is_right[:, half])


def _halves(mapped: str, seen: str, codes: Traverses) -> Iterator[Case]:
    frames = np.arange(codes[mapped].images)
    for half in np.array_split(frames, 2):
        asked = np.setdiff1d(frames, half) if mapped == seen else frames
        sides = codes[mapped][half], codes[seen][asked]
        yield by_gaps(f"{mapped} / {seen}", *sides, asked[:, None] - half)


ROUTES: dict[str, Callable[[Traverses], Iterator[Case]]] = {
    route.__name__: route
    for route in (
        gardens,
        nordland,
        indoors,
        london,
        scenes,
        small,
        repeats,
        tower,
        road,
        overlays,
        inputs,
    )
}
