"""Reads ground truth from a table of two columns: a query, and a right place for it."""

import collections
from collections.abc import Sequence
from pathlib import Path

from mroi_jax.errors import MroiError
from mroi_jax.evaluation.truth.base import note_on
from mroi_jax.evaluation.truth.pairs import ListedPairs
from mroi_jax.frames.names import NameMatcher
from mroi_jax.positions.tables import Table, read_table

_SPELLINGS = {
    column: [
        f"{word}{ending}"
        for word in words
        for ending in ("", "image", "name", "file", "path", "id")
    ]
    for column, words in (
        ("query", ("query", "queries", "q")),
        ("place", ("place", "reference", "ref", "database", "db", "map", "ground truth", "gt")),
    )
}


def read_pair_table(path: Path, queries: Sequence[str], places: Sequence[str]) -> ListedPairs:
    """A query has a row for each right place. With none, or an empty cell, it has no positive."""
    table = read_table(path, _SPELLINGS)
    if not table.columns and table.width != 2:
        raise MroiError(
            f"{path} does not have two columns, or a header that names them; "
            "give it the header query,place"
        )
    typed = [table.texts(table.columns.get(name, index)) for index, name in enumerate(_SPELLINGS)]
    if not all(map(any, typed)):
        raise MroiError(f"{path} has an empty column; give each query a right place")
    asked = {*typed[0], *typed[1]}
    matchers = NameMatcher(queries, asked), NameMatcher(places, asked)
    found_queries, found_places = (
        _find(table, cells, matcher) for cells, matcher in zip(typed, matchers, strict=True)
    )
    right = collections.defaultdict(list)
    for query, place in zip(*typed, strict=True):
        if query in found_queries and place in found_places:
            right[found_queries[query]].append(found_places[place])

    unknown_queries = [name for name in typed[0] if name and name not in found_queries]
    unknown_places = [name for name in typed[1] if name and name not in found_places]
    if unknown_queries or unknown_places:
        swapped = (
            matchers[0].find(place) and matchers[1].find(query)
            for query, place in zip(*typed, strict=True)
        )
        if sum(map(bool, swapped)) > sum(map(len, right.values())):
            raise MroiError(f"{path} has its places where its queries belong; swap the columns")
    if not right:
        raise MroiError(
            f"{path} is about other files: it pairs {typed[0][-1]!r} with {typed[1][-1]!r}, but "
            f"queries are named like {queries[0]} and places like {places[0]}; check the file"
        )
    listed = set(found_queries.values())
    notes = [
        *note_on(f"Rows of {path.name} whose query is not in the source", unknown_queries),
        *note_on(f"Rows of {path.name} whose place is not in the map", unknown_places),
        *note_on(f"Queries that {path.name} lacks", [x for x in queries if x not in listed]),
    ]
    if sum(any(table.texts(column)) for column in range(table.width)) > 2:
        notes.append(f"Only two columns of {path.name} were read: every row is a right pair")
    return ListedPairs(
        f"a place is right if {path.name} pairs it with the query", right, notes=notes
    )


def _find(table: Table, cells: list[str], matcher: NameMatcher) -> dict[str, str]:
    """The name that each cell means, for those that mean one."""
    lines = {cell: row.line for cell, row in zip(cells, table.rows, strict=True) if cell}
    found = {cell: matcher.find(cell, f"{table.path}, line {line}") for cell, line in lines.items()}
    return {cell: name for cell, name in found.items() if name}
