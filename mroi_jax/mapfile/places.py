"""The table of places: names, times and positions, each row read and written with its checksum."""

import dataclasses
import json
import math
import operator
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from mroi_jax.errors import MroiError
from mroi_jax.frames import coordinates
from mroi_jax.frames.coordinates import Position
from mroi_jax.frames.names import traverse_of
from mroi_jax.mapfile.folders import image_path
from mroi_jax.mapfile.schema import Connection, Damage, checksum
from mroi_jax.mapfile.traverses import Traverse


@dataclasses.dataclass(frozen=True, slots=True)
class Place:
    """What a map knows about a place, besides its codes.

    Attributes:
        name: Unique in the map, such as "day_right/Image000.jpg".
        digest: The SHA-256 of the image.
        folder: The folder or video where its image should be now. None for an array, and in a map
            without paths.
        frame: Its number in its traverse, which it may share with a neighbour that was added
            later. None for an image whose order is no route.
        time: When it was taken, in ISO 8601, if known.
        position: Where it was taken, if known.
        heading: Which way the camera looked, in degrees clockwise from north, or from local +y.
            It is kept only with a position.
        source: Its traverse, if it was read from a map.
    """

    name: str
    digest: bytes
    folder: Path | None = None
    frame: int | None = None
    time: str | None = None
    position: Position | None = None
    heading: float | None = None
    source: Traverse | None = dataclasses.field(default=None, compare=False, repr=False)

    @property
    def traverse(self) -> str:
        """The name of its traverse."""
        return traverse_of(self.name)

    @property
    def folders(self) -> tuple[Path, ...]:
        """All that may hold its image."""
        own = (self.folder,) if self.folder else ()
        return tuple(dict.fromkeys(own + (self.source.folders if self.source else ())))


@dataclasses.dataclass(frozen=True)
class Added:
    """How many images became places, how many were there already, and how many of those moved.

    `blank` counts the new places that show nothing, and so match nothing. `unplaced` counts
    the known places that lost their positions when they were placed anew.
    """

    added: int
    skipped: int
    moved: int = 0
    blank: int = 0
    unplaced: int = 0

    def __add__(self, other: "Added") -> "Added":
        return Added(*map(operator.add, vars(self).values(), vars(other).values()))


class Pose(NamedTuple):
    """What the column `position` holds."""

    position: Position | None = None
    heading: float | None = None


class PlaceRow(NamedTuple):
    """A row of `places` but for its checksum. The position is JSON, which holds any heading too."""

    id: int
    name: str
    digest: bytes
    traverse: int
    frame: int | None
    time: str | None
    position: str | None

    def checksum(self) -> int:
        text = (
            f"{self.id}\n{self.name}\n{self.traverse}\n{self.frame}\n{self.time}\n{self.position}"
        )
        return checksum(self.digest + text.encode())


def name_clash(name: str, cure: str = "add the second with `mroi add --prefix NAME`") -> MroiError:
    return MroiError(f"two different images would both be named {name}; {cure}")


def check_coordinates(known: Position | None, new: Iterable[Position | None]) -> None:
    """Refuses positions that cannot join one of a map's."""
    added = [position for position in new if position is not None]
    if known and added:
        ours, theirs = coordinates.system_of(known), coordinates.system_of(added[0])
        if ours != theirs:
            raise MroiError(
                f"the map's positions are in the {ours} frame, and these in the {theirs} one; "
                "give --positions in the map's, or --ignore_exif"
            )
    coordinates.common_system([known, *added])


def place_count(database: Connection) -> int:
    # COUNT(*) would read the whole table.
    return int(database.execute("SELECT COALESCE(MAX(id) + 1, 0) FROM places").fetchone()[0])


def removal_count(database: Connection) -> int:
    return int(database.execute("SELECT removals FROM state").fetchone()[0])


def read_rows(database: Connection, condition: str, *values: object) -> Iterator[PlaceRow]:
    """The rows of `places` that meet an SQL condition, each verified by its checksum."""
    return checked_rows(database.execute(f"SELECT * FROM places WHERE {condition}", values))


def checked_rows(stored: Iterable[tuple]) -> Iterator[PlaceRow]:
    for *columns, expected in stored:
        row = PlaceRow._make(columns)
        types = type(row.name), type(row.digest), type(row.frame or 0), type(row.time or "")
        if types != (str, bytes, int, str):  # SQLite lets any column hold any type.
            raise Damage(f"a value of place {row.id} has the wrong type")
        if row.checksum() != expected:
            raise Damage(f"place {row.id} fails its checksum")
        yield row


def as_places(
    rows: Iterable[PlaceRow], traverses: Mapping[int, Traverse], *, with_positions: bool = True
) -> Iterator[Place]:
    """Turns rows into places. Without their positions it takes half of the time."""
    for place_id, name, digest, traverse_id, frame, time, stored in rows:
        if (traverse := traverses.get(traverse_id)) is None:
            raise Damage(f"place {place_id} is in no traverse")
        pose = parsed_pose(stored if with_positions else None)
        yield Place(name, digest, _folder_of(name, traverse), frame, time, *pose, traverse)


def digest_of(database: Connection, name: str) -> bytes | None:
    return next((row.digest for row in read_rows(database, "name = ?", name)), None)


def any_position(database: Connection) -> Position | None:
    rows = read_rows(database, "position IS NOT NULL LIMIT 1")
    return next((parsed_pose(row.position).position for row in rows), None)


def insert_place(database: Connection, place_id: int, place: Place, traverse_id: int) -> None:
    position = _stored_pose(Pose(place.position, place.heading))
    row = PlaceRow(
        place_id, place.name, place.digest, traverse_id, place.frame, place.time, position
    )
    database.execute("INSERT INTO places VALUES (?, ?, ?, ?, ?, ?, ?, ?)", (*row, row.checksum()))
    database.execute("UPDATE traverses SET places = places + 1 WHERE id = ?", (traverse_id,))


def move_place(database: Connection, name: str, pose: Pose) -> int | None:
    """Gives the place of that name a pose, and returns its id if that changed anything."""
    for row in list(read_rows(database, "name = ?", name)):
        if (new := row._replace(position=_stored_pose(pose))) != row:
            query = "UPDATE places SET position = ?, checksum = ? WHERE name = ?"
            database.execute(query, (new.position, new.checksum(), name))
            return row.id
    return None


def renumber_place(database: Connection, old_id: int, new_id: int) -> None:
    """Gives a place an id that is free. Its global code and point are the caller's to move."""
    for row in list(read_rows(database, "id = ?", old_id)):
        query = "UPDATE places SET id = ?, checksum = ? WHERE id = ?"
        database.execute(query, (new_id, row._replace(id=new_id).checksum(), old_id))
    for table in ("landmarks", "scenes"):
        database.execute(f"UPDATE {table} SET place = ? WHERE place = ?", (new_id, old_id))


def require_absent(database: Connection, place_id: int) -> None:
    """A reader that has not yet noticed a removal may ask for a place past the last."""
    if 0 <= place_id < place_count(database):
        raise Damage(f"place {place_id} is missing")


def parsed_pose(stored: str | None) -> Pose:
    if stored is None:
        return Pose()
    try:
        fields = {**json.loads(stored)}
        heading = fields.pop("heading", None)
        return Pose(coordinates.from_json(fields), _checked_heading(heading))
    except (TypeError, ValueError, OverflowError, RecursionError) as error:
        raise Damage("a position cannot be read") from error


def _stored_pose(pose: Pose) -> str | None:
    if pose.position is None:
        return None
    fields = coordinates.to_json(pose.position)
    if (heading := _checked_heading(pose.heading)) is not None:
        fields["heading"] = heading
    return json.dumps(fields)


def _checked_heading(heading: float | None) -> float | None:
    if heading is not None and not math.isfinite(heading):
        raise MroiError(f"the heading is {heading}; give degrees, or None if it is unknown")
    return None if heading is None else float(heading) % 360


def _folder_of(name: str, traverse: Traverse) -> Path | None:
    """The disk is asked only if the traverse has several, each of which may lack some images."""
    if len(traverse.folders) > 1:
        for folder in traverse.folders:
            if os.path.exists(image_path(folder, name)):
                return folder
    return traverse.folders[0] if traverse.folders else None
