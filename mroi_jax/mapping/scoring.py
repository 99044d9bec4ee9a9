"""Compares one image's landmarks with those of a batch of places, as its recipe says."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from mroi_jax.extraction.features import Features
from mroi_jax.extraction.recipes import Recipe
from mroi_jax.kernels.box_scores import shape_score, shift_score
from mroi_jax.kernels.copies import rows_of
from mroi_jax.kernels.hamming import hamming_distances
from mroi_jax.kernels.int8 import rough_cosines
from mroi_jax.kernels.matching import LandmarkPairs, mutual_nearest
from mroi_jax.kernels.products import product
from mroi_jax.kernels.seqslam import difference_score
from mroi_jax.kernels.windows import agreement_score, window_agreement

# How many pairs of boxes are compared at once. A CPU is quickest on what fits in its cache.
_PAIRS_A_STEP = {"cpu": 2**19, "default": 2**26}


def score_places(recipe: Recipe, query: Features, places: Features) -> Float[Array, " places"]:
    """1 for equal images, less for others, and 0 if either image is blank."""
    assert query.mask is not None
    assert places.mask is not None
    landmarks = jnp.sqrt(query.mask.sum() * places.mask.sum(axis=-1))
    if recipe.regions == "whole":
        return jnp.where(landmarks > 0, _score_whole(recipe, query, places), 0)
    if recipe.regions == "cells":
        return jnp.where(landmarks > 0, _score_cells(recipe, query, places), 0)
    forms = {
        name: functools.partial(_score_boxes, recipe, query, places, pairs)
        for name, pairs in _PAIRS_A_STEP.items()
    }
    return jax.lax.platform_dependent(**forms) / jnp.maximum(landmarks, 1)


def _score_boxes(
    recipe: Recipe, query: Features, places: Features, pairs_a_step: int
) -> Float[Array, " places"]:
    """Takes the places in equal steps, the last of which may overlap the one before."""
    assert query.mask is not None
    assert places.mask is not None
    steps = min(-(-query.mask.size * places.mask.size // pairs_a_step), places.images)

    def score(some: Features) -> jax.Array:
        summed = shift_score if recipe.bits else shape_score
        pairs = match_landmarks(recipe, query, some)
        return summed(pairs, query.relative_boxes, some.relative_boxes)

    if steps <= 1:
        return score(places)
    size = -(-places.images // steps)

    def score_a_step(step: jax.Array, scores: jax.Array) -> jax.Array:
        some = jax.tree.map(lambda field: rows_of(field, step * size, size), places)
        return jax.lax.dynamic_update_slice(scores, score(some), [step * size])

    return jax.lax.fori_loop(0, steps, score_a_step, jnp.zeros(places.images, jnp.float32))


def _score_cells(recipe: Recipe, query: Features, places: Features) -> Float[Array, " places"]:
    """Makes one pass for each grid that the places have, which in most maps is one."""
    assert query.grid is not None
    assert places.mask is not None
    assert places.grid is not None
    grids = places.grid

    def score_a_grid(state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        waiting, scores = state
        grid = grids[waiting.argmax()]
        agreement = _agreement(recipe, query, places, grid)
        found = agreement_score(
            agreement, query.grid, grid, bits=recipe.dimensions, lag_penalty=recipe.lag_penalty
        )
        has_it = (grids == grid[None]).all(axis=1)
        return waiting & ~has_it, jnp.where(has_it, found, scores)

    start = (places.mask[:, 0], jnp.zeros(places.images))
    return jax.lax.while_loop(lambda state: state[0].any(), score_a_grid, start)[1]


def _agreement(recipe: Recipe, query: Features, places: Features, grid: jax.Array) -> jax.Array:
    codes = query.landmark_codes, places.landmark_codes
    widest = max(columns for _, columns in recipe.grids)
    return window_agreement(*codes, query.grid, grid, widest=widest)


def _score_whole(recipe: Recipe, query: Features, places: Features) -> Float[Array, " places"]:
    assert query.descriptors is not None
    assert places.descriptors is not None
    ours, theirs = query.descriptors[0], places.descriptors[:, 0]
    if recipe.seqslam_frames:
        return difference_score(ours, theirs)
    # For a product with a lone vector, XLA on CPU would first convert every place to float32.
    with_zeros = jnp.pad(ours[None], ((0, 1), (0, 0)))
    return product("pd,qd->pq", theirs, with_zeros, theirs.dtype).sum(axis=1)


def match_landmarks(recipe: Recipe, query: Features, places: Features) -> LandmarkPairs:
    """Pairs the landmarks. Between boxes, the distance is the cosine distance, or its estimate.

    Cells are paired only to be drawn, and their places must share one grid.
    """
    if places.grid is not None:
        agreement = _agreement(recipe, query, places, places.grid[0])
        return mutual_nearest(-agreement, agreement > 0)

    assert query.mask is not None
    assert places.mask is not None
    if query.landmark_codes is not None and places.landmark_codes is not None:
        others = places.landmark_codes.swapaxes(0, 1).reshape(-1, recipe.words)
        distances = hamming_distances(query.landmark_codes, others).astype(jnp.int16)
        distances = distances.reshape(len(distances), -1, len(places.mask))
        pairs = mutual_nearest(distances, query.mask[:, None, None] & places.mask.T[None])
        # A bit differs with probability angle / pi.
        return pairs._replace(distance=1 - jnp.cos(pairs.distance * (jnp.pi / recipe.dimensions)))

    assert query.descriptors is not None
    assert places.descriptors is not None
    others = places.descriptors.reshape(-1, recipe.dimensions)
    if others.dtype == jnp.int8:
        cosines = rough_cosines(query.descriptors, others)
    else:
        cosines = product("qd,od->qo", query.descriptors, others, others.dtype)
    distances = 1 - cosines.reshape(len(cosines), *places.mask.shape)
    return mutual_nearest(distances, query.mask[:, None, None] & places.mask[None], axis=2)
