"""Takes places out of a map. The last places fill the gaps, so the cost follows what is removed."""

import itertools
import os
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

import numpy as np

from mroi_jax.errors import MroiError
from mroi_jax.frames.names import NameMatcher, stored_name
from mroi_jax.mapfile.entries import read_chunk, write_chunk
from mroi_jax.mapfile.places import place_count, read_rows, renumber_place
from mroi_jax.mapfile.points import refresh_points
from mroi_jax.mapfile.schema import PLACES_A_CHUNK, Connection, command_digest
from mroi_jax.mapfile.store import Store
from mroi_jax.mapfile.traverses import drop_empty_traverses, labelled_traverses
from mroi_jax.results.matches import name_in_cell


def remove_places(path: str | os.PathLike[str], names: str | Iterable[str]) -> int:
    """Removes places and traverses by name, and counts the places. It needs no weights."""
    with closing(Store(Path(path))) as store:
        store.require_finished()
        return remove(store, names)


def remove(store: Store, names: str | Iterable[str]) -> int:
    """Removes places and whole traverses, all or none, and returns the number of places."""
    given = names if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    names = [stored_name(name) for name in given]

    def command(database: Connection) -> bytes:
        """Identifies this removal. The count in it tells whether places were added since."""
        return command_digest(["remove", place_count(database), *names])

    def is_repeat(database: Connection) -> bool:
        """Whoever repeats a killed removal cannot know whether it got through.

        The repeat must take nothing, though a place's name may now stand for a traverse.
        """
        return (command(database),) in database.execute("SELECT command FROM state").fetchall()

    with store.transaction() as database:  # So that a mistake leaves the file untouched.
        if is_repeat(database):
            return 0
        for name in names:
            if not _ids_named(database, name):
                raise _unknown(database, store.path, name)
    with store.transaction(write=True) as database:
        gone = {place_id for name in names for place_id in _ids_named(database, name)}
        if not gone or is_repeat(database):  # Another program may have been quicker.
            return 0
        _delete(database, store, gone)
        query = "UPDATE state SET removals = removals + 1, command = ?"
        database.execute(query, (command(database),))
    return len(gone)


def _ids_named(database: Connection, name: str) -> list[int]:
    """The place of that name, or else those of the traverse that it means."""
    query = "SELECT id FROM places WHERE name IN (:typed, :plain) ORDER BY name != :typed LIMIT 1"
    found = database.execute(query, {"typed": name, "plain": name_in_cell(name)}).fetchall()
    if not found and (traverse_id := _traverse_named(database, name)) is not None:
        query = "SELECT id FROM places WHERE traverse = ?"
        found = database.execute(query, (traverse_id,)).fetchall()
    return [place_id for (place_id,) in found]


def _traverse_named(database: Connection, name: str) -> int | None:
    """The id of the traverse with that name, label or end of path. It refuses a tie."""
    traverses = [traverse for traverse in labelled_traverses(database) if traverse.name]
    for typed in (name.rstrip("/"), name_in_cell(name).strip("/")):
        meant = [x for x in traverses if typed in (x.name, x.label)]
        meant = meant or [x for x in traverses if typed in x.longer_names()]
        if len(meant) > 1:
            raise MroiError(
                f"{name} may be {' or '.join(x.label for x in meant[:3])}, so nothing was removed; "
                "write the one that you mean as `info` prints it"
            )
        if meant:
            return meant[0].id
    return None


def _unknown(database: Connection, path: Path, name: str) -> MroiError:
    meant = NameMatcher((row.name for row in read_rows(database, "1")), [name]).find(name)
    cure = f"did you mean {meant}?" if meant else "write its name as `query` or `info` prints it"
    return MroiError(
        f"{path} has no place or traverse named {name}, so nothing was removed; {cure}"
    )


def _delete(database: Connection, store: Store, gone: set[int]) -> None:
    before = place_count(database)
    after = before - len(gone)
    gaps = sorted(place_id for place_id in gone if place_id < after)
    fillers = [place_id for place_id in range(after, before) if place_id not in gone]
    if store.method.shortlist:
        _move_codes(database, store.method.global_words, gaps, fillers, after)
    keys = [(place_id,) for place_id in sorted(gone)]
    query = """UPDATE traverses SET places = places - 1
        WHERE id = (SELECT traverse FROM places WHERE id = ?)"""
    database.executemany(query, keys)
    drop_empty_traverses(database)
    for table, column in (("places", "id"), ("landmarks", "place"), ("scenes", "place")):
        database.executemany(f"DELETE FROM {table} WHERE {column} = ?", keys)
    for gap, filler in zip(gaps, fillers, strict=True):
        renumber_place(database, filler, gap)
    refresh_points(database, [*gaps, *range(after, before)])


def _move_codes(
    database: Connection, words: int, gaps: list[int], fillers: list[int], after: int
) -> None:
    def by_chunk(place_ids: list[int]) -> Iterable[tuple[int, np.ndarray]]:
        for number, some in itertools.groupby(place_ids, lambda x: x // PLACES_A_CHUNK):
            yield number, np.array(list(some)) % PLACES_A_CHUNK

    moving = itertools.chain.from_iterable(
        read_chunk(database, number, words)[within] for number, within in by_chunk(fillers)
    )
    for number, within in by_chunk(gaps):
        codes = read_chunk(database, number, words).copy()
        codes[within] = list(itertools.islice(moving, len(within)))
        write_chunk(database, number, codes)
    last, used = divmod(after, PLACES_A_CHUNK)
    kept = read_chunk(database, last, words)[:used]
    database.execute("DELETE FROM global_codes WHERE chunk >= ?", (last,))
    if used:
        write_chunk(database, last, kept)
