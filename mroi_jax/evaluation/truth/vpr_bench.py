"""Reads VPR-Bench's `ground_truth_new.npy`: each query's index, and those of its places."""

from collections.abc import Sequence
from pathlib import Path

from mroi_jax.errors import MroiError
from mroi_jax.evaluation.truth.base import note_on
from mroi_jax.evaluation.truth.indices import (
    Images,
    Indexed,
    by_number,
    fit,
    in_order,
    left_out_of,
    numbers_of,
)
from mroi_jax.evaluation.truth.pairs import ListedPairs, check_pair_count
from mroi_jax.evaluation.truth.reading import INDEX_ORDER, check_size, reading
from mroi_jax.evaluation.truth.unpickling import read_cells
from mroi_jax.frames.names import traverse_of

MAX_BYTES = 64 * 2**20

_NOT_IN_THE_MAP = -1


def read_vpr_bench(path: Path, queries: Images, places: Images) -> ListedPairs:
    rows = _read_rows(path)
    indexed_queries = fit(queries, len(rows))
    if indexed_queries is None:
        cure = "pass the ground truth of these images"
        if fit(places, len(rows)):
            cure = "that fits the map, so the map and the queries may be swapped"
        raise MroiError(f"{path} is for {len(rows):,} queries, not {len(queries):,}; {cure}")

    reach = 1 + max(max(row, default=_NOT_IN_THE_MAP) for row in rows)
    indexed_places = _index_places(path, queries, places, reach)
    size = indexed_places.size
    # A tolerance around the last place overruns the map, but by less than a list's length.
    if reach - size >= max(*map(len, rows), 1):
        raise MroiError(
            f"{path} is for about {reach:,} places, but the map has {len(places):,}; "
            "build the map from the whole of the folder that the file is about"
        )
    outside = [x for row in rows for x in row if x >= size or x < _NOT_IN_THE_MAP]
    notes = [
        *note_on(f"Indices in {path.name} that lie outside the map, dropped", outside),
        *note_on(
            f"Places past the last index in {path.name}", indexed_places.at(range(reach, size))
        ),
        *indexed_queries.notes("queries"),
        *indexed_places.notes("places"),
    ]
    if (numbered := by_number(places)) and numbered.size > size:
        notes.append("The numbers of the map's images have gaps, which take up no indices")
    right = {name: indexed_places.at(rows[row]) for row, name in indexed_queries.names.items()}
    index, name = min(indexed_places.names.items())
    rule = f"a place is right if {path.name} lists it; {INDEX_ORDER}, so {name} is {index}"
    return ListedPairs(rule, right, notes=notes)


def _read_rows(path: Path) -> list[Sequence[int]]:
    with reading(path, "VPR-Bench's ground truth"):
        check_size(path, path.stat().st_size, MAX_BYTES)
        shape, cells = read_cells(path.read_bytes())
        if len(shape) != 2 or shape[1] != 2 or not cells:
            cure = "transpose it" if shape[:1] == (2,) else "save a matrix as GThard in an .npz"
            raise MroiError(f"{path} has shape {shape}, not VPR-Bench's (queries, 2); {cure}")
        if not isinstance(cells, list) or cells[::2] != list(range(shape[0])):
            raise ValueError("its first column does not count the queries from 0")
        rows = [[cell] if isinstance(cell, int) else cell for cell in cells[1::2]]
        check_pair_count(path, sum(map(len, rows)))
        if len(rows) != shape[0] or not all(isinstance(x, int) for row in rows for x in row):
            raise ValueError("its second column does not hold lists of integers")
    return rows


def _index_places(path: Path, queries: Images, places: Images, reach: int) -> Indexed:
    """The file does not say how many places it is for, so its size cannot reveal a missing one."""
    names = [place.name for place in places]
    if len(set(map(traverse_of, names))) > 1:
        raise MroiError(
            f"{path} counts the images of one folder, but the map holds several; "
            "build it from the references alone"
        )
    left_out = left_out_of(places)
    ordered = in_order(names, left_out or [])
    numbered = by_number(places, left_out or []) or ordered
    first = min(numbers_of(places, left_out or []).values(), default=0)
    is_start_known = first in (0, min(numbers_of(queries).values(), default=0))
    if reach == ordered.size or (is_start_known and numbered.size == ordered.size):
        return ordered
    if reach == numbered.size or (is_start_known and reach > numbered.size):
        return numbered
    if left_out is not None and numbered.size > 2 * ordered.size:  # Times or ids, not a count.
        return ordered
    raise MroiError(
        f"the numbers of the map's images have gaps or start late, so the indices in {path} may "
        "be shifted; build the map again from the complete folder, or list the pairs in a CSV file"
    )
