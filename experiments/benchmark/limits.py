"""What this device can do at most, and so the least time that a stage could take."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
import torch

from experiments import common
from experiments.benchmark import inputs
from mroi_jax.kernels.products import product

_COUNTS_A_WORD = 32


@dataclasses.dataclass(frozen=True)
class Cost:
    """A call's operations in products, words whose bits it counts, and bytes in and out."""

    flops: float = 0
    words: float = 0
    bytes: float = 0


@dataclasses.dataclass(frozen=True)
class Limits:
    """The same, a second."""

    flops: float
    words: float
    bytes: float

    def least_ms(self, cost: Cost) -> tuple[str, float]:
        """The limit that binds, and the time that it allows."""
        seconds = {
            "products": cost.flops / self.flops,
            "bit counts": cost.words / self.words,
            "bandwidth": cost.bytes / self.bytes,
        }
        bound = max(seconds, key=seconds.__getitem__)
        return bound, 1000 * seconds[bound]


def measure_limits() -> Limits:
    """The best of either library on a large bfloat16 product, and on a sum too large to cache."""
    side, values, words = (8192, 2**30, 2**28) if inputs.on_gpu() else (1536, 2**26, 2**21)
    square = torch.rand(side, side, dtype=torch.bfloat16, device=inputs.device())
    long = torch.ones(values, device=inputs.device())
    ours = jnp.asarray(square.float().cpu().numpy(), jnp.bfloat16)

    def count_bits(codes: jax.Array) -> jax.Array:
        counts = (jax.lax.population_count(codes ^ key) for key in range(_COUNTS_A_WORD))
        return functools.reduce(jnp.add, counts)

    calls = {
        "flops, JAX": common.ready(lambda x: product("ij,jk->ik", x, x, x.dtype), ours),
        "flops, PyTorch": lambda: (square @ square)[0, 0].item(),
        "words, JAX": common.ready(count_bits, np.arange(words, dtype=np.uint32)),
        "bytes, JAX": common.ready(jnp.sum, jnp.ones(values)),
        "bytes, PyTorch": lambda: long.sum().item(),
    }
    times = common.time_in_turns(calls, turns=2, repeats=4)
    work = {"flops": 2 * side**3, "words": words * _COUNTS_A_WORD, "bytes": 4 * values}
    return Limits(
        **{
            unit: 1000 * amount / min(time.low for x, time in times.items() if x.startswith(unit))
            for unit, amount in work.items()
        }
    )
