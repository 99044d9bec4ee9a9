"""One vector an image, from any model: shortlisted by sign-LSH, and ranked by its cosine."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self

import jax.numpy as jnp
from jaxtyping import Array, Float

from mroi_jax.kernels.fusion import l2_normalize
from mroi_jax.kernels.hashing import WORD_BITS, pack_signs
from mroi_jax.kernels.structured import StructuredProjection
from mroi_jax.methods import encoding
from mroi_jax.methods.features import Features
from mroi_jax.methods.method import (
    MAX_VALUES,
    Batch,
    Method,
    NetworkFacts,
    Parameters,
    Scores,
    StoredFields,
    check_count,
)

_LEAST_DISTANCE = 1e-5  # Of one minus a cosine. Rounding decides below it.
_LEAST_USUAL_SHARE = 0.05  # Places that all differ in fewer bits are one view.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Vectors(Method):
    """The network's layers, joined and scaled to length 1, are the descriptor.

    Attributes:
        bits: If set, a map keeps only so many bits of each vector, which estimate the cosine.
        shortlist_bits: Without `bits`, the length of the hash that the shortlist is found by.
        floats: The length of a vector. It is filled in.
    """

    name = "vectors"
    words_to_tell_repeats = 16

    shortlist: int | None = 32
    # With more, the map's own test takes a weak model's wrong matches for copies, and skips them.
    repeat_share: float = 0.1
    bits: int | None = None
    shortlist_bits: int = 2048
    floats: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("shortlist", self.shortlist, 2**32)
        encoding.check_bits(self.bits, optional=True)
        encoding.check_bits(self.shortlist_bits)
        check_count("the length of a descriptor", self.floats, MAX_VALUES, optional=True)

    def fitted_to(self, network: NetworkFacts) -> Self:
        return self.changed(floats=network.length)

    def make_parameters(self, network: NetworkFacts, given: Mapping[str, Any]) -> Parameters:
        return self.drawn_parameters()

    def drawn_parameters(self) -> Parameters:
        """They follow from the length and the seed, and from nothing in a map."""
        inputs, bits = self.floats or 0, self.global_words * WORD_BITS
        return {"projection": StructuredProjection.draw(inputs, bits, seed=self.seed, evenly=True)}

    def describe(self, parameters: Parameters, batch: Batch) -> Features:
        layers = [layer.reshape(len(layer), -1) for layer in batch.layers()]
        return self.of_vectors(parameters, jnp.concatenate(layers, axis=1))

    def of_vectors(self, parameters: Parameters, vectors: Float[Array, "batch values"]) -> Features:
        """The features of vectors of any length. One that is all zeros counts as a blank frame."""
        unit = l2_normalize(vectors.astype(jnp.float32))
        code = pack_signs(parameters["projection"](unit))
        return Features(code, mask=unit.any(axis=1, keepdims=True), descriptors=unit[:, None])

    @property
    def global_words(self) -> int:
        return (self.bits or self.shortlist_bits) // WORD_BITS

    def stored_fields(self) -> StoredFields:
        mask: StoredFields = {"mask": (jnp.bool_, (1,))}
        return mask if self.bits else {"descriptors": (jnp.float16, (1, self.floats or 0)), **mask}

    def compare(self, query: Features, places: Features) -> Float[Array, " places"]:
        assert query.descriptors is not None
        assert places.descriptors is not None
        ours, theirs = (
            x.astype(jnp.float32) for x in (query.descriptors, places.descriptors[:, 0])
        )
        return (ours * theirs).sum(axis=1).clip(max=1)  # Rounding could take it past 1.

    def score_candidates(
        self, queries: Features, candidates: Features, distances: Float[Array, "batch ranks"]
    ) -> Float[Array, "batch ranks"]:
        if self.bits:
            return encoding.cosines_by_bits(queries, candidates, distances, self.bits)
        return super().score_candidates(queries, candidates, distances)

    def strength(self, scores: Scores) -> Scores:
        """A lead is then a ratio of squared distances, which suits every model.

        One of cosines would not: those of unrelated images lie near 0 for some, and near 1 for
        others.
        """
        return 1 / (1 - scores).clip(min=_LEAST_DISTANCE)

    def repeat_limit(self, usual_share: Any) -> Any:
        """Codes of centred vectors differ in half of their bits, and others in far fewer."""
        return self.repeat_share * 2 * usual_share.clip(min=_LEAST_USUAL_SHARE)


@dataclasses.dataclass(frozen=True, kw_only=True)
class GivenVectors(Vectors):
    """The vectors come with the frames, from a model that ran elsewhere."""

    name = "descriptors"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("the length of a descriptor", self.floats, MAX_VALUES, lowest=2)

    def batch_size(self) -> int:
        return 32
