"""Places the frames of a moving camera, each with the help of its neighbours."""

import dataclasses
import itertools
import math
from collections.abc import Iterable, Iterator

import jax
import jax.numpy as jnp
import numpy as np

from mroi_jax.errors import MroiError
from mroi_jax.extraction.describing import describe_image
from mroi_jax.extraction.extractor import ChannelOrder, Extractor
from mroi_jax.extraction.recipes import Recipe
from mroi_jax.frames.coordinates import Position
from mroi_jax.frames.frame import AnyImage
from mroi_jax.kernels.search import NO_PLACE
from mroi_jax.mapfile.route import Route
from mroi_jax.methods.features import Features
from mroi_jax.results.matches import Match
from mroi_jax.search.acceptance import Doubt, Ranked
from mroi_jax.search.areas import Area, area_of_image, only_among
from mroi_jax.search.confidence import confidence_for_rate, evidence_for
from mroi_jax.search.index import Index
from mroi_jax.search.rivals import log_scores
from mroi_jax.search.shortlist import shortlist_length
from mroi_jax.search.table import capacity_for, padded
from mroi_jax.sequences.following import Follower

# The logarithm of the ratio to its best rival that the sequence of one new place in 100 reaches.
_LEAD_OF_A_SEQUENCE = 0.3


class SequenceLocalizer:
    """Get one from `PlaceMap.sequence`, one for each camera. Its work a frame is constant."""

    def __init__(self, extractor: Extractor, index: Index, false_accepts: float) -> None:
        confidence_for_rate(false_accepts)  # Refuses a rate that is none.
        require_route(index)
        self._extractor, self._index, self._false_accepts = extractor, index, false_accepts
        self.reset()

    def reset(self) -> None:
        """Forgets the frames so far."""
        self._follower = Follower(self._index)

    def localize(
        self,
        image_rgb: AnyImage,
        top_k: int = 1,
        *,
        within: float | None = None,
        position: Position | None = None,
        channel_order: ChannelOrder = "rgb",
    ) -> list[Match]:
        """Takes the next frame, and returns its likeliest places, as `PlaceMap.localize` does."""
        self._index.expected_queries = math.inf
        area = area_of_image(image_rgb, position, within)
        query = describe_image(self._extractor, image_rgb, channel_order)
        return self._follower.answer(query, top_k, self._false_accepts, area)


def require_route(index: Index) -> None:
    """Refuses a map that the route filter cannot follow."""
    if index.recipe.method.ranks_sequences:
        raise MroiError(
            f"{index.recipe.name} has sequences of its own, in `query`; leave out --sequence"
        )
    route = index.retry_on_removal(index.route)
    if len(route) < 2 or route.traverses[-1] == len(route):
        raise MroiError(
            "a sequence needs a map of frames in order; build it from a video or a folder "
            "without @utm@ names, or leave out --sequence"
        )


def answer_in_sequence(
    index: Index,
    queries: Iterable[Features],
    top_k: int,
    false_accepts: float,
    areas: Iterable[Area | None] | None = None,
) -> Iterator[list[Match]]:
    """For the frames of one traverse: by the method's own sequences, or else the route filter."""
    asked = zip(queries, areas or itertools.repeat(None), strict=False)
    if index.recipe.method.ranks_sequences:
        return _by_the_method(index, asked, top_k, false_accepts, ranks_all=areas is not None)
    follower = Follower(index)
    return (follower.answer(query, top_k, false_accepts, area) for query, area in asked)


def ranked_sequence(
    recipe: Recipe, route: Route, frame_scores: Iterable[np.ndarray], length: int
) -> Iterator[Ranked]:
    """Runs a method's `rank_sequence` on each frame's scores by place id."""
    capacity = capacity_for(len(route))
    place_ids, traverses = jax.device_put(
        [padded(x, capacity) for x in (route.place_ids, route.traverses)]
    )
    spare = np.full(capacity - len(route), -np.inf, np.float32)
    along_route = (np.append(scores[route.place_ids], spare) for scores in frame_scores)
    for found in recipe.method.rank_sequence(along_route, traverses, length):
        yield jax.device_get(_as_ranked(place_ids, *found))


def _by_the_method(
    index: Index,
    queries: Iterable[tuple[Features, Area | None]],
    top_k: int,
    false_accepts: float,
    *,
    ranks_all: bool,
) -> Iterator[list[Match]]:
    """After a removal, it starts again from the first frame that has no answer yet."""
    while True:
        removals, route = index.retry_on_removal(lambda: (index.removals, index.route()))
        ahead, behind, queries = itertools.tee(queries, 3)
        # The best place of an area may have any rank in the whole map.
        wanted = capacity_for(len(route)) if ranks_all else min(top_k, max(len(route), 1))
        length = shortlist_length(index.recipe.method, wanted)
        # An area replaces the choice of scene classes.
        asked = (dataclasses.replace(x, scenes=None) if area else x for x, area in ahead)
        frame_scores = map(index.all_scores, asked, itertools.repeat(len(route)))
        for ranked in ranked_sequence(index.recipe, route, frame_scores, length):
            near = index.places_in(next(behind)[1])
            (matches,) = index.matches(only_among(ranked, near), top_k, false_accepts)
            if not index.ids_still_hold(removals):
                break
            next(queries)
            yield matches
        else:
            return


@jax.jit
def _as_ranked(
    place_ids: jax.Array, stops: jax.Array, scores: jax.Array, ratios: jax.Array
) -> Ranked:
    exists = scores > -jnp.inf
    doubt = jnp.where(ratios > 0, Doubt.RIVALS.value, Doubt.UNMEASURED.value)
    fields = (
        jnp.where(exists, place_ids[stops], NO_PLACE),
        jnp.where(exists, scores, 0),
        evidence_for(log_scores(ratios), _LEAD_OF_A_SEQUENCE),
        jnp.where(scores > 0, doubt, Doubt.BLANK.value),
    )
    return Ranked(*(field[None] for field in fields))
