"""Descriptors from another model: their recall beside exact search, and their speed beside faiss.

    python -m experiments.descriptors [--map_descriptors MAP.npy --query_descriptors QUERIES.npy]

Without files it makes VLADs of 8,448 values over DINOv2-small. The large map holds the real places
and made-up ones, each pieced together from the descriptors of different real places.
"""

import dataclasses
import functools
import itertools
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from absl import flags

import mroi_jax as mroi
from experiments import common, runner
from experiments.heads import london
from experiments.vlad import Vlad
from mroi_jax.sources.descriptor_rows import with_descriptors

_FILES = [
    flags.DEFINE_string(f"{side}_descriptors", None, f"Of london_west/{folder}, in any format.")
    for side, folder in (("map", "ref"), ("query", "query"))
]
_BITS = flags.DEFINE_list("bits", ["8192", "6144"], "For the maps of bits alone.")
_PLACES = flags.DEFINE_integer("places", 100_000, "In the map that is timed; 0 times nothing.")
_BUILD_SECONDS = flags.DEFINE_float("build_seconds", 60, "A slower faiss index is left out.")

_CLUSTERS = 22
_RANKS = (1, 5, 10)
_TIMED_QUERIES, _TRAINING_ROWS, _ROWS_AN_ADD = 100, 1000, 2000
# Each index of faiss, with the settings that are tried. Its best are refined by exact scores.
_CANDIDATES = {
    "PCA256,HNSW32": [f"efSearch={x}" for x in (16, 64, 256)],
    "PCA256,PQ128x4fs": [""],
    "IVF64,PQ{pieces}x4fs": [f"nprobe={x}" for x in (1, 4, 16, 64)],
    "IVF64,SQ8": [f"nprobe={x}" for x in (1, 4)],
    "LSH": [""],
    "LSH1024r": [""],
    "HNSW32": [f"efSearch={x}" for x in (16, 64, 256)],
}
_REFINED = (1, 8, 32, 128)

Search = Callable[[np.ndarray], int]


def main() -> None:
    mapped, queries = _described()
    is_right = common.metres_between(queries, mapped) <= common.LONDON_METRES
    table, asked = (_unit_rows(frames) for frames in (mapped, queries))
    _accuracy(mapped, queries, asked @ table.T, is_right)
    if _PLACES.value:
        places = runner.unless_quick(_PLACES, 1000)
        _speed(_grown(table, places), asked[:: -(-len(asked) // _TIMED_QUERIES)])


def _described() -> list[list[mroi.Frame]]:
    """The frames with their descriptors. A file that has names may cover only some images."""
    sides = [london("ref"), london("query")]
    if all(file.value for file in _FILES):
        found = [with_descriptors(x, file.value) for x, file in zip(sides, _FILES, strict=True)]
        return [[x for x in frames if x.descriptor is not None] for frames in found]
    if any(file.value for file in _FILES):
        raise mroi.MroiError("give both --map_descriptors and --query_descriptors, or neither")
    sides = [frames[::100] for frames in sides] if runner.QUICK.value else sides
    tables = Vlad(common.WEIGHTS.value, _CLUSTERS).descriptors(sides[0], sides[1])
    return [
        [dataclasses.replace(x, descriptor=row) for x, row in zip(frames, table, strict=True)]
        for frames, table in zip(sides, tables, strict=True)
    ]


def _unit_rows(frames: list[mroi.Frame]) -> np.ndarray:
    table = np.stack([np.ravel(frame.vector) for frame in frames]).astype(np.float32)
    unit: np.ndarray = table / np.linalg.norm(table, axis=1, keepdims=True)
    return unit


def _accuracy(
    mapped: list[mroi.Frame], queries: list[mroi.Frame], cosines: np.ndarray, is_right: np.ndarray
) -> None:
    is_known, length = is_right.any(axis=1), np.size(mapped[0].vector)
    column_of = {frame.name: column for column, frame in enumerate(mapped)}

    def recalls(best: np.ndarray) -> list[float]:
        hits = np.take_along_axis(is_right, best, axis=1)[is_known]
        return [100 * float(hits[:, :rank].any(axis=1).mean()) for rank in _RANKS]

    rows: list[list[Any]] = [["exact float search", *recalls((-cosines).argsort(1)), 4 * length]]
    for bits in [None, *map(int, _BITS.value)]:
        extractor = mroi.descriptor_extractor(length, bits=bits)
        with tempfile.TemporaryDirectory() as folder:
            mroi.build_map(path := Path(folder, "map.mroi"), mapped, extractor=extractor)
            with mroi.PlaceMap.open(path) as places:
                answers = [matches for _, matches in places.query(queries, max(_RANKS))]
            size = path.stat().st_size / len(mapped)
        best = np.array([[column_of[x.place] for x in matches] for matches in answers])
        rows.append([f"{bits} bits alone" if bits else "descriptors", *recalls(best), size])
    runner.table(
        ["Search", *(f"Recall@{rank}, %" for rank in _RANKS), "Bytes a place"],
        rows,
        f"{len(mapped):,} places of {length:,} values, and the {is_known.sum():,} queries that "
        f"have one within {common.LONDON_METRES} m",
    )


def _grown(table: np.ndarray, places: int) -> np.ndarray:
    random, count = np.random.RandomState(0), max(places, len(table))
    grown = np.empty((count, table.shape[1]), np.float32)
    for piece in np.array_split(np.arange(table.shape[1]), _CLUSTERS):
        columns = slice(piece[0], piece[-1] + 1)
        grown[:, columns] = table[random.randint(len(table), size=count), columns]
    grown[random.permutation(count)[: len(table)]] = table
    grown /= np.sqrt(np.einsum("pv,pv->p", grown, grown))[:, None]
    return grown


def _speed(table: np.ndarray, queries: np.ndarray) -> None:
    """One query at a time. Recall here is the share whose best place is that of exact search."""
    import faiss

    exact = (queries @ table.T).argmax(axis=1)

    def measured(search: Search, count: int = len(queries)) -> tuple[float, float]:
        """The recall in percent, and the median time in milliseconds."""
        search(queries[0])
        found, seconds = [], []
        for query in queries[:count]:
            start = time.perf_counter()
            found.append(search(query))
            seconds.append(time.perf_counter() - start)
        return 100 * float(np.mean(found == exact[:count])), 1000 * float(np.median(seconds))

    with mroi.PlaceMap.temporary(mroi.descriptor_extractor(table.shape[1])) as places:
        places.add(mroi.Frame(str(number), row) for number, row in enumerate(table))
        recall, ours = measured(lambda query: int(places.localize(query)[0].place))
    flat = faiss.IndexFlatIP(table.shape[1])
    flat.add(table)
    linear = measured(functools.partial(_best, flat), count=8)[1]
    rows = [("mroi_jax, `localize`", recall, ours), ("faiss IndexFlatIP", 100.0, linear)]
    runner.say(f"mroi_jax: {recall:.0f}% in {ours:.3g} ms. IndexFlatIP: {linear:.3g} ms.")
    for description, settings in _CANDIDATES.items():
        description = description.format(pieces=_pieces(table.shape[1]))
        if (index := _built(description, table)) is None:
            runner.say(f"faiss {description} would not be built in {_BUILD_SECONDS.value:g} s.")
            continue
        tried: list[tuple[str, float, float]] = []
        for name, search in _searches(index, flat, settings):
            # A setting that is far slower than ours cannot change the verdict.
            if not tried or measured(search, count=3)[1] < 4 * ours:
                tried.append((f"faiss {description} {name}", *measured(search)))
        rows.append(min(tried, key=lambda row: (-min(row[1], recall), row[2])))
        runner.say("{}: {:.0f}% in {:.3g} ms.".format(*rows[-1]))
    runner.table(["Index", "Same best place, %", "ms a query"], rows, f"{len(table):,} places")
    name, _, quickest = min((x for x in rows[1:] if x[1] >= recall), key=lambda row: row[2])
    for peer, ratio, wanted in (("IndexFlatIP", linear / ours, 10), (name, quickest / ours, 2)):
        runner.say(f"{ratio:.3g} times as fast as {peer}: {runner.verdict(ratio >= wanted)}.")


def _pieces(length: int) -> int:
    """For product quantisation: the most that divide a vector, in about our code's 256 bytes."""
    return max(x for x in range(1, 529) if length % x == 0)


def _built(description: str, table: np.ndarray) -> Any:
    """None as soon as the pace shows that it would take too long."""
    import faiss

    start = time.perf_counter()
    # The rows have length 1, so the nearest by distance is the best by cosine.
    index = faiss.index_factory(table.shape[1], description)
    if ivf := faiss.try_extract_index_ivf(index):
        ivf.cp.min_points_per_centroid, ivf.cp.niter = 1, 5
    index.train(table[:_TRAINING_ROWS])
    trained = time.perf_counter()
    for row in range(0, len(table), _ROWS_AN_ADD):
        index.add(table[row : row + _ROWS_AN_ADD])
        adding = (time.perf_counter() - trained) * len(table) / index.ntotal
        if index.ntotal < len(table) and trained - start + adding > _BUILD_SECONDS.value:
            return None
    return index


def _searches(index: Any, flat: Any, settings: list[str]) -> Iterator[tuple[str, Search]]:
    import faiss

    def refined(count: int, query: np.ndarray) -> int:
        ids, scores = index.search(query[None], count)[1], np.empty((1, count), np.float32)
        pointers = map(faiss.swig_ptr, (scores, ids := ids.clip(min=0)))
        flat.compute_distance_subset(1, faiss.swig_ptr(query), count, *pointers)
        return int(ids[0, scores.argmax()])

    parameters: Any = faiss.ParameterSpace()
    for setting, count in itertools.product(settings, _REFINED):
        parameters.set_index_parameters(index, setting)
        yield f"{setting} refining {count}".strip(), functools.partial(refined, count)


def _best(index: Any, query: np.ndarray) -> int:
    return int(index.search(query[None], 1)[1][0, 0])


def _obeyed() -> runner.Flags:
    return [runner.QUICK, common.DATA, *[common.WEIGHTS] * (not _FILES[0].value)]


if __name__ == "__main__":
    runner.run(main, "faiss-cpu", obeys=_obeyed)
