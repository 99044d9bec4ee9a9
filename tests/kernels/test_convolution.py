import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from mroi_jax.kernels import convolution
from mroi_jax.kernels.convolution import Convolution
from mroi_jax.kernels.int8 import Int8Kernel
from tests import twins


def arguments(groups, dtype):
    random = np.random.default_rng(groups)
    images, kernel = random.normal(size=(2, 11, 14, 6)), random.normal(size=(3, 2, 6 // groups, 4))
    return images.astype(dtype), kernel.astype(dtype), random.normal(size=4).astype(np.float32)


@pytest.mark.parametrize(
    ("groups", "stride", "dilation", "dtype"),
    [
        (1, (2, 3), (1, 1), jnp.bfloat16),
        (1, (1, 1), (2, 1), np.float32),
        (1, (2, 1), (1, 2), np.float32),
        (2, (1, 2), (1, 1), np.float32),
    ],
)
def test_both_forms_equal_the_twin_in_uneven_strips(groups, stride, dilation, dtype, monkeypatch):
    monkeypatch.setattr(convolution, "_BYTES_A_STRIP", 700)
    layer = Convolution(stride, (1, 2), dilation, then=jnp.abs)
    images, kernel, bias = arguments(groups, dtype)
    expected = abs(twins.convolve(images, kernel, stride, layer.pad, dilation) + bias)
    for form in (convolution._as_products, convolution._as_convolution):
        found = jax.jit(form, static_argnums=0)(layer, images, kernel, bias)
        assert found.dtype == dtype
        tolerance = 1e-5 if dtype == np.float32 else 0.05
        np.testing.assert_allclose(np.float32(found), expected, rtol=tolerance, atol=tolerance)


def test_gradients_reach_the_images_the_kernel_and_the_bias():
    layer = Convolution((2, 1), (1, 1), then=jnp.square)
    values = arguments(2, np.float32)
    gradients = jax.jit(jax.grad(lambda values: layer(*values).sum()))(values)
    sums = twins.convolve(*values[:2], layer.stride, layer.pad, layer.dilation)
    outputs = sums + values[2]
    # The sums are linear in the images and in the kernel.
    for value, gradient in zip(values[:2], gradients, strict=False):
        assert (value * gradient).sum() == pytest.approx(2 * (outputs * sums).sum(), rel=1e-4)
    np.testing.assert_allclose(gradients[2], 2 * outputs.sum(axis=(0, 1, 2)), rtol=1e-3)


@pytest.mark.parametrize("groups", [1, 2])
def test_int8_is_close_whatever_the_brightness_of_the_other_images(groups, monkeypatch):
    monkeypatch.setattr(convolution, "_BYTES_A_STRIP", 700)
    layer = Convolution((1, 2), (1, 1))
    images, kernel, _ = arguments(groups, np.float32)
    images = images.clip(min=0) * np.float32([1, 1e-4])[:, None, None, None]
    expected = twins.convolve(images, kernel, layer.stride, layer.pad, layer.dilation)
    for form in (convolution._as_products, convolution._as_convolution):
        run = jax.jit(functools.partial(form, layer, bias=np.zeros(4, np.float32)))
        found = run(images, Int8Kernel.of(kernel))
        assert max(map(twins.relative_error, found, expected)) < 0.02
        assert not run(0 * images, Int8Kernel.of(kernel)).any()


def test_gradients_pass_through_int8():
    layer = Convolution((2, 1), (1, 1))
    images, kernel, bias = arguments(2, np.float32)
    gradient = jax.jit(jax.grad(lambda images, kernel: layer(images, kernel, bias).sum()))
    found, expected = (gradient(abs(images), x) for x in (Int8Kernel.of(kernel), kernel))
    assert twins.relative_error(found, expected) < 0.02
