"""A Linen module paired with its weights."""

from typing import Any

import jax
import numpy as np
from flax import linen as nn
from flax import struct
from jaxtyping import Array, Float

MAX_INPUT_PIXELS = 2048 * 2048


@struct.dataclass
class Network:
    """A pretrained network as one pytree, so that its weights stay arguments of a `jit`.

    Attributes:
        module: Takes RGB values from 0 to 255, applies its own preprocessing, and returns
            feature maps by layer name.
        params: The weights of the layers that the module runs, and of no others.
        strides: For each layer returned, the pixels from one cell to the next, if it is a map.
        digest: Identifies the source weights and the preprocessing, at any precision.
        location: The path or catalogue name that the user gave for the weights, if any.
    """

    module: nn.Module = struct.field(pytree_node=False)
    params: dict[str, Any] = struct.field(repr=False)
    strides: tuple[int | None, ...] = struct.field(pytree_node=False)
    digest: str = struct.field(pytree_node=False)
    location: str | None = struct.field(pytree_node=False)

    @jax.jit  # So that finding its shapes and running it share one trace.
    def __call__(
        self, images_rgb: Float[Array | np.ndarray, "batch height width 3"]
    ) -> dict[str, Float[Array, "batch rows columns channels"]]:
        layers: Any = self.module.apply({"params": self.params}, images_rgb)
        return layers
