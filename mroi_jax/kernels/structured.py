"""A random projection that costs two passes over a vector, where a dense one reads gigabytes."""

from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, Int32

from mroi_jax.errors import MroiError
from mroi_jax.kernels.products import product


@struct.dataclass
class StructuredProjection:
    """Adds the values into buckets with random signs, then mixes the buckets by a Hadamard matrix.

    The first step, a count sketch, keeps angles as well as a Gaussian matrix of as many columns.
    The second is a rotation, after which each output is a signed sum of all the values, so its
    sign follows the angle law. That needs tens of values that are not zero, as any layer has.

    Attributes:
        sources: For each bucket, a column: the positions of the values that it sums.
        signs: The sign of each of those, or 0 where the values ran out.
    """

    sources: Int32[Array | np.ndarray, "terms buckets"]
    signs: Float[Array | np.ndarray, "terms buckets"]
    inputs: int = struct.field(pytree_node=False)
    outputs: int = struct.field(pytree_node=False)

    @classmethod
    def draw(cls, inputs: int, outputs: int, *, seed: int = 0, evenly: bool = False) -> Self:
        """Draws one on the host, from a stream that NumPy has frozen.

        With `evenly`, no bucket gets two values more than another. That keeps angles better where
        each gets only a few.
        """
        random = np.random.RandomState(seed)
        buckets = 1 << (outputs - 1).bit_length()
        used = inputs * -(-buckets // inputs)  # A short vector goes in several times.
        order = np.arange(-(-used // buckets) * buckets)
        random.shuffle(order[: used if evenly else None])
        slots = order.reshape(-1, buckets)
        signs = (2 * random.randint(2, size=slots.shape) - 1) * (slots < used)
        return cls((slots % inputs).astype(np.int32), signs.astype(np.float32), inputs, outputs)

    @jax.jit
    def __call__(self, vectors: Float[Array, "*batch inputs"]) -> Float[Array, "*batch outputs"]:
        if vectors.shape[-1] != self.inputs:
            raise MroiError(f"this projection takes {self.inputs} values, not {vectors.shape[-1]}")

        def one(vector: jax.Array) -> jax.Array:
            sums = (vector.take(self.sources, mode="clip") * self.signs).sum(axis=0)
            return _hadamard_transform(sums)[: self.outputs]

        rows = jax.lax.map(one, vectors.reshape(-1, self.inputs).astype(jnp.float32))
        return rows.reshape(*vectors.shape[:-1], self.outputs)


def _hadamard_transform(values: Float[Array, " length"]) -> Float[Array, " length"]:
    """A large Hadamard matrix is the Kronecker product of two small ones, one for each axis."""
    rows = 1 << (len(values).bit_length() // 2)
    table = values.reshape(rows, -1)
    table = product("ri,ic->rc", _hadamard_matrix(rows), table, jnp.float32)
    return product("ri,ic->rc", table, _hadamard_matrix(table.shape[1]), jnp.float32).ravel()


def _hadamard_matrix(side: int) -> jax.Array:
    indices = np.arange(side)
    return jnp.asarray((-1.0) ** np.bitwise_count(indices[:, None] & indices) / side**0.5)
