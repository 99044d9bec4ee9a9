"""SeqSLAM (Milford and Wyeth 2012): sequences of frames are matched by their plain differences."""

import collections
import dataclasses
import functools
import itertools
from collections.abc import Iterator
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from mroi_jax.errors import MroiError
from mroi_jax.kernels.seqslam import NEIGHBOURS, difference_score, enhance_contrast, sequence_scores
from mroi_jax.kernels.top_k import largest
from mroi_jax.methods.features import Features
from mroi_jax.methods.method import (
    Batch,
    Method,
    NetworkFacts,
    Parameters,
    StoredFields,
    check_count,
)

_MAX_FRAMES = 1000


@dataclasses.dataclass(frozen=True, kw_only=True)
class SeqSlam(Method):
    """The layers are compared as they are, so their values should have a spread of about 1.

    Attributes:
        seqslam_frames: How far a sequence reaches, half on each side of its frame.
        floats: The length of the joined layers. It is filled in.
    """

    name = "seqslam"
    ranks_sequences = True

    seqslam_frames: int = 10
    floats: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("seqslam_frames", self.seqslam_frames, _MAX_FRAMES)
        check_count("floats", self.floats, 2**32, optional=True)
        if self.shortlist:
            raise MroiError("seqslam scores every place; leave out the shortlist")

    def fitted_to(self, network: NetworkFacts) -> Self:
        return self.changed(floats=network.length)

    def describe(self, parameters: Parameters, batch: Batch) -> Features:
        layers = [layer.reshape(len(layer), 1, -1) for layer in batch.layers()]
        return Features(descriptors=jnp.concatenate(layers, axis=-1))

    def stored_fields(self) -> StoredFields:
        return {"descriptors": (jnp.bfloat16, (1, self.floats or 0)), "mask": (jnp.bool_, (1,))}

    def compare(self, query: Features, places: Features) -> Float[Array, " places"]:
        assert query.descriptors is not None
        assert places.descriptors is not None
        return difference_score(query.descriptors[0], places.descriptors[:, 0])

    def rank_sequence(
        self, frame_scores: Iterator[np.ndarray], traverses: jax.Array, count: int
    ) -> Iterator[tuple[jax.Array, jax.Array, jax.Array]]:
        """An answer waits for the second half of its sequence. Near the ends, those are shorter."""
        half = -(-self.seqslam_frames // 2)
        first = list(itertools.islice(frame_scores, 2))
        # Enhanced, every local peak looks alike, and only a sequence can choose among them.
        prepare = enhance_contrast if len(first) > 1 else functools.partial(jnp.maximum, 0)
        rows = map(prepare, itertools.chain(first, frame_scores))
        nothing = jnp.zeros(len(traverses))
        window = collections.deque([nothing] * half, maxlen=2 * half + 1)
        for row in itertools.chain(rows, [nothing] * half):
            window.append(row)
            if len(window) == window.maxlen:
                frames = sum(held is not nothing for held in window)
                yield _best_stops(list(window), frames, traverses, count)


@functools.partial(jax.jit, static_argnames="count")
def _best_stops(
    window: list[jax.Array], frames: int, traverses: jax.Array, count: int
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """One minus a score is the original's cost. It judges a match by the ratio of two costs."""
    scores = sequence_scores(jnp.stack(window), traverses) / frames
    scores = jnp.where(traverses >= 0, scores, -jnp.inf)
    best, stops = largest(scores, count)
    is_far = abs(jnp.arange(len(scores)) - stops[0]) > NEIGHBOURS
    rival = scores.max(where=is_far | (traverses != traverses[stops[0]]), initial=-jnp.inf)
    ratios = (1 - rival.clip(min=0)) / jnp.maximum(1 - best, 1e-6)
    return stops, best, jnp.where(rival > -jnp.inf, ratios, 0)
