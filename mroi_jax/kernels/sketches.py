"""Search in two steps, for more codes than a CPU can read in the time that a query may take."""

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int32, UInt32

from mroi_jax.kernels.hamming import distances_by_code
from mroi_jax.kernels.search import HammingIndex
from mroi_jax.kernels.top_k import largest


@struct.dataclass
class SketchedIndex(HammingIndex):
    """Scans a few words of every code, and then all words of the nearest. It is not exact.

    Attributes:
        sketches: Every `stride`th word of each code, which covers the image evenly.
        pool: How many codes are compared in full, unless more are asked for.
    """

    sketches: UInt32[Array, "rows sketch_words"] = struct.field(kw_only=True)
    stride: int = struct.field(pytree_node=False, kw_only=True)
    pool: int = struct.field(pytree_node=False, kw_only=True)

    @classmethod
    def of(cls, index: HammingIndex, *, stride: int = 2, pool: int = 1024) -> "SketchedIndex":
        sketches = jax.lax.slice_in_dim(index.codes, 0, None, stride, axis=1)
        return cls(index.codes, index.count, sketches=sketches, stride=stride, pool=pool)

    def _closest(
        self, queries: jax.Array, top_k: int
    ) -> tuple[Float[Array, "queries top_k"], Int32[Array, "queries top_k"]]:
        def in_full(pair: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            query, rows = pair
            closeness = -distances_by_code(self.codes[rows], query[None])[:, 0]
            closeness, ranks = largest(jnp.where(rows < len(self.codes), closeness, -jnp.inf), top_k)
            return closeness, rows[ranks]

        sketched = HammingIndex(self.sketches, self.count)
        closeness, rows = sketched._closest(queries[:, :: self.stride], max(self.pool, top_k))
        rows = jnp.sort(jnp.where(closeness > -jnp.inf, rows, len(self.codes)))  # Ties by id.
        return jax.lax.map(in_full, (queries, rows))
