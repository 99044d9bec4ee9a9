import jax
import numpy as np
import pytest

from mroi_jax.kernels import int8


@pytest.fixture
def layer():
    random = np.random.default_rng(0)
    spreads = np.geomspace(0.01, 100, 64)  # Channels of very different sizes, as DINOv2 has.
    inputs = (random.normal(1, 1, (50, 64)) * spreads).astype(np.float32)
    kernel, bias = random.normal(size=(64, 24)) / spreads[:, None], random.normal(size=24)
    ranges = np.stack([inputs.min(axis=0), inputs.mean(axis=0), inputs.max(axis=0)])
    return inputs, kernel, bias, jax.device_put(int8.quantize(kernel, bias, ranges))


def test_it_is_close_to_the_float_layer_and_clips_past_its_range(layer):
    inputs, kernel, bias, rounded = layer
    expected = inputs @ kernel + bias
    assert (int8.int8_linear(rounded, inputs) - expected).std() < 0.015 * expected.std()
    highest = inputs.max(axis=0, keepdims=True)
    np.testing.assert_array_equal(*(int8.int8_linear(rounded, highest * x) for x in (1, 9)))


def test_every_devices_form_is_exact():
    random = np.random.default_rng(0)
    levels = random.integers(256, size=(9, 384), dtype=np.uint8)
    kernel = random.integers(-127, 128, size=(384, 40), dtype=np.int8)
    for form in (int8._as_integers, int8._as_floats):
        np.testing.assert_array_equal(jax.jit(form)(levels, kernel), levels.astype(int) @ kernel)


def test_gradients_pass_through_the_rounding(layer):
    inputs, kernel, _, rounded = layer
    middle = inputs.mean(axis=0, keepdims=True)
    found = jax.jacrev(lambda x: int8.int8_linear(rounded, x))(middle)[0, :, 0].T
    assert (abs(found - kernel) < 0.05 * abs(kernel).max(axis=1, keepdims=True)).all()


def test_rough_cosines_of_projected_vectors():
    vectors = np.random.default_rng(0).normal(size=(50, 1024)).astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    found = int8.rough_cosines(vectors[:20], int8.unit_levels(vectors))
    np.testing.assert_allclose(found, vectors[:20] @ vectors.T, atol=0.003)
