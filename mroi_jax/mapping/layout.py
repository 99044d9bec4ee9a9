"""The map file's format. docs/map-format.md describes it."""

import dataclasses
import hashlib
import json
import os
import sqlite3
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from mroi_jax.extraction.extractor import Extractor
from mroi_jax.extraction.features import Features, landmark_fields
from mroi_jax.extraction.recipes import Recipe
from mroi_jax.pretrained.bing import Bing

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
    projection_digest TEXT NOT NULL,
    projection BLOB,
    bing TEXT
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
    """What a map needs in order to describe later images as it described its own.

    Attributes:
        projection: An orthonormal one is kept, since QR differs between machines. A Gaussian
            one, of 75 MB or more, is drawn again from the recipe's seed.
    """

    recipe: Recipe
    weights_digest: str
    projection_digest: str
    bing: Bing | None
    weights_location: str | None = dataclasses.field(compare=False)
    projection: np.ndarray | None = dataclasses.field(compare=False)

    @classmethod
    def of(cls, extractor: Extractor) -> Self:
        recipe, network = extractor.recipe, extractor.network
        matrix = _matrix(extractor) if recipe.regions == "cells" else None
        digests = (network.digest, projection_digest(extractor))
        return cls(recipe, *digests, extractor.bing, network.location, matrix)

    @classmethod
    def read(cls, database: sqlite3.Connection) -> Self:
        row = database.execute("SELECT * FROM header").fetchone()
        settings, weights, location, projection, matrix, bing = row
        recipe = Recipe.from_json(settings)
        return cls(
            recipe,
            weights_digest=weights,
            projection_digest=projection,
            bing=bing and Bing(*map(tuple, json.loads(bing))),
            weights_location=location and os.fsdecode(location),
            projection=matrix
            and np.frombuffer(matrix, jnp.bfloat16).reshape(-1, recipe.dimensions),
        )

    def write(self, database: sqlite3.Connection) -> None:
        row = (
            self.recipe.to_json(),
            self.weights_digest,
            self.weights_location and os.fsencode(self.weights_location),
            self.projection_digest,
            None if self.projection is None else self.projection.tobytes(),
            self.bing and json.dumps(dataclasses.astuple(self.bing)),
        )
        database.execute("INSERT INTO header VALUES (?, ?, ?, ?, ?, ?)", row)


def projection_digest(extractor: Extractor) -> str:
    return hashlib.sha256(_matrix(extractor).view(np.uint16).data).hexdigest()


def _matrix(extractor: Extractor) -> np.ndarray:
    return np.concatenate(jax.device_get(extractor.projection)).astype(jnp.bfloat16, copy=False)


def record_dtype(recipe: Recipe) -> np.dtype:
    """One place's landmarks. The names are those of the fields of `Features`."""
    return np.dtype([(name, *form) for name, form in landmark_fields(recipe).items()])


def to_records(recipe: Recipe, features: Features) -> np.ndarray:
    """Packs a batch's landmarks into one record a place."""
    dtype = record_dtype(recipe)
    return np.rec.fromarrays([getattr(features, name) for name in dtype.names or ()], dtype=dtype)


def from_records(records: np.ndarray) -> Features:
    fields: dict[str, Any] = {name: records[name] for name in records.dtype.names or ()}
    return Features(**fields)
