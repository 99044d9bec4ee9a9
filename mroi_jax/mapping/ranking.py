"""From features to ranked places, as pure functions that run on any device."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Float, Int32, UInt8

from mroi_jax.errors import MroiError
from mroi_jax.extraction.extractor import ChannelOrder, Extractor
from mroi_jax.extraction.features import Features, landmarks_of
from mroi_jax.extraction.recipes import Recipe
from mroi_jax.kernels.hashing import WORD_BITS
from mroi_jax.kernels.search import NO_PLACE, HammingIndex
from mroi_jax.kernels.top_k import largest
from mroi_jax.mapping.scoring import score_places

# Ranks 11 to 30 lie past the right place and its neighbours: they show what a wrong one scores.
BACKGROUND_RANKS = slice(10, 30)
# Frames from a standing camera differ in fewer bits than this; those a step apart, in more.
_REPEAT_SHARE_OF_BITS = 0.2


class Ranking(NamedTuple):
    """Each query's best places, best first. Past the last place, ids are -1 and scores are 0."""

    place_ids: Int32[Array, "batch ranks"]
    scores: Float[Array, "batch ranks"]
    confidence: Float[Array, "batch ranks"]
    accepted: Bool[Array, "batch ranks"]


@struct.dataclass
class DeviceMap:
    """A whole map on the device, as a pytree: its landmarks by place id, and any global codes."""

    index: HammingIndex | None
    landmarks: Features

    @classmethod
    def from_features(cls, recipe: Recipe, places: Features) -> "DeviceMap":
        """Makes a map, without a file, whose place `i` is image `i` of a batch."""
        index = None if places.global_code is None else HammingIndex(places.global_code)
        return cls(index, jax.tree.map(jnp.asarray, landmarks_of(recipe, places)))


@functools.partial(jax.jit, static_argnames=("top_k", "channel_order"))
def localize_frames(
    extractor: Extractor,
    places: DeviceMap,
    images_rgb: UInt8[Array | np.ndarray, "batch height width 3"],
    *,
    top_k: int = 1,
    channel_order: ChannelOrder = "rgb",
) -> Ranking:
    """Ranks the places for each frame, in one program with no trip to the host."""
    if images_rgb.ndim != 4:
        raise MroiError(f"images must be (batch, height, width, 3), not {images_rgb.shape}")
    queries = extractor(images_rgb, channel_order=channel_order)
    return rank_places(extractor.recipe, places, queries, top_k=top_k)


@functools.partial(jax.jit, static_argnames=("recipe", "top_k"))
def rank_places(recipe: Recipe, places: DeviceMap, queries: Features, *, top_k: int = 1) -> Ranking:
    """Orders by landmark matching each query's shortlist, or all places if the recipe has none."""
    length = ranking_length(recipe, top_k)
    landmarks = landmarks_of(recipe, queries)
    if places.index is None or queries.global_code is None:
        scores = score_all(recipe, landmarks, places.landmarks)
        scores, place_ids = jax.vmap(functools.partial(largest, count=length))(scores)
        ranking = rank_scored(recipe, scores, jnp.where(scores > -jnp.inf, place_ids, NO_PLACE))
    else:
        distances, place_ids = places.index.search(queries.global_code, length)
        candidates = jax.tree.map(lambda field: field[place_ids], places.landmarks)
        ranking = rank_candidates(recipe, landmarks, candidates, distances, place_ids)
    return jax.tree.map(lambda field: field[:, :top_k], ranking)


def ranking_length(recipe: Recipe, top_k: int) -> int:
    """The shortlist's length, doubled until it holds `top_k`, so that few lengths ever compile."""
    if top_k < 1:
        raise MroiError(f"top_k must be at least 1, not {top_k}")
    least = recipe.shortlist or BACKGROUND_RANKS.stop
    return least << (int(top_k - 1) // least).bit_length()


@functools.partial(jax.jit, static_argnames="recipe")
def score_all(recipe: Recipe, queries: Features, places: Features) -> Float[Array, "batch places"]:
    """Linear search: every query against every place."""
    if not places.images:
        return jnp.zeros((queries.images, 0))
    if recipe.regions == "whole" and not recipe.seqslam_frames:  # One product serves them all.
        return jax.vmap(lambda query: score_places(recipe, query, places))(queries)
    return jax.lax.map(lambda query: score_places(recipe, query, places), queries)


@functools.partial(jax.jit, static_argnames="recipe")
def rank_scored(
    recipe: Recipe, scores: Float[Array, "batch ranks"], place_ids: Int32[Array, "batch ranks"]
) -> Ranking:
    """Decides on the best places of a linear search, best first."""
    return _decide(recipe, place_ids, scores, _background(recipe, scores))


@functools.partial(jax.jit, static_argnames="recipe")
def rank_candidates(
    recipe: Recipe,
    queries: Features,
    candidates: Features,
    distances: Int32[Array, "batch ranks"],
    place_ids: Int32[Array, "batch ranks"],
) -> Ranking:
    """Orders each query's candidates by score. Ties go to the lower id."""
    if recipe.regions == "whole":  # A bit differs with probability angle / pi.
        assert queries.mask is not None
        assert candidates.mask is not None
        cosines = jnp.cos(distances * (jnp.pi / recipe.dimensions))
        scores = jnp.where(queries.mask & candidates.mask[..., 0], cosines, 0)
    else:
        scores = _scores(recipe, queries, candidates)
    if recipe.has_boxes:
        # Unlike cells, boxes cover the image unevenly, so the global code has something to add.
        # The factor is 1 for equal codes, and 1/3 for unrelated ones.
        scores *= jnp.maximum(1 - 4 / 3 * distances / (recipe.global_words * WORD_BITS), 0)
        # The root evens out the levels of day and night scores, which one threshold must serve.
        scores = jnp.sqrt(scores)
    scores = jnp.where(place_ids != NO_PLACE, scores, -jnp.inf)
    others = jnp.where(_repeats_the_best(recipe, candidates, scores), -jnp.inf, scores)
    negated, place_ids = jax.lax.sort((-scores, place_ids), num_keys=2)
    return _decide(recipe, place_ids, -negated, _background(recipe, others))


def _decide(
    recipe: Recipe, place_ids: jax.Array, scores: jax.Array, background: jax.Array
) -> Ranking:
    scores = jnp.where(place_ids != NO_PLACE, scores, 0)
    confidence = scores - background[:, None]
    is_best = jnp.arange(scores.shape[1])[None] == 0
    return Ranking(place_ids, scores, confidence, is_best & (confidence >= recipe.threshold))


def _scores(recipe: Recipe, queries: Features, candidates: Features) -> Float[Array, "batch ranks"]:
    """Scores one recipe's shortlist at a time, so that memory is bounded at any `top_k`."""
    batch, ranks = jax.tree.leaves(candidates)[0].shape[:2]
    step = ranking_length(recipe, top_k=1)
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


def _repeats_the_best(
    recipe: Recipe, candidates: Features, scores: Float[Array, "batch ranks"]
) -> Bool[Array, "batch ranks"]:
    """Marks the best place's near copies, which after a stop would fill the background ranks."""
    codes = candidates.landmark_codes
    if codes is None:
        return jnp.zeros(scores.shape, bool)
    best = scores[:, : recipe.shortlist].argmax(axis=1)
    differing = jax.lax.population_count(codes ^ codes[jnp.arange(len(best)), best][:, None])
    is_near = differing.mean(axis=(2, 3)) < _REPEAT_SHARE_OF_BITS * WORD_BITS
    return is_near & (jnp.arange(scores.shape[1])[None] != best[:, None])


def _background(recipe: Recipe, scores: Float[Array, "batch ranks"]) -> Float[Array, " batch"]:
    """What a wrong place scores for each query. Candidates that do not count come in as -inf.

    The prior stands in for ranks that a small map lacks. It is a floor too: places from other
    surroundings score so low that any lookalike would stand out from them.
    """
    scores = scores[:, : recipe.shortlist]  # A larger top_k must not move the confidence.
    missing = max(BACKGROUND_RANKS.stop - scores.shape[1], 0)
    scores = jnp.pad(scores, ((0, 0), (0, missing)), constant_values=-jnp.inf)
    wrong = jax.lax.top_k(scores, BACKGROUND_RANKS.stop)[0][:, BACKGROUND_RANKS]
    return jnp.maximum(wrong, recipe.background_prior).mean(axis=1)
