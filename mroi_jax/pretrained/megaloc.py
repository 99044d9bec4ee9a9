"""Turns MegaLoc's `model.safetensors` into a `Network`, with every size read from its shapes."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from mroi_jax.errors import MroiError
from mroi_jax.kernels.resize import Size
from mroi_jax.networks.dinov2 import AFTER_FINAL_NORM, CELL_PIXELS, HEAD_WIDTH, cell_strides
from mroi_jax.networks.megaloc import DESCRIPTOR, Aggregator, MegaLoc
from mroi_jax.networks.network import Network
from mroi_jax.networks.precision import float_dtype
from mroi_jax.pretrained.digest import weights_digest
from mroi_jax.pretrained.dinov2_layout import PREPROCESSING, Layout, Sizes
from mroi_jax.pretrained.hub import HubFile
from mroi_jax.pretrained.tensor_files import Shapes, TensorFile, Tensors, length_of, with_biases

MEGALOC = HubFile("gberton/MegaLoc", commit=None, filename="model.safetensors", sha256=None)

_LAYOUT = Layout(
    class_token="backbone.cls_token",
    positions="backbone.pos_embed",
    patches="backbone.patch_embed.proj",
    final_norm="backbone.norm",
    blocks="backbone.blocks",
    qkv=("attn.qkv",),
    mix="attn.proj",
    layer_scales=("ls1.gamma", "ls2.gamma"),
    grid_offset=0.1,
)
_DUST_BIN, _OUTPUT = "aggregator.agg.dust_bin", "aggregator.linear"
# The two layers of each small network. Those that read cells are stored as 1x1 convolutions.
_BRANCHES = {
    "scene": ("aggregator.agg.token_features.0", "aggregator.agg.token_features.2"),
    "features": ("aggregator.agg.cluster_features.0", "aggregator.agg.cluster_features.3"),
    "scores": ("aggregator.agg.score.0", "aggregator.agg.score.3"),
}


def load_megaloc(
    weights: str | os.PathLike[str] | None,
    *,
    layers: tuple[str, ...],
    image_sizes: Sequence[Size],
    dtype: np.dtype,
) -> Network:
    """Loads what `layers` need: "descriptor", or those of its DINOv2. It never runs in int8.

    `weights` is a folder that holds `model.safetensors`, that file itself, or None for the hub.
    """
    file, dtype = TensorFile.find(weights, "MegaLoc", MEGALOC), float_dtype(dtype)
    shapes = file.shapes()
    sizes, aggregator = _LAYOUT.sizes(shapes), _aggregator(shapes, dtype)
    if not sizes.width or sizes.width % HEAD_WIDTH:
        raise file.foreign(_LAYOUT.class_token)
    tensors = file.read(tensor_shapes(sizes, aggregator))

    own = tuple(layer for layer in layers if layer != DESCRIPTOR)
    needed = tuple(dict.fromkeys((*own, *AFTER_FINAL_NORM))) if DESCRIPTOR in layers else own
    backbone = sizes.module(needed, dtype, "MegaLoc", more=(DESCRIPTOR,))
    blocks = _LAYOUT.block_params(tensors, backbone.depth, dtype)
    params = {"backbone": _LAYOUT.outer_params(tensors, backbone, image_sizes) | blocks}
    if DESCRIPTOR in layers:
        _check_cells(image_sizes, clusters=aggregator.scores[-1])
        params["aggregator"] = _aggregator_params(tensors, dtype)
    digest = weights_digest(tensors, PREPROCESSING)
    del tensors  # Otherwise there would be three copies, once the device has its own.
    module = MegaLoc(layers, backbone, aggregator)
    return Network.loaded(module, params, cell_strides(own), digest, file.location)


def _aggregator(shapes: Shapes, dtype: np.dtype) -> Aggregator:
    scene, features, scores = (
        tuple(length_of(shapes, f"{layer}.weight") for layer in layers)
        for layers in _BRANCHES.values()
    )
    return Aggregator(scene, features, scores, length_of(shapes, f"{_OUTPUT}.weight"), dtype)


def tensor_shapes(sizes: Sizes, aggregator: Aggregator) -> Shapes:
    """Every tensor in the file of a MegaLoc with these sizes."""
    joined = aggregator.scene[-1] + aggregator.features[-1] * aggregator.scores[-1]
    weights: Shapes = {_OUTPUT: (aggregator.outputs, joined)}
    for branch, (first, second) in _BRANCHES.items():
        hidden, outputs = getattr(aggregator, branch)
        window = () if branch == "scene" else (1, 1)
        weights |= {first: (hidden, sizes.width, *window), second: (outputs, hidden, *window)}
    return _LAYOUT.shapes(sizes) | with_biases(weights) | {_DUST_BIN: ()}


def _aggregator_params(tensors: Tensors, dtype: np.dtype) -> dict[str, Any]:
    def linear(layer: str) -> Tensors:
        weight, bias = tensors[f"{layer}.weight"], tensors[f"{layer}.bias"]
        return {"kernel": weight.reshape(len(weight), -1).astype(dtype).T, "bias": bias}

    branches = {
        f"{branch}{number}": linear(layer)
        for branch, layers in _BRANCHES.items()
        for number, layer in enumerate(layers, 1)
    }
    return branches | {
        "dust_bin": tensors[_DUST_BIN].reshape(1),
        "output_rows": tensors[f"{_OUTPUT}.weight"].astype(dtype, copy=False),
        "output_bias": tensors[f"{_OUTPUT}.bias"],
    }


def _check_cells(image_sizes: Sequence[Size], clusters: int) -> None:
    for height, width in image_sizes:
        if (cells := (height // CELL_PIXELS) * (width // CELL_PIXELS)) <= clusters:
            raise MroiError(
                f"image_size {height}x{width} gives {cells} cells, and MegaLoc needs more than its "
                f"{clusters} clusters; choose a larger one, such as 322x322"
            )
