"""A million places: the cost of a query and of opening, memory, and agreement with exact search.

python -m experiments.scale [--map FILE]

The map is synthetic: mosaics of two real places each, so a query has hundreds of near misses.
It takes 8 GB, in a temporary folder unless `--map` names a file to keep and use again.
"""

import contextlib
import functools
import itertools
import tempfile
from pathlib import Path

import jax
import numpy as np
from absl import flags

import mroi_jax as mroi
from experiments import common, runner
from experiments.sweep import measuring
from experiments.synthetic import SIDE, open_synthetic_map
from experiments.traverses import NORDLAND_FLAGS, SCENES_STEP, Traverses
from mroi_jax.extraction.batching import joined
from mroi_jax.kernels.halves import CodeIndex
from mroi_jax.mapfile.store import Store
from mroi_jax.search.areas import Area, Points
from mroi_jax.search.chance import UNKNOWN
from mroi_jax.search.confidence import FALSE_ACCEPTS
from mroi_jax.search.index import Index
from mroi_jax.search.ranking import rank_candidates
from mroi_jax.search.shortlist import shortlist_by_code, shortlist_length
from mroi_jax.search.table import load_codes

_PLACES = flags.DEFINE_integer("places", 1_000_000, "The size of the large map.")
_MAP = flags.DEFINE_string("map", None, "Where to keep the large map.")
_PARTS = flags.DEFINE_list("parts", "agreement,times,areas,memory", "What to measure.")

SMALL_MAP = 1000
POOR_WORDS = 16
_QUERIES_A_CALL = 8
_RADII = (100, 1000, 1900, 5000)  # Metres.


def best_places(
    store: Store, index: CodeIndex, queries: mroi.Features, whole: np.ndarray, words: int
) -> np.ndarray:
    """Through an index of the first `words` of each global code. Scores read the `whole` codes."""
    recipe, best = store.header.recipe, []
    is_cut = words < store.method.global_words  # Then the code has one part, as that of `Cells`.
    method = mroi.Cells(shortlist=recipe.shortlist) if is_cut else store.method
    for start in range(0, queries.images, _QUERIES_A_CALL):
        some = queries[start : start + _QUERIES_A_CALL]
        codes, length = np.asarray(some.global_code), shortlist_length(method)
        shortlist = shortlist_by_code(method, index, codes[:, :words], length)
        place_ids = np.asarray(shortlist.place_ids)
        differences = np.bitwise_count(whole[place_ids] ^ codes[:, None])
        distances = differences[..., : store.method.code_parts[0]].sum(axis=-1, dtype=np.float32)
        shortlist, candidates = shortlist._replace(closeness=-distances), store.landmarks(place_ids)
        best.append(rank_candidates(recipe, UNKNOWN, some, candidates, shortlist).place_ids[:, 0])
    return np.concatenate(best)


def agreement(store: Store, queries: mroi.Features) -> tuple[float, float]:
    """How often the map's own index, and a poor one, lead to the exact search's best place."""
    place_ids, words = np.arange(store.count()), store.method.global_words
    exact = load_codes(store, place_ids, exact=True)
    poor = mroi.HammingIndex(exact.codes[:, :POOR_WORDS], exact.count)
    whole = np.asarray(exact.codes)
    expected = best_places(store, exact, queries, whole, words)
    by_ours = best_places(store, load_codes(store, place_ids), queries, whole, words)
    by_poor = best_places(store, poor, queries, whole, POOR_WORDS)
    return float(np.mean(by_ours == expected)), float(np.mean(by_poor == expected))


def report_agreement(store: Store, codes: Traverses) -> None:
    shares = {name: agreement(store, codes[name]) for name in ("day_left", "night_right", "winter")}
    runner.table(
        ["Queries", "Count", "Our index, %", "Target 99", f"{32 * POOR_WORDS} bits only, %"],
        (
            [name, codes[name].images, 100 * ours, runner.verdict(ours >= 0.99), 100 * poor]
            for name, (ours, poor) in shares.items()
        ),
        "The same best place as with exact search",
    )


def report_times(large: Store, small: Store, extractor: mroi.Extractor, flat: Path) -> None:
    def load() -> object:
        with contextlib.closing(Store(large.path)) as store:
            return jax.block_until_ready(load_codes(store, store.place_ids(0, store.count())))

    large.global_codes(np.arange(large.count()), large.count()).tofile(flat)
    calls = {"Opening the map and loading its codes": load}
    calls["Reading them from a flat file"] = functools.partial(np.fromfile, flat, np.uint32)
    _compare(common.time_in_turns(calls, turns=7), most=3)

    photos = itertools.cycle(common.image_paths(common.gardens("night_right")))
    calls = {
        f"JPEG to answer among {store.count():,}": functools.partial(
            lambda places: places.localize(next(photos)), mroi.PlaceMap(store, extractor)
        )
        for store in (large, small)
    }
    _compare(common.time_in_turns(calls, turns=7, repeats=15), most=2)


def report_areas(large: Store, queries: mroi.Features) -> None:
    """Times the search alone, since the network's share would hide the difference."""
    index, rows = Index(large), itertools.cycle(range(queries.images))

    def search(area: Area | None) -> object:
        return index.answer(queries[[next(rows)]], 1, FALSE_ACCEPTS, area=area)

    areas = {f"Within {x:,} m": Area(mroi.Local(SIDE / 2, SIDE / 2), x) for x in _RADII}
    calls = {name: functools.partial(search, x) for name, x in {**areas, "All": None}.items()}
    times = common.time_in_turns(calls, turns=5, repeats=5)
    places = [*(len(Points(large).inside(x)) for x in areas.values()), large.count()]
    runner.table(
        ["Search", "ms", "Places"], [(*x, n) for x, n in zip(times.items(), places, strict=True)]
    )
    first, *_, whole = (time.median for time in times.values())
    runner.say(f"The smallest area is no slower than all: {runner.verdict(first <= whole)}")


def _compare(times: dict[str, common.Timing], most: float) -> None:
    runner.table(["Work", "ms"], times.items())
    ours, base = (time.median for time in times.values())
    runner.say(f"{ours / base:.2f} times; at most {most}: {runner.verdict(ours <= most * base)}")


def report_memory(path: Path) -> None:
    peak = measuring.command(lambda: ["query", path, common.gardens("night_right")]).megabytes
    runner.say(f"`mroi query` peaks at {peak:,.0f} MB; under 2,000: {runner.verdict(peak < 2000)}")


def main() -> None:
    extractor = common.load("default")
    codes = Traverses(extractor)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(_MAP.value or Path(folder, "large.mroi"))
        if not path.exists():
            real = joined([codes[name] for name in ("day_right", "scenes", "summer")])
            open_synthetic_map(path, extractor, real, _PLACES.value, as_mosaics=True).close()
        with contextlib.closing(Store(path)) as large:
            if "agreement" in _PARTS.value:
                report_agreement(large, codes)
            if "areas" in _PARTS.value:
                report_areas(large, codes["night_right"])
            if "times" in _PARTS.value:
                made = (Path(folder, "small.mroi"), extractor, codes["day_right"], SMALL_MAP)
                with contextlib.closing(open_synthetic_map(*made, as_mosaics=True)) as small:
                    report_times(large, small, extractor, Path(folder, "codes"))
        if "memory" in _PARTS.value:
            report_memory(path)


if __name__ == "__main__":
    runner.run(main, obeys=lambda: [common.DATA, common.WEIGHTS, SCENES_STEP, *NORDLAND_FLAGS])
