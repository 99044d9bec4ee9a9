"""Reads maps of format 1 as they are, and brings one to the present format at its first edit.

The header and the traverses differ, and it has no table of points. The places, landmarks and codes
are never touched.
"""

import dataclasses
import hashlib
import json
import os
from pathlib import Path

import jax.numpy as jnp
import numpy as np

from mroi_jax.extraction.extractor import Extractor
from mroi_jax.extraction.recipes import RECIPE_FIELDS, Recipe
from mroi_jax.mapfile import schema
from mroi_jax.mapfile.folders import FolderRow, origin_of, relative_to_map
from mroi_jax.mapfile.header import Header
from mroi_jax.mapfile.schema import Connection, Damage, checksum_of_columns
from mroi_jax.methods.boxes import Boxes
from mroi_jax.methods.cells import Cells
from mroi_jax.methods.seqslam import SeqSlam
from mroi_jax.methods.whole import WholeLayers
from mroi_jax.pretrained import scenes
from mroi_jax.pretrained.bing import Bing

_NEW_TABLES = ("header", "parameters", "traverses", "folders", "points", "moves")
_BIAS_GRID = (11, 20)
_BFLOAT16_BITS = 8  # Of its significand.

SCHEMA = {name: sql for name, sql in schema.SCHEMA.items() if name not in _NEW_TABLES} | {
    "header": """CREATE TABLE header (
        recipe TEXT NOT NULL,
        weights_digest TEXT NOT NULL,
        weights_location BLOB,
        projection_digest TEXT NOT NULL,
        projection BLOB,
        bing TEXT,
        position_bias BLOB,
        scene_classifier BLOB,
        checksum INTEGER NOT NULL
    )""",
    "traverses": """CREATE TABLE traverses (
        id INTEGER PRIMARY KEY,
        name TEXT NOT NULL,
        folder BLOB NOT NULL,
        places INTEGER NOT NULL,
        UNIQUE (name, folder)
    )""",
}

TraverseRow = tuple[int, str, bytes, int, list[FolderRow]]  # Id, name, origin, places and folders.


def read_header(database: Connection) -> Header:
    *row, expected = database.execute("SELECT * FROM header").fetchone()
    if checksum_of_columns(row) != expected:
        raise Damage("its header fails its checksum")
    settings, weights, location, drawn_digest, projection, bing, bias, classifier = row
    recipe = _recipe(dict(json.loads(settings)))
    parameters: dict[str, np.ndarray] = {}
    if projection:
        parameters["projection"] = np.frombuffer(projection, jnp.bfloat16).reshape(-1, recipe.bits)
        drawn_digest = hashlib.sha256().hexdigest()  # Nothing is left to draw.
    if bias:
        parameters["position_bias"] = np.frombuffer(bias, jnp.bfloat16).reshape(*_BIAS_GRID, -1)
    if bing:
        parameters["bing_model"] = Bing(*map(tuple, json.loads(bing))).to_array()
    location = location and os.fsdecode(location)
    classifier = classifier and scenes.from_bytes(classifier)
    return Header(recipe, str(weights), location, parameters, drawn_digest, None, classifier)


def directly_rounded_digest(extractor: Extractor) -> str | None:
    """The `drawn_digest` that this extractor got from the first release beside ml_dtypes 0.7.

    That rounded each drawn value to bfloat16 in one step, and not through float32. Six values in a
    million then differ in their last bit, which is too little to change a match.
    """
    method, blocks = extractor.recipe.method, extractor.parameters.get("projection")
    if not isinstance(method, Boxes | WholeLayers) or not isinstance(blocks, list):
        return None
    random, digest = np.random.RandomState(method.seed), hashlib.sha256()
    for block in map(np.asarray, blocks):
        redrawn = np.empty(block.shape, jnp.bfloat16)
        # Boxes keep each block transposed.
        for ours, row in zip(
            *(x.T if method.takes_boxes else x for x in (block, redrawn)), strict=True
        ):
            fractions, powers = np.frexp(random.normal(scale=len(row) ** -0.5, size=len(row)))
            row[:] = np.ldexp(np.round(fractions * 2**_BFLOAT16_BITS), powers - _BFLOAT16_BITS)
            if not np.allclose(row.astype(np.float32), ours.astype(np.float32), rtol=0.01):
                return None  # The extractor's matrix is not the one that its seed draws.
        digest.update(redrawn.view(np.uint8).data)
    return digest.hexdigest()


def traverse_rows(database: Connection, condition: str, *values: object) -> list[TraverseRow]:
    """Format 1 knew a traverse by its one absolute path, which is now its origin and its folder."""
    query = f"""SELECT id, CAST(name AS TEXT), CAST(folder AS BLOB), CAST(places AS INTEGER)
        FROM traverses WHERE {condition} ORDER BY id"""
    rows: list[TraverseRow] = []
    for traverse_id, name, stored, places in database.execute(query, values).fetchall():
        folder = Path(os.fsdecode(stored)) if stored else None
        folders = []
        if folder is not None:
            # If the folder is gone, it has most likely moved with the map, and lies beside it.
            is_there = os.path.exists(folder)
            relative = relative_to_map(database, folder) if is_there else os.fsencode(name or ".")
            folders.append((stored, relative))
        rows.append((traverse_id, name, origin_of(folder), places, folders))
    return rows


def upgrade(database: Connection) -> None:
    """Converts to format 2. Call it in a write transaction, so that a kill loses nothing."""
    header, traverses = read_header(database), traverse_rows(database, "1")
    for table in _NEW_TABLES:
        database.execute(f"DROP TABLE IF EXISTS {table}")
        database.execute(schema.SCHEMA[table])
    header.write(database)
    for *row, folders in traverses:
        database.execute("INSERT INTO traverses VALUES (?, ?, ?, ?)", row)
        query = "INSERT INTO folders VALUES (?, ?, ?)"
        database.executemany(query, [(row[0], *folder) for folder in folders])
    database.execute(f"PRAGMA user_version = {schema.FORMAT_VERSION}")


def _recipe(settings: dict[str, object]) -> Recipe:
    """Format 1 listed the settings of every method, and named none."""
    whole = SeqSlam if settings.get("seqslam_frames") else WholeLayers
    method = {"cells": Cells, "whole": whole}.get(str(settings.get("regions")), Boxes)
    wanted = RECIPE_FIELDS | {field.name for field in dataclasses.fields(method)}
    kept = {name: value for name, value in settings.items() if name in wanted}
    if kept.get("network") == "none":
        kept["network"] = "patches"
    return Recipe.from_settings(kept | {"method": method.name})
