"""Reads and appends the places of a map file.

Place ids count from 0, without gaps. They keep their meaning until `removals` changes, so whoever
holds one across transactions checks that afterwards. Till then, ids past the end read as blanks.
"""

import collections
import dataclasses
import functools
import itertools
import marshal
import tempfile
from collections.abc import Generator, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from mroi_jax.errors import MroiError
from mroi_jax.frames.coordinates import Position
from mroi_jax.frames.names import traverse_of
from mroi_jax.mapfile import entries, places, points, traverses
from mroi_jax.mapfile.database import Database, naming_failures
from mroi_jax.mapfile.entries import Entry
from mroi_jax.mapfile.ordering import numbered_for
from mroi_jax.mapfile.places import Place, Pose, place_count
from mroi_jax.mapfile.schema import (
    PLACES_A_CHUNK,
    WORD,
    Connection,
    Damage,
    from_records,
    record_dtype,
    to_records,
)
from mroi_jax.mapfile.traverses import Traverse
from mroi_jax.methods.features import Features
from mroi_jax.networks.scenes import classes_of_places

_ROWS_A_PAGE = 1024
_SNAPSHOT_BYTES_IN_MEMORY = 2**22


class Label(NamedTuple):
    """What an answer says of a place. `traverse` is that one's label."""

    name: str
    position: Position | None
    traverse: str


class Store(Database):
    """The places in a map file. Every method is one short transaction."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.method = self.header.recipe.method
        self._labels: tuple[object, dict[int, str]] = (None, {})

    def count(self) -> int:
        with self.transaction() as database:
            return place_count(database)

    def removals(self) -> int:
        """How many times places have been removed."""
        with self.transaction() as database:
            return places.removal_count(database)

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
            traverses.drop_empty_traverses(database)
            database.execute("UPDATE state SET finished = 1, command = ?", (command,))

    def places(self, *, by_traverse: bool = False) -> list[Place]:
        return list(self.each_place(by_traverse=by_traverse))

    def each_place(
        self, *, by_traverse: bool = False, with_positions: bool = True
    ) -> Generator[Place, None, None]:
        """The places as they were when the first was asked for.

        The rows are first copied to a temporary file, so that no lock is held while the caller's
        loop runs. That loop may then use the map in any way.
        """
        query = f"SELECT * FROM places ORDER BY {'traverse, id' if by_traverse else 'id'}"
        with tempfile.SpooledTemporaryFile(_SNAPSHOT_BYTES_IN_MEMORY) as snapshot:
            with self.transaction() as database:
                by_id = {x.id: x for x in traverses.labelled_traverses(database)}
                next_page = functools.partial(database.execute(query).fetchmany, _ROWS_A_PAGE)
                sizes = [snapshot.write(marshal.dumps(page)) for page in iter(next_page, [])]
            snapshot.seek(0)
            for size in sizes:
                with naming_failures(self.path):
                    rows = places.checked_rows(marshal.loads(snapshot.read(size)))
                    page = list(places.as_places(rows, by_id, with_positions=with_positions))
                yield from page

    def entries(self, number: int) -> list[Entry]:
        """All that is stored of the places of one chunk."""
        with self.transaction() as database:
            return entries.read_entries(database, self.method, number)

    def traverses(self) -> list[Traverse]:
        """The traverses in the order added. Images named alone count as one, with no name."""
        with self.transaction() as database:
            found = traverses.labelled_traverses(database)
        singles = [traverse for traverse in found if not traverse.name]
        folders = tuple(dict.fromkeys(folder for x in singles for folder in x.folders))
        count = sum(traverse.places for traverse in singles)
        return [
            x if x.name else dataclasses.replace(x, places=count, folders=folders)
            for x in found
            if x.name or x is singles[0]
        ]

    def has_namesakes(self) -> bool:
        """Whether two traverses share a name."""
        with self.transaction() as database:
            return traverses.has_namesakes(database)

    def digests(self, names: Iterable[str]) -> dict[str, bytes]:
        """The digests of those of `names` that are in the map."""
        with self.transaction() as database:
            found = ((name, places.digest_of(database, name)) for name in names)
            return {name: digest for name, digest in found if digest is not None}

    def labels(self, place_ids: Iterable[int]) -> list[Label]:
        """The label of each place. For an id past the last place, the name is empty."""
        with self.transaction() as database:
            is_shared = functools.cache(functools.partial(traverses.has_namesakes, database))
            labels = []
            for place_id in place_ids:
                if (row := next(places.read_rows(database, "id = ?", place_id), None)) is None:
                    places.require_absent(database, place_id)
                    labels.append(Label("", None, ""))
                    continue
                traverse = traverse_of(row.name)
                if traverse and is_shared(traverse):
                    traverse = self._traverse_labels(database).get(row.traverse, traverse)
                labels.append(Label(row.name, places.parsed_pose(row.position).position, traverse))
            return labels

    def any_position(self) -> Position | None:
        """One of the map's positions, which shows the coordinate system of all."""
        with self.transaction() as database:
            return places.any_position(database)

    def check_coordinates(self, new: Iterable[Position | None]) -> None:
        """Refuses positions that cannot join the map's."""
        places.check_coordinates(self.any_position(), new)

    def points(self, start: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """The rising ids of the places from `start` on that have a position, and their points.

        The points are in metres, of shape (places, 3), as `points.as_points` gives them. They stay
        true until `removals` or `moves` changes.
        """
        with self.transaction() as database:
            return points.read_points(database, start)

    def moves(self) -> int:
        """How many times places have been given other positions."""
        with self.transaction() as database:
            return points.move_count(database)

    def move(
        self,
        positions: Mapping[str, Position | None],
        headings: Mapping[str, float | None] | None = None,
    ) -> int:
        """Places known places anew, and returns how many of them that changed.

        Nothing is kept of what they had: None clears a position, and a name that `headings` lacks
        has no heading afterwards.
        """
        poses = {name: Pose(x, (headings or {}).get(name)) for name, x in positions.items()}
        with self.transaction(write=True) as database:
            places.check_coordinates(places.any_position(database), positions.values())
            changed = (places.move_place(database, name, pose) for name, pose in poses.items())
            if moved := [place_id for place_id in changed if place_id is not None]:
                points.refresh_points(database, moved)
                points.count_move(database)
                database.execute("UPDATE state SET command = NULL")
            return len(moved)

    def features(self, place_ids: np.ndarray) -> Features:
        """Landmarks with any global codes. The ids rise, and any padding of -1 follows them."""
        codes: Any = None
        if self.method.shortlist:
            codes = self.global_codes(place_ids[place_ids >= 0], rows=len(place_ids))
        return dataclasses.replace(self.landmarks(place_ids), global_code=codes)

    def landmarks(self, place_ids: np.ndarray) -> Features:
        """The landmarks of an array of places, in its shape. An id of -1 gives zeros."""
        dtype = record_dtype(self.method)
        unique_ids, where = np.unique(place_ids, return_inverse=True)
        with self.transaction() as database:
            records = [
                entries.read_record(database, x, dtype.itemsize) for x in unique_ids.tolist()
            ]
        return from_records(np.frombuffer(b"".join(records), dtype)[where.reshape(place_ids.shape)])

    def global_codes(self, place_ids: np.ndarray, rows: int) -> np.ndarray:
        """The codes of places whose ids rise, followed by zeros up to `rows`."""
        return self.dealt_codes(place_ids, rows, parts=1)[0]

    def dealt_codes(self, place_ids: np.ndarray, rows: int, parts: int) -> list[np.ndarray]:
        """Global codes split into `parts` arrays: array i has the words `i::parts` of each."""
        words = self.method.global_words
        dealt = [_aligned_zeros(rows, words // parts) for _ in range(parts)]
        chunks = place_ids // PLACES_A_CHUNK
        starts = np.flatnonzero(np.diff(chunks, prepend=-1, append=-1)).tolist()

        def read(database: Connection, span: tuple[int, int]) -> None:
            start, stop = span
            within = place_ids[start:stop] % PLACES_A_CHUNK
            stored = entries.read_chunk(database, int(chunks[start]), words)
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
        query = f"""SELECT IFNULL(id, -1), IFNULL(CAST(traverse AS INTEGER), -1),
            IFNULL(CAST(frame + 1 AS INTEGER), 0)
            FROM places {some if start else "ORDER BY"} traverse, frame, id"""
        with self.transaction() as database:
            found = database.execute(query, (also, start) if start else ())
            table: np.ndarray = np.fromiter(found, np.dtype((np.int64, 3)))
            if (table < 0).any() or (not start and len(table) != place_count(database)):
                raise Damage("its places are not numbered from 0")
            return table

    def assign_traverses(
        self, known_names: Mapping[tuple[str, Path | None], Sequence[str]]
    ) -> None:
        """Settles which traverse each named folder continues, given its frames that the map has."""
        with self.transaction(write=True) as database:
            for (name, folder), names in known_names.items():
                traverses.join_traverse(database, name, folder, names)

    def append(self, new: Sequence[Place], features: Features) -> int:
        """Adds the places that are not yet in the map, all or none, and returns their number."""
        absent = np.empty((len(new), 0))
        records = to_records(self.method, features)
        codes = np.asarray(features.global_code if self.method.shortlist else absent, WORD)
        scenes = absent
        if features.scenes is not None:
            threshold = self.header.recipe.scene_threshold
            scenes = classes_of_places(np.asarray(features.scenes), threshold)
        return self.append_entries(
            [
                Entry(x, records[n].tobytes(), codes[n].tobytes(), scenes[n].nonzero()[0].tolist())
                for n, x in enumerate(new)
            ]
        )

    def append_entries(self, given: Sequence[Entry]) -> int:
        """Adds the entries that the map lacks. Each is numbered in its folder's traverse."""
        with self.transaction(write=True) as database:
            new = entries.new_entries(database, given)
            traverse_for = functools.cache(functools.partial(traverses.traverse_for, database))
            ids = [traverse_for(entry.place.traverse, entry.place.folder) for entry in new]
            joining = collections.defaultdict(list)
            for entry, traverse_id in zip(new, ids, strict=True):
                joining[traverse_id].append(entry.place)
            numbered = {
                x.name: x for pair in joining.items() for x in numbered_for(database, *pair)
            }
            new = [entry._replace(place=numbered[entry.place.name]) for entry in new]
            entries.insert_entries(database, self.method, new, ids)
            return len(new)

    def append_copies(self, given: Sequence[Entry], traverse_ids: Mapping[str, int]) -> int:
        """Adds the entries that the map lacks, with the traverses and numbers a merge chose."""
        with self.transaction(write=True) as database:
            new = entries.new_entries(database, given)
            ids = [traverse_ids[entry.place.name] for entry in new]
            entries.insert_entries(database, self.method, new, ids)
            return len(new)

    def _traverse_labels(self, database: Connection) -> dict[int, str]:
        """Each traverse's label by id. It is cached until any program writes to the map."""
        version = database.execute("PRAGMA data_version").fetchone(), database.total_changes
        if self._labels[0] != version:
            self._labels = version, {x.id: x.label for x in traverses.labelled_traverses(database)}
        return self._labels[1]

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
