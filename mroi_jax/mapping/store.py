"""Reads and appends the places of a map file.

Place ids count from 0, without gaps. They keep their meaning until `removals` changes, so whoever
holds one across transactions checks that afterwards. Till then, ids past the end read as blanks.
"""

import dataclasses
import itertools
import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from mroi_jax.errors import MroiError
from mroi_jax.extraction.features import Features
from mroi_jax.formats.positions import Position
from mroi_jax.mapping import rows
from mroi_jax.mapping.checking import check_database
from mroi_jax.mapping.database import Database
from mroi_jax.mapping.layout import (
    PLACES_A_CHUNK,
    WORD,
    Damage,
    from_records,
    record_dtype,
    to_records,
)
from mroi_jax.mapping.ordering import numbered_for
from mroi_jax.mapping.partitions import classes_of_places
from mroi_jax.mapping.rows import Entry, Place, chunk


class Store(Database):
    """The places in a map file. Every method is one short transaction."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        try:
            if self.may_be_torn():
                check_database(self)
        except BaseException:
            self.close()
            raise

    def count(self) -> int:
        with self.transaction() as database:
            return rows.count(database)

    def removals(self) -> int:
        """How many times places have been removed."""
        with self.transaction() as database:
            return rows.removals(database)

    def command(self) -> object:
        """The digest of the build, merge or removal that left the map as it is, if one did."""
        return self._state("command")

    def is_finished(self) -> bool:
        return bool(self._state("finished") == 1)

    def require_finished(self) -> None:
        if not self.is_finished():
            raise MroiError(
                f"{self.path} is unfinished; run its `mroi build` or `merge` again to resume it"
            )

    def mark_finished(self, command: bytes) -> None:
        with self.transaction(write=True) as database:
            database.execute("DELETE FROM traverses WHERE places = 0")
            database.execute("UPDATE state SET finished = 1, command = ?", (command,))

    def places(self, *, by_traverse: bool = False) -> list[Place]:
        with self.transaction() as database:
            return list(rows.places(database, 0, rows.count(database), by_traverse=by_traverse))

    def entries(self, number: int) -> list[Entry]:
        """All that is stored of the places of one chunk."""
        with self.transaction() as database:
            return rows.entries(database, self.header.recipe, number)

    def traverses(self) -> list[tuple[str, int]]:
        """Each traverse's name and number of places. Single images count together, with no name."""
        query = """SELECT CAST(name AS TEXT), CAST(TOTAL(places) AS INTEGER)
            FROM traverses GROUP BY IIF(name = '', 0, id) ORDER BY MIN(id)"""
        with self.transaction() as database:
            return database.execute(query).fetchall()

    def digests(self, names: Iterable[str]) -> dict[str, bytes]:
        """The digests of those of `names` that are in the map."""
        with self.transaction() as database:
            return {x: found for x in names if (found := rows.digest(database, x)) is not None}

    def labels(self, place_ids: Iterable[int]) -> list[tuple[str, Position | None]]:
        """The name and position of each place."""
        with self.transaction() as database:
            return [rows.label(database, place_id) for place_id in place_ids]

    def any_position(self) -> Position | None:
        """One of the map's positions, which shows the coordinate frame of all."""
        with self.transaction() as database:
            return rows.any_position(database)

    def check_frame(self, new: Iterable[Position | None]) -> None:
        """Refuses positions that cannot join the map's."""
        rows.check_frame(self.any_position(), new)

    def move(self, places: Mapping[str, Position]) -> int:
        """Gives known places new positions, and returns how many of them that changed."""
        with self.transaction(write=True) as database:
            rows.check_frame(rows.any_position(database), places.values())
            moved = sum(rows.move(database, name, x) for name, x in places.items())
            if moved:
                database.execute("UPDATE state SET command = NULL")
            return moved

    def features(self, place_ids: np.ndarray) -> Features:
        """Landmarks with any global codes. The ids rise, and any padding of -1 follows them."""
        codes: Any = None
        if self.header.recipe.shortlist:
            codes = self.global_codes(place_ids[place_ids >= 0], rows=len(place_ids))
        return dataclasses.replace(self.landmarks(place_ids), global_code=codes)

    def landmarks(self, place_ids: np.ndarray) -> Features:
        """The landmarks of an array of places, in its shape. An id of -1 gives zeros."""
        dtype = record_dtype(self.header.recipe)
        unique_ids, where = np.unique(place_ids, return_inverse=True)
        with self.transaction() as database:
            content = b"".join(
                rows.record(database, place_id, dtype.itemsize) for place_id in unique_ids.tolist()
            )
        return from_records(np.frombuffer(content, dtype)[where.reshape(place_ids.shape)])

    def global_codes(self, place_ids: np.ndarray, rows: int) -> np.ndarray:
        """The codes of places whose ids rise, followed by zeros up to `rows`."""
        return self.dealt_codes(place_ids, rows, parts=1)[0]

    def dealt_codes(self, place_ids: np.ndarray, rows: int, parts: int) -> list[np.ndarray]:
        """The same, with each code's words dealt in turn to several arrays."""
        words = self.header.recipe.global_words
        dealt = [_aligned_zeros(rows, words // parts) for _ in range(parts)]
        chunks = place_ids // PLACES_A_CHUNK
        starts = np.flatnonzero(np.diff(chunks, prepend=-1, append=-1)).tolist()

        def read(database: sqlite3.Connection, span: tuple[int, int]) -> None:
            start, stop = span
            within = place_ids[start:stop] % PLACES_A_CHUNK
            stored = chunk(database, int(chunks[start]), words)
            if within[-1] >= len(stored):
                stored = np.pad(stored, ((0, PLACES_A_CHUNK - len(stored)), (0, 0)))
            wanted = stored[: len(within)] if len(within) == within[-1] + 1 else stored[within]
            for part, codes in enumerate(dealt):
                codes[start:stop] = wanted[:, part::parts]

        self.read_each(read, list(itertools.pairwise(starts)))
        return dealt

    def place_ids(self, start: int, stop: int, scene: int | None = None) -> np.ndarray:
        """The ids from `start` to before `stop`: all of them, or those in one class of scene."""
        if scene is None:
            return np.arange(start, stop, dtype=np.int32)
        query = "SELECT place FROM scenes WHERE class = ? AND place >= ? AND place < ? ORDER BY 1"
        with self.transaction() as database:
            found = database.execute(query, (scene, start, stop))
            return np.fromiter((place_id for (place_id,) in found), np.int32)

    def scene_sizes(self) -> dict[str, int]:
        """The number of places in each class, if the map has a scene classifier."""
        classifier = self.header.scene_classifier
        with self.transaction() as database:
            sizes = dict(database.execute("SELECT class, COUNT(*) FROM scenes GROUP BY class"))
        names = classifier.classes if classifier else ()
        return {name: sizes.get(scene, 0) for scene, name in enumerate(names)}

    def in_route_order(self, start: int = 0, also: int = 0) -> np.ndarray:
        """Rows of a place's id, its traverse, and its frame number + 1 or else 0, by the last two.

        They are for the ids from `start` on, and for the earlier id `also`.
        """
        # The plus keeps SQLite from walking the whole index to spare itself a small sort.
        some = "WHERE id IN (SELECT ? UNION SELECT id FROM places WHERE id >= ?) ORDER BY +"
        query = f"""SELECT id, CAST(traverse AS INTEGER), IFNULL(CAST(frame + 1 AS INTEGER), 0)
            FROM places {some if start else "ORDER BY"} traverse, frame, id"""
        with self.transaction() as database:
            found = database.execute(query, (also, start) if start else ())
            table: np.ndarray = np.fromiter(found, np.dtype((np.int64, 3)))
            if not start and (len(table) != rows.count(database) or (table < 0).any()):
                raise Damage("its places are not numbered from 0")
            return table

    def append(self, places: Sequence[Place], features: Features) -> int:
        """Adds the places that are not yet in the map, all or none, and returns their number."""
        recipe, absent = self.header.recipe, np.empty((len(places), 0))
        records = to_records(recipe, features)
        codes = np.asarray(features.global_code if recipe.shortlist else absent, WORD)
        scenes = absent
        if features.scenes is not None:
            scenes = classes_of_places(recipe, np.asarray(features.scenes))
        with self.transaction(write=True) as database:
            entries = [
                Entry(x, records[n].tobytes(), codes[n].tobytes(), scenes[n].nonzero()[0].tolist())
                for n, x in enumerate(numbered_for(database, places))
            ]
            return rows.append(database, recipe, entries)

    def append_entries(self, entries: Sequence[Entry]) -> int:
        """The same for places from another map, whose frame numbers are taken as they are."""
        with self.transaction(write=True) as database:
            return rows.append(database, self.header.recipe, entries)

    def _state(self, column: str) -> Any:
        with self.transaction() as database:
            return database.execute(f"SELECT {column} FROM state").fetchone()[0]


class StoreOwner:
    """Closes its store, also as a context manager, and is as long as that has places."""

    _store: Store

    def close(self) -> None:
        self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __len__(self) -> int:
        return self._store.count()


def _aligned_zeros(rows: int, words: int) -> np.ndarray:
    """On a CPU, JAX takes an array that starts on a cache line without copying it."""
    spare = np.zeros(rows * words + 16, WORD)
    return spare[-spare.ctypes.data % 64 // WORD.itemsize :][: rows * words].reshape(rows, words)
