"""Hamming distances between packed codes.

The plain form, `population_count(a ^ b).sum(-1)`, is ten times too slow on CPU: XLA splits a long
reduction in two and stores what lies between. Both forms below keep every reduction short.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int32, UInt32

from mroi_jax.errors import MroiError
from mroi_jax.kernels.copies import unfused

_LANES = 16  # The 32-bit words in one AVX-512 register.


def hamming_distances(
    queries: UInt32[Array, "queries words"], codes: UInt32[Array, "codes words"]
) -> Int32[Array, "queries codes"]:
    """Counts the bits by which each query differs from each code."""
    check_codes("codes", codes)
    check_codes("queries", queries, words=codes.shape[1])
    return _distances(queries, codes)


def distances_by_code(
    codes: UInt32[Array, "codes words"], queries: UInt32[Array, "queries words"]
) -> Int32[Array, "codes queries"]:
    """Hamming distances of many codes to few queries. Each code is read only once."""
    return _distances(queries, codes).T if codes.shape[1] < _LANES else _distances(codes, queries)


def distances_to_columns(
    queries: UInt32[Array, "queries words"], columns: UInt32[Array, "words codes"]
) -> Int32[Array, "queries codes"]:
    """Hamming distances to codes stored as columns, so that short codes still fill a register."""
    words = range(len(columns))
    counts = (_differing_bits(queries[:, word, None], columns[None, word]) for word in words)
    return functools.reduce(jnp.add, counts)


def check_codes(name: str, table: jax.Array | np.ndarray, words: int | None = None) -> None:
    """Raises unless `table` holds packed codes. Call it before `jit`, which cuts uint64 in half."""
    if table.ndim != 2 or table.dtype != jnp.uint32:
        raise MroiError(
            f"{name} must be uint32 of shape (n, words), not {table.dtype} {table.shape}"
        )
    if words not in (None, table.shape[1]):
        raise MroiError(f"{name} have {table.shape[1]} words, but the codes have {words}")


@jax.jit
def _distances(queries: jax.Array, codes: jax.Array) -> jax.Array:
    if codes.shape[1] < _LANES:
        return _across_codes(queries, codes)
    repays_a_transpose = codes.shape[1] <= 4 * _LANES <= min(len(queries), len(codes))
    on_cpu = _across_codes if repays_a_transpose else _long_codes_folded
    return jax.lax.platform_dependent(queries, codes, cpu=on_cpu, default=_plain)


def _differing_bits(left: jax.Array, right: jax.Array) -> jax.Array:
    return jax.lax.population_count(left ^ right).astype(jnp.int32)


def _plain(queries: jax.Array, codes: jax.Array) -> jax.Array:
    return _differing_bits(queries[:, None], codes[None]).sum(axis=-1, dtype=jnp.int32)


def _long_codes_folded(queries: jax.Array, codes: jax.Array) -> jax.Array:
    """Adds a code's registers lane by lane, which leaves only one register to reduce."""
    # Sliced after the count, long codes' counts would be stored after all: 15 times slower.
    registers = [
        _differing_bits(
            queries[:, None, word : word + _LANES], codes[None, :, word : word + _LANES]
        )
        for word in range(0, codes.shape[1], _LANES)
    ]
    whole = [register for register in registers if register.shape[-1] == _LANES]
    parts = [functools.reduce(jnp.add, whole), *registers[len(whole) :]]
    return functools.reduce(jnp.add, [part.sum(axis=-1, dtype=jnp.int32) for part in parts])


def _across_codes(queries: jax.Array, codes: jax.Array) -> jax.Array:
    # Fused into their neighbours, the transpose and the counts are computed many times over.
    columns = unfused(lambda: codes.T)
    halved = unfused(lambda: distances_to_columns(queries, columns).astype(jnp.int16))
    return halved.astype(jnp.int32)
