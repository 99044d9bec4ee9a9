"""Convolution and pooling over (batch, height, width, channels), in the forms quickest in XLA."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from mroi_jax.kernels.products import precision_for, product

Pair = tuple[int, int]


def convolve(
    images: Float[Array, "batch height width channels"],
    kernel: Float[Array, "kernel_height kernel_width channels_a_group outputs"],
    stride: Pair,
    pad: Pair,
    dilation: Pair = (1, 1),
) -> Float[Array, "batch rows columns outputs"]:
    """Cross-correlates at the kernel's precision. Groups follow from the channel counts."""
    images = jnp.pad(images.astype(kernel.dtype), [(0, 0), *zip(pad, pad, strict=True), (0, 0)])
    if images.shape[-1] == kernel.shape[2] < 8 and dilation == (1, 1):
        images, kernel, stride = *_fold_stride(images, kernel, stride), (1, 1)
    forms = {"cpu": _as_products, "default": _as_convolution}
    return jax.lax.platform_dependent(
        images,
        kernel,
        **{
            name: functools.partial(form, stride=stride, dilation=dilation)
            for name, form in forms.items()
        },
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


def _taps(
    images: jax.Array, window: Pair, stride: Pair, dilation: Pair = (1, 1)
) -> list[jax.Array]:
    """For each position in a window, row by row: its values in all windows."""
    spare_y, spare_x = np.array(images.shape[1:3]) - (np.array(window) - 1) * dilation
    starts = (np.array(list(np.ndindex(window))) * dilation).tolist()
    return [
        jax.lax.slice(
            images,
            (0, y, x, 0),
            (len(images), y + spare_y, x + spare_x, images.shape[3]),
            (1, *stride, 1),
        )
        for y, x in starts
    ]


def _as_convolution(
    images: jax.Array, kernel: jax.Array, stride: Pair, dilation: Pair
) -> jax.Array:
    return jax.lax.conv_general_dilated(
        images,
        kernel,
        stride,
        "VALID",
        rhs_dilation=dilation,
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        feature_group_count=images.shape[-1] // kernel.shape[2],
        precision=precision_for(kernel.dtype),
    ).astype(jnp.float32)


def _as_products(images: jax.Array, kernel: jax.Array, stride: Pair, dilation: Pair) -> jax.Array:
    """XLA's CPU convolution has no bfloat16 path, and is slower still with groups."""
    groups = images.shape[-1] // kernel.shape[2]
    results = []
    for part, weights in zip(
        jnp.split(images, groups, -1), jnp.split(kernel, groups, -1), strict=True
    ):
        patches = _patches(part, (kernel.shape[0], kernel.shape[1]), stride, dilation)
        flat = product(
            "pi,io->po",
            patches.reshape(-1, patches.shape[-1]),
            weights.reshape(-1, weights.shape[-1]),
            kernel.dtype,
        )
        results.append(flat.reshape(*patches.shape[:3], -1))
    return jnp.concatenate(results, axis=-1)


@functools.partial(jax.custom_jvp, nondiff_argnums=(1, 2, 3))
def _patches(images: jax.Array, window: Pair, stride: Pair, dilation: Pair) -> jax.Array:
    """Copies the values as integers: XLA would take bfloat16 to float32 and back to move it."""
    bits = jax.lax.bitcast_convert_type(images, jnp.dtype(f"uint{8 * images.dtype.itemsize}"))
    patches = jnp.concatenate(_taps(bits, window, stride, dilation), axis=-1)
    return jax.lax.bitcast_convert_type(patches, images.dtype)


_patches.defjvp(
    lambda window, stride, dilation, primals, tangents: (
        _patches(primals[0], window, stride, dilation),
        jnp.concatenate(_taps(tangents[0], window, stride, dilation), axis=-1),
    )
)
