"""Runs a Caffe network's layers with Caffe's rounding, padding and channel order."""

import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jaxtyping import Array, Float

from mroi_jax.errors import MroiError
from mroi_jax.kernels.convolution import Convolution, reduce_windows
from mroi_jax.kernels.copies import unfused
from mroi_jax.kernels.int8 import Int8Kernel
from mroi_jax.kernels.products import product
from mroi_jax.kernels.roi import roi_max_pool
from mroi_jax.networks.caffe_graph import Layer, output_side, path_to

Weights = dict[str, jax.Array]

_POINTWISE = ("relu", "lrn", "identity")  # They read one position, so they can run on a strip.


class CaffeNet(nn.Module):
    """Returns the named outputs as (batch, rows, columns, channels); an fc layer has one cell.

    Weights come from a converted model only, so the module has no initialisers.

    Attributes:
        graph: The layers. Only those that lead to an output run.
        layers: The outputs.
        mean_bgr: One value for each input channel, subtracted after RGB has become BGR.
        dtype: Of the values between layers, and of the weights that are not in int8.
    """

    graph: tuple[Layer, ...]
    layers: tuple[str, ...]
    mean_bgr: tuple[float, ...]
    dtype: np.dtype

    def __call__(
        self, images_rgb: Float[Array, "batch height width channels"]
    ) -> dict[str, Float[Array, "batch rows columns _channels"]]:
        if images_rgb.shape[-1] != len(self.mean_bgr):
            raise MroiError(
                f"these weights take {len(self.mean_bgr)}-channel images, not "
                f"{images_rgb.shape[-1]}-channel ones; use a network for colour images"
            )

        @functools.cache
        def output_of(*path: Layer) -> jax.Array:
            if not path:
                return images_rgb[..., ::-1] - np.array([[[self.mean_bgr]]], np.float32)
            last = max((at for at, x in enumerate(path) if x.kind not in _POINTWISE), default=-1)
            then = functools.partial(functools.reduce, _pointwise, path[last + 1 :])
            if last < 0:
                return then(output_of())
            layer, values = path[last], output_of(*path[:last])
            if layer.kind == "convolution":
                return _convolution(layer, values, self.get_variable("params", layer.name), then)
            return then(self._run(layer, values, images_rgb.shape[1:3]).astype(jnp.float32))

        return {
            name: output_of(*path_to(self.graph, name)).astype(self.dtype) for name in self.layers
        }

    def _run(self, layer: Layer, values: jax.Array, image_size: tuple[int, ...]) -> jax.Array:
        match layer.kind:
            case "inner_product":
                return _inner_product(layer, values, self.get_variable("params", layer.name))
            case "max_pool" | "mean_pool":
                return _pool(layer, values)
            case "roi_pool":  # With no boxes to hand, the region is the whole image.
                box = jnp.array([0, 0, image_size[1] - 1, image_size[0] - 1])
                boxes = jnp.broadcast_to(box, (len(values), 1, 4))
                return roi_max_pool(values, boxes, layer.spatial_scale, layer.window)[:, 0]
            case "softmax":
                return jax.nn.softmax(values.astype(jnp.float32), axis=-1)
            case _:
                return _flatten(values)[:, None, None]


def _pointwise(values: jax.Array, layer: Layer) -> jax.Array:
    if layer.kind == "lrn":
        return _local_response_norm(layer, values)
    if layer.kind == "relu":
        below = values * layer.negative_slope if layer.negative_slope else 0
        return jnp.where(values > 0, values, below)
    return values


def _convolution(
    layer: Layer, values: jax.Array, weights: Weights, then: Callable[[jax.Array], jax.Array]
) -> jax.Array:
    for axis in (0, 1):
        output_side(layer, axis, values.shape[1 + axis])  # Raises if the image is too small.
    convolve = Convolution(layer.stride, layer.pad, layer.dilation, then)
    kernel = (
        Int8Kernel(weights["kernel"], weights["scale"]) if "scale" in weights else weights["kernel"]
    )
    return convolve(values, kernel, weights["bias"])


def _inner_product(layer: Layer, values: jax.Array, weights: Weights) -> jax.Array:
    kernel = weights["kernel"]
    if math.prod(values.shape[1:]) != len(kernel):
        raise MroiError(
            f"{layer.name} takes {len(kernel)} values, but this image size gives it "
            f"{math.prod(values.shape[1:])}; use the size that the network was trained at, "
            "or choose convolutional --layers"
        )
    sums = product("bi,io->bo", _flatten(values), kernel, kernel.dtype)
    return (sums + weights["bias"][None])[:, None, None]


def _flatten(values: jax.Array) -> jax.Array:
    return values.transpose(0, 3, 1, 2).reshape(len(values), -1)  # Caffe's order is C, H, W.


def _local_response_norm(layer: Layer, values: jax.Array) -> jax.Array:
    half, channels = layer.lrn_size // 2, values.shape[-1]
    padded = jnp.pad(values, [(0, 0)] * (values.ndim - 1) + [(half, half)])
    nearby = [padded[..., start : start + channels] for start in range(layer.lrn_size)]
    scale = layer.k + layer.alpha / layer.lrn_size * functools.reduce(
        jnp.add, map(jnp.square, nearby)
    )
    if layer.beta == 0.75:  # Every published network's. Two roots are quicker than a power.
        return nearby[half] * jax.lax.rsqrt(scale * jnp.sqrt(scale))
    return nearby[half] * scale**-layer.beta


def _pool(layer: Layer, values: jax.Array) -> jax.Array:
    window = layer.window or (values.shape[1], values.shape[2])
    padding, areas = [], []
    for axis, side in enumerate(values.shape[1:3]):
        pad = layer.pad[axis]
        starts = np.arange(output_side(layer, axis, side)) * layer.stride[axis] - pad
        padding.append((pad, int(starts[-1]) + window[axis] - side, 0))
        # A mean counts the declared padding, but not what rounding up adds.
        areas.append(np.minimum(starts + window[axis], side + pad) - starts)
    is_max = layer.kind == "max_pool"

    def pool() -> jax.Array:
        fill = np.float32(-np.inf if is_max else 0)
        padded = jax.lax.pad(values.astype(jnp.float32), fill, [(0, 0, 0), *padding, (0, 0, 0)])
        return reduce_windows(padded, _larger if is_max else jnp.add, window, layer.stride)

    pooled = unfused(pool)
    return pooled if is_max else pooled / np.outer(*areas).astype(np.float32)[None, ..., None]


def _larger(first: jax.Array, second: jax.Array) -> jax.Array:
    """Caffe's comparison, which is one instruction. `maximum` also looks out for NaN."""
    return jnp.where(second > first, second, first)
