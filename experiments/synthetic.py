"""Large maps for timing, made from real codes so that many places are near misses."""

import dataclasses
import functools
import itertools
from pathlib import Path
from typing import Any

import numpy as np

import mroi_jax as mroi
from mroi_jax.mapfile.database import create_database
from mroi_jax.mapfile.header import Header
from mroi_jax.mapfile.store import Store

SIDE = 10_000

_PLACES_A_COMMIT = 2048
_NOISE_WORDS = 2**24
_MOSAIC_BITS = 2**23
_UPPER_SHARE = 0.4


def open_synthetic_map(
    path: Path,
    extractor: mroi.Extractor,
    features: mroi.Features,
    count: int,
    *,
    as_mosaics: bool = False,
) -> Store:
    """Writes `count` places: `features`, then their mosaics, or noisy copies over and over.

    They lie at random in a square of `SIDE` metres.
    """
    create_database(path, Header.of(extractor), finished=True)
    store, random = Store(path), np.random.default_rng(0)
    real = min(features.images, count)
    for start, stop in itertools.pairwise([0, *range(real, count, _PLACES_A_COMMIT), count]):
        ids = np.arange(start, stop)
        if not start:
            batch = features[ids]
        elif as_mosaics:
            batch = mosaics(extractor.recipe, features, len(ids), seed=start)
        else:
            batch = _noisy(features[ids % features.images], random)
        spots = np.random.default_rng(start).uniform(0, SIDE, (len(ids), 2)).tolist()
        named = zip((f"synthetic/{place_id}" for place_id in ids), spots, strict=True)
        store.append([mroi.Place(x, b"", position=mroi.Local(*at)) for x, at in named], batch)
    return store


def mosaics(
    recipe: mroi.Recipe, features: mroi.Features, count: int, seed: int = 0
) -> mroi.Features:
    """`count` places, each with the upper codes of one real image and the rest of another."""
    random = np.random.default_rng(seed)
    upper, lower = random.integers(features.images, size=(2, count))
    stitched = features[upper]
    for name in ("landmark_codes", "relative_boxes", "weights"):
        if (field := getattr(stitched, name)) is not None:
            seam = int(_UPPER_SHARE * field.shape[1])
            field[:, seam:] = getattr(features, name)[:, seam:][lower]
    codes, is_lower = np.asarray(features.global_code), _bits_of_lower(recipe, count, random)
    mixed = codes[upper] & ~is_lower | codes[lower] & is_lower
    return dataclasses.replace(stitched, global_code=mixed)


def _bits_of_lower(recipe: mroi.Recipe, count: int, random: np.random.Generator) -> np.ndarray:
    """Which bits of each mosaic's global code come from its lower image.

    A grid is cut between rows of tiles. Every cell has a part in every moment, so those bits are
    drawn from the two images in proportion.
    """
    step = -1 if isinstance(recipe.method, mroi.WeightedCells) else 1  # Its moments come first.
    grid_words, *moment_words = recipe.method.code_parts[::step]
    heights = [np.arange(rows).repeat(columns) / rows for rows, columns in recipe.global_grids]
    tiles = np.where(np.hstack(heights) >= _UPPER_SHARE, ~np.uint32(0), np.uint32(0))
    grid = np.broadcast_to(tiles.repeat(grid_words // len(tiles)), (count, grid_words))
    moments = [_stretches(_lower_bits(), count, words, random) for words in moment_words]
    return np.hstack([grid, *moments][::step])


def _noisy(features: mroi.Features, random: np.random.Generator) -> mroi.Features:
    """Changes an eighth of the bits of every code."""
    noisy: dict[str, Any] = {
        name: codes ^ _stretches(_noise(), len(codes), codes[0].size, random).reshape(codes.shape)
        for name in ("global_code", "landmark_codes")
        if (codes := getattr(features, name)) is not None
    }
    return dataclasses.replace(features, **noisy)


def _stretches(
    words: np.ndarray, count: int, length: int, random: np.random.Generator
) -> np.ndarray:
    """Each place takes a stretch of random words. Drawing its own would take most of the time."""
    starts = random.integers(len(words) - length, size=count)
    return np.lib.stride_tricks.sliding_window_view(words, length)[starts]


@functools.cache
def _noise() -> np.ndarray:
    words = np.random.default_rng(0).integers(2**32, size=(3, _NOISE_WORDS), dtype=np.uint32)
    return np.bitwise_and.reduce(words)


@functools.cache
def _lower_bits() -> np.ndarray:
    bits = np.random.default_rng(0).random(_MOSAIC_BITS, np.float32) >= _UPPER_SHARE
    return np.packbits(bits).view(np.uint32)
