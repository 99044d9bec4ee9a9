"""Runs the network once over the training images, and searches among them with any heads."""

import collections
import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import jax
import numpy as np
from jaxtyping import Float

from mroi_jax.extraction.batching import as_stored, joined
from mroi_jax.extraction.extractor import Extractor
from mroi_jax.extraction.recipes import Recipe
from mroi_jax.frames.frame import Frame
from mroi_jax.kernels.blank import shows_something
from mroi_jax.kernels.hamming import hamming_distances
from mroi_jax.kernels.resize import Size
from mroi_jax.methods.features import Features
from mroi_jax.methods.method import Batch, Parameters
from mroi_jax.methods.weighted_cells import WeightedCells
from mroi_jax.search.shortlist import best_rank_in_any
from mroi_jax.sources.reading import OnUnreadable, read_batches, read_chosen
from mroi_jax.training.examples import frames_to_view
from mroi_jax.training.views import other_view

_IMAGES_A_CALL = 32
_FRAMES_MEASURED = 16
_NEVER = 2**20  # A distance above any real one.


@dataclasses.dataclass(frozen=True)
class HeadInputs:
    """All that heads are trained on: for the frames, and then for views of some of them.

    Attributes:
        frames: Those that could be read.
        viewed: The frames that have a view.
        features: What the heads do not change.
        guide: The cells that the heads read, in float16.
    """

    extractor: Extractor
    frames: list[Frame]
    viewed: np.ndarray
    features: Features
    guide: Float[np.ndarray, "images rows columns channels"]

    @classmethod
    def of(
        cls,
        extractor: Extractor,
        frames: Sequence[Frame],
        views: int,
        *,
        on_unreadable: OnUnreadable | None = None,
        progress: bool = False,
    ) -> Self:
        """All frames are resized to the one size that suits most of them."""
        size, length = _usual_size(extractor, frames), extractor.recipe.method.batch_size()
        batches = read_batches(frames, size, length, on_unreadable=on_unreadable, progress=progress)
        read, pixels, parts = [], [], []

        def describe(images: Sequence[np.ndarray]) -> None:
            padded = np.stack([*images, *[images[-1]] * (length - len(images))])
            described = jax.device_get(_describe(extractor, padded))
            parts.append(jax.tree.map(lambda field: field[: len(images)], described))

        for batch in batches:
            read += [frame for frame, _ in batch]
            pixels += [picture.pixels_rgb for _, picture in batch]
            describe(pixels[-len(batch) :])
        viewed, random = frames_to_view(read, views), np.random.RandomState(0)
        for start in range(0, len(viewed), length):
            describe([other_view(pixels[x], random) for x in viewed[start : start + length]])
        features, guide = joined(parts) if parts else (Features(), np.empty(0))
        return cls(extractor, read, viewed, features, guide)

    @property
    def method(self) -> WeightedCells:
        assert isinstance(self.extractor.recipe.method, WeightedCells)
        return self.extractor.recipe.method

    def only(self, is_kept: np.ndarray) -> Self:
        """Some of the frames, with their views."""
        images = np.r_[is_kept, is_kept[self.viewed]]
        frames = [frame for frame, kept in zip(self.frames, is_kept, strict=True) if kept]
        viewed = (is_kept.cumsum() - 1)[self.viewed[is_kept[self.viewed]]]
        return type(self)(self.extractor, frames, viewed, self.features[images], self.guide[images])

    def described(self, heads: Parameters) -> Features:
        """Every image as a map would store it, if the extractor had these heads."""
        recipe, parameters = self.extractor.recipe, self.extractor.parameters | heads
        complete = functools.partial(_with_heads, recipe, parameters)
        rows = np.arange(len(self.guide))
        return in_steps(lambda some: complete(self.features[some], self.guide[some]), rows)

    def candidates(
        self, features: Features, queries: np.ndarray, is_searched: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each query's shortlist among the frames that it may search, with their distances."""
        codes: Any = np.split(
            np.asarray(features.global_code), np.cumsum(self.method.code_parts)[:-1], 1
        )
        frames, count = is_searched.shape[1], self.method.candidate_count

        def search(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            found = (hamming_distances(part[queries[rows]], part[:frames]) for part in codes)
            distances = [np.where(is_searched[rows], part, _NEVER) for part in found]
            order = np.argsort(best_rank_in_any(distances), axis=1)
            ids = order[:, np.arange(count).clip(max=frames - 1)]
            return ids, np.take_along_axis(distances[0], ids, axis=1).astype(np.float32)

        return in_steps(search, np.arange(len(queries)))

    def best_places(
        self, heads: Parameters, queries: np.ndarray, is_searched: np.ndarray
    ) -> np.ndarray:
        """The frame that the whole method, with these heads, answers to each query."""
        features = self.described(heads)
        ids, distances = self.candidates(features, queries, is_searched)

        def score(rows: np.ndarray) -> jax.Array:
            return _scores(
                self.method, features[queries[rows]], features[ids[rows]], distances[rows]
            )

        scores = in_steps(score, np.arange(len(queries)))
        return ids[np.arange(len(ids)), scores.argmax(axis=1)]


def in_steps(
    function: Callable[[np.ndarray], Any], rows: np.ndarray, length: int = _IMAGES_A_CALL
) -> Any:
    """Calls `function` on the rows in parts of one length, and joins its results on the host."""

    def parts() -> Iterator[np.ndarray]:
        for start in range(0, len(rows), length):
            yield rows[np.arange(start, start + length).clip(max=len(rows) - 1)]

    results = joined([jax.device_get(function(part)) for part in parts()])
    return jax.tree.map(lambda field: field[: len(rows)], results)


def _usual_size(extractor: Extractor, frames: Sequence[Frame]) -> Size:
    recipe = extractor.recipe
    sample = read_chosen(frames[:: -(-len(frames) // _FRAMES_MEASURED)], recipe.size_for)
    sizes = collections.Counter(recipe.size_for(x.source_size) for x in sample.values())
    return max(sizes, key=sizes.__getitem__, default=recipe.image_size)


@jax.jit
def _describe(extractor: Extractor, images: jax.Array) -> tuple[Features, jax.Array]:
    recipe, pixels = extractor.recipe, images.astype(np.float32)
    assert isinstance(recipe.method, WeightedCells)
    batch = Batch(
        pixels, (images.shape[1], images.shape[2]), None, extractor.network, recipe.layers
    )
    features, guide = recipe.method.describe_without_heads(extractor.parameters, batch)
    mask = shows_something(pixels)[:, None]
    kept = dataclasses.replace(features, mask=mask, descriptors=None, boxes_xyxy=None)
    return kept, guide.astype(np.float16)


@functools.partial(jax.jit, static_argnames="recipe")
def _with_heads(
    recipe: Recipe, parameters: Parameters, features: Features, guide: jax.Array
) -> Features:
    assert isinstance(recipe.method, WeightedCells)
    return as_stored(
        recipe, recipe.method.with_heads(parameters, features, guide.astype(np.float32))
    )


@functools.partial(jax.jit, static_argnames="method")
def _scores(
    method: WeightedCells, queries: Features, candidates: Features, distances: jax.Array
) -> jax.Array:
    return method.score_candidates(queries, candidates, distances)
