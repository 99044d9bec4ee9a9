"""Checks a whole map file: SQLite's pages, every checksum, and that the tables agree."""

import contextlib
import os
from pathlib import Path

from tqdm import tqdm

from mroi_jax.mapfile.database import Database
from mroi_jax.mapfile.entries import read_entries
from mroi_jax.mapfile.places import place_count
from mroi_jax.mapfile.points import check_points
from mroi_jax.mapfile.schema import PLACES_A_CHUNK, Damage

_END = "(SELECT COALESCE(MAX(id) + 1, 0) FROM places)"
_FAULTS = {
    "a place has a negative id": "SELECT 1 FROM places WHERE id < 0",
    "there are landmarks of no place": f"SELECT 1 FROM landmarks WHERE place >= {_END}",
    "there are classes of no place": f"SELECT 1 FROM scenes WHERE place >= {_END}",
    "there are global codes of no place": f"""SELECT 1 FROM global_codes
        WHERE chunk * {PLACES_A_CHUNK} >= {_END}""",
    "a traverse is miscounted": """SELECT 1 FROM traverses
        WHERE places IS NOT (SELECT COUNT(*) FROM places WHERE traverse = traverses.id)""",
}


def check_map(path: str | os.PathLike[str], *, progress: bool = False) -> None:
    """Reads a whole map, and raises `MroiError` if any of it is damaged. It needs no weights."""
    with contextlib.closing(Database(Path(path))) as opened:
        check_database(opened, progress=progress)


def check_database(opened: Database, *, progress: bool = False) -> None:
    """SQLite's own check comes last. It reads backwards, which is slow until the file is cached."""
    with opened.transaction() as database:
        chunks = range(-(-place_count(database) // PLACES_A_CHUNK))
        for fault, query in _FAULTS.items():
            if database.execute(query).fetchone():
                raise Damage(fault)
    for number in tqdm(chunks, unit=" chunks", disable=None if progress else True, delay=1):
        with opened.transaction() as database:  # One each, so that writers get their turns.
            read_entries(database, opened.header.recipe.method, number)
            check_points(database, number)
    with opened.transaction() as database:
        (verdict,) = database.execute("PRAGMA integrity_check(1)").fetchone()
        if verdict != "ok":
            raise Damage(verdict.splitlines()[-1])
