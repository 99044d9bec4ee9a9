"""Converts Caffe's files to a `CaffeModel`, checking that the layers and the weights agree."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from mroi_jax.errors import MroiError
from mroi_jax.networks.caffe_graph import INPUT, Layer, output_side
from mroi_jax.pretrained.caffe_files import blob_values, read_mean, read_net
from mroi_jax.pretrained.caffe_layers import input_shape, translate
from mroi_jax.pretrained.caffe_model import CaffeModel, Params
from mroi_jax.pretrained.published import IMAGENET_MEAN_BGR, Published, identify

# Channels, and (height, width). Either is None until it is known.
Shape = tuple[int | None, tuple[int, ...] | None]


def read_caffe(
    caffemodel: Path,
    prototxt: Path | None = None,
    mean: Path | None = None,
    entry: Published | None = None,
) -> CaffeModel:
    """Takes the layers from `prototxt` if there is one, and finds their weights by name.

    `entry` spares looking the file up in the catalogue.
    """
    net, blobs = read_net(caffemodel, is_text=False)
    if prototxt is not None:
        net, _ = read_net(prototxt, is_text=True)
    elif net.layer and net.layer[-1].type.lower() == "convolution":
        # The format has no end mark, and nearly all its bytes are weights, so this is the cut
        # that would go unseen: the last convolution would lose its ReLU.
        raise MroiError(
            f"{caffemodel} ends on a convolution, so it may be cut off; replace it, or if that is "
            "the whole network, convert it with its --prototxt"
        )
    layers = translate(net)
    try:
        params, channels = _weights(layers, blobs, input_shape(net))
    except MroiError as error:
        if prototxt is None:
            raise MroiError(f"{caffemodel} is damaged: {error}; replace it") from error
        raise MroiError(
            f"{prototxt} disagrees with {caffemodel}: {error}; use the prototxt of these weights"
        ) from error
    graph = tuple(layer for layer, _ in layers)
    return CaffeModel(graph, params, *_mean(caffemodel, entry, mean, channels))


def _mean(
    caffemodel: Path, entry: Published | None, file: Path | None, channels: int
) -> tuple[tuple[float, ...], str]:
    if file is not None:
        mean = read_mean(file)
        if len(mean) != channels or not np.isfinite(mean).all():
            raise MroiError(f"{file} is no mean of {channels} channels; use the network's own")
        return mean, file.name
    if channels != 3:
        return (0.0,) * channels, "none, as the input is not a colour image"
    entry = entry or identify(caffemodel)
    if entry is not None and entry.mean_bgr is not None:
        return entry.mean_bgr, f"the catalogue's, for {entry.title}"
    return IMAGENET_MEAN_BGR, "ImageNet's"


def _weights(
    layers: list[tuple[Layer, Any]], blobs: dict[str, list[Any]], declared: tuple[int, ...] | None
) -> tuple[Params, int]:
    """Follows the shapes through the net. Returns its weights, and its input's channels."""
    shapes: dict[str, Shape] = {INPUT: (declared[0], declared[1:]) if declared else (None, None)}
    input_channels = shapes[INPUT][0]
    params = {}
    for layer, message in layers:
        channels, size = shapes[layer.source]
        if layer.kind == "convolution":
            param = message.convolution_param
            weight, bias = _blobs(layer, param, blobs)
            channels = channels or weight.shape[-3 % weight.ndim] * param.group
            input_channels = input_channels or channels
            if param.group < 1 or channels % param.group or param.num_output % param.group:
                raise MroiError(f"{layer.name} cannot have {param.group} groups")
            _expect(
                layer, weight, (param.num_output, channels // param.group, *(layer.window or ()))
            )
            params[layer.name] = {"kernel": weight.transpose(2, 3, 1, 0), "bias": bias}
            channels = param.num_output
        elif layer.kind == "inner_product":
            param = message.inner_product_param
            weight, bias = _blobs(layer, param, blobs)
            weight = weight.reshape(-1, weight.shape[-1])  # Old files give it four axes.
            kernel = weight if param.transpose else weight.T
            inputs = channels * math.prod(size) if channels and size else len(kernel)
            _expect(layer, kernel.T, (param.num_output, inputs))
            params[layer.name] = {"kernel": kernel, "bias": bias}
            channels, size = param.num_output, (1, 1)
        if layer.kind == "roi_pool":
            size = layer.window
        elif size and layer.kind in ("convolution", "max_pool", "mean_pool"):
            size = tuple(output_side(layer, axis, side) for axis, side in enumerate(size))
        shapes[layer.name] = (channels, size)
    if not params:
        raise MroiError("no layer has weights")
    return params, input_channels or 3


def _blobs(layer: Layer, param: Any, blobs: dict[str, list[Any]]) -> tuple[np.ndarray, np.ndarray]:
    found = blobs.get(layer.name, [])
    if len(found) != 1 + param.bias_term:
        problem = f"{len(found)} blobs, not {1 + param.bias_term}" if found else "no weights"
        raise MroiError(f"{layer.name} has {problem}")
    weight, *rest = map(blob_values, found)
    bias = rest[0].ravel() if rest else np.zeros(min(param.num_output, weight.size), np.float32)
    _expect(layer, bias, (param.num_output,))
    if not (np.isfinite(weight).all() and np.isfinite(bias).all()):
        raise MroiError(f"{layer.name} has weights that are not finite")
    return weight, bias


def _expect(layer: Layer, weights: np.ndarray, shape: tuple[int, ...]) -> None:
    if weights.shape != shape:
        raise MroiError(f"{layer.name} needs weights of shape {shape}, but has {weights.shape}")
