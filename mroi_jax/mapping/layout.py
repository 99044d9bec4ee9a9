"""The map file's format. docs/map-format.md describes it."""

import dataclasses
import os
import sqlite3
from typing import Any, Self

import jax.numpy as jnp
import numpy as np

from mroi_jax.extraction.extractor import Extractor
from mroi_jax.extraction.features import Features
from mroi_jax.extraction.recipes import Recipe

APPLICATION_ID = int.from_bytes(b"MROI")
FORMAT_VERSION = 1
PLACES_A_CHUNK = 256
WORD = np.dtype("<u4")

SCHEMA = f"""
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE header (
    recipe TEXT NOT NULL,
    weights_digest TEXT NOT NULL,
    weights_location BLOB,
    projection BLOB NOT NULL
);
CREATE TABLE state (finished INTEGER NOT NULL);
CREATE TABLE traverses (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    folder BLOB NOT NULL,
    UNIQUE (name, folder)
);
CREATE TABLE places (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    digest BLOB NOT NULL,
    traverse INTEGER NOT NULL REFERENCES traverses,
    frame INTEGER NOT NULL,
    time TEXT
);
CREATE INDEX frames ON places (traverse, frame);
CREATE TABLE landmarks (place INTEGER PRIMARY KEY REFERENCES places, record BLOB NOT NULL);
CREATE TABLE global_codes (chunk INTEGER PRIMARY KEY, codes BLOB NOT NULL);
"""


@dataclasses.dataclass(frozen=True)
class Header:
    """What a map needs in order to describe later images as it described its own."""

    recipe: Recipe
    weights_digest: str
    weights_location: str | None
    projection: np.ndarray

    @classmethod
    def of(cls, extractor: Extractor) -> Self:
        network = extractor.network
        projection = np.asarray(extractor.projection).astype(jnp.bfloat16)
        return cls(extractor.recipe, network.digest, network.location, projection)

    @classmethod
    def read(cls, database: sqlite3.Connection) -> Self:
        query = "SELECT recipe, weights_digest, weights_location, projection FROM header"
        text, digest, location, matrix = database.execute(query).fetchone()
        recipe = Recipe.from_json(text)
        projection = np.frombuffer(matrix, jnp.bfloat16).reshape(-1, recipe.bits)
        return cls(recipe, digest, location and os.fsdecode(location), projection)

    def write(self, database: sqlite3.Connection) -> None:
        location = self.weights_location and os.fsencode(self.weights_location)
        row = (self.recipe.to_json(), self.weights_digest, location, self.projection.tobytes())
        database.execute("INSERT INTO header VALUES (?, ?, ?, ?)", row)

    def gives_same_codes(self, other: "Header") -> bool:
        return (
            self.recipe == other.recipe
            and self.weights_digest == other.weights_digest
            and self.projection.tobytes() == other.projection.tobytes()
        )


def record_dtype(recipe: Recipe) -> np.dtype:
    """One place's landmarks. The names are those of the fields of `Features`."""
    return np.dtype(
        [("landmark_codes", WORD, (recipe.regions, recipe.words)), ("mask", "?", (recipe.regions,))]
    )


def to_records(recipe: Recipe, features: Features) -> np.ndarray:
    """Packs a batch's landmarks into one record a place."""
    dtype = record_dtype(recipe)
    return np.rec.fromarrays([getattr(features, name) for name in dtype.names or ()], dtype=dtype)


def from_records(records: np.ndarray) -> Features:
    fields: dict[str, Any] = {name: records[name] for name in records.dtype.names or ()}
    return Features(**fields)
