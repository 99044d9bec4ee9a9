"""Convolution and pooling over (batch, height, width, channels), in the forms quickest in XLA."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int32, Integer

from mroi_jax.kernels.copies import to_bits, unfused
from mroi_jax.kernels.int8 import Int8Kernel, levels_of_each, rounded_product
from mroi_jax.kernels.products import precision_for, product

Pair = tuple[int, int]
Kernel = Float[Array, "kernel_height kernel_width channels_a_group outputs"] | Int8Kernel

_BYTES_A_STRIP = 8 * 2**20  # Of patches and their products, which should stay in a CPU's cache.


class Convolution(NamedTuple):
    """A cross-correlation at its kernel's precision. Groups follow from the channel counts.

    With an `Int8Kernel`, the images must not be negative. The result has the type of its scale.

    Attributes:
        then: What follows at each position on its own, such as a ReLU. It gets float32 values,
            with the channels last.
    """

    stride: Pair
    pad: Pair
    dilation: Pair = (1, 1)
    then: Callable[[jax.Array], jax.Array] = jnp.asarray

    def __call__(
        self,
        images: Float[Array, "batch height width channels"],
        kernel: Kernel,
        bias: Float[Array, " outputs"],
    ) -> Float[Array, "batch rows columns outputs"]:
        return jax.lax.platform_dependent(
            images,
            kernel,
            bias,
            cpu=functools.partial(_as_products, self),
            default=functools.partial(_as_convolution, self),
        )


def reduce_windows(
    images: Float[Array, "batch height width channels"],
    combine: Callable[[jax.Array, jax.Array], jax.Array],
    window: Pair,
    stride: Pair,
) -> Float[Array, "batch rows columns channels"]:
    """Combines the values in each window, one axis at a time."""
    images = functools.reduce(combine, _taps(images, (window[0], 1), (stride[0], 1)))
    return functools.reduce(combine, _taps(images, (1, window[1]), (1, stride[1])))


def _fold_stride(images: jax.Array, kernel: jax.Array, stride: Pair) -> tuple[jax.Array, jax.Array]:
    """Moves each stride x stride block of pixels into the channels. Three alone are too few."""
    taps = -(-np.array(kernel.shape[:2]) // stride)
    outputs = (np.array(images.shape[1:3]) - kernel.shape[:2]) // stride + 1

    def fold(values: jax.Array, blocks: np.ndarray) -> jax.Array:
        extra = [(0, int(more), 0) for more in blocks * stride - values.shape[1:3]]
        values = jax.lax.pad(values, jnp.zeros((), values.dtype), [(0, 0, 0), *extra, (0, 0, 0)])
        values = values.reshape(len(values), blocks[0], stride[0], blocks[1], -1)
        return values.swapaxes(2, 3).reshape(len(values), *blocks, -1)

    folded_kernel = jnp.moveaxis(fold(jnp.moveaxis(kernel, -1, 0), taps), 0, -1)
    return fold(images, outputs + taps - 1), folded_kernel


def _taps(images: jax.Array, window: Pair, stride: Pair) -> list[jax.Array]:
    """For each position in a window, row by row: its values in all windows."""
    spare_y, spare_x = np.array(images.shape[1:3]) - window + 1
    return [
        jax.lax.slice(
            images,
            (0, y, x, 0),
            (len(images), y + spare_y, x + spare_x, images.shape[3]),
            (1, *stride, 1),
        )
        for y, x in np.ndindex(window)
    ]


def _padded(layer: Convolution, images: jax.Array) -> jax.Array:
    return jnp.pad(images, [(0, 0), *zip(layer.pad, layer.pad, strict=True), (0, 0)])


def _as_convolution(
    layer: Convolution, images: jax.Array, kernel: Kernel, bias: jax.Array
) -> jax.Array:
    kernel = kernel.as_floats() if isinstance(kernel, Int8Kernel) else kernel
    images, stride = _padded(layer, images.astype(kernel.dtype)), layer.stride
    if images.shape[-1] == kernel.shape[2] < 8 and layer.dilation == (1, 1):
        images, kernel, stride = *_fold_stride(images, kernel, stride), (1, 1)
    sums = jax.lax.conv_general_dilated(
        images,
        kernel,
        stride,
        "VALID",
        rhs_dilation=layer.dilation,
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        feature_group_count=images.shape[-1] // kernel.shape[2],
        precision=precision_for(kernel.dtype),
    )
    return layer.then(sums.astype(jnp.float32) + bias[None, None, None]).astype(kernel.dtype)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _as_products(
    layer: Convolution, images: jax.Array, kernel: Kernel, bias: jax.Array
) -> jax.Array:
    """XLA's CPU convolution has no bfloat16 path, and is slower still with groups."""
    if isinstance(kernel, Int8Kernel):
        (images, steps), (levels, scale) = levels_of_each(images), kernel
        return _in_strips(
            layer, images, jnp.asarray(levels), bias, steps[:, None] * scale[None], scale.dtype
        )
    return _in_strips(layer, images.astype(kernel.dtype), kernel, bias, None, kernel.dtype)


_as_products.defjvp(
    lambda layer, *arguments: jax.jvp(functools.partial(_as_convolution, layer), *arguments)
)


def _in_strips(
    layer: Convolution,
    images: jax.Array,
    kernel: jax.Array,
    bias: jax.Array,
    gains: Float[Array, "batch outputs"] | None,
    dtype: np.dtype,
) -> jax.Array:
    """Products of patches. Those of integers are multiplied by `gains`."""
    depth, outputs = kernel.shape[2:]
    groups = images.shape[-1] // depth
    parts = unfused(lambda: [to_bits(_padded(layer, x)) for x in jnp.split(images, groups, -1)])
    matrices = [
        jax.lax.bitcast_convert_type(columns, kernel.dtype)
        for columns in jnp.split(to_bits(kernel).reshape(-1, outputs), groups, axis=1)
    ]
    batch, height, width, _ = parts[0].shape
    spans = ((np.array(kernel.shape[:2]) - 1) * layer.dilation + 1).tolist()
    grid = (batch, *((np.array([height, width]) - spans) // layer.stride + 1).tolist())

    multiply = (
        functools.partial(product, "pi,io->po", dtype=dtype) if gains is None else rounded_product
    )

    def strip(numbers: jax.Array) -> jax.Array:
        image, y, x = jnp.unravel_index(numbers, grid)
        corners = jnp.stack([image * height + y * layer.stride[0], x * layer.stride[1] * depth], 1)
        patches = (_patches(layer, part, corners, spans, images.dtype) for part in parts)
        sums = jnp.concatenate(list(map(multiply, patches, matrices)), axis=1)
        if gains is not None:
            sums *= gains if batch == 1 else gains[image]
        # Fused with the loop's write, this would run on one thread.
        return unfused(lambda: to_bits(layer.then(sums + bias[None]).astype(dtype)))

    count = math.prod(grid)
    bytes_a_patch = groups * len(matrices[0]) * kernel.dtype.itemsize + 4 * outputs
    # Each strip's product reads the whole kernel again, so a large one needs long strips.
    strips = -(-count * bytes_a_patch // max(_BYTES_A_STRIP, 4 * kernel.nbytes))
    results = jax.lax.map(strip, jnp.arange(count + -count % strips).reshape(strips, -1))
    results = results.reshape(-1, outputs)[:count].reshape(*grid, outputs)
    return jax.lax.bitcast_convert_type(results, dtype)


def _patches(
    layer: Convolution,
    bits: Integer[Array, "batch height width depth"],
    corners: Int32[Array, "patches 2"],
    spans: list[int],
    dtype: np.dtype,
) -> Float[Array, "patches values"]:
    """Copies from a table of all images' rows, in which each row of a patch is in one piece."""
    *_, width, depth = bits.shape

    def copy() -> jax.Array:
        patches = jax.lax.gather(
            bits.reshape(-1, width * depth),
            corners,
            jax.lax.GatherDimensionNumbers((1, 2), (), (0, 1)),
            (spans[0], spans[1] * depth),
            mode="promise_in_bounds",
        )
        if layer.dilation != (1, 1):
            patches = patches.reshape(-1, *spans, depth)
            patches = patches[:, :: layer.dilation[0], :: layer.dilation[1]]
        return jax.lax.bitcast_convert_type(patches, dtype)

    return unfused(copy).reshape(len(corners), -1)
