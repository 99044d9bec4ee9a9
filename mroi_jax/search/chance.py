"""How well a new place matches by chance: shipped for a few recipes, and else asked of the map."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, Int32

from mroi_jax.extraction.presets import RECIPES
from mroi_jax.extraction.recipes import Recipe
from mroi_jax.kernels.hashing import WORD_BITS
from mroi_jax.kernels.search import NO_PLACE
from mroi_jax.methods.features import Features
from mroi_jax.methods.method import Method
from mroi_jax.programs import kept_jit
from mroi_jax.search.rivals import BACKGROUND, all_but_the_best, log_scores, means_of_parts

NEIGHBOURS = 8  # A place this many frames from another may well show the same things.
FEWEST_PLACES = 12

_SAMPLE_WITH_CODES, _SAMPLE_WITHOUT = 128, 64
_PROBES, _FEWEST_PROBES = 32, 8
_FEWEST_RIVALS = 3
_LEADING_BITS = 4  # Of the number of places. A map is measured again when it has grown by a tenth.
# Parts of the probes, by falling lead. Those before them may have found a place's second visit.
_UPPER_PROBES, _LOWER_PROBES = (0.25, 0.5), (0.5, 0.75)
_RARE_OVER_UPPER = 1.65  # One new place in a hundred leads this many times as far as those.
# With one visit to each place, a probe's best match leads under twice as far as its next one.
_SECOND_VISIT = 2.3
_MARGIN_FOR_NEXT = 1.25  # In case a map of one visit is taken for one of two.


class Chance(NamedTuple):
    """What the best match of one new place in a hundred reaches. It is infinite if unknown.

    Attributes:
        lead: The logarithm of its score over that of its rivals.
        score: Its score, among lookalikes.
    """

    lead: Array | np.ndarray | np.floating
    score: Array | np.ndarray | np.floating


UNKNOWN = Chance(np.float32(np.inf), np.float32(np.inf))

# From experiments/acceptance.py.
_SHIPPED = {"dinov2-weighted": (0.38, 0.28), "dinov2-cells": (0.7, 0.26)}


@functools.cache
def shipped_chance(recipe: Recipe) -> Chance | None:
    """Only for a preset with its own settings. Adapted heads keep them."""
    if recipe.name not in _SHIPPED:
        return None
    preset, deciding = RECIPES[recipe.name], ("network", "sizes", "layers", "method")
    if any(getattr(recipe, name) != getattr(preset, name) for name in deciding):
        return None
    return Chance(*map(np.float32, _SHIPPED[recipe.name]))


def places_to_measure(count: int) -> int:
    """How many of a map's first places are measured. It depends on their number alone."""
    spare_bits = max(count.bit_length() - _LEADING_BITS, 0)
    return count >> spare_bits << spare_bits


def chance_in_map(recipe: Recipe, count: int, read: Callable[[np.ndarray], Features]) -> Chance:
    """The work is the same at any size of map.

    Args:
        read: Gives the stored features of some ids. They rise, and any padding of -1 follows.
    """
    method, count = recipe.method, places_to_measure(count)
    if shipped := shipped_chance(recipe):
        return shipped
    if count < FEWEST_PLACES or method.ranks_sequences:
        return UNKNOWN
    length = _SAMPLE_WITH_CODES if method.shortlist else _SAMPLE_WITHOUT
    sampled = _padded_spread(count, length)
    probes = _padded_spread(min(count, length), _PROBES)
    neighbours = np.int32(min(NEIGHBOURS, count // 4))
    lead = _rare_lead(method, read(sampled), sampled, probes, neighbours)
    return UNKNOWN._replace(lead=lead)


def spread_over(count: int, most: int) -> np.ndarray:
    """Evenly spaced ids below `count`: all of them, or else `most`."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.int32)


def _padded_spread(count: int, length: int) -> np.ndarray:
    chosen = spread_over(count, length)
    return np.pad(chosen, (0, length - len(chosen)), constant_values=NO_PLACE)


@functools.partial(kept_jit, static_argnames=["method"])
def _rare_lead(
    method: Method,
    sample: Features,
    place_ids: Int32[Array | np.ndarray, " sample"],
    probes: Int32[Array | np.ndarray, " probes"],
    neighbours: ArrayLike,
) -> Float[Array, ""]:
    """A place that is asked against the map, without its neighbours, is a new place."""

    def ask(probe: jax.Array) -> tuple[jax.Array, jax.Array]:
        is_elsewhere = (place_ids != NO_PLACE) & (abs(place_ids - place_ids[probe]) > neighbours)
        return _candidates(method, sample[probe[None]], sample, is_elsewhere & (probe != NO_PLACE))

    rows, scores = jax.lax.map(ask, probes)
    found = place_ids[rows]
    best = jnp.take_along_axis(found, scores.argmax(axis=1, keepdims=True), axis=1)
    upper, lower = _usual_leads(method, scores)
    next_upper, next_lower = _usual_leads(
        method, jnp.where(abs(found - best) > neighbours, scores, 0)
    )
    # In a map that passes each place twice, the best match elsewhere is the place itself.
    lead = jnp.where(lower > _SECOND_VISIT * next_lower, _MARGIN_FOR_NEXT * next_upper, upper)
    return jnp.where(lead > 0, _RARE_OVER_UPPER * lead, jnp.inf)


def _candidates(
    method: Method, query: Features, sample: Features, is_elsewhere: Bool[Array, " sample"]
) -> tuple[Int32[Array, " ranks"], Float[Array, " ranks"]]:
    """The rows of the sample that a search would pass on, and their scores or else 0."""
    length = method.candidate_count
    if sample.global_code is None or query.global_code is None:
        scores = jnp.where(is_elsewhere, method.score_all(query, sample)[0], 0)
        scores, rows = jax.lax.top_k(scores, min(length, len(scores)))
        return rows, scores
    differences = jax.lax.population_count(sample.global_code ^ query.global_code)
    distances = differences.sum(axis=1).astype(jnp.float32)
    bits = method.global_words * WORD_BITS
    usual = jnp.nanmedian(jnp.where(is_elsewhere, distances, jnp.nan)) / bits
    is_elsewhere &= distances >= method.repeat_limit(usual) * bits
    order = jnp.argsort(jnp.where(is_elsewhere, distances, jnp.inf))
    rows, exists = jnp.resize(order, (length,)), np.arange(length) < len(order)
    first_part = differences[rows, : method.code_parts[0]].sum(axis=1).astype(jnp.float32)
    scores = method.score_candidates(query, sample[rows[None]], first_part[None])[0]
    return rows, jnp.where(is_elsewhere[rows] & exists, scores, 0)


def _usual_leads(method: Method, scores: Float[Array, "probes ranks"]) -> list[Float[Array, ""]]:
    """Those of the upper and the lower probes. They are infinite if too few probes have rivals."""
    is_rival, logs = all_but_the_best(scores), log_scores(method.strength(scores))
    leads = logs.max(axis=1) - means_of_parts(logs, is_rival, BACKGROUND)[0]
    has_rivals = is_rival.sum(axis=1) >= _FEWEST_RIVALS
    parts = means_of_parts(leads[None], has_rivals[None], _UPPER_PROBES, _LOWER_PROBES)
    return [jnp.where(has_rivals.sum() >= _FEWEST_PROBES, part[0], jnp.inf) for part in parts]
