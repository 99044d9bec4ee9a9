"""Search in two steps, for more codes than a CPU can read in the time that a query may take."""

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Int32, UInt32

from mroi_jax.kernels.hamming import distances_by_code
from mroi_jax.kernels.search import NO_DISTANCE, NO_PLACE, HammingIndex
from mroi_jax.kernels.top_k import largest


@struct.dataclass
class HalvedIndex:
    """Scans the even words of every code, then compares the nearest in full. It is not exact.

    Even words cover an image evenly, which the first half of a code does not.

    Attributes:
        count: As for `HammingIndex`.
        pool: How many codes are compared in full, unless more are asked for.
    """

    even: UInt32[Array, "rows half"]
    odd: UInt32[Array, "rows half"]
    count: Int32[Array, ""] | int | None = None
    pool: int = struct.field(pytree_node=False, default=4096)

    @property
    def rows(self) -> int:
        return len(self.even)

    @property
    def codes(self) -> UInt32[Array, "rows words"]:
        return self.codes_at(jnp.arange(self.rows))

    def codes_at(self, ids: Int32[Array, " *shape"]) -> UInt32[Array, "*shape words"]:
        return jnp.stack([self.even[ids], self.odd[ids]], axis=-1).reshape(*ids.shape, -1)

    def distances_at(
        self, ids: Int32[Array, " ids"], queries: UInt32[Array, "queries words"]
    ) -> Int32[Array, "ids queries"]:
        by_even = HammingIndex(self.even).distances_at(ids, queries[:, 0::2])
        return by_even + HammingIndex(self.odd).distances_at(ids, queries[:, 1::2])

    def search(
        self, queries: UInt32[Array, "queries words"], top_k: int
    ) -> tuple[Int32[Array, "queries top_k"], Int32[Array, "queries top_k"]]:
        """Returns the distances and ids of the nearest codes that it finds, nearest first."""

        def in_full(found: tuple[jax.Array, jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            query, distances, ids = found
            ids, distances = jax.lax.sort((ids, distances))  # So that ties go to the lower id.
            distances += distances_by_code(self.odd[ids], query[None, 1::2])[:, 0]
            closeness, ranks = largest(jnp.where(ids == NO_PLACE, -NO_DISTANCE, -distances), top_k)
            return -closeness.astype(jnp.int32), ids[ranks]

        pool = HammingIndex(self.even, self.count).search(queries[:, 0::2], max(self.pool, top_k))
        return jax.lax.map(in_full, (queries, *pool))


CodeIndex = HammingIndex | HalvedIndex
