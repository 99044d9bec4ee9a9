"""Fusion, projection and hashing."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mroi_jax as mroi
from mroi_jax.kernels.projection import fold
from tests import twins


@pytest.mark.parametrize("seed", range(3))
def test_fusion_equals_its_twin_and_ignores_each_layers_scale(seed):
    random = np.random.default_rng(seed)
    layers = [random.normal(size=(2, 5, width)).astype(np.float32) for width in (3, 17, 64)]
    scaled = [layer * scale for layer, scale in zip(layers, (1e-3, 1, 1e4), strict=True)]
    np.testing.assert_allclose(mroi.fuse_layers(scaled), twins.fuse_layers(layers), atol=1e-6)
    np.testing.assert_allclose(
        jax.jit(jax.vmap(mroi.fuse_layers))(layers), twins.fuse_layers(layers), atol=1e-6
    )


def test_a_zero_vector_stays_zero_and_has_a_finite_gradient():
    assert not mroi.l2_normalize(jnp.zeros(4)).any()
    assert np.isfinite(jax.grad(lambda x: mroi.l2_normalize(x).sum())(jnp.zeros(4))).all()


def test_projection_equals_the_product_and_keeps_lengths_and_angles():
    vectors = twins.fuse_layers([np.random.default_rng(0).normal(1, 1, (20, 3000))])
    matrix = mroi.gaussian_matrix(3000, 1024, seed=1)
    projected = jax.jit(jax.vmap(mroi.project, (0, None)))(vectors, matrix)
    np.testing.assert_allclose(projected, vectors @ matrix, atol=1e-5)
    np.testing.assert_allclose(projected @ projected.T, vectors @ vectors.T, atol=0.15)


def test_a_seed_names_one_matrix_in_every_release():
    # The first two normal values of NumPy's frozen RandomState(0).
    np.testing.assert_allclose(mroi.gaussian_matrix(2, 1)[:, 0], [1.7640524, 0.4001572])
    assert (mroi.gaussian_matrix(8, 4, seed=1) != mroi.gaussian_matrix(8, 4, seed=2)).all()


def test_orthonormal_matrix():
    matrix = mroi.gaussian_matrix(100, 32, orthonormal=True)
    np.testing.assert_allclose(matrix.T @ matrix, np.eye(32), atol=1e-6)
    with pytest.raises(mroi.MroiError, match="at most 32"):
        mroi.gaussian_matrix(32, 100, orthonormal=True)


@pytest.mark.parametrize("bits", [1, 31, 32, 100, 256])
def test_signs_are_packed_lowest_bit_first(bits):
    values = np.random.default_rng(bits).integers(-2, 3, (3, 2, bits)).astype(np.float32)
    unpacked = twins.unpack(jax.vmap(mroi.pack_signs)(values))
    np.testing.assert_array_equal(unpacked[..., :bits], values >= 0)
    assert not unpacked[..., bits:].any()


@pytest.mark.parametrize("angle", [0.2, 1.0, np.pi / 2, 2.8])
def test_bits_differ_at_the_rate_of_angle_over_pi(angle):
    vectors = np.zeros((2, 16), np.float32)
    vectors[0, 0], vectors[1, :2] = 1, (np.cos(angle), np.sin(angle))
    codes = jax.jit(jax.vmap(mroi.sign_lsh, (0, None)))(vectors, mroi.gaussian_matrix(16, 8192))
    assert twins.differing_share(*codes) == pytest.approx(angle / np.pi, abs=0.02)


def test_integer_hyperplanes_hash_as_floats_do():
    vectors, signs = mroi.gaussian_matrix(5, 64), np.sign(mroi.gaussian_matrix(64, 32))
    np.testing.assert_array_equal(
        mroi.sign_lsh(vectors, signs.astype(int)), mroi.sign_lsh(vectors, signs)
    )


def test_folding_equals_its_twin_and_keeps_angles():
    vectors = twins.fuse_layers([np.random.default_rng(0).normal(1, 1, (20, 9000))])
    parts = np.split(vectors.astype(np.float32), [5000], axis=1)
    folded = np.asarray(jax.jit(lambda parts: fold(parts, 2048, seed=3))(parts))
    np.testing.assert_allclose(folded, twins.fold(parts, 2048, seed=3), atol=1e-6)
    assert abs(folded @ folded.T - vectors @ vectors.T).max() < 5 / 2048**0.5
