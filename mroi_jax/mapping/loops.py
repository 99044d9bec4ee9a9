"""Finds the moments at which a camera comes back to where it has been."""

import bisect
import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np
from jax.typing import ArrayLike
from PIL import Image

from mroi_jax.errors import MroiError
from mroi_jax.extraction.batching import as_stored
from mroi_jax.extraction.calibration import FALSE_ACCEPTS, least_confidence
from mroi_jax.extraction.extractor import ChannelOrder, Extractor
from mroi_jax.extraction.features import Features
from mroi_jax.extraction.loading import load_extractor
from mroi_jax.extraction.recipes import Recipe
from mroi_jax.formats.batches import OnUnreadable
from mroi_jax.formats.image_file import require_one_route
from mroi_jax.formats.options import SourceOptions
from mroi_jax.formats.positions import Position
from mroi_jax.formats.results import Match
from mroi_jax.formats.sources import Sources, list_images
from mroi_jax.mapping.answering import Answer, matches_of
from mroi_jax.mapping.describing import describe_files, describe_image, one_by_one
from mroi_jax.mapping.following import Follower
from mroi_jax.mapping.layout import Header
from mroi_jax.mapping.route import Route
from mroi_jax.mapping.rows import Place
from mroi_jax.mapping.search import Search
from mroi_jax.mapping.store import Store, StoreOwner

EXCLUDE_RECENT = 30

_NO_DIGEST = bytes(32)
_CONFIDENCE_REGAINED = 1.0  # Few lookalikes outlast the higher background of `_for_one_walk`.
_FRAMES_BETWEEN = 16
# A loop's confidence is at most 2 where the frames between score this share of what it does.
_SHARE_WHEN_AWAY = 2 / 3


class LoopDetector(StoreOwner):
    """Takes a camera's frames in order, and says which of them close a loop. Close it after use.

    A loop needs the support of the frames before it, and the view must have changed in between.

    Args:
        extractor: By default, that of the default recipe.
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
        self._least, self._recent = least_confidence(false_accepts), exclude_recent
        self.extractor = extractor or load_extractor()
        if self.extractor.recipe.seqslam_frames:
            raise MroiError("seqslam waits for later frames; find loops with another --recipe")
        header = Header.of(self.extractor)
        self._store = Store.temporary(
            dataclasses.replace(header, recipe=_for_one_walk(header.recipe))
        )
        self._search = Search(self._store, hidden=exclude_recent)
        self._follower = Follower(self.extractor.recipe, self._search)
        self._progress: list[float] = []  # For each frame, how far the view has moved on in all.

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
        """Adds a video or a folder. Yields each frame's best earlier one, accepted or not."""
        files = list_images(source, options=SourceOptions(**options))
        require_one_route(files, "a search for loops")
        batches = describe_files(
            self.extractor, files, on_unreadable=on_unreadable, progress=progress
        )
        return (
            (file.name, self.add_features(query, file.name, file.position))
            for file, query in one_by_one(batches)
        )

    def add_features(
        self, query: Features, name: str, position: Position | None = None
    ) -> list[Match]:
        """The same for the features of one frame, as a batch of one."""
        query = as_stored(self.extractor.recipe, query)
        place = Place(name, _NO_DIGEST, position=position)
        if self._store.digests([place.name]):
            raise MroiError(f"two frames are named {place.name}; give each its own name")
        self._store.check_frame([place.position])
        frames, novelty, matches = len(self), self._follower.novelty(query), []
        if frames > self._recent:
            evidence = self._follower.observe(
                Route.of_one_walk(frames - self._recent), query, novelty
            )
            ranking = evidence.ranked(
                evidence.belief, evidence.together + _CONFIDENCE_REGAINED, self._least
            )
            (best,) = matches_of(self._store, ranking, row=0, top_k=1)
            away = self._confidence_away(query, int(ranking.place_ids[0, 0]), best.score)
            confidence = min(best.confidence, away)
            accepted = best.accepted and confidence >= self._least
            matches = [dataclasses.replace(best, confidence=confidence, accepted=accepted)]
        self._store.append([place], query)
        self._progress.append(sum(self._progress[-1:]) + novelty**2)
        return matches

    def _confidence_away(self, query: Features, start: int, score: float) -> float:
        """That the camera left: one that stands, or drives down a straight road, closes no loop."""
        # Spaced by progress and not by time, so that a long wait does not hide the rest.
        marks = np.linspace(self._progress[start], self._progress[-1], _FRAMES_BETWEEN + 1)[1:]
        between = np.unique([bisect.bisect_left(self._progress, mark) for mark in marks])
        scores = self._search.scores_of(query, between)
        if score <= 0 or not (scores > 0).any():  # A blank frame shows neither.
            return 0
        calibration = self.extractor.recipe.calibration
        levels = np.array([score, np.quantile(scores[scores > 0], 0.25)]) - calibration.floor
        here, away = levels.clip(min=1e-3)
        return 2 + float(np.log(_SHARE_WHEN_AWAY * here / away)) / calibration.spread


def _for_one_walk(recipe: Recipe) -> Recipe:
    """Assumes a higher background: in one light and one camera, lookalikes score well for long."""
    old = recipe.calibration
    floor = (old.floor + old.prior) / 2
    threshold = old.threshold * (floor / old.floor) ** old.exponent
    new = dataclasses.replace(old, floor=floor, threshold=threshold)
    return dataclasses.replace(recipe, calibration=new)
