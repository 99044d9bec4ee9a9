"""Reads and appends the places of a map file. Place ids count from 0, in the order added."""

import dataclasses
import functools
import itertools
import json
import os
import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from mroi_jax.errors import MroiError
from mroi_jax.extraction.features import Features
from mroi_jax.formats import positions
from mroi_jax.formats.names import traverse_of
from mroi_jax.formats.positions import Position
from mroi_jax.mapping.database import Database
from mroi_jax.mapping.layout import PLACES_A_CHUNK, WORD, from_records, record_dtype, to_records
from mroi_jax.mapping.partitions import classes_of_places

_CHUNK = "SELECT codes FROM global_codes WHERE chunk = ?"


@dataclasses.dataclass(frozen=True, slots=True)
class Place:
    """What a map knows about a place, besides its codes.

    Attributes:
        name: Unique in the map, such as "day_right/Image000.jpg".
        digest: The SHA-256 of the image.
        folder: Its folder or video when it was added, or None for an array.
        frame: Its number in its traverse. None for an image whose order is no route.
        time: When it was taken, in ISO 8601, if known.
        position: Where it was taken, if known.
    """

    name: str
    digest: bytes
    folder: Path | None = None
    frame: int | None = None
    time: str | None = None
    position: Position | None = None

    @property
    def traverse(self) -> str:
        return traverse_of(self.name)


def name_clash(name: str) -> MroiError:
    return MroiError(
        f"two different images would both be named {name}; "
        "add the second with `mroi add --prefix NAME`"
    )


class Store(Database):
    """The places in a map file. Every method is one short transaction."""

    def count(self) -> int:
        with self.transaction() as database:
            return _count(database)

    def is_finished(self) -> bool:
        with self.transaction() as database:
            return database.execute("SELECT finished FROM state").fetchone() == (1,)

    def mark_finished(self) -> None:
        with self.transaction(write=True) as database:
            database.execute("UPDATE state SET finished = 1")

    def places(self) -> list[Place]:
        query = """SELECT places.name, digest, folder, frame, time, position
            FROM places JOIN traverses ON traverses.id = traverse ORDER BY places.id"""
        with self.transaction() as database:
            return [
                Place(name, digest, _folder(folder), frame, time, self._position(position))
                for name, digest, folder, frame, time, position in database.execute(query)
            ]

    def traverses(self) -> list[tuple[str, int]]:
        """Each traverse's name and number of places. Single images count together, with no name."""
        query = """SELECT name, SUM((SELECT COUNT(*) FROM places WHERE traverse = traverses.id))
            FROM traverses GROUP BY IIF(name = '', 0, id) ORDER BY MIN(id)"""
        with self.transaction() as database:
            return database.execute(query).fetchall()

    def digests(self, names: Iterable[str]) -> dict[str, bytes]:
        """The digests of those of `names` that are in the map."""
        with self.transaction() as database:
            return {name: digest for name in names if (digest := _digest(database, name))}

    def labels(self, place_ids: Iterable[int]) -> list[tuple[str, Position | None]]:
        """The name and position of each place."""
        query = "SELECT name, position FROM places WHERE id = ?"
        with self.transaction() as database:
            rows = [self._row(database, query, place_id) for place_id in place_ids]
        return [(name, self._position(position)) for name, position in rows]

    def any_position(self) -> Position | None:
        """One of the map's positions, which shows the coordinate frame of all."""
        with self.transaction() as database:
            return self._any_position(database)

    def check_frame(self, new: Iterable[Position | None]) -> None:
        """Refuses positions that cannot join the map's."""
        _check_frame(self.any_position(), new)

    def move(self, places: Mapping[str, Position]) -> int:
        """Gives known places new positions, and returns how many of them that changed."""
        query = "UPDATE places SET position = :new WHERE name = :name AND position IS NOT :new"
        with self.transaction(write=True) as database:
            _check_frame(self._any_position(database), places.values())
            rows = [{"new": _stored(position), "name": name} for name, position in places.items()]
            return database.executemany(query, rows).rowcount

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
        query = "SELECT record FROM landmarks WHERE place = ?"
        with self.transaction() as database:
            content = b"".join(
                self._one(database, query, place_id) if place_id >= 0 else bytes(dtype.itemsize)
                for place_id in unique_ids.tolist()
            )
        if len(content) != len(unique_ids) * dtype.itemsize:
            raise self.damaged("landmarks of the wrong size")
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
            content, needed = self._one(database, _CHUNK, int(chunks[start])), within[-1] + 1
            if len(content) < needed * words * WORD.itemsize:
                raise self.damaged("global codes of the wrong size")
            stored = np.frombuffer(content, WORD, needed * words).reshape(needed, words)
            wanted = stored if len(within) == needed else stored[within]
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
            rows = database.execute(query, (scene, start, stop))
            return np.fromiter((place_id for (place_id,) in rows), np.int32)

    def scene_sizes(self) -> dict[str, int]:
        """The number of places in each class, if the map has a scene classifier."""
        classifier = self.header.scene_classifier
        with self.transaction() as database:
            sizes = dict(database.execute("SELECT class, COUNT(*) FROM scenes GROUP BY class"))
        names = classifier.classes if classifier else ()
        return {name: sizes.get(scene, 0) for scene, name in enumerate(names)}

    def in_route_order(self, start: int = 0, also: int = 0) -> np.ndarray:
        """Rows of a place's id, its traverse, and whether it has a frame number, in route order.

        They are for the ids from `start` on, and for the earlier id `also`.
        """
        # The plus keeps SQLite from walking the whole index to spare itself a small sort.
        some = "WHERE id IN (SELECT ? UNION SELECT id FROM places WHERE id >= ?) ORDER BY +"
        query = f"""SELECT id, traverse, frame NOT NULL FROM places
            {some if start else "ORDER BY"} traverse, frame, id"""
        with self.transaction() as database:
            rows = database.execute(query, (also, start) if start else ())
            return np.fromiter(rows, np.dtype((np.int64, 3)))

    def append(self, places: Sequence[Place], features: Features) -> int:
        """Adds the places that are not yet in the map, all or none, and returns their number."""
        records = to_records(self.header.recipe, features)
        with self.transaction(write=True) as database:
            _check_frame(self._any_position(database), (place.position for place in places))
            first_id = _count(database)
            added: list[int] = []
            for index, place in enumerate(places):
                # Looked up under the lock, since another writer may have been quicker.
                known_digest = _digest(database, place.name)
                if known_digest is None:
                    _insert(database, first_id + len(added), place, records[index].tobytes())
                    added.append(index)
                elif known_digest != place.digest:
                    raise name_clash(place.name)
            if features.global_code is not None:
                codes = np.asarray(features.global_code, WORD)[added]
                self._extend_chunks(database, first_id, codes)
            if features.scenes is not None:
                members = classes_of_places(self.header.recipe, np.asarray(features.scenes)[added])
                rows = (np.argwhere(members) + np.array([first_id, 0])).tolist()
                database.executemany("INSERT INTO scenes (place, class) VALUES (?, ?)", rows)
        return len(added)

    def _extend_chunks(self, database: sqlite3.Connection, next_id: int, codes: np.ndarray) -> None:
        while len(codes):
            chunk, used = divmod(next_id, PLACES_A_CHUNK)
            part, codes = np.split(codes, [PLACES_A_CHUNK - used])
            content = (self._one(database, _CHUNK, chunk) if used else b"") + part.tobytes()
            database.execute("REPLACE INTO global_codes VALUES (?, ?)", (chunk, content))
            next_id += len(part)

    def _any_position(self, database: sqlite3.Connection) -> Position | None:
        query = "SELECT position FROM places WHERE position IS NOT NULL LIMIT 1"
        return next((self._position(stored) for (stored,) in database.execute(query)), None)

    def _position(self, stored: str | None) -> Position | None:
        try:
            return None if stored is None else positions.from_json(json.loads(stored))
        except ValueError as error:
            raise self.damaged("a position cannot be read") from error

    def _one(self, database: sqlite3.Connection, query: str, key: int) -> Any:
        return self._row(database, query, key)[0]

    def _row(self, database: sqlite3.Connection, query: str, key: int) -> Any:
        row = database.execute(query, (key,)).fetchone()
        if row is None:
            raise self.damaged("a place's data is missing")
        return row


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


def _stored(position: Position | None) -> str | None:
    return None if position is None else json.dumps(positions.to_json(position))


def _check_frame(known: Position | None, new: Iterable[Position | None]) -> None:
    added = [position for position in new if position is not None]
    if known and added and positions.frame_of(known) != positions.frame_of(added[0]):
        raise MroiError(
            f"the map's positions are in the {positions.frame_of(known)} frame, and these in the "
            f"{positions.frame_of(added[0])} one; give --positions in the map's, or --ignore_exif"
        )
    positions.common_frame([known, *added])


def _count(database: sqlite3.Connection) -> int:
    # COUNT(*) would read the whole table.
    return int(database.execute("SELECT COALESCE(MAX(id) + 1, 0) FROM places").fetchone()[0])


def _digest(database: sqlite3.Connection, name: str) -> bytes | None:
    row = database.execute("SELECT digest FROM places WHERE name = ?", (name,)).fetchone()
    return row and row[0]


@functools.lru_cache(maxsize=1)  # Consecutive places share a folder, and a Path is slow to make.
def _folder(stored: bytes) -> Path | None:
    return Path(os.fsdecode(stored)) if stored else None


def _insert(database: sqlite3.Connection, place_id: int, place: Place, record: bytes) -> None:
    key = (place.traverse, os.fsencode(place.folder or ""))
    database.execute("INSERT OR IGNORE INTO traverses (name, folder) VALUES (?, ?)", key)
    query = "SELECT id FROM traverses WHERE name = ? AND folder = ?"
    (traverse,) = database.execute(query, key).fetchone()
    frame = place.frame
    query = "SELECT 1 FROM places WHERE traverse = ? AND frame = ?"
    is_next_array = frame is None and place.folder is None and place.traverse
    if is_next_array or database.execute(query, (traverse, frame)).fetchone():
        query = "SELECT COALESCE(MAX(frame) + 1, 0) FROM places WHERE traverse = ?"
        (frame,) = database.execute(query, (traverse,)).fetchone()
    row = (place_id, place.name, place.digest, traverse, frame, place.time, _stored(place.position))
    database.execute("INSERT INTO places VALUES (?, ?, ?, ?, ?, ?, ?)", row)
    database.execute("INSERT INTO landmarks VALUES (?, ?)", (place_id, record))
