"""A whole map on the device, or split by place between several."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax.sharding import Mesh
from jaxtyping import Array, Float, Int32

from mroi_jax.extraction.batching import as_stored
from mroi_jax.extraction.recipes import Recipe
from mroi_jax.kernels.halves import CodeIndex
from mroi_jax.kernels.search import HammingIndex
from mroi_jax.kernels.sharding import (
    device_count,
    from_shares,
    mesh_of,
    on_every_device,
    put_rows,
    split_by_batch,
    take_rows,
)
from mroi_jax.methods.features import Features
from mroi_jax.methods.method import Method
from mroi_jax.search.chance import UNKNOWN, Chance, chance_in_map


@struct.dataclass
class DeviceMap:
    """A pytree of the places' landmarks by id, and of any global codes.

    Attributes:
        count: The number of places. Spare rows may follow them.
        mesh: The devices that share the rows, if it is split.
        chance: How well new places match in it.
    """

    index: CodeIndex | None
    landmarks: Features
    count: Int32[Array, ""]
    mesh: Mesh | None = struct.field(pytree_node=False, default=None)
    chance: Chance = UNKNOWN

    @classmethod
    def from_features(
        cls, recipe: Recipe, places: Features, devices: Sequence[Any] | None = None
    ) -> "DeviceMap":
        """Makes a map, without a file, whose place `i` is image `i` of a batch."""
        mesh = None if devices is None else mesh_of(devices)
        spare = -places.images % device_count(mesh)
        tables = (places.global_code, recipe.method.stored_landmarks(places))
        if spare:
            tables = jax.tree.map(lambda x: x[np.arange(len(x) + spare) % len(x)], tables)
        codes, landmarks = from_shares(
            mesh, places.images + spare, lambda rows: jax.tree.map(lambda x: x[rows], tables)
        )
        count = on_every_device(mesh, np.int32(places.images))
        index = None if codes is None else HammingIndex(codes, count, mesh)
        chance = chance_in_map(recipe, places.images, lambda ids: as_stored(recipe, places[ids]))
        return cls(index, landmarks, count, mesh, on_every_device(mesh, chance))

    @jax.jit
    def landmarks_at(self, place_ids: Int32[Array | np.ndarray, " *shape"]) -> Features:
        return take_rows(self.mesh, self.landmarks, jnp.asarray(place_ids))

    @functools.partial(jax.jit, static_argnames="method")
    def scores(self, method: Method, queries: Features) -> Float[Array, "batch rows"]:
        """Linear search: every query against every row. Spare rows get -inf."""
        if not self.landmarks.images:
            return jnp.zeros((queries.images, 0))
        scores = split_by_batch(
            self.mesh,
            lambda queries, rows: method.score_all(queries, rows).T,
            queries,
            self.landmarks,
        )
        return jnp.where(jnp.arange(len(scores))[:, None] < self.count, scores, -jnp.inf).T

    def with_landmarks(self, ids: jax.Array, places: Features, count: jax.Array) -> "DeviceMap":
        """A copy of a map without global codes, with some rows replaced and a new count."""
        landmarks = put_rows(self.mesh, self.landmarks, ids, places)
        return dataclasses.replace(self, landmarks=landmarks, count=count)
