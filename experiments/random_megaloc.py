"""A file with MegaLoc's published shapes and random values, for measuring time and memory."""

from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from mroi_jax.networks.megaloc import Aggregator
from mroi_jax.pretrained.dinov2_layout import Sizes
from mroi_jax.pretrained.megaloc import tensor_shapes
from mroi_jax.pretrained.tensor_files import Shapes

_FLOAT = np.dtype(np.float32)
PUBLISHED_SHAPES = tensor_shapes(
    Sizes(width=768, mlp_width=3072, depth=12, table_side=37),
    Aggregator(scene=(512, 256), features=(512, 256), scores=(512, 64), outputs=8448, dtype=_FLOAT),
)
SMALL_SHAPES = tensor_shapes(
    Sizes(width=64, mlp_width=96, depth=1, table_side=37),
    Aggregator(scene=(24, 8), features=(32, 16), scores=(40, 4), outputs=48, dtype=_FLOAT),
)


def write_random_weights(path: Path, shapes: Shapes) -> None:
    """Each layer keeps the scale of its inputs, so that no value overflows or vanishes."""
    generator, tensors = np.random.default_rng(0), {}
    for name, shape in shapes.items():
        values = tensors[name] = generator.random(shape, np.float32)
        values -= 0.5
        if len(shape) > 1:
            values *= (12 / values[0].size) ** 0.5
        elif "norm" in name and name.endswith("weight"):
            values += 1
    save_file(tensors, path)
