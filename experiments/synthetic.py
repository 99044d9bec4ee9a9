"""Large maps for timing, made from real codes so that many places are near misses."""

import dataclasses
import functools
from pathlib import Path
from typing import Any

import numpy as np

import mroi_jax as mroi
from mroi_jax.mapfile.database import create_database
from mroi_jax.mapfile.header import Header
from mroi_jax.mapfile.store import Store

_PLACES_A_COMMIT = 2048
_NOISE_WORDS = 2**24


def open_synthetic_map(
    path: Path, extractor: mroi.Extractor, features: mroi.Features, count: int
) -> Store:
    """Writes `count` places: `features` over and over, after the first time with noise."""
    create_database(path, Header.of(extractor), finished=True)
    store, random = Store(path), np.random.default_rng(0)
    for start in range(0, count, _PLACES_A_COMMIT):
        ids = np.arange(start, min(start + _PLACES_A_COMMIT, count))
        batch = features[ids % features.images]
        noisy: dict[str, Any] = {
            name: _flip_bits(codes, ids >= features.images, random)
            for name in ("global_code", "landmark_codes")
            if (codes := getattr(batch, name)) is not None
        }
        places = [mroi.Place(f"synthetic/{place_id}", b"") for place_id in ids]
        store.append(places, dataclasses.replace(batch, **noisy))
    return store


def _flip_bits(codes: np.ndarray, rows: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Changes an eighth of the bits in some rows."""
    starts = random.integers(_NOISE_WORDS - codes[0].size, size=len(codes))
    noise = np.lib.stride_tricks.sliding_window_view(_noise(), codes[0].size)[starts]
    noise[~rows] = 0
    return np.bitwise_xor(codes, noise.reshape(codes.shape))


@functools.cache
def _noise() -> np.ndarray:
    """Each place takes a stretch of this, since drawing its own would take most of the time."""
    words = np.random.default_rng(0).integers(2**32, size=(3, _NOISE_WORDS), dtype=np.uint32)
    return np.bitwise_and.reduce(words)


def mosaics(recipe: mroi.Recipe, features: mroi.Features, count: int) -> mroi.Features:
    """`count` places, each with the upper codes of one real image and the rest of another."""
    upper, lower = np.random.default_rng(0).integers(features.images, size=(2, count))
    stitched = features[upper]
    for name in ("landmark_codes", "relative_boxes"):
        if (field := getattr(stitched, name)) is not None:
            seam = 2 * field.shape[1] // 5
            field[:, seam:] = getattr(features, name)[:, seam:][lower]
    heights = [np.arange(rows).repeat(columns) / rows for rows, columns in recipe.global_grids]
    is_lower = np.hstack(heights) >= 0.4
    is_lower = is_lower.repeat(recipe.method.global_words // len(is_lower))
    codes = np.where(
        is_lower, np.asarray(features.global_code)[lower], np.asarray(stitched.global_code)
    )
    return dataclasses.replace(stitched, global_code=codes)  # type: ignore[arg-type]
