"""Turns a DINOv2 checkpoint of `transformers` into a `Network`."""

import os
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mroi_jax.errors import MroiError
from mroi_jax.kernels.resize import Size
from mroi_jax.networks.dinov2 import cell_strides
from mroi_jax.networks.network import Network
from mroi_jax.networks.precision import float_dtype
from mroi_jax.pretrained.digest import weights_digest
from mroi_jax.pretrained.dinov2_layout import PREPROCESSING, Layout, Sizes
from mroi_jax.pretrained.hub import HubFile
from mroi_jax.pretrained.input_ranges import in_int8
from mroi_jax.pretrained.tensor_files import TensorFile, Tensors


class Variant(NamedTuple):
    """A published size of DINOv2. `digest` is the `weights_digest` of its file."""

    title: str
    width: int
    file: HubFile
    digest: str


DINOV2_SMALL = HubFile(
    repository="facebook/dinov2-small",
    commit="ed25f3a31f01632728cabb09d1542f84ab7b0056",
    filename="model.safetensors",
    sha256="ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
)
DINOV2_SMALL_DIGEST = "873d80414aedbb4000e9fc15f1c4f4b824af2ef4a6ce8914798bdcc1aa1dbba4"

VARIANTS = {
    "dinov2-small": Variant("DINOv2-small", 384, DINOV2_SMALL, DINOV2_SMALL_DIGEST),
    "dinov2-base": Variant(
        "DINOv2-base",
        768,
        HubFile(
            repository="facebook/dinov2-base",
            commit="f9e44c814b77203eaa57a6bdbbd535f21ede1415",
            filename="model.safetensors",
            sha256="d73036b56966966d07975d696bde331762f37297e2f095de8cea0040c3aa0841",
        ),
        "9a036bb919e5a1dc60b508d9387837bae7d13649d9f601fd9b24a19eb95d60e6",
    ),
    "dinov2-large": Variant(
        "DINOv2-large",
        1024,
        HubFile(
            repository="facebook/dinov2-large",
            commit="47b73eefe95e8d44ec3623f8890bd894b6ea2d6c",
            filename="model.safetensors",
            sha256="399fba97a95f22c36834418bc69373364a99af3a1153da1c0fb31db567c92e23",
        ),
        "72b8c0c4f5702cb144929dab0d0ed3d52c660453da06f277be318e11a2c0a38e",
    ),
}

_LAYOUT = Layout(
    class_token="embeddings.cls_token",
    positions="embeddings.position_embeddings",
    patches="embeddings.patch_embeddings.projection",
    final_norm="layernorm",
    blocks="encoder.layer",
    qkv=tuple(f"attention.attention.{part}" for part in ("query", "key", "value")),
    mix="attention.output.dense",
    layer_scales=("layer_scale1.lambda1", "layer_scale2.lambda1"),
    grid_offset=0,
)


def load_dinov2(
    weights: str | os.PathLike[str] | None,
    *,
    layers: tuple[str, ...],
    image_sizes: Sequence[Size],
    dtype: np.dtype,
    name: str = "dinov2-small",
) -> Network:
    """Loads the named DINOv2 up to the last of `layers`, for images of the given sizes.

    `weights` is a folder that holds `model.safetensors`, that file itself, or None for the hub.
    Only the published DINOv2-small runs in int8, which needs the ranges measured with it.
    """
    variant = VARIANTS[name]
    file = TensorFile.find(weights, variant.title, variant.file)
    sizes, tensors = _read(file, variant)
    module = sizes.module(layers, float_dtype(dtype), variant.title)
    digest = weights_digest(tensors, PREPROCESSING)
    if dtype == np.int8 and digest == DINOV2_SMALL_DIGEST:
        blocks = in_int8(_LAYOUT.block_params(tensors, module.depth, np.dtype(np.float32)))
    else:
        blocks = _LAYOUT.block_params(tensors, module.depth, module.dtype)
    params = _LAYOUT.outer_params(tensors, module, image_sizes) | blocks
    del tensors  # Otherwise there would be three copies, once the device has its own.
    return Network.loaded(module, params, cell_strides(layers), digest, file.location)


def _read(file: TensorFile, variant: Variant) -> tuple[Sizes, Tensors]:
    sizes = _LAYOUT.sizes(file.shapes())
    for name, other in VARIANTS.items():
        if other.width == sizes.width != variant.width:
            raise MroiError(
                f"{file.path} holds {other.title}, not {variant.title}; pass --network {name} "
                f"to build with it, or --weights with {variant.title}"
            )
    sizes = sizes._replace(width=variant.width)
    return sizes, file.read(_LAYOUT.shapes(sizes) | {"embeddings.mask_token": (1, sizes.width)})
