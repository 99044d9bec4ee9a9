"""The traverses of a map: which one new frames belong to, and what each is called."""

import collections
import dataclasses
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

from mroi_jax.frames.names import joined_name
from mroi_jax.mapfile import format_1
from mroi_jax.mapfile.folders import origin_of, present_folders, record_folders
from mroi_jax.mapfile.schema import Connection, format_of


@dataclasses.dataclass(frozen=True)
class Traverse:
    """One pass along a route: the images of a folder, a video, or frames from memory.

    Attributes:
        name: What its places' names start with. Two traverses may share one.
        origin: With the name, its identity. It stays the same wherever the images move.
        places: How many it has.
        folders: Where to look for its images, in order.
        label: The name, or if another traverse shares that, a longer one that is its alone.
    """

    id: int
    name: str
    origin: bytes
    places: int
    folders: tuple[Path, ...]
    label: str = ""

    def longer_names(self) -> list[str]:
        """The name with more and more of the folders above it, as in "monday/images"."""
        names = []
        for folder in self.folders:
            above, own = joined_name(folder.as_posix()).split("/"), self.name.split("/")
            while above and own and above[-1] == own.pop():
                above.pop()
            names += ["/".join([*above[start:], self.name]) for start in range(len(above))][::-1]
        return list(dict.fromkeys(names))


def read_traverses(database: Connection, condition: str = "1", *values: object) -> list[Traverse]:
    """The traverses that meet an SQL condition, in the order added, without labels."""
    read_rows = format_1.traverse_rows if format_of(database) == 1 else _rows
    return [
        Traverse(traverse_id, name, origin, places, present_folders(database, traverse_id, folders))
        for traverse_id, name, origin, places, folders in read_rows(database, condition, *values)
    ]


def labelled_traverses(database: Connection) -> list[Traverse]:
    """Every traverse, with its label. That is empty for images that were named alone."""
    traverses = read_traverses(database)
    uses = collections.Counter(traverse.name for traverse in traverses)
    longer = {x.id: x.longer_names() for x in traverses if x.name and uses[x.name] > 1}
    uses.update(name for names in longer.values() for name in names)

    def label(traverse: Traverse) -> str:
        if traverse.id not in longer:
            return traverse.name
        by_origin = f"{traverse.name}@{traverse.origin.hex()[:8] or 'memory'}"
        return next((name for name in longer[traverse.id] if uses[name] == 1), by_origin)

    return [dataclasses.replace(traverse, label=label(traverse)) for traverse in traverses]


def has_namesakes(database: Connection, name: str | None = None) -> bool:
    """Whether two traverses share that name, or any name."""
    condition, values = ("1", ()) if name is None else ("name = ?", (name,))
    query = f"""SELECT 1 FROM traverses WHERE name != '' AND {condition}
        GROUP BY name HAVING COUNT(*) > 1"""
    return database.execute(query, values).fetchone() is not None


def continued_traverse(
    namesakes: Sequence[Traverse],
    origin: bytes,
    folders: Collection[Path],
    shared_places: Mapping[int, int],
) -> Traverse | None:
    """The traverse that new frames of the same name continue, if any. Adding and merging both ask.

    It is one that has their origin or their folder. Failing that, it is one that has most of its
    places among them, as when its folder was moved or copied. `shared_places` counts those by id.
    """
    rules = (
        lambda held: held.origin == origin,
        lambda held: not set(held.folders).isdisjoint(folders),
        lambda held: origin and held.origin and 2 * shared_places.get(held.id, 0) > held.places,
    )
    return next((held for rule in rules for held in namesakes if rule(held)), None)


def traverse_for(database: Connection, name: str, folder: Path | None) -> int:
    """The id of the traverse that a folder's frames join, which is made if need be."""
    traverse_id = join_traverse(database, name, folder)
    if traverse_id is None:
        traverse_id = insert_traverse(database, None, name, origin_of(folder))
        record_folders(database, traverse_id, [folder] if folder else [])
    return traverse_id


def join_traverse(
    database: Connection, name: str, folder: Path | None, known_names: Iterable[str] = ()
) -> int | None:
    """Records a folder under the traverse that it continues, if any, and returns that one's id.

    `known_names` are the names of the folder's frames that are in the map already.
    """
    origin, folders = origin_of(folder), [folder] if folder else []
    query = "SELECT traverse FROM places WHERE name = ?"
    shared = collections.Counter(
        traverse_id for known in known_names for (traverse_id,) in database.execute(query, (known,))
    )
    # Single images may come from thousands of folders, and need no more than their own.
    condition = ("name = ?", name) if name else ("name = '' AND origin = ?", origin)
    held = continued_traverse(read_traverses(database, *condition), origin, folders, shared)
    if held is None:
        return None
    record_folders(database, held.id, folders)
    return held.id


def insert_traverse(database: Connection, traverse_id: int | None, name: str, origin: bytes) -> int:
    """Adds an empty traverse, and returns its id. By default it comes after the others."""
    query = "INSERT OR IGNORE INTO traverses VALUES (?, ?, ?, 0)"
    return database.execute(query, (traverse_id, name, origin)).lastrowid or 0


def drop_empty_traverses(database: Connection) -> None:
    empty = "SELECT id FROM traverses WHERE places = 0"
    database.execute(f"DELETE FROM folders WHERE traverse IN ({empty})")
    database.execute("DELETE FROM traverses WHERE places = 0")


def _rows(database: Connection, condition: str, *values: object) -> list[format_1.TraverseRow]:
    query = f"""SELECT id, CAST(name AS TEXT), CAST(origin AS BLOB), CAST(places AS INTEGER)
        FROM traverses WHERE {condition} ORDER BY id"""
    folders = """SELECT CAST(absolute AS BLOB), CAST(relative AS BLOB)
        FROM folders WHERE traverse = ? ORDER BY rowid"""
    return [
        (number, name, origin, places, database.execute(folders, (number,)).fetchall())
        for number, name, origin, places in database.execute(query, values).fetchall()
    ]
