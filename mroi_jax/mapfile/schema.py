"""The tables of a map file, and the form of what they hold. docs/map-format.md describes both."""

import hashlib
import sqlite3
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from mroi_jax.methods.features import Features
from mroi_jax.methods.method import Method

APPLICATION_ID = int.from_bytes(b"MROI")
FORMAT_VERSION = 2
PAGE_BYTES = 2048  # Pages of 4096 would round the default recipe's 7 kB records up to 8.
PLACES_A_CHUNK = 256
WORD = np.dtype("<u4")

_BYTES_A_NAME = 200  # A place's name, digest and indices, and what its pages leave unused.

# `state` must stay second, since journal.py knows it by the number of its page.
SCHEMA = {
    "header": """CREATE TABLE header (
        recipe TEXT NOT NULL,
        weights_digest TEXT NOT NULL,
        weights_location BLOB,
        drawn_digest TEXT NOT NULL,
        probe BLOB,
        scene_classifier BLOB,
        checksum INTEGER NOT NULL
    )""",
    "state": """CREATE TABLE state (
        finished INTEGER NOT NULL,
        removals INTEGER NOT NULL,
        command BLOB,
        writing BLOB
    )""",
    "parameters": """CREATE TABLE parameters (
        name TEXT NOT NULL,
        dtype TEXT NOT NULL,
        shape TEXT NOT NULL,
        content BLOB NOT NULL
    )""",
    "traverses": """CREATE TABLE traverses (
        id INTEGER PRIMARY KEY,
        name TEXT NOT NULL,
        origin BLOB NOT NULL,
        places INTEGER NOT NULL,
        UNIQUE (name, origin)
    )""",
    "folders": """CREATE TABLE folders (
        traverse INTEGER NOT NULL REFERENCES traverses,
        absolute BLOB NOT NULL,
        relative BLOB NOT NULL,
        UNIQUE (traverse, absolute, relative)
    )""",
    "places": """CREATE TABLE places (
        id INTEGER PRIMARY KEY,
        name TEXT NOT NULL UNIQUE,
        digest BLOB NOT NULL,
        traverse INTEGER NOT NULL REFERENCES traverses,
        frame INTEGER,
        time TEXT,
        position TEXT,
        checksum INTEGER NOT NULL
    )""",
    "frames": "CREATE INDEX frames ON places (traverse, frame)",
    "positioned": "CREATE INDEX positioned ON places (id) WHERE position IS NOT NULL",
    "landmarks": """CREATE TABLE landmarks (
        place INTEGER PRIMARY KEY REFERENCES places,
        seal INTEGER NOT NULL,
        checksum INTEGER NOT NULL,
        record BLOB NOT NULL
    )""",
    "global_codes": """CREATE TABLE global_codes (
        chunk INTEGER PRIMARY KEY,
        checksum INTEGER NOT NULL,
        codes BLOB NOT NULL
    )""",
    "points": """CREATE TABLE points (
        chunk INTEGER PRIMARY KEY,
        checksum INTEGER NOT NULL,
        metres BLOB NOT NULL
    )""",
    "moves": "CREATE TABLE moves (count INTEGER NOT NULL)",
    "scenes": """CREATE TABLE scenes (
        class INTEGER NOT NULL,
        place INTEGER NOT NULL REFERENCES places,
        PRIMARY KEY (class, place)
    ) WITHOUT ROWID""",
    "classes": "CREATE INDEX classes ON scenes (place)",
}


class Connection(sqlite3.Connection):
    """Knows the folder of its map, from which the relative paths in the map start."""

    map_folder: Path


class Damage(sqlite3.DatabaseError):
    """Content that breaks the format. A transaction reports it as it does SQLite's own findings."""


def format_of(database: sqlite3.Connection) -> int:
    return int(database.execute("PRAGMA user_version").fetchone()[0])


def checksum(content: bytes) -> int:
    """XXH3, which runs at the speed of memory, as the signed integer that SQLite stores."""
    return int.from_bytes(xxhash.xxh3_64_digest(content), signed=True)


def checksum_of_columns(columns: Iterable[Any]) -> int:
    """The checksum of a row's text, bytes and NULLs, joined in order."""
    return checksum(b"".join(x.encode() if isinstance(x, str) else x or b"" for x in columns))


def command_digest(inputs: Iterable[object]) -> bytes:
    """Tells a command that is run again from another."""
    digest = hashlib.sha256()
    for item in inputs:
        digest.update(ascii(item).encode())
    return digest.digest()


def code_bytes(method: Method) -> int:
    """The size of a place's global code, or 0 if the method has none."""
    return method.global_words * WORD.itemsize if method.shortlist else 0


def bytes_a_place(method: Method) -> int:
    """What each place adds to the file, roughly."""
    return record_dtype(method).itemsize + code_bytes(method) + _BYTES_A_NAME


def record_dtype(method: Method) -> np.dtype:
    """One place's landmarks. The names are those of the fields of `Features`."""
    return np.dtype([(name, *form) for name, form in method.stored_fields().items()])


def to_records(method: Method, features: Features) -> np.ndarray:
    """Packs a batch's landmarks into one record a place."""
    dtype = record_dtype(method)
    return np.rec.fromarrays([getattr(features, name) for name in dtype.names or ()], dtype=dtype)


def from_records(records: np.ndarray) -> Features:
    fields: dict[str, Any] = {name: records[name] for name in records.dtype.names or ()}
    return Features(**fields)
