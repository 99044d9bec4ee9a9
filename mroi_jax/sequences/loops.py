"""Finds the moments at which a camera comes back to where it has been."""

import bisect
import collections
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from jax.typing import ArrayLike
from PIL import Image

from mroi_jax.errors import MroiError
from mroi_jax.extraction.batching import as_stored, full_batch
from mroi_jax.extraction.describing import (
    describe_frames,
    describe_image,
    one_by_one,
    require_all_suitable,
)
from mroi_jax.extraction.extractor import ChannelOrder, Extractor
from mroi_jax.extraction.live import describe_each, warm_up
from mroi_jax.extraction.loading import load_extractor
from mroi_jax.frames.coordinates import Position
from mroi_jax.frames.frame import require_one_route
from mroi_jax.frames.options import SourceOptions
from mroi_jax.mapfile.header import Header
from mroi_jax.mapfile.places import Place
from mroi_jax.mapfile.route import Route
from mroi_jax.mapfile.store import Store, StoreOwner
from mroi_jax.methods.features import Features
from mroi_jax.results.matches import Answer, Match
from mroi_jax.search.acceptance import Doubt, Ranked
from mroi_jax.search.confidence import FALSE_ACCEPTS, confidence_for_rate, evidence_for
from mroi_jax.search.index import Index
from mroi_jax.sequences.following import Follower, Observation
from mroi_jax.sources.cameras import as_live
from mroi_jax.sources.listing import Sources, frame_groups, open_sources
from mroi_jax.sources.live import with_checked_positions
from mroi_jax.sources.reading import OnUnreadable

EXCLUDE_RECENT = 30

_NO_DIGEST = bytes(32)
_LONGEST_STEP = 6  # In frames, from one loop's earlier frame to the next one's.
_FRAMES_BETWEEN = 16
_STEPS_REMEMBERED = 7
_FRAMES_THAT_MAY_AGREE = 2  # So that one poor frame does not cost the next its loop.
_LEAST_TO_AGREE = 2.0  # The evidence that such a frame needs, by itself.
# Added to the filter's evidence. That builds up slowly, and the other two tests guard a loop too.
_BEYOND_THE_FILTER = 1.25
_NOVELTY_OF_A_STOP = 0.5
_MOST_UNSUPPORTED = 1.0


class LoopDetector(StoreOwner):
    """Takes a camera's frames in order, and says which of them close a loop. Close it after use.

    A loop needs the agreement of a frame just before it, unless frames are too sparse to overlap,
    and the view must have changed in between.

    Args:
        extractor: By default, that of the default recipe. With a `descriptor_extractor`, frames
            are vectors, or come with `descriptors`.
        exclude_recent: How many of the latest frames a loop cannot lead to.
        false_accepts: The share of frames in new places that may pass for loops.
    """

    def __init__(
        self,
        extractor: Extractor | None = None,
        *,
        exclude_recent: int = EXCLUDE_RECENT,
        false_accepts: float = FALSE_ACCEPTS,
    ) -> None:
        if exclude_recent < 0:
            raise MroiError(f"exclude_recent is {exclude_recent}; give 0 or more frames")
        confidence_for_rate(false_accepts)  # Refuses a rate that is none.
        self._false_accepts, self._recent = false_accepts, exclude_recent
        self.extractor = extractor or load_extractor()
        if (recipe := self.extractor.recipe).method.ranks_sequences:
            raise MroiError(
                f"{recipe.name} waits for later frames; find loops with another --recipe"
            )
        self._store = Store.temporary(Header.of(self.extractor))
        self._index = Index(self._store, hidden=exclude_recent, is_one_walk=True)
        self._follower = Follower(self._index)
        self._progress: list[float] = []  # For each frame, how far the view has moved on in all.
        # For each of the last frames, the earlier ones that it matched.
        self._matched: collections.deque[list[int]] = collections.deque(
            maxlen=_FRAMES_THAT_MAY_AGREE
        )
        self._overlaps: collections.deque[bool] = collections.deque(maxlen=_STEPS_REMEMBERED)

    def add(
        self,
        image_rgb: ArrayLike | Image.Image,
        name: str | None = None,
        *,
        position: Position | None = None,
        channel_order: ChannelOrder = "rgb",
    ) -> Match | None:
        """Returns the earlier frame that this one comes back to, or None.

        A frame's name is its number from 0, unless one is given.
        """
        query = describe_image(self.extractor, image_rgb, channel_order)
        matches = self.add_features(query, str(len(self) if name is None else name), position)
        return next((match for match in matches if match.accepted), None)

    def run(
        self,
        source: Sources,
        *,
        on_unreadable: OnUnreadable | None = None,
        progress: bool = False,
        **options: Any,
    ) -> Iterator[Answer]:
        """Adds a video, a folder or frames. Yields each one's best earlier one, accepted or not.

        A `LiveSource`, or the address of a `Camera`, is answered one frame at a time.
        """
        extractor, size_for = self.extractor, self.extractor.recipe.size_for
        if live := as_live(source):
            coming = live.frames(SourceOptions(**options))
            coming = with_checked_positions(coming, self._store.check_coordinates)
            as_stored(extractor.recipe, warm_up(extractor))
            return (
                (x.name, [] if query is None else self.add_features(query, x.name, x.position))
                for x, query in describe_each(extractor, coming, on_unreadable=on_unreadable)
            )
        frames = open_sources(source, "", SourceOptions(**options), size_for)
        if isinstance(frames, list):
            require_one_route(frames, "a search for loops")
            require_all_suitable(extractor.recipe, frames)
        batches = (
            batch
            for group in frame_groups(frames, full_batch(extractor), size_for)
            for batch in describe_frames(
                extractor,
                group,
                on_unreadable=on_unreadable,
                progress=progress,
                needs_digests=False,
            )
        )
        return (
            (frame.name, self.add_features(query, frame.name, frame.position))
            for frame, query in one_by_one(batches)
        )

    def add_features(
        self, query: Features, name: str, position: Position | None = None
    ) -> list[Match]:
        """Adds one frame by its features, as a batch of one. Returns its best earlier frame."""
        query = as_stored(self.extractor.recipe, query)
        place = Place(name, _NO_DIGEST, position=position)
        if self._store.digests([place.name]):
            raise MroiError(f"two frames are named {place.name}; give each its own name")
        self._store.check_coordinates([place.position])
        frames, novelty = len(self), self._follower.novelty(query)
        matches: list[Match] = []
        if not frames:
            self._index.prepare_for_walk(query)
        route = Route.of_one_walk(max(frames - self._recent, 0))
        if len(route) and (seen := self._follower.observe(route, query, novelty)):
            ranked = self._judged(query, seen, novelty)
            (matches,) = self._index.matches(ranked, 1, self._false_accepts)
        self._store.append([place], query)
        self._progress.append(sum(self._progress[-1:]) + novelty**2)
        return matches

    def _judged(self, query: Features, seen: Observation, novelty: float) -> Ranked:
        """The likeliest earlier frame, with the weakest of the three things that a loop needs."""
        best = seen.belief.argmax()
        start, score = int(seen.place_ids[best]), float(seen.scores[best])
        away, overlaps = self._compare_with_walk(query, start, score)
        is_sparse = 2 * sum(self._overlaps) < len(self._overlaps)
        is_supported = is_sparse or any(
            abs(x - start) <= _LONGEST_STEP for ids in self._matched for x in ids
        )
        evidence = {
            Doubt(seen.doubt[best]): seen.together[best] + _BEYOND_THE_FILTER,
            Doubt.NO_SUPPORT: np.inf if is_supported else _MOST_UNSUPPORTED,
            Doubt.NEVER_LEFT: away,
        }
        if overlaps is not None:
            self._overlaps.append(overlaps or novelty < _NOVELTY_OF_A_STOP)
        self._matched.append(seen.place_ids[seen.alone >= _LEAST_TO_AGREE].tolist())
        doubt = min(evidence, key=evidence.__getitem__)
        if seen.doubt[best] >= Doubt.UNMEASURED:
            doubt = Doubt(seen.doubt[best])
        return Ranked(*(np.array([[x]]) for x in (start, score, min(evidence.values()), doubt)))

    def _compare_with_walk(
        self, query: Features, start: int, score: float
    ) -> tuple[float, bool | None]:
        """The evidence of having been elsewhere since `start`, and whether the last frame overlaps.

        A camera that stands, or drives down a straight road, sees the same view but closes no loop.
        """
        # Spaced by progress and not by time, so that a long wait does not hide the rest.
        marks = np.linspace(self._progress[start], self._progress[-1], _FRAMES_BETWEEN + 1)[1:-1]
        between = [bisect.bisect_left(self._progress, mark) for mark in marks]
        scores = self._index.scores_of(query, np.unique([*between, len(self) - 1]))
        by_chance = float(self._index.chance(len(self)).lead)
        if score <= 0 or not (scores > 0).any() or math.isinf(by_chance):
            return 0, None  # Neither can be told.
        strength = self.extractor.recipe.method.strength
        elsewhere = np.quantile(strength(scores[scores > 0]), 0.25)
        best, last = strength(np.array([score, scores[-1]]))
        away = evidence_for(math.log(best / elsewhere), by_chance)
        return away, last > elsewhere * math.exp(by_chance) if scores[-1] > 0 else None
