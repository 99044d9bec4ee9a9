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
from mroi_jax.extraction.features import Features
from mroi_jax.extraction.recipes import Recipe
from mroi_jax.kernels.hashing import WORD_BITS
from mroi_jax.kernels.matching import LandmarkPairs, match_score, match_windows
from mroi_jax.kernels.search import NO_PLACE, HammingIndex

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
    """A whole map on the device, as a pytree: its global codes, and its landmarks by place id."""

    index: HammingIndex
    landmarks: Features

    @classmethod
    def from_features(cls, places: Features) -> "DeviceMap":
        """Makes a map, without a file, whose place `i` is image `i` of a batch."""
        assert places.global_code is not None
        return cls(HammingIndex(places.global_code), landmarks_of(places))


def landmarks_of(features: Features) -> Features:
    """The fields that landmark matching reads."""
    return Features(landmark_codes=features.landmark_codes, mask=features.mask)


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
    """Finds each query's shortlist by its global code, and orders it by landmark matching."""
    assert queries.global_code is not None
    _, place_ids = places.index.search(queries.global_code, shortlist_length(recipe, top_k))
    candidates = jax.tree.map(lambda field: field[place_ids], places.landmarks)
    ranking = rank_candidates(recipe, landmarks_of(queries), candidates, place_ids)
    return jax.tree.map(lambda field: field[:, :top_k], ranking)


def shortlist_length(recipe: Recipe, top_k: int) -> int:
    """The recipe's length, doubled until it holds `top_k`, so that few lengths ever compile."""
    if top_k < 1:
        raise MroiError(f"top_k must be at least 1, not {top_k}")
    return recipe.shortlist << (int(top_k - 1) // recipe.shortlist).bit_length()


@functools.partial(jax.jit, static_argnames="recipe")
def rank_candidates(
    recipe: Recipe, queries: Features, candidates: Features, place_ids: Int32[Array, "batch ranks"]
) -> Ranking:
    """Orders each query's candidates by score. Ties go to the lower id."""
    assert queries.mask is not None
    assert candidates.mask is not None
    exists = place_ids != NO_PLACE
    comparable = exists & queries.mask.any(axis=-1)[:, None] & candidates.mask.any(axis=-1)
    scores = jnp.where(comparable, _scores(recipe, queries, candidates), 0)
    counts = comparable & ~_repeats_the_best(recipe, candidates, scores)
    background = _background(recipe, jnp.where(counts, scores, -jnp.inf))

    negated, place_ids = jax.lax.sort((jnp.where(exists, -scores, jnp.inf), place_ids), num_keys=2)
    scores = jnp.where(place_ids != NO_PLACE, -negated, 0)
    confidence = scores - background[:, None]
    is_best = jnp.arange(scores.shape[1])[None] == 0
    return Ranking(place_ids, scores, confidence, is_best & (confidence >= recipe.threshold))


def match_landmarks(recipe: Recipe, query: Features, places: Features) -> LandmarkPairs:
    """Pairs the landmarks of one image with those of each of a batch of places."""
    assert query.landmark_codes is not None
    assert places.landmark_codes is not None
    shape = (*recipe.grid, recipe.words)
    return match_windows(
        query.landmark_codes.reshape(shape),
        places.landmark_codes.reshape(-1, *shape),
        recipe.window,
    )


def _scores(recipe: Recipe, queries: Features, candidates: Features) -> Float[Array, "batch ranks"]:
    """Scores one recipe's shortlist at a time, so that memory is bounded at any `top_k`."""
    batch, ranks = jax.tree.leaves(candidates)[0].shape[:2]
    steps = (
        jax.tree.map(lambda field: field.repeat(ranks // recipe.shortlist, axis=0), queries),
        jax.tree.map(
            lambda field: field.reshape(-1, recipe.shortlist, *field.shape[2:]), candidates
        ),
    )

    def score(step: tuple[Features, Features]) -> jax.Array:
        return match_score(match_landmarks(recipe, *step))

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
    assert codes is not None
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
    missing = max(BACKGROUND_RANKS.stop - recipe.shortlist, 0)
    scores = jnp.pad(scores, ((0, 0), (0, missing)), constant_values=-jnp.inf)
    wrong = jax.lax.top_k(scores, BACKGROUND_RANKS.stop)[0][:, BACKGROUND_RANKS]
    return jnp.maximum(wrong, recipe.background_prior).mean(axis=1)
