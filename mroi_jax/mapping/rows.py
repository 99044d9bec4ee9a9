"""The rows that hold a place, read and written with their checksums inside a transaction."""

import contextlib
import dataclasses
import functools
import json
import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mroi_jax.errors import MroiError
from mroi_jax.extraction.recipes import Recipe
from mroi_jax.formats import positions
from mroi_jax.formats.names import traverse_of
from mroi_jax.formats.positions import Position
from mroi_jax.mapping.layout import PLACES_A_CHUNK, WORD, Damage, checksum, record_dtype

_PLACES = """SELECT places.id, places.name, digest, traverse, frame, time, position, checksum,
    folder FROM places LEFT JOIN traverses ON traverses.id = traverse"""


@dataclasses.dataclass(frozen=True, slots=True)
class Place:
    """What a map knows about a place, besides its codes.

    Attributes:
        name: Unique in the map, such as "day_right/Image000.jpg".
        digest: The SHA-256 of the image.
        folder: Its folder or video when it was added, or None for an array.
        frame: Its number in its traverse, which it may share with a neighbour that was added
            later. None for an image whose order is no route.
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


class Entry(NamedTuple):
    """All that a map holds of a place: also its landmarks, global code and classes of scene."""

    place: Place
    record: bytes
    code: bytes
    scenes: list[int]

    @property
    def seal(self) -> int:
        """Ties together the parts that lie in different tables."""
        scenes = np.array(self.scenes, "<i8").tobytes()
        return checksum(self.place.name.encode() + self.place.digest + self.code + scenes)


def stored_name(name: object) -> str:
    """A name that a caller gave. Bytes that are no UTF-8 are escaped, as in a file's name."""
    if isinstance(name, str) and name:
        with contextlib.suppress(UnicodeEncodeError):
            return name.encode(errors="surrogateescape").decode(errors="backslashreplace")
    raise MroiError(f"a place's name must be text, such as 'walk/17', not {name!r}")


def name_clash(name: str, cure: str = "add the second with `mroi add --prefix NAME`") -> MroiError:
    return MroiError(f"two different images would both be named {name}; {cure}")


def check_frame(known: Position | None, new: Iterable[Position | None]) -> None:
    """Refuses positions that cannot join one of a map's."""
    added = [position for position in new if position is not None]
    if known and added and positions.frame_of(known) != positions.frame_of(added[0]):
        raise MroiError(
            f"the map's positions are in the {positions.frame_of(known)} frame, and these in the "
            f"{positions.frame_of(added[0])} one; give --positions in the map's, or --ignore_exif"
        )
    positions.common_frame([known, *added])


def count(database: sqlite3.Connection) -> int:
    # COUNT(*) would read the whole table.
    return int(database.execute("SELECT COALESCE(MAX(id) + 1, 0) FROM places").fetchone()[0])


def removals(database: sqlite3.Connection) -> int:
    return int(database.execute("SELECT removals FROM state").fetchone()[0])


def digest(database: sqlite3.Connection, name: str) -> bytes | None:
    return next((row[2] for row in _checked_rows(database, "places.name = ?", name)), None)


def any_position(database: sqlite3.Connection) -> Position | None:
    found = _checked_rows(database, "position IS NOT NULL LIMIT 1")
    return next((_position(position) for *_, position, _, _ in found), None)


def label(database: sqlite3.Connection, place_id: int) -> tuple[str, Position | None]:
    """A name and a position. Past the last place, the name is empty."""
    for place in places(database, place_id, place_id + 1):
        return place.name, place.position
    _require_absent(database, place_id)
    return "", None


def places(
    database: sqlite3.Connection,
    start: int,
    stop: int,
    *,
    by_traverse: bool = False,
    placed: bool = True,
) -> Iterator[Place]:
    """Without `placed` they have no positions, which take half of the time."""
    order = "traverse, places.id" if by_traverse else "places.id"
    found = _checked_rows(
        database, f"places.id >= ? AND places.id < ? ORDER BY {order}", start, stop
    )
    for _, name, content, _, frame, time, position, _, folder in found:
        yield Place(
            name, content, _folder(folder), frame, time, _position(position) if placed else None
        )


def move(database: sqlite3.Connection, name: str, position: Position) -> bool:
    """Gives the place of that name a position, and tells whether that changed anything."""
    new = _stored_position(position)
    for row in list(_checked_rows(database, "places.name = ?", name)):
        place_id, _, content, traverse, frame, time, old, _, _ = row
        if new != old:
            query = "UPDATE places SET position = ?, checksum = ? WHERE name = ?"
            database.execute(
                query,
                (new, place_checksum(place_id, name, content, traverse, frame, time, new), name),
            )
            return True
    return False


def renumber(database: sqlite3.Connection, old_id: int, new_id: int) -> None:
    """Gives a place an id that is free. Its global code is the caller's to move."""
    for _, *rest, _, _ in list(_checked_rows(database, "places.id = ?", old_id)):
        query = "UPDATE places SET id = ?, checksum = ? WHERE id = ?"
        database.execute(query, (new_id, place_checksum(new_id, *rest), old_id))
    for table in ("landmarks", "scenes"):
        database.execute(f"UPDATE {table} SET place = ? WHERE place = ?", (new_id, old_id))


def place_checksum(
    place_id: int,
    name: str,
    content: bytes,
    traverse: int,
    frame: int | None,
    time: str | None,
    position: str | None,
) -> int:
    """That of the other columns of a row of `places`."""
    return checksum(
        content + f"{place_id}\n{name}\n{traverse}\n{frame}\n{time}\n{position}".encode()
    )


def record(database: sqlite3.Connection, place_id: int, size: int) -> bytes:
    """A place's landmarks. Before the first place and past the last, they are zeros."""
    query = "SELECT record, checksum FROM landmarks WHERE place = ?"
    row = database.execute(query, (place_id,)).fetchone() if place_id >= 0 else None
    if row is None:
        _require_absent(database, place_id)
        return bytes(size)
    if not (isinstance(row[0], bytes) and len(row[0]) == size and checksum(row[0]) == row[1]):
        raise Damage(f"the landmarks of place {place_id} fail their checksum")
    return row[0]


def chunk(database: sqlite3.Connection, number: int, words: int) -> np.ndarray:
    """The global codes of up to `PLACES_A_CHUNK` places."""
    first, size = number * PLACES_A_CHUNK, words * WORD.itemsize
    query = "SELECT codes, checksum FROM global_codes WHERE chunk = ?"
    codes, expected = database.execute(query, (number,)).fetchone() or (b"", None)
    if not isinstance(codes, bytes) or (codes and checksum(codes) != expected):
        raise Damage(f"the global codes from place {first} fail their checksum")
    is_full = len(codes) == PLACES_A_CHUNK * size  # Spares the bulk load a count a chunk.
    if not is_full and len(codes) != _places_from(database, first) * size:
        raise Damage(f"the global codes from place {first} are not one a place")
    return np.frombuffer(codes, WORD).reshape(-1, words)


def write_chunk(database: sqlite3.Connection, number: int, codes: np.ndarray) -> None:
    content = codes.tobytes()
    row = (number, checksum(content), content)
    database.execute("REPLACE INTO global_codes VALUES (?, ?, ?)", row)


def entries(database: sqlite3.Connection, recipe: Recipe, number: int) -> list[Entry]:
    """The places of one chunk, with every check that can be made of them."""
    first = number * PLACES_A_CHUNK
    found = list(places(database, first, first + PLACES_A_CHUNK))
    if len(found) != _places_from(database, first):
        raise Damage(f"a place from {first} on is missing")
    return with_codes(database, recipe, number, found)


def with_codes(
    database: sqlite3.Connection, recipe: Recipe, number: int, found: Sequence[Place]
) -> list[Entry]:
    """The same for a chunk's first places, if those have been read already."""
    first, size = number * PLACES_A_CHUNK, record_dtype(recipe).itemsize
    span = (first, first + len(found))
    codes = chunk(database, number, recipe.global_words) if recipe.shortlist else None
    if codes is not None and len(codes) != _places_from(database, first):
        raise Damage(f"the global codes from place {first} are not one a place")
    scenes: dict[int, list[int]] = {}
    query = "SELECT place, class FROM scenes WHERE place >= ? AND place < ? ORDER BY 1, 2"
    for place_id, scene in database.execute(query, span):
        if type(scene) is not int:
            raise Damage(f"a class of place {place_id} has the wrong type")
        scenes.setdefault(place_id, []).append(scene)
    result = [
        Entry(
            place,
            record(database, first + row, size),
            b"" if codes is None else codes[row].tobytes(),
            scenes.get(first + row, []),
        )
        for row, place in enumerate(found)
    ]
    query = "SELECT seal FROM landmarks WHERE place >= ? AND place < ? ORDER BY place"
    if database.execute(query, span).fetchall() != [(entry.seal,) for entry in result]:
        raise Damage(f"names and codes from place {first} on do not belong together")
    return result


def append(database: sqlite3.Connection, recipe: Recipe, new: Sequence[Entry]) -> int:
    """Adds the places that are not yet there, and returns their number."""
    check_frame(any_position(database), (entry.place.position for entry in new))
    first_id = count(database)
    last, added = first_id // PLACES_A_CHUNK, 0
    codes = [chunk(database, last, recipe.global_words).tobytes()] if recipe.shortlist else []
    for entry in new:
        # Looked up under the lock, since another writer may have been quicker.
        known_digest = digest(database, entry.place.name)
        if known_digest is None:
            _insert(database, first_id + added, entry)
            codes.append(entry.code)
            added += 1
        elif known_digest != entry.place.digest:
            raise name_clash(entry.place.name)
    if recipe.shortlist and added:
        table = np.frombuffer(b"".join(codes), WORD).reshape(-1, recipe.global_words)
        for number, start in enumerate(range(0, len(table), PLACES_A_CHUNK), last):
            write_chunk(database, number, table[start : start + PLACES_A_CHUNK])
    return added


def traverse_keys(database: sqlite3.Connection) -> list[tuple[str, Path | None]]:
    """The name and folder of each traverse, in the order added."""
    query = "SELECT CAST(name AS TEXT), CAST(folder AS BLOB) FROM traverses ORDER BY id"
    return [(name, _folder(folder)) for name, folder in database.execute(query)]


def find_traverse(database: sqlite3.Connection, name: str, folder: Path | None) -> int | None:
    query = "SELECT id FROM traverses WHERE name = ? AND folder = ?"
    found = database.execute(query, (name, os.fsencode(folder or ""))).fetchone()
    return int(found[0]) if found else None


def traverse_id(database: sqlite3.Connection, name: str, folder: Path | None) -> int:
    """That of a traverse, which is listed after the others if it is new."""
    if (found := find_traverse(database, name, folder)) is not None:
        return found
    key = (name, os.fsencode(folder or ""))
    return database.execute("INSERT INTO traverses VALUES (NULL, ?, ?, 0)", key).lastrowid or 0


def _insert(database: sqlite3.Connection, place_id: int, entry: Entry) -> None:
    place = entry.place
    traverse = traverse_id(database, place.traverse, place.folder)
    database.execute("UPDATE traverses SET places = places + 1 WHERE id = ?", (traverse,))
    frame = place.frame
    if frame is None and place.folder is None and place.traverse:  # The next from memory.
        query = "SELECT COALESCE(MAX(frame) + 1, 0) FROM places WHERE traverse = ?"
        (frame,) = database.execute(query, (traverse,)).fetchone()
    position = _stored_position(place.position)
    row = (place_id, place.name, place.digest, traverse, frame, place.time, position)
    database.execute(
        "INSERT INTO places VALUES (?, ?, ?, ?, ?, ?, ?, ?)", (*row, place_checksum(*row))
    )
    landmarks = (place_id, entry.seal, checksum(entry.record), entry.record)
    database.execute("INSERT INTO landmarks VALUES (?, ?, ?, ?)", landmarks)
    for scene in entry.scenes:
        database.execute("INSERT INTO scenes (place, class) VALUES (?, ?)", (place_id, scene))


def _places_from(database: sqlite3.Connection, first: int) -> int:
    """How many places the chunk that starts there must have."""
    return min(max(count(database) - first, 0), PLACES_A_CHUNK)


def _checked_rows(database: sqlite3.Connection, condition: str, *values: object) -> Iterator[Any]:
    """Rows of `places`, each followed by its folder."""
    for row in database.execute(f"{_PLACES} WHERE {condition}", values):
        place_id, name, content, traverse, frame, time, position, expected, folder = row
        types = type(name), type(content), type(folder), type(frame or 0), type(time or "")
        if types != (str, bytes, bytes, int, str):  # SQLite lets any column hold any type.
            raise Damage(f"a value of place {place_id} has the wrong type")
        if place_checksum(place_id, name, content, traverse, frame, time, position) != expected:
            raise Damage(f"place {place_id} fails its checksum")
        yield row


def _require_absent(database: sqlite3.Connection, place_id: int) -> None:
    """A reader that has not yet noticed a removal may ask for a place past the last."""
    if 0 <= place_id < count(database):
        raise Damage(f"place {place_id} is missing")


def _stored_position(position: Position | None) -> str | None:
    return None if position is None else json.dumps(positions.to_json(position))


def _position(stored: str | None) -> Position | None:
    try:
        return None if stored is None else positions.from_json(json.loads(stored))
    except (TypeError, ValueError, RecursionError) as error:
        raise Damage("a position cannot be read") from error


@functools.lru_cache(maxsize=1)  # Consecutive places share a folder, and a Path is slow to make.
def _folder(stored: bytes) -> Path | None:
    return Path(os.fsdecode(stored)) if stored else None
