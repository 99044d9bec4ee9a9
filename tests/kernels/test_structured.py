import numpy as np
import pytest

import mroi_jax as mroi
from tests import twins


@pytest.mark.parametrize(("inputs", "outputs"), [(1000, 256), (300, 1000), (512, 512), (77, 1)])
def test_it_equals_its_matrix_and_uses_every_value(inputs, outputs):
    projection = mroi.StructuredProjection.draw(inputs, outputs, seed=3)
    vectors = np.random.default_rng(0).standard_normal((2, 3, inputs), np.float32)
    matrix = twins.structured_matrix(projection)
    np.testing.assert_allclose(projection(vectors), vectors @ matrix, atol=1e-4)
    assert abs(matrix).max(axis=1).min() > 0


@pytest.mark.parametrize(("inputs", "bits"), [(64_896, 8192), (64_896, 256), (4096, 8192)])
def test_bits_differ_at_angle_over_pi_with_no_more_noise_than_gaussian_ones(inputs, bits):
    """The vectors are sparse and positive, as a layer is after ReLU."""
    random = np.random.default_rng(0)
    first, other = np.maximum(random.standard_normal((2, 60, inputs), np.float32) - 1, 0)
    second = first + other * np.geomspace(0.1, 10, 60, dtype=np.float32)[:, None]
    cosines = (mroi.l2_normalize(first) * mroi.l2_normalize(second)).sum(axis=1)
    expected = np.arccos(cosines) / np.pi
    projection = mroi.StructuredProjection.draw(inputs, bits)
    codes = [np.asarray(mroi.pack_signs(projection(x))) for x in (first, second)]
    shares = np.bitwise_count(codes[0] ^ codes[1]).sum(axis=1) / bits
    deviations = (shares - expected) / np.sqrt(expected * (1 - expected) / bits)
    assert abs(deviations.mean()) < 0.6
    assert deviations.std() < 1.3


def test_a_vector_of_another_length_is_refused():
    with pytest.raises(mroi.MroiError, match="takes 100 values, not 99"):
        mroi.StructuredProjection.draw(100, 32)(np.zeros(99))
