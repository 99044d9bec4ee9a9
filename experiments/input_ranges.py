"""Measures mroi_jax/pretrained/input_ranges.npz, which int8 needs: what enters each linear layer.

python -m experiments.input_ranges

It reads the photos of `scenes`, which show none of the routes that recall is measured on. Each
is also read degraded, since the ranges of clean photos alone clip what a poor camera gives.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn

import mroi_jax as mroi
from experiments import common, runner
from mroi_jax.networks.dinov2 import FINAL, Linear
from mroi_jax.networks.network import Network
from mroi_jax.networks.precision import operand_dtype
from mroi_jax.pretrained.dinov2 import load_dinov2


@jax.jit
def ranges_of(network: Network, frame: jax.Array) -> dict[str, jax.Array]:
    found = {}

    def record(call: Callable[..., Any], inputs: Any, options: Any, context: Any) -> Any:
        if isinstance(context.module, Linear) and len(context.module.path) == 2:  # In a block.
            extremes = [reduce(inputs[0], axis=0) for reduce in (jnp.min, jnp.mean, jnp.max)]
            found["/".join(context.module.path)] = jnp.stack(extremes)
        return call(*inputs, **options)

    assert isinstance(network.module, nn.Module)
    with nn.intercept_methods(record):
        network.module.apply({"params": network.params}, frame[None].astype(np.float32))
    return found


def degraded(frame: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Blurred, drained of colour, and dimmed or fogged, each by a random amount."""
    values = cv2.GaussianBlur(frame.astype(np.float32), (0, 0), random.uniform(0.1, 5))
    values += random.choice([0, 0.5, 1]) * (values.mean(axis=-1, keepdims=True) - values)
    contrast = random.uniform(0.1, 1.5)
    return (
        (values * contrast + random.random() * 255 * (1 - contrast)).clip(0, 255).astype(np.uint8)
    )


def over_photos(*each: jax.Array) -> np.ndarray:
    """Not a percentile: the rare large values carry much, and clipping them flips more bits."""
    lowest, mean, highest = np.stack(each, axis=1)
    ranges = np.stack([lowest.min(axis=0), mean.mean(axis=0), highest.max(axis=0)])
    return ranges.astype(np.float16)


def main() -> None:
    size = mroi.get_recipe().image_size
    network = load_dinov2(
        common.WEIGHTS.value, layers=(FINAL,), image_sizes=[size], dtype=operand_dtype("auto")
    )
    frames = common.read_frames(Path(common.DATA.value, "scenes"), size)
    random = np.random.default_rng(0)
    frames = np.concatenate([frames, [degraded(frame, random) for frame in frames]])
    ranges = jax.tree.map(over_photos, *(ranges_of(network, frame) for frame in frames))
    np.savez_compressed(runner.path(".npz"), **ranges)
    runner.say(f"To ship it, copy {runner.path('.npz')} to mroi_jax/pretrained/.")


if __name__ == "__main__":
    runner.run(main, obeys=lambda: [common.DATA, common.WEIGHTS])
