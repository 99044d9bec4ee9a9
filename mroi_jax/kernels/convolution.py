"""Convolution and pooling over (batch, height, width, channels), in the forms quickest in XLA."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int32

from mroi_jax.kernels.copies import to_bits, unfused
from mroi_jax.kernels.products import precision_for, product

Pair = tuple[int, int]

_BYTES_A_STRIP = 4 * 2**20  # Of patches and their products, which should stay in a CPU's cache.


class Convolution(NamedTuple):
    """A cross-correlation at its kernel's precision. Groups follow from the channel counts.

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
        kernel: Float[Array, "kernel_height kernel_width channels_a_group outputs"],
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


def _padded(layer: Convolution, images: jax.Array, dtype: np.dtype) -> jax.Array:
    return jnp.pad(images.astype(dtype), [(0, 0), *zip(layer.pad, layer.pad, strict=True), (0, 0)])


def _as_convolution(
    layer: Convolution, images: jax.Array, kernel: jax.Array, bias: jax.Array
) -> jax.Array:
    images, stride = _padded(layer, images, kernel.dtype), layer.stride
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
    layer: Convolution, images: jax.Array, kernel: jax.Array, bias: jax.Array
) -> jax.Array:
    """XLA's CPU convolution has no bfloat16 path, and is slower still with groups."""
    *window, depth, outputs = kernel.shape
    groups = images.shape[-1] // depth
    bits = unfused(lambda: to_bits(_padded(layer, images, kernel.dtype)))
    matrices = [
        jax.lax.bitcast_convert_type(part, kernel.dtype)
        for part in jnp.split(to_bits(kernel).reshape(-1, outputs), groups, axis=1)
    ]
    corners, taps = _positions(layer, bits.shape, np.array(window))
    run = depth
    if groups == layer.dilation[1] == 1:  # Each row of a patch is in one piece.
        taps, run = taps[:, 0], window[1] * depth

    def strip(corners: jax.Array) -> jax.Array:
        starts = corners[:, None] + taps.reshape(1, -1)
        sums = [
            product("pi,io->po", _patches(bits, starts + group * depth, run, x.dtype), x, x.dtype)
            for group, x in enumerate(matrices)
        ]
        values = jnp.concatenate(sums, axis=1)
        # Fused with the loop's write, this would run on one thread.
        return unfused(lambda: to_bits(layer.then(values + bias[None]).astype(kernel.dtype)))

    bytes_a_patch = groups * len(matrices[0]) * kernel.dtype.itemsize + 4 * outputs
    # Each strip's product reads the whole kernel again, so a large one needs long strips.
    strips = -(-corners.size * bytes_a_patch // max(_BYTES_A_STRIP, 4 * kernel.nbytes))
    results = jax.lax.map(
        strip, jnp.pad(corners.ravel(), (0, -corners.size % strips)).reshape(strips, -1)
    )
    results = results.reshape(-1, outputs)[: corners.size].reshape(*corners.shape, outputs)
    return jax.lax.bitcast_convert_type(results, kernel.dtype)


_as_products.defjvp(
    lambda layer, *arguments: jax.jvp(functools.partial(_as_convolution, layer), *arguments)
)


def _positions(
    layer: Convolution, shape: tuple[int, ...], window: np.ndarray
) -> tuple[Int32[Array, "batch rows columns"], Int32[np.ndarray, "height width"]]:
    """In the flattened images: where each patch starts, and each of its taps from there."""
    batch, height, width, channels = shape
    spare = np.array([height, width]) - (window - 1) * layer.dilation
    image, y, x = jnp.ogrid[:batch, : spare[0] : layer.stride[0], : spare[1] : layer.stride[1]]
    down, right = np.indices(window.tolist(), np.int32)
    taps = (down * layer.dilation[0] * width + right * layer.dilation[1]) * channels
    return ((image * height + y) * width + x) * channels, taps


def _patches(
    bits: jax.Array, starts: Int32[Array, "patches runs"], run: int, dtype: np.dtype
) -> Float[Array, "patches values"]:
    flat = bits.ravel()

    def copy_runs() -> jax.Array:
        runs = jax.vmap(jax.vmap(lambda start: jax.lax.dynamic_slice(flat, [start], [run])))(starts)
        return jax.lax.bitcast_convert_type(runs, dtype)

    return unfused(copy_runs).reshape(len(starts), -1)
