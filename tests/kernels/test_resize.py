import jax
import numpy as np
import pytest

import mroi_jax as mroi
from mroi_jax.frames.images import resize_array
from tests import twins


@pytest.mark.parametrize("shape", [(90, 161), (14, 22), (5, 9), (7, 100), (100, 7), (1, 1)])
def test_device_and_host_resizing_equal_the_twin(shape):
    images = np.random.default_rng(0).integers(0, 256, (2, *shape, 3), dtype=np.uint8)
    expected = [twins.resize_area(image, (14, 22)) for image in images]
    on_device = jax.vmap(lambda image: mroi.resize_area(image, (14, 22)))(images)
    np.testing.assert_allclose(on_device, expected, atol=1e-3)
    # The host shrinks a large image by a bilinear step and halvings, which is near but not exact.
    levels = 3 if shape == (90, 161) else 1.5
    np.testing.assert_allclose(resize_array(images[0], (14, 22)), expected[0], atol=levels)
