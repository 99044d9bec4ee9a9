"""Turns a DINOv2 checkpoint of `transformers` into a `Network`."""

import functools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from mroi_jax.errors import MroiError
from mroi_jax.networks.dinov2 import (
    CELL_PIXELS,
    FINAL,
    MEAN_RGB,
    STD_RGB,
    Dinov2,
    attention_name,
    block_name,
    positions_name,
)
from mroi_jax.networks.network import Network
from mroi_jax.networks.precision import operand_dtype
from mroi_jax.pretrained.digest import weights_digest
from mroi_jax.pretrained.hub import HubFile
from mroi_jax.pretrained.input_ranges import in_int8

DINOV2_SMALL = HubFile(
    repository="facebook/dinov2-small",
    commit="ed25f3a31f01632728cabb09d1542f84ab7b0056",
    filename="model.safetensors",
    sha256="ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
)
DINOV2_SMALL_DIGEST = "873d80414aedbb4000e9fc15f1c4f4b824af2ef4a6ce8914798bdcc1aa1dbba4"

_WIDTH, _DEPTH, _POSITIONS_A_SIDE = 384, 12, 37
_BLOCKS_NEEDED = {FINAL: _DEPTH} | {
    name(number): number for number in range(1, _DEPTH + 1) for name in (attention_name, block_name)
}
_PATCHES = "embeddings.patch_embeddings.projection"

Tensors = dict[str, np.ndarray]


def load_dinov2(
    weights: str | os.PathLike[str] | None,
    *,
    layers: tuple[str, ...],
    image_sizes: Sequence[tuple[int, int]],
    dtype: np.dtype,
) -> Network:
    """Loads DINOv2-small up to the last of `layers`, for images of the given sizes.

    `weights` is a folder that holds `model.safetensors`, that file itself, or None for the hub.
    Only the published weights run in int8, since it needs the ranges measured with them.
    """
    if unknown := [layer for layer in layers if layer not in _BLOCKS_NEEDED]:
        raise MroiError(
            f"DINOv2 has no layer {unknown[0]}; choose from block1 to block12, "
            "attention1 to attention12, or final"
        )
    depth = max(_BLOCKS_NEEDED[layer] for layer in layers)

    location = None if weights is None else os.path.abspath(weights)
    tensors = _read(DINOV2_SMALL.fetch() if location is None else Path(location))
    digest = weights_digest(tensors, preprocessing=f"rgb mean {MEAN_RGB} std {STD_RGB}")
    is_int8 = dtype == np.int8 and digest == DINOV2_SMALL_DIGEST
    dtype = operand_dtype("auto") if dtype == np.int8 else dtype
    blocks = {
        block_name(index + 1): _block(
            tensors, f"encoder.layer.{index}", np.dtype(np.float32) if is_int8 else dtype
        )
        for index in range(depth)
    }
    params = _embedding(tensors, image_sizes, dtype) | (in_int8(blocks) if is_int8 else blocks)
    if FINAL in layers:
        params[FINAL] = {"scale": tensors["layernorm.weight"], "bias": tensors["layernorm.bias"]}
    return Network.loaded(
        module=Dinov2(layers, depth, _WIDTH, dtype),
        params=params,
        strides=dict.fromkeys(layers, CELL_PIXELS),
        digest=digest,
        location=location,
    )


def _read(path: Path) -> Tensors:
    from safetensors import SafetensorError
    from safetensors.numpy import load_file

    cure = f"pass --weights with a folder that holds {DINOV2_SMALL.repository}'s model.safetensors"
    if path.is_dir():
        path /= DINOV2_SMALL.filename
    if not path.is_file():
        raise MroiError(f"there are no weights at {path}; {cure}")
    try:
        tensors = load_file(path)
    except (OSError, SafetensorError) as error:
        raise MroiError(f"cannot read the weights {path} ({error}); {cure}") from error
    found = {name: tensor.shape for name, tensor in tensors.items()}
    if differences := found.items() ^ _expected_shapes().items():
        raise MroiError(f"{path} is not DINOv2-small: see tensor {min(differences)[0]}; {cure}")
    tensors = {name: tensor.astype(np.float32, copy=False) for name, tensor in tensors.items()}
    if not all(np.isfinite(tensor).all() for tensor in tensors.values()):
        raise MroiError(f"{path} is damaged: it holds values that are not finite; {cure}")
    return tensors


def _expected_shapes() -> dict[str, tuple[int, ...]]:
    shapes: dict[str, tuple[int, ...]] = {
        "embeddings.cls_token": (1, 1, _WIDTH),
        "embeddings.mask_token": (1, _WIDTH),
        "embeddings.position_embeddings": (1, 1 + _POSITIONS_A_SIDE**2, _WIDTH),
    }
    weighted = {_PATCHES: (_WIDTH, 3, CELL_PIXELS, CELL_PIXELS), "layernorm": (_WIDTH,)}
    for block in (f"encoder.layer.{index}" for index in range(_DEPTH)):
        for name in ("attention.query", "attention.key", "attention.value", "output.dense"):
            weighted[f"{block}.attention.{name}"] = (_WIDTH, _WIDTH)
        weighted[f"{block}.mlp.fc1"] = (4 * _WIDTH, _WIDTH)
        weighted[f"{block}.mlp.fc2"] = (_WIDTH, 4 * _WIDTH)
        for half in (1, 2):
            weighted[f"{block}.norm{half}"] = (_WIDTH,)
            shapes[f"{block}.layer_scale{half}.lambda1"] = (_WIDTH,)
    for name, shape in weighted.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    return shapes


def _embedding(
    tensors: Tensors, image_sizes: Sequence[tuple[int, int]], dtype: np.dtype
) -> dict[str, Any]:
    table = tensors["embeddings.position_embeddings"]
    # PyTorch's (out, channel, y, x) becomes one row for each (y, x, channel) of a patch.
    kernel = tensors[f"{_PATCHES}.weight"].transpose(2, 3, 1, 0).reshape(-1, _WIDTH)
    grids = tuple((height // CELL_PIXELS, width // CELL_PIXELS) for height, width in image_sizes)
    return {
        "patches": {"kernel": kernel.astype(dtype), "bias": tensors[f"{_PATCHES}.bias"]},
        "class_token": tensors["embeddings.cls_token"] + table[:, :1],
        **_positions(table[0, 1:].reshape(_POSITIONS_A_SIDE, _POSITIONS_A_SIDE, _WIDTH), grids),
    }


@functools.partial(jax.jit, static_argnames="grids")
def _positions(table: jax.Array, grids: tuple[tuple[int, int], ...]) -> dict[str, jax.Array]:
    # PyTorch's bicubic filter has another sharpness than JAX's plain CUBIC, and never antialiases.
    resize = functools.partial(
        jax.image.resize, table, method=jax.image.ResizeMethod.CUBIC_PYTORCH, antialias=False
    )
    return {positions_name(*x): resize((*x, _WIDTH)).reshape(1, -1, _WIDTH) for x in grids}


def _block(tensors: Tensors, block: str, dtype: np.dtype) -> dict[str, Any]:
    def linear(*names: str, layer_scale: str | None = None) -> Tensors:
        """Joins layers that read the same input, and folds in the scale that follows them."""
        weight = np.concatenate([tensors[f"{block}.{name}.weight"] for name in names])
        bias = np.concatenate([tensors[f"{block}.{name}.bias"] for name in names])
        if layer_scale:
            scale = tensors[f"{block}.{layer_scale}.lambda1"]
            weight, bias = weight * scale[:, None], bias * scale
        return {"kernel": weight.astype(dtype).T, "bias": bias}

    def norm(name: str) -> Tensors:
        return {"scale": tensors[f"{block}.{name}.weight"], "bias": tensors[f"{block}.{name}.bias"]}

    return {
        "norm1": norm("norm1"),
        "qkv": linear(*(f"attention.attention.{part}" for part in ("query", "key", "value"))),
        "mix": linear("attention.output.dense", layer_scale="layer_scale1"),
        "norm2": norm("norm2"),
        "fc1": linear("mlp.fc1"),
        "fc2": linear("mlp.fc2", layer_scale="layer_scale2"),
    }
