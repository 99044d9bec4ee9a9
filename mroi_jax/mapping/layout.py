"""The map file's format. docs/map-format.md describes it."""

import dataclasses
import hashlib
import json
import os
import sqlite3
from collections.abc import Iterable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import xxhash

from mroi_jax.extraction.extractor import Extractor
from mroi_jax.extraction.features import Features, landmark_fields
from mroi_jax.extraction.recipes import MAX_INPUT_PIXELS, Recipe
from mroi_jax.networks.scenes import SceneClassifier
from mroi_jax.pretrained import position_bias, scenes
from mroi_jax.pretrained.bing import Bing
from mroi_jax.pretrained.catalogue import NETWORKS

APPLICATION_ID = int.from_bytes(b"MROI")
FORMAT_VERSION = 1
PLACES_A_CHUNK = 256
WORD = np.dtype("<u4")

_PAGE_BYTES = 2048  # Pages of 4096 would round the default recipe's 7 kB records up to 8.
_BYTES_A_LABEL = 200  # A place's name, digest and indices, and what its pages leave unused.

SCHEMA = f"""
PRAGMA page_size = {_PAGE_BYTES};
BEGIN;
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE header (
    recipe TEXT NOT NULL,
    weights_digest TEXT NOT NULL,
    weights_location BLOB,
    projection_digest TEXT NOT NULL,
    projection BLOB,
    bing TEXT,
    position_bias BLOB,
    scene_classifier BLOB,
    checksum INTEGER NOT NULL
);
CREATE TABLE state (
    finished INTEGER NOT NULL,
    removals INTEGER NOT NULL,
    command BLOB,
    writing BLOB
);
CREATE TABLE traverses (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    folder BLOB NOT NULL,
    places INTEGER NOT NULL,
    UNIQUE (name, folder)
);
CREATE TABLE places (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    digest BLOB NOT NULL,
    traverse INTEGER NOT NULL REFERENCES traverses,
    frame INTEGER,
    time TEXT,
    position TEXT,
    checksum INTEGER NOT NULL
);
CREATE INDEX frames ON places (traverse, frame);
CREATE INDEX positioned ON places (id) WHERE position IS NOT NULL;
CREATE TABLE landmarks (
    place INTEGER PRIMARY KEY REFERENCES places,
    seal INTEGER NOT NULL,
    checksum INTEGER NOT NULL,
    record BLOB NOT NULL
);
CREATE TABLE global_codes (
    chunk INTEGER PRIMARY KEY,
    checksum INTEGER NOT NULL,
    codes BLOB NOT NULL
);
CREATE TABLE scenes (
    class INTEGER NOT NULL,
    place INTEGER NOT NULL REFERENCES places,
    PRIMARY KEY (class, place)
) WITHOUT ROWID;
CREATE INDEX classes ON scenes (place);
"""


class Damage(sqlite3.DatabaseError):
    """Content that breaks the format. A transaction reports it as it does SQLite's own findings."""


@dataclasses.dataclass(frozen=True, eq=False)
class Header:
    """What a map needs in order to describe later images as it described its own.

    Attributes:
        projection: An orthonormal one is kept, since QR differs between machines. Any other
            is drawn again from the recipe's seed.
    """

    recipe: Recipe
    weights_digest: str
    projection_digest: str
    bing: Bing | None
    classifier_digest: str | None
    weights_location: str | None
    projection: np.ndarray | None
    position_bias: np.ndarray | None
    scene_classifier: SceneClassifier | None

    @classmethod
    def of(cls, extractor: Extractor) -> Self:
        recipe, network, classifier = (
            extractor.recipe,
            extractor.network,
            extractor.scene_classifier,
        )
        matrix = None
        if recipe.regions == "cells":
            matrix = np.concatenate(jax.device_get(extractor.projection)).astype(jnp.bfloat16)
        return cls(
            recipe,
            weights_digest=network.digest,
            projection_digest=projection_digest(extractor),
            bing=extractor.bing,
            classifier_digest=scenes.classifier_digest(classifier) if classifier else None,
            weights_location=network.location,
            projection=matrix,
            position_bias=jax.device_get(extractor.position_bias),
            scene_classifier=classifier,
        )

    @classmethod
    def read(cls, database: sqlite3.Connection) -> Self:
        *row, expected = database.execute("SELECT * FROM header").fetchone()
        if _checksum_of_row(row) != expected:
            raise Damage("its header fails its checksum")
        settings, weights, location, projection, matrix, bing, bias, classifier = row
        recipe = Recipe.from_json(settings)
        classifier = classifier and _checked_classifier(scenes.from_bytes(classifier))
        return cls(
            recipe,
            weights_digest=str(weights),
            projection_digest=projection,
            bing=bing and Bing(*map(tuple, json.loads(bing))),
            classifier_digest=scenes.classifier_digest(classifier) if classifier else None,
            weights_location=location and os.fsdecode(location),
            projection=matrix
            and np.frombuffer(matrix, jnp.bfloat16).reshape(-1, recipe.dimensions),
            position_bias=bias
            and np.frombuffer(bias, jnp.bfloat16).reshape(*position_bias.GRID, -1),
            scene_classifier=classifier,
        )

    def write(self, database: sqlite3.Connection) -> None:
        row = (
            self.recipe.to_json(),
            self.weights_digest,
            self.weights_location and os.fsencode(self.weights_location),
            self.projection_digest,
            None if self.projection is None else self.projection.tobytes(),
            self.bing and json.dumps(dataclasses.astuple(self.bing)),
            None
            if self.position_bias is None
            else self.position_bias.astype(jnp.bfloat16).tobytes(),
            self.scene_classifier and scenes.to_bytes(self.scene_classifier),
        )
        query = "INSERT INTO header VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"
        database.execute(query, (*row, _checksum_of_row(row)))

    def differences(self, other: Self) -> list[str]:
        """The names of the settings and models that would give an image other codes or answers."""
        ours, theirs = self._identity(), other._identity()
        if _is_rounded_alike(self.projection, other.projection):
            del ours["projection"]
        found = [name for name in ours if ours[name] != theirs[name]]
        if not found and self.position_bias is not None and other.position_bias is not None:
            bias, others = np.array([self.position_bias, other.position_bias], np.float32)
            # It is a product of floats, which each machine rounds in its own way.
            if abs(bias - others).max() > 0.01 * abs(bias).max():
                return ["position bias"]
        return found

    def _identity(self) -> dict[str, object]:
        settings = dataclasses.asdict(self.recipe)
        models = {
            "weights": self.weights_digest,
            "projection": self.projection_digest,
            "BING model": self.bing,
            "scene classifier": self.classifier_digest,
        }
        return {"recipe": settings.pop("name")} | settings | models


def checksum(content: bytes) -> int:
    """XXH3, which runs at the speed of memory, as the signed integer that SQLite stores."""
    return int.from_bytes(xxhash.xxh3_64_digest(content), signed=True)


def command_digest(inputs: Iterable[object]) -> bytes:
    """Tells a command that is run again from another."""
    digest = hashlib.sha256()
    for item in inputs:
        digest.update(ascii(item).encode())
    return digest.digest()


def bytes_a_place(recipe: Recipe) -> int:
    """What each place adds to the file, roughly."""
    code = recipe.global_words * WORD.itemsize if recipe.shortlist else 0
    return record_dtype(recipe).itemsize + code + _BYTES_A_LABEL


def projection_digest(extractor: Extractor) -> str:
    digest = hashlib.sha256()
    for part in map(np.asarray, jax.tree.leaves(extractor.projection)):
        values = part if part.dtype == np.int32 else part.astype(jnp.bfloat16, copy=False)
        digest.update(values.view(np.uint8).data)
    return digest.hexdigest()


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


def _is_rounded_alike(ours: np.ndarray | None, theirs: np.ndarray | None) -> bool:
    """Whether both are one matrix, but for the step of bfloat16 by which two QRs may differ."""
    if ours is None or theirs is None or ours.shape != theirs.shape:
        return False
    step = float(jnp.finfo(jnp.bfloat16).eps)
    return np.allclose(ours.astype(np.float32), theirs.astype(np.float32), rtol=step)


def _checksum_of_row(row: Iterable[Any]) -> int:
    return checksum(b"".join(x.encode() if isinstance(x, str) else x or b"" for x in row))


def _checked_classifier(classifier: SceneClassifier) -> SceneClassifier:
    height, width = classifier.image_size
    anchors, channels = classifier.anchors.shape
    texts = (*classifier.classes, classifier.layer, classifier.weights_location or "")
    if not (
        classifier.network in NETWORKS
        and all(isinstance(text, str) for text in texts)
        and type(height) is type(width) is int
        and min(height, width) >= 16
        and height * width <= MAX_INPUT_PIXELS
        and classifier.centre.shape == (1, channels)
        and classifier.coefficients.shape == (anchors, len(classifier.classes))
    ):
        raise Damage("its scene classifier is not one")
    return classifier
