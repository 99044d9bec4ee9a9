"""Sünderhauf et al. (2015): a whole layer is the descriptor, as floats or hashed to bits."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Literal, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from mroi_jax.errors import MroiError
from mroi_jax.kernels.fusion import fuse_layers, l2_normalize
from mroi_jax.kernels.hashing import WORD_BITS, pack_signs
from mroi_jax.kernels.products import product
from mroi_jax.kernels.projection import project
from mroi_jax.kernels.structured import StructuredProjection
from mroi_jax.methods import encoding
from mroi_jax.methods.features import Features
from mroi_jax.methods.method import (
    MAX_DIMENSIONS,
    Batch,
    Method,
    NetworkFacts,
    Parameters,
    StoredFields,
    check_choice,
    check_count,
)

_SHORTLIST = 48


@dataclasses.dataclass(frozen=True, kw_only=True)
class WholeLayers(Method):
    """The score is the cosine between two images' layers, or the bits' estimate of it.

    Attributes:
        bits: If set, the layers are hashed, and the hash is the global code.
        floats: Without `bits`, the length of the joined layers. It is filled in.
        hyperplanes: "dense" is the paper's Gaussian matrix. "structured" is far smaller.
    """

    name = "whole"
    fewest_places_a_scan = 256

    bits: int | None = None
    floats: int | None = None
    hyperplanes: Literal["dense", "structured"] = "structured"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("hyperplanes", self.hyperplanes, encoding.HYPERPLANES)
        check_count("bits", self.bits, MAX_DIMENSIONS, optional=True)
        check_count("floats", self.floats, 2**32, optional=True)
        if self.bits:
            object.__setattr__(self, "shortlist", self.shortlist or _SHORTLIST)
        elif self.shortlist:
            raise MroiError("a shortlist needs bits; give some, or leave it out")

    def changed(self, **settings: Any) -> Self:
        follow_bits = {"floats": None, "shortlist": None} if "bits" in settings else {}
        return super().changed(**follow_bits | settings)

    def fitted_to(self, network: NetworkFacts) -> Self:
        return self if self.bits else self.changed(floats=network.length)

    def make_parameters(self, network: NetworkFacts, given: Mapping[str, Any]) -> Parameters:
        if not self.bits:
            return {}
        inputs = network.length
        if self.hyperplanes == "structured":
            return {"projection": StructuredProjection.draw(inputs, self.bits, seed=self.seed)}
        matrix = encoding.dense_matrix(inputs, self.bits, self.seed)
        return {"projection": encoding.in_blocks(matrix, network.dtype)}

    def describe(self, parameters: Parameters, batch: Batch) -> Features:
        fused = fuse_layers([layer.reshape(len(layer), 1, -1) for layer in batch.layers()])
        if not self.bits:
            return Features(descriptors=l2_normalize(fused))
        projection = parameters["projection"]
        projected = project(fused, projection) if self.hyperplanes == "dense" else projection(fused)
        return Features(pack_signs(projected[:, 0]), descriptors=l2_normalize(projected))

    @property
    def global_words(self) -> int:
        return -(-(self.bits or 0) // WORD_BITS)

    def stored_fields(self) -> StoredFields:
        mask: StoredFields = {"mask": (jnp.bool_, (1,))}
        return mask if self.bits else {"descriptors": (jnp.bfloat16, (1, self.floats or 0)), **mask}

    def compare(self, query: Features, places: Features) -> Float[Array, " places"]:
        assert query.descriptors is not None
        assert places.descriptors is not None
        theirs = places.descriptors[:, 0]
        # For a product with a lone vector, XLA on CPU would first convert every place to float32.
        with_zeros = jnp.pad(query.descriptors, ((0, 1), (0, 0)))
        return product("pd,qd->pq", theirs, with_zeros, theirs.dtype).sum(axis=1)

    def score_all(self, queries: Features, places: Features) -> Float[Array, "batch places"]:
        """One product serves all the queries."""
        return jax.vmap(lambda query: self.score(query, places))(queries)

    def score_candidates(
        self, queries: Features, candidates: Features, distances: Float[Array, "batch ranks"]
    ) -> Float[Array, "batch ranks"]:
        if not self.bits:
            return super().score_candidates(queries, candidates, distances)
        return encoding.cosines_by_bits(queries, candidates, distances, self.bits)
