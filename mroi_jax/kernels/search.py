"""Exact nearest-neighbour search by Hamming distance."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax.sharding import Mesh
from jaxtyping import Array, Int32, UInt32

from mroi_jax.errors import MroiError
from mroi_jax.kernels.copies import unfused
from mroi_jax.kernels.hamming import check_codes, distances_by_code
from mroi_jax.kernels.sharding import Best, best_rows, take_rows
from mroi_jax.kernels.top_k import largest_by_column

NO_PLACE = -1
NO_DISTANCE = 2**24  # Above any real distance, and exact in float32.

_QUERIES_A_STEP = 16  # Bounds the table of distances, however many queries there are.


@struct.dataclass
class HammingIndex:
    """Packed codes on the device, as a pytree.

    Attributes:
        codes: One code a row. A code's id is its row.
        count: If given, only the first `count` rows are searched. It is data, not a shape, so
            an index with spare rows can grow without compiling again.
        mesh: The devices that share the rows, if they are split.
    """

    codes: UInt32[Array, "rows words"]
    count: Int32[Array, ""] | int | None = None
    mesh: Mesh | None = struct.field(pytree_node=False, default=None)

    def __post_init__(self) -> None:
        if isinstance(self.codes, np.ndarray):
            check_codes("codes", self.codes)
            object.__setattr__(self, "codes", jnp.asarray(self.codes))

    @property
    def rows(self) -> int:
        return len(self.codes)

    def codes_at(self, ids: Int32[Array, " *shape"]) -> UInt32[Array, "*shape words"]:
        return take_rows(self.mesh, self.codes, ids)

    def distances_at(
        self, ids: Int32[Array, " ids"], queries: UInt32[Array, "queries words"]
    ) -> Int32[Array, "ids queries"]:
        return distances_by_code(unfused(lambda: self.codes_at(ids)), queries)

    def search(
        self, queries: UInt32[Array, "queries words"], top_k: int = 10
    ) -> tuple[Int32[Array, "queries top_k"], Int32[Array, "queries top_k"]]:
        """Returns the distances and ids of each query's nearest codes, nearest first.

        Ties go to the lower id. Past the last code, the id is -1 and the distance is 2**24.
        """
        check_codes("codes", self.codes)
        check_codes("queries", queries, words=self.codes.shape[1])
        if top_k < 1:
            raise MroiError(f"top_k must be at least 1, not {top_k}")
        return self._search(queries, top_k)

    @functools.partial(jax.jit, static_argnames="top_k")
    def _search(self, queries: jax.Array, top_k: int) -> tuple[jax.Array, jax.Array]:
        find = functools.partial(_closest, top_k=top_k)
        count = self.rows if self.count is None and self.mesh else self.count
        closeness, ids = best_rows(self.mesh, find, queries, self.codes, count)
        exists = closeness > -jnp.inf
        distances = jnp.where(exists, -closeness, NO_DISTANCE).astype(jnp.int32)
        return distances, jnp.where(exists, ids, NO_PLACE)


def _closest(queries: jax.Array, codes: jax.Array, count: jax.Array | None, top_k: int) -> Best:
    """Minus the distances, or -inf past the last code, and the rows."""

    def step(some: jax.Array) -> Best:
        closeness = -distances_by_code(codes, some).astype(jnp.float32)
        if count is not None:
            closeness = jnp.where(jnp.arange(len(codes))[:, None] < count, closeness, -jnp.inf)
        return largest_by_column(closeness, top_k)

    steps = max(-(-len(queries) // _QUERIES_A_STEP), 1)
    padded = jnp.pad(queries, ((0, -len(queries) % steps), (0, 0)))
    found = jax.lax.map(step, padded.reshape(steps, -1, queries.shape[1]))
    closeness, rows = (part.reshape(-1, top_k)[: len(queries)] for part in found)
    return closeness, rows
