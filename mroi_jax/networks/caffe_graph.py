"""A Caffe network's layers as plain data, so that AlexNet and VGG-M need no classes."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Literal

from mroi_jax.errors import MroiError

INPUT = "<input>"

Kind = Literal[
    "convolution",
    "inner_product",
    "relu",
    "lrn",
    "max_pool",
    "mean_pool",
    "roi_pool",
    "softmax",
    "flatten",
    "identity",
]


@dataclasses.dataclass(frozen=True)
class Layer:
    """One layer. Pairs are (vertical, horizontal), and a kind ignores the fields it has no use for.

    Attributes:
        source: The name of the layer whose output this one reads, or `INPUT`.
        blob: Caffe's name for the output. Layers that run in place share one.
        window: A kernel's size, a RoI pool's bins, or None to pool the whole map.
    """

    name: str
    kind: Kind
    source: str
    blob: str
    window: tuple[int, int] | None = None
    stride: tuple[int, int] = (1, 1)
    pad: tuple[int, int] = (0, 0)
    dilation: tuple[int, int] = (1, 1)
    rounds_up: bool = True
    negative_slope: float = 0.0
    lrn_size: int = 5
    alpha: float = 1.0
    beta: float = 0.75
    k: float = 1.0
    spatial_scale: float = 1.0


def path_to(graph: Sequence[Layer], name: str) -> list[Layer]:
    """The layers that lead from the input to an output, in order.

    As in Caffe, "conv3" is the blob of that name, which holds the values after an in-place ReLU.
    """
    by_name = {layer.name: layer for layer in graph}
    outputs = by_name | {layer.blob: layer for layer in graph}
    if name not in outputs:
        raise MroiError(f"these weights have no layer {name}; choose from {', '.join(outputs)}")
    path = [outputs[name]]
    while path[-1].source != INPUT:
        path.append(by_name[path[-1].source])
    return path[::-1]


def stride_of(path: Sequence[Layer]) -> int | None:
    """The pixels between the cells that a path ends in, or None if they do not tile the image."""
    for layer in path:
        is_global = layer.kind in ("max_pool", "mean_pool") and layer.window is None
        if is_global or layer.kind in ("inner_product", "roi_pool", "flatten"):
            return None
    return math.prod(layer.stride[0] for layer in path)


def is_never_negative(path: Sequence[Layer]) -> bool:
    """Whether a path's output is that of a plain ReLU, at most pooled and normalised since."""
    for layer in reversed(path):
        if layer.kind not in ("lrn", "max_pool", "mean_pool", "identity"):
            return layer.kind == "relu" and not layer.negative_slope
    return False


def output_side(layer: Layer, axis: int, side: int) -> int:
    """The length of a convolution's or a pool's output, along axis 0 or 1."""
    if layer.window is None:
        return 1
    stride, pad = layer.stride[axis], layer.pad[axis]
    spare = side + 2 * pad - layer.dilation[axis] * (layer.window[axis] - 1) - 1
    if layer.kind == "convolution" or not layer.rounds_up:
        steps = spare // stride
    else:
        steps = -(-spare // stride)
    if layer.kind != "convolution" and any(layer.pad) and steps * stride >= side + pad:
        steps -= 1  # The last window must start inside the image.
    if steps < 0:
        raise MroiError(
            f"the image is too small for this network: {layer.name} would get only {side} "
            "cells a side; use a larger --image_size"
        )
    return steps + 1
