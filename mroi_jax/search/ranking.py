"""From features to ranked places, as pure functions that run on any device."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Float, UInt8

from mroi_jax.errors import MroiError
from mroi_jax.extraction.extractor import ChannelOrder, Extractor
from mroi_jax.extraction.recipes import Recipe
from mroi_jax.kernels.sharding import split_by_batch
from mroi_jax.methods.features import Features
from mroi_jax.methods.method import Method
from mroi_jax.search.acceptance import Ranked, Ranking, decide, order_by_score
from mroi_jax.search.chance import Chance
from mroi_jax.search.confidence import FALSE_ACCEPTS
from mroi_jax.search.device_map import DeviceMap
from mroi_jax.search.shortlist import (
    Shortlist,
    shortlist_by_code,
    shortlist_by_score,
    shortlist_length,
)

OPTIONS = ("top_k", "false_accepts", "channel_order")


@functools.partial(jax.jit, static_argnames=OPTIONS)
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
    """Scores each query's shortlist, or all places if the recipe has none, and decides."""
    method = recipe.method
    if method.ranks_sequences:
        raise MroiError(f"{recipe.name} ranks sequences and not frames; use PlaceMap.query")
    shortlist, scores = scored_shortlist(method, places, queries, top_k)
    ranked = order_by_score(method, places.chance, shortlist, scores, queries.is_featureless)
    return jax.tree.map(lambda field: field[:, :top_k], decide(ranked, false_accepts))


def scored_shortlist(
    method: Method, places: DeviceMap, queries: Features, top_k: int = 1
) -> tuple[Shortlist, Float[Array | np.ndarray, "batch ranks"]]:
    length, landmarks = shortlist_length(method, top_k), method.stored_landmarks(queries)
    if places.index is None or queries.global_code is None:
        shortlist = shortlist_by_score(places.scores(method, landmarks), length)
        return shortlist, shortlist.closeness
    shortlist = shortlist_by_code(method, places.index, queries.global_code, length)
    candidates = places.landmarks_at(jnp.asarray(shortlist.place_ids))
    return shortlist, _scores(method, landmarks, candidates, shortlist, places.mesh)


@functools.partial(jax.jit, static_argnames=("recipe", "mesh"))
def rank_candidates(
    recipe: Recipe,
    chance: Chance,
    queries: Features,
    candidates: Features,
    shortlist: Shortlist,
    mesh: Mesh | None = None,
) -> Ranked:
    """Scores each query against the landmarks of its shortlist, wherever those came from."""
    scores = _scores(recipe.method, queries, candidates, shortlist, mesh)
    return order_by_score(recipe.method, chance, shortlist, scores, queries.is_featureless)


def _scores(
    method: Method, queries: Features, candidates: Features, shortlist: Shortlist, mesh: Mesh | None
) -> Float[Array, "batch ranks"]:
    def score(_: None, part: tuple[Features, Features, jax.Array]) -> jax.Array:
        return method.score_candidates(*part)

    distances = -jnp.asarray(shortlist.closeness)
    return split_by_batch(mesh, score, None, (queries, candidates, distances))
