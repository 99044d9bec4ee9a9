"""From features to ranked places, as pure functions that run on any device."""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int32, UInt8

from mroi_jax.errors import MroiError
from mroi_jax.extraction.calibration import FALSE_ACCEPTS, least_confidence
from mroi_jax.extraction.extractor import ChannelOrder, Extractor
from mroi_jax.extraction.features import Features, landmarks_of
from mroi_jax.extraction.recipes import Recipe
from mroi_jax.kernels.hashing import WORD_BITS
from mroi_jax.kernels.search import NO_PLACE
from mroi_jax.kernels.sharding import Best, best_rows, split_by_batch, take_rows
from mroi_jax.kernels.top_k import largest_by_column
from mroi_jax.mapping.device_map import DeviceMap
from mroi_jax.mapping.scoring import score_places
from mroi_jax.mapping.shortlist import (
    Shortlist,
    shortlist_by_code,
    shortlist_length,
    shortlist_of,
)

# Of the distinct candidates, by falling score. Those before may show the right place too, and those
# after say little about lookalikes.
_BACKGROUND_BAND = (0.15, 0.5)


class Ranking(NamedTuple):
    """Each query's best places, best first. Past the last place, ids are -1 and scores are 0."""

    place_ids: Int32[Array | np.ndarray, "batch ranks"]
    scores: Float[Array | np.ndarray, "batch ranks"]
    confidence: Float[Array | np.ndarray, "batch ranks"]
    accepted: Bool[Array | np.ndarray, "batch ranks"]


@functools.partial(jax.jit, static_argnames=("top_k", "false_accepts", "channel_order"))
def localize_frames(
    extractor: Extractor,
    places: DeviceMap,
    images_rgb: UInt8[Array | np.ndarray, "batch height width 3"],
    *,
    top_k: int = 1,
    false_accepts: float = FALSE_ACCEPTS,
    channel_order: ChannelOrder = "rgb",
) -> Ranking:
    """Ranks the places for each frame, in one program with no trip to the host."""
    if images_rgb.ndim != 4:
        raise MroiError(f"images must be (batch, height, width, 3), not {images_rgb.shape}")
    extractor = dataclasses.replace(extractor, mesh=extractor.mesh or places.mesh)
    queries = extractor(images_rgb, channel_order=channel_order)
    return rank_places(extractor.recipe, places, queries, top_k=top_k, false_accepts=false_accepts)


@functools.partial(jax.jit, static_argnames=("recipe", "top_k", "false_accepts"))
def rank_places(
    recipe: Recipe,
    places: DeviceMap,
    queries: Features,
    *,
    top_k: int = 1,
    false_accepts: float = FALSE_ACCEPTS,
) -> Ranking:
    """Orders by landmark matching each query's shortlist, or all places if the recipe has none."""
    if recipe.seqslam_frames:
        raise MroiError("seqslam ranks sequences and not frames; use PlaceMap.query")
    length, least = shortlist_length(recipe, top_k), least_confidence(false_accepts)
    landmarks = landmarks_of(recipe, queries)
    if places.index is None or queries.global_code is None:
        shortlist = _linear_search(recipe, places, landmarks, length)
        ranking = decide(recipe, shortlist, shortlist.closeness, least)
    else:
        shortlist = shortlist_by_code(recipe, places.index, queries.global_code, length)
        candidates = take_rows(places.mesh, places.landmarks, jnp.asarray(shortlist.place_ids))
        ranking = split_by_batch(
            places.mesh,
            lambda _, part: rank_candidates(recipe, *part, least),
            None,
            (landmarks, candidates, shortlist),
        )
    return jax.tree.map(lambda field: field[:, :top_k], ranking)


def _linear_search(recipe: Recipe, places: DeviceMap, queries: Features, length: int) -> Shortlist:
    def find(queries: Features, rows: Features, count: jax.Array) -> Best:
        is_place = jnp.arange(rows.images)[:, None] < count
        scores = jnp.where(is_place, score_all(recipe, queries, rows).T, -jnp.inf)
        return largest_by_column(scores, length)

    return shortlist_of(*best_rows(places.mesh, find, queries, places.landmarks, places.count))


@functools.partial(jax.jit, static_argnames="recipe")
def score_all(recipe: Recipe, queries: Features, places: Features) -> Float[Array, "batch places"]:
    """Linear search: every query against every place."""
    if not places.images:
        return jnp.zeros((queries.images, 0))
    if recipe.regions == "whole" and not recipe.seqslam_frames:  # One product serves them all.
        return jax.vmap(lambda query: score_places(recipe, query, places))(queries)
    return jax.lax.map(lambda query: score_places(recipe, query, places), queries)


@functools.partial(jax.jit, static_argnames="recipe")
def rank_candidates(
    recipe: Recipe, queries: Features, candidates: Features, shortlist: Shortlist, least: float
) -> Ranking:
    """Scores each query's candidates, and decides."""
    distances = -shortlist.closeness
    if recipe.regions == "whole" and recipe.bits:  # A bit differs with probability angle / pi.
        assert queries.mask is not None
        assert candidates.mask is not None
        cosines = jnp.cos(distances * (jnp.pi / recipe.bits))
        scores = jnp.where(queries.mask & candidates.mask[..., 0], cosines, 0)
    else:
        scores = _scores(recipe, queries, candidates)
    if recipe.has_boxes and recipe.shortlist:
        # Unlike cells, boxes cover the image unevenly, so the global code has something to add.
        # The factor is 1 for equal codes, and 1/3 for unrelated ones.
        scores *= jnp.maximum(1 - 4 / 3 * distances / (recipe.global_words * WORD_BITS), 0)
        # The root evens out the levels of day and night scores, which one threshold must serve.
        scores = jnp.sqrt(scores)
    return decide(recipe, shortlist, scores, least)


@functools.partial(jax.jit, static_argnames="recipe")
def decide(
    recipe: Recipe, shortlist: Shortlist, scores: Float[Array, "batch ranks"], least: float
) -> Ranking:
    """Orders by score, ties to the lower id, and accepts the best from the confidence `least`."""
    scores = jnp.where(shortlist.place_ids != NO_PLACE, scores, -jnp.inf)
    own = shortlist_length(recipe)  # A larger top_k must not move the confidence.
    background = _background(scores[:, :own], shortlist.is_distinct[:, :own])
    negated, place_ids = jax.lax.sort((-scores, jnp.asarray(shortlist.place_ids)), num_keys=2)
    scores = jnp.where(place_ids != NO_PLACE, -negated, 0)
    confidence = recipe.calibration.confidence(scores, background[:, None])
    return Ranking(place_ids, scores, confidence, accept_best(scores, confidence, least))


def accept_best(scores: Any, confidence: Any, least: float) -> Any:
    """A blank frame scores 0, and is refused at any rate of false accepts."""
    return (np.arange(scores.shape[1])[None] == 0) & (confidence >= least) & (scores > 0)


def _scores(recipe: Recipe, queries: Features, candidates: Features) -> Float[Array, "batch ranks"]:
    """Scores one recipe's shortlist at a time, so that memory is bounded at any `top_k`."""
    batch, ranks = jax.tree.leaves(candidates)[0].shape[:2]
    step = shortlist_length(recipe)
    steps = (
        jax.tree.map(lambda field: field.repeat(ranks // step, axis=0), queries),
        jax.tree.map(lambda field: field.reshape(-1, step, *field.shape[2:]), candidates),
    )

    def score(step: tuple[Features, Features]) -> jax.Array:
        return score_places(recipe, *step)

    # A CPU is quickest on what fits in its cache; a GPU needs many steps at once to be busy.
    scores = jax.lax.platform_dependent(
        steps,
        cpu=functools.partial(jax.lax.map, score),
        default=functools.partial(jax.lax.map, score, batch_size=64),
    )
    return scores.reshape(batch, ranks)


def _background(
    scores: Float[Array, "batch ranks"], is_distinct: Bool[Array | np.ndarray, "batch ranks"]
) -> Float[Array, " batch"]:
    """What a lookalike scores for each query, or 0 if the map shows none."""
    ranks = jnp.arange(scores.shape[1])[None]
    is_rival = is_distinct & (scores > 0) & (ranks != scores.argmax(axis=1, keepdims=True))
    falling = jax.lax.top_k(jnp.where(is_rival, scores, 0), scores.shape[1])[0]
    start, stop = (share * is_rival.sum(axis=1, keepdims=True) for share in _BACKGROUND_BAND)
    weights = (jnp.minimum(ranks + 1, stop) - jnp.maximum(ranks, start)).clip(min=0)
    return (weights * falling).sum(axis=1) / jnp.maximum(weights.sum(axis=1), 1e-6)
