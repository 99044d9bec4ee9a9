"""Exact nearest-neighbour search by Hamming distance."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Int32, UInt32

from mroi_jax.errors import MroiError
from mroi_jax.kernels.hamming import check_codes, hamming_distances

NO_PLACE = -1
NO_DISTANCE = 2**24  # Above any real distance, and exact in float32.

_BLOCK = 32
_QUERIES_A_STEP = 16  # Bounds the table of distances, however many queries there are.


@struct.dataclass
class HammingIndex:
    """Packed codes on the device, as a pytree.

    Attributes:
        codes: One code a row. A code's id is its row.
        count: If given, only the first `count` rows are searched. It is data, not a shape, so
            an index with spare rows can grow without compiling again.
    """

    codes: UInt32[Array, "rows words"]
    count: Int32[Array, ""] | int | None = None

    def __post_init__(self) -> None:
        if isinstance(self.codes, np.ndarray):
            check_codes("codes", self.codes)
            object.__setattr__(self, "codes", jnp.asarray(self.codes))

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
        def nearest(query: jax.Array) -> tuple[jax.Array, jax.Array]:
            distances = hamming_distances(query[None], self.codes)[0]
            if self.count is not None:
                in_use = jnp.arange(len(distances)) < self.count
                distances = jnp.where(in_use, distances, NO_DISTANCE)
            distances, ids = _smallest(distances, top_k)
            return distances, jnp.where(distances < NO_DISTANCE, ids, NO_PLACE)

        return jax.lax.map(nearest, queries, batch_size=_QUERIES_A_STEP)


def _smallest(values: jax.Array, count: int) -> tuple[jax.Array, jax.Array]:
    """The `count` smallest values and their indices, in order, with ties to the lower index.

    They all lie in the `count` blocks that have the smallest minima, so only those are sorted.
    """
    if len(values) <= 2 * count * _BLOCK:
        values = jnp.pad(values, (0, max(count - len(values), 0)), constant_values=NO_DISTANCE)
        # On CPU, top_k is a hundred times quicker on float32 than on integers.
        negated, indices = jax.lax.top_k(-values.astype(jnp.float32), count)
        return (-negated).astype(jnp.int32), indices
    blocks = jnp.pad(values, (0, -len(values) % _BLOCK), constant_values=NO_DISTANCE)
    blocks = blocks.reshape(-1, _BLOCK)
    chosen = jnp.sort(_smallest(blocks.min(axis=1), count)[1])
    smallest, within = _smallest(blocks[chosen].ravel(), count)
    return smallest, chosen[within // _BLOCK] * _BLOCK + within % _BLOCK
