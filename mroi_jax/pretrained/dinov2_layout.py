"""From DINOv2's tensors, as a PyTorch file names them, to the parameters of our module."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from mroi_jax.errors import MroiError
from mroi_jax.kernels.resize import Size
from mroi_jax.networks.dinov2 import (
    AFTER_FINAL_NORM,
    CELL_PIXELS,
    CLASS_TOKEN,
    FINAL,
    MEAN_RGB,
    STD_RGB,
    Dinov2,
    attention_name,
    block_name,
    positions_name,
)
from mroi_jax.pretrained.tensor_files import Shapes, Tensors, length_of, with_biases

PREPROCESSING = f"rgb mean {MEAN_RGB} std {STD_RGB}"  # It is part of the weights' digest.

Params = dict[str, Any]


class Sizes(NamedTuple):
    """Those of a DINOv2. Its table of positions is a square, with `table_side` cells a side."""

    width: int
    mlp_width: int
    depth: int
    table_side: int

    def module(
        self, layers: tuple[str, ...], dtype: np.dtype, title: str, more: tuple[str, ...] = ()
    ) -> Dinov2:
        """A module that stops after `layers`. `more` are the other layers that an error offers."""
        blocks_needed = dict.fromkeys(AFTER_FINAL_NORM, self.depth) | {
            name(number): number
            for number in range(1, self.depth + 1)
            for name in (attention_name, block_name)
        }
        if unknown := [layer for layer in layers if layer not in blocks_needed]:
            raise MroiError(
                f"{title} has no layer {unknown[0]}; choose from block1 to block{self.depth}, "
                f"attention1 to attention{self.depth}, {', '.join((*more, FINAL))} or {CLASS_TOKEN}"
            )
        depth = max(blocks_needed[layer] for layer in layers)
        return Dinov2(layers, depth, self.width, dtype, self.mlp_width)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Layout:
    """How one library stores DINOv2. Most fields are the names of tensors or of layers.

    Attributes:
        blocks: With a block's index, it starts the names `qkv`, `mix` and `layer_scales`.
        qkv: The three layers that give queries, keys and values, or the one that joins them.
        grid_offset: The library adds this to a grid's sides to get the scale of its positions.
    """

    class_token: str
    positions: str
    patches: str
    final_norm: str
    blocks: str
    qkv: tuple[str, ...]
    mix: str
    layer_scales: tuple[str, str]
    grid_offset: float

    def sizes(self, shapes: Shapes) -> Sizes:
        """The sizes that a file's shapes suggest. Comparing them with `shapes` confirms it."""
        norms = (f"{self.blocks}.{index}.norm1.weight" for index in itertools.count(1))
        cells = length_of(shapes, self.positions, axis=1) - 1
        return Sizes(
            width=length_of(shapes, self.class_token, axis=2),
            mlp_width=length_of(shapes, f"{self.blocks}.0.mlp.fc1.weight"),
            depth=1 + len(list(itertools.takewhile(shapes.__contains__, norms))),
            table_side=math.isqrt(max(cells, 1)),
        )

    def shapes(self, sizes: Sizes) -> Shapes:
        """Every tensor of a network of these sizes."""
        width = sizes.width
        shapes: Shapes = {
            self.class_token: (1, 1, width),
            self.positions: (1, 1 + sizes.table_side**2, width),
        }
        weights = {self.patches: (width, 3, CELL_PIXELS, CELL_PIXELS), self.final_norm: (width,)}
        in_block: Shapes = dict.fromkeys(self.qkv, (3 * width // len(self.qkv), width)) | {
            self.mix: (width, width),
            "mlp.fc1": (sizes.mlp_width, width),
            "mlp.fc2": (width, sizes.mlp_width),
        }
        in_block |= {"norm1": (width,), "norm2": (width,)}
        for block in (f"{self.blocks}.{index}" for index in range(sizes.depth)):
            weights |= {f"{block}.{name}": shape for name, shape in in_block.items()}
            shapes |= {f"{block}.{name}": (width,) for name in self.layer_scales}
        return shapes | with_biases(weights)

    def outer_params(self, tensors: Tensors, module: Dinov2, image_sizes: Sequence[Size]) -> Params:
        """All that the module needs but its blocks, for images of the given sizes."""
        table = tensors[self.positions]
        side = math.isqrt(table.shape[1] - 1)
        # PyTorch's (out, channel, y, x) becomes one row for each (y, x, channel) of a patch.
        kernel = tensors[f"{self.patches}.weight"].transpose(2, 3, 1, 0).reshape(-1, module.width)
        bias = tensors[f"{self.patches}.bias"]
        grids = tuple((size[0] // CELL_PIXELS, size[1] // CELL_PIXELS) for size in image_sizes)
        params = {
            "patches": {"kernel": kernel.astype(module.dtype), "bias": bias},
            "class_token": tensors[self.class_token] + table[:, :1],
            **_positions(table[0, 1:].reshape(side, side, -1), grids, self.grid_offset),
        }
        if module.runs_final_norm:
            params[FINAL] = _norm(tensors, self.final_norm)
        return params

    def block_params(self, tensors: Tensors, depth: int, dtype: np.dtype) -> Params:
        """The first `depth` blocks, by name."""
        return {
            block_name(index + 1): self._block(tensors, f"{self.blocks}.{index}", dtype)
            for index in range(depth)
        }

    def _block(self, tensors: Tensors, block: str, dtype: np.dtype) -> Params:
        def linear(*names: str, layer_scale: str | None = None) -> Tensors:
            """Joins layers that read the same input, and folds in the scale that follows them."""
            weight = np.concatenate([tensors[f"{block}.{name}.weight"] for name in names])
            bias = np.concatenate([tensors[f"{block}.{name}.bias"] for name in names])
            if layer_scale:
                scale = tensors[f"{block}.{layer_scale}"]
                weight, bias = weight * scale[:, None], bias * scale
            return {"kernel": weight.astype(dtype, copy=False).T, "bias": bias}

        return {
            "norm1": _norm(tensors, f"{block}.norm1"),
            "qkv": linear(*self.qkv),
            "mix": linear(self.mix, layer_scale=self.layer_scales[0]),
            "norm2": _norm(tensors, f"{block}.norm2"),
            "fc1": linear("mlp.fc1"),
            "fc2": linear("mlp.fc2", layer_scale=self.layer_scales[1]),
        }


def _norm(tensors: Tensors, name: str) -> Tensors:
    return {"scale": tensors[f"{name}.weight"], "bias": tensors[f"{name}.bias"]}


@functools.partial(jax.jit, static_argnames=["grids", "offset"])
def _positions(table: jax.Array, grids: tuple[Size, ...], offset: float) -> dict[str, jax.Array]:
    side, _, width = table.shape

    def resized(grid: Size) -> jax.Array:
        if grid == (side, side):
            return table
        scale = (np.array(grid) + offset) / side
        # PyTorch's bicubic filter has another sharpness than JAX's CUBIC, and never antialiases.
        method = jax.image.ResizeMethod.CUBIC_PYTORCH
        return jax.image.scale_and_translate(
            table, (*grid, width), (0, 1), scale, np.zeros(2), method, antialias=False
        )

    return {positions_name(*grid): resized(grid).reshape(1, -1, width) for grid in grids}
