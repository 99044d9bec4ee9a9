"""From scores to evidence, and from evidence to `accepted`. docs/decisions.md has the rule."""

import enum
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int32

from mroi_jax.kernels.search import NO_PLACE
from mroi_jax.methods.method import Method
from mroi_jax.search.chance import Chance
from mroi_jax.search.confidence import as_confidence, confidence_for_rate, evidence_for
from mroi_jax.search.rivals import (
    BACKGROUND,
    BOTTOM,
    MIDDLE,
    all_but_the_best,
    log_scores,
    means_of_parts,
)
from mroi_jax.search.shortlist import Shortlist

_FEWEST_RIVALS = 6
_CAUTION = 2.1  # Times the spread of the rivals, for a place that has no close neighbours.
_SAME_PICTURE = 0.999  # Whole layers give two fields of noise 0.99.
_MOST_FOR_FEATURELESS = 1.0  # Evidence, so that such a frame does not draw a sequence away.
_LEAD_TO_ORDER_BY = 0.5  # A sequence needs some scale, even where nothing can be accepted.


class Doubt(enum.IntEnum):
    """Why a query's best place is refused, if it is. From `UNMEASURED` on, it always is."""

    RIVALS = 0
    FEW_RIVALS = 1
    NO_SUPPORT = 2
    NEVER_LEFT = 3
    UNMEASURED = 4
    FEATURELESS = 5
    BLANK = 6


REFUSALS = {
    Doubt.RIVALS: "it does not stand out from other places",
    Doubt.FEW_RIVALS: "the map has few different places, so only a close match counts",
    Doubt.NO_SUPPORT: "the frames just before do not agree",
    Doubt.NEVER_LEFT: "the camera has not been elsewhere since",
    Doubt.UNMEASURED: "too few different places were searched to show what a wrong match scores",
    Doubt.FEATURELESS: "the frame shows only sky, a bare surface or noise",
    Doubt.BLANK: "the frame or the place is blank",
}


class Ranked(NamedTuple):
    """Each query's places, best first, before a rate of false accepts has been chosen."""

    place_ids: Int32[Array | np.ndarray, "batch ranks"]
    scores: Float[Array | np.ndarray, "batch ranks"]
    evidence: Float[Array | np.ndarray, "batch ranks"]
    doubt: Int32[Array | np.ndarray, "batch ranks"]


class Ranking(NamedTuple):
    """Each query's best places, best first. Past the last place, ids are -1 and scores are 0."""

    place_ids: Int32[Array | np.ndarray, "batch ranks"]
    scores: Float[Array | np.ndarray, "batch ranks"]
    confidence: Float[Array | np.ndarray, "batch ranks"]
    accepted: Bool[Array | np.ndarray, "batch ranks"]


def decide(ranked: Ranked, false_accepts: float) -> Ranking:
    """Accepts each best place that is confident enough. It works on the host and inside `jit`."""
    is_best = np.arange(ranked.scores.shape[1])[None] == 0
    confidence = as_confidence(ranked.evidence) * (ranked.doubt < Doubt.UNMEASURED.value)
    accepted: Any = is_best & (confidence >= confidence_for_rate(false_accepts))
    return Ranking(ranked.place_ids, ranked.scores, confidence, accepted)


@functools.partial(jax.jit, static_argnames="method")
def order_by_score(
    method: Method,
    chance: Chance,
    shortlist: Shortlist,
    scores: Float[Array, "batch ranks"],
    is_featureless: Bool[Array, " batch"] | None,
) -> Ranked:
    """Sorts the candidates, with ties to the lower id, and gives each its evidence."""
    scores = jnp.where(shortlist.place_ids != NO_PLACE, scores, -jnp.inf)
    negated, place_ids = jax.lax.sort((-scores, jnp.asarray(shortlist.place_ids)), num_keys=2)
    falling = jnp.where(place_ids != NO_PLACE, -negated, 0)
    # A larger top_k must not move the evidence.
    own = jax.tree.map(lambda field: field[:, : method.candidate_count], (shortlist, scores))
    evidence, doubt = _judged(method, log_scores(method.strength(falling)), chance, *own)
    if is_featureless is not None:
        could_be_anywhere = is_featureless[:, None] & (falling < _SAME_PICTURE)
        evidence = jnp.where(could_be_anywhere, evidence.clip(max=_MOST_FOR_FEATURELESS), evidence)
        doubt = jnp.where(could_be_anywhere, Doubt.FEATURELESS.value, doubt)
    return Ranked(place_ids, falling, evidence, jnp.where(falling > 0, doubt, Doubt.BLANK.value))


def _judged(
    method: Method,
    logs: Float[Array, "batch ranks"],
    chance: Chance,
    shortlist: Shortlist,
    scores: Float[Array, "batch own"],
) -> tuple[Float[Array, "batch ranks"], Int32[Array, "batch 1"]]:
    """The evidence for each of `logs`, and the query's doubt, by its own shortlist."""
    is_other = all_but_the_best(scores)
    is_distinct = is_other & shortlist.is_distinct
    has_distinct = is_distinct.sum(axis=1, keepdims=True) >= _FEWEST_RIVALS
    is_rival = jnp.where(has_distinct, is_distinct, is_other)
    has_rivals = is_rival.sum(axis=1, keepdims=True) >= _FEWEST_RIVALS
    parts = means_of_parts(
        log_scores(method.strength(scores)), is_rival, BACKGROUND, MIDDLE, BOTTOM
    )
    background, middle, bottom = (part[:, None] for part in parts)
    isolation = jnp.take_along_axis(shortlist.isolation, scores.argmax(1, keepdims=True), axis=1)

    knows_lead, knows_score = map(jnp.isfinite, chance)
    usual = jnp.where(knows_lead, chance.lead, _LEAD_TO_ORDER_BY)
    lead = logs - background
    # In a collection of unlike places, a place of the same kind leads far without being the same.
    cautious = evidence_for(lead, usual + _CAUTION * isolation * (middle - bottom))
    # Where chance's score is known, reaching it counts like the usual lead. So does its square
    # root, which is so high that it needs no lead at all.
    by_score, by_high_score = (
        evidence_for(usual + logs - jnp.log(chance.score) * power, usual) for power in (1, 0.5)
    )
    by_both = jnp.minimum(evidence_for(lead, usual), by_score)  # Together, they need no caution.
    evidence = jnp.where(has_rivals | ~knows_score, jnp.maximum(cautious, by_both), by_score)
    doubt = jnp.where(has_distinct, Doubt.RIVALS.value, Doubt.FEW_RIVALS.value)
    can_judge = knows_score | (knows_lead & has_rivals)
    return jnp.maximum(evidence, by_high_score), jnp.where(can_judge, doubt, Doubt.UNMEASURED.value)
