"""The places' positions once more, as points in metres, in chunks that load at the speed of a file.

The table of places is the authority. Whoever changes a position or an id there calls
`refresh_points` in the same transaction.
"""

import itertools
from collections.abc import Iterable, Sequence

import numpy as np
from jaxtyping import Float64, Int32

from mroi_jax.frames.coordinates import Position, to_geographic, to_metres
from mroi_jax.mapfile.places import parsed_pose, place_count, read_rows
from mroi_jax.mapfile.schema import PLACES_A_CHUNK, Connection, Damage, checksum, format_of

_METRES = np.dtype("<f8")
_CHUNK_BYTES = PLACES_A_CHUNK * 3 * _METRES.itemsize
_ROUNDING = 1e-3  # Metres. Machines differ in the last bits of a sine.


def as_points(positions: Sequence[Position]) -> Float64[np.ndarray, "positions 3"]:
    """Points in metres that can be compared with those of other calls, and with a map's.

    Latitude and longitude, and UTM with a zone, become points on the globe, measured from its
    centre. Other positions keep their own axes.
    """
    return to_metres([to_geographic(position) or position for position in positions])


def read_points(
    database: Connection, start: int
) -> tuple[Int32[np.ndarray, " places"], Float64[np.ndarray, "places 3"]]:
    """The rising ids of the places from `start` on that have a position, and their points."""
    first, stop = start - start % PLACES_A_CHUNK, max(place_count(database), start)
    read = _points_of_rows if format_of(database) == 1 else _stored_points
    points = read(database, first, stop)[start - first :]
    has_position = ~np.isnan(points[:, 0])
    place_ids = np.arange(start, stop, dtype=np.int32)
    if has_position.all():
        return place_ids, points
    return place_ids[has_position], points[has_position]


def refresh_points(database: Connection, place_ids: Iterable[int]) -> None:
    """Stores the points of these ids as their rows now give them. An id without a row gets none."""
    for number, in_chunk in itertools.groupby(sorted(place_ids), lambda x: x // PLACES_A_CHUNK):
        first, changed = number * PLACES_A_CHUNK, list(in_chunk)
        start, stop = changed[0], changed[-1] + 1
        points = _stored_points(database, first, first + PLACES_A_CHUNK)
        points[start - first : stop - first] = _points_of_rows(database, start, stop)
        if np.isnan(points).all():
            database.execute("DELETE FROM points WHERE chunk = ?", (number,))
        else:
            content = points.tobytes()
            row = (number, checksum(content), content)
            database.execute("REPLACE INTO points VALUES (?, ?, ?)", row)


def check_points(database: Connection, number: int) -> None:
    """Raises unless the points of one chunk are those of its places."""
    if format_of(database) == 1:
        return
    span = number * PLACES_A_CHUNK, (number + 1) * PLACES_A_CHUNK
    stored, expected = _stored_points(database, *span), _points_of_rows(database, *span)
    if not np.allclose(stored, expected, rtol=0, atol=_ROUNDING, equal_nan=True):
        raise Damage(f"the points from place {span[0]} are not those of their positions")


def move_count(database: Connection) -> int:
    if format_of(database) == 1:
        return 0
    query = "SELECT CAST(TOTAL(count) AS INTEGER) FROM moves"
    return int(database.execute(query).fetchone()[0])


def count_move(database: Connection) -> None:
    count = move_count(database) + 1
    database.execute("REPLACE INTO moves (rowid, count) VALUES (1, ?)", (count,))


def _stored_points(database: Connection, first: int, stop: int) -> np.ndarray:
    """A row for each id, with NaN for no position. `first` starts a chunk."""
    chunks = range(first // PLACES_A_CHUNK, -(-stop // PLACES_A_CHUNK))
    points = np.full((len(chunks), PLACES_A_CHUNK * 3), np.nan, _METRES)
    query = "SELECT chunk, checksum, metres FROM points WHERE chunk >= ? AND chunk < ?"
    for number, expected, content in database.execute(query, (chunks.start, chunks.stop)):
        is_whole = isinstance(content, bytes) and len(content) == _CHUNK_BYTES
        if number not in chunks or not is_whole or checksum(content) != expected:
            raise Damage(f"the points from place {number * PLACES_A_CHUNK} fail their checksum")
        points[number - chunks.start] = np.frombuffer(content, _METRES)
    return points.reshape(-1, 3)[: stop - first]


def _points_of_rows(database: Connection, start: int, stop: int) -> np.ndarray:
    """The same from the table of places, which is far slower."""
    rows = read_rows(database, "position IS NOT NULL AND id >= ? AND id < ?", start, stop)
    positions = {row.id - start: x for row in rows if (x := parsed_pose(row.position).position)}
    points = np.full((stop - start, 3), np.nan, _METRES)
    points[list(positions)] = as_points(list(positions.values()))
    return points
