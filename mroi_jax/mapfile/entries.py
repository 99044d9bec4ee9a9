"""A place's landmarks and global code, read and written with their checksums in a transaction."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mroi_jax.mapfile import places
from mroi_jax.mapfile.places import Place, place_count
from mroi_jax.mapfile.points import refresh_points
from mroi_jax.mapfile.schema import (
    PLACES_A_CHUNK,
    WORD,
    Connection,
    Damage,
    checksum,
    record_dtype,
)
from mroi_jax.mapfile.traverses import read_traverses
from mroi_jax.methods.method import Method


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


def read_record(database: Connection, place_id: int, size: int) -> bytes:
    """A place's landmarks. Before the first place and past the last, they are zeros."""
    query = "SELECT record, checksum FROM landmarks WHERE place = ?"
    row = database.execute(query, (place_id,)).fetchone() if place_id >= 0 else None
    if row is None:
        places.require_absent(database, place_id)
        return bytes(size)
    if not (isinstance(row[0], bytes) and len(row[0]) == size and checksum(row[0]) == row[1]):
        raise Damage(f"the landmarks of place {place_id} fail their checksum")
    return row[0]


def read_chunk(database: Connection, number: int, words: int) -> np.ndarray:
    """The global codes of up to `PLACES_A_CHUNK` places."""
    first, size = number * PLACES_A_CHUNK, words * WORD.itemsize
    query = "SELECT codes, checksum FROM global_codes WHERE chunk = ?"
    codes, expected = database.execute(query, (number,)).fetchone() or (b"", None)
    if not isinstance(codes, bytes) or (codes and checksum(codes) != expected):
        raise Damage(f"the global codes from place {first} fail their checksum")
    is_full = len(codes) == PLACES_A_CHUNK * size  # Spares the bulk load a count for each chunk.
    if not is_full and len(codes) != _places_in_chunk(database, number) * size:
        raise Damage(f"the global codes from place {first} are not one a place")
    return np.frombuffer(codes, WORD).reshape(-1, words)


def write_chunk(database: Connection, number: int, codes: np.ndarray) -> None:
    content = codes.tobytes()
    row = (number, checksum(content), content)
    database.execute("REPLACE INTO global_codes VALUES (?, ?, ?)", row)


def read_entries(database: Connection, method: Method, number: int) -> list[Entry]:
    """The places of one chunk, with every check that can be made of them."""
    span = (number * PLACES_A_CHUNK, (number + 1) * PLACES_A_CHUNK)
    rows = list(places.read_rows(database, "id >= ? AND id < ? ORDER BY id", *span))
    if len(rows) != _places_in_chunk(database, number):
        raise Damage(f"a place from {span[0]} on is missing")
    used = "id IN (SELECT traverse FROM places WHERE id >= ? AND id < ?)"
    traverses = {traverse.id: traverse for traverse in read_traverses(database, used, *span)}
    return entries_of(database, method, number, list(places.as_places(rows, traverses)))


def entries_of(
    database: Connection, method: Method, number: int, first_places: Sequence[Place]
) -> list[Entry]:
    """Joins the first places of a chunk, which have been read already, to their codes."""
    first, size = number * PLACES_A_CHUNK, record_dtype(method).itemsize
    span = (first, first + len(first_places))
    codes = read_chunk(database, number, method.global_words) if method.shortlist else None
    if codes is not None and len(codes) != _places_in_chunk(database, number):
        raise Damage(f"the global codes from place {first} are not one a place")
    scenes: dict[int, list[int]] = {}
    query = "SELECT place, class FROM scenes WHERE place >= ? AND place < ? ORDER BY 1, 2"
    for place_id, scene in database.execute(query, span):
        if type(scene) is not int:
            raise Damage(f"a class of place {place_id} has the wrong type")
        scenes.setdefault(place_id, []).append(scene)
    entries = [
        Entry(
            place,
            read_record(database, first + row, size),
            b"" if codes is None else codes[row].tobytes(),
            scenes.get(first + row, []),
        )
        for row, place in enumerate(first_places)
    ]
    query = "SELECT seal FROM landmarks WHERE place >= ? AND place < ? ORDER BY place"
    if database.execute(query, span).fetchall() != [(entry.seal,) for entry in entries]:
        raise Damage(f"names and codes from place {first} on do not belong together")
    return entries


def new_entries(database: Connection, entries: Sequence[Entry]) -> list[Entry]:
    """The entries that the map lacks. Call it under the write lock, or they may be added twice."""
    digests: dict[str, bytes] = {}
    new = []
    for entry in entries:
        name, digest = entry.place.name, entry.place.digest
        known = digests[name] if name in digests else places.digest_of(database, name)
        if known is None:
            digests[name] = digest
            new.append(entry)
        elif known != digest:
            raise places.name_clash(name)
    return new


def insert_entries(
    database: Connection, method: Method, entries: Sequence[Entry], traverse_ids: Sequence[int]
) -> None:
    """Appends places that the map lacks."""
    places.check_coordinates(places.any_position(database), (x.place.position for x in entries))
    first_id = place_count(database)
    if method.shortlist and entries:
        last = first_id // PLACES_A_CHUNK
        codes = read_chunk(database, last, method.global_words).tobytes()
        codes += b"".join(entry.code for entry in entries)
        table = np.frombuffer(codes, WORD).reshape(-1, method.global_words)
        for number, start in enumerate(range(0, len(table), PLACES_A_CHUNK), last):
            write_chunk(database, number, table[start : start + PLACES_A_CHUNK])
    for place_id, (entry, traverse) in enumerate(zip(entries, traverse_ids, strict=True), first_id):
        places.insert_place(database, place_id, entry.place, traverse)
        landmarks = (place_id, entry.seal, checksum(entry.record), entry.record)
        database.execute("INSERT INTO landmarks VALUES (?, ?, ?, ?)", landmarks)
        for scene in entry.scenes:
            database.execute("INSERT INTO scenes (place, class) VALUES (?, ?)", (place_id, scene))
    refresh_points(database, (n for n, x in enumerate(entries, first_id) if x.place.position))


def _places_in_chunk(database: Connection, number: int) -> int:
    return min(max(place_count(database) - number * PLACES_A_CHUNK, 0), PLACES_A_CHUNK)
