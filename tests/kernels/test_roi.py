import cv2
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mroi_jax as mroi
from mroi_jax.kernels.crops import crop_and_resize
from tests import twins

AWKWARD_BOXES = [
    [8, 24, 40, 136],  # Exact halves, which round away from zero.
    [-8, -24, 104, 88],
    [33, 33, 35, 35],  # Smaller than a cell.
    [90, 90, 10, 10],  # Inside out.
    [0, 0, 111, 111],  # 7 cells, where multiplying by 1/6 goes wrong.
    [300, 100, 900, 500],  # Partly outside.
    [5000, 5000, 6000, 6000],  # Wholly outside.
    [-500, -500, -100, -100],
    [-3000, -3000, 3000, 3000],  # One bin holds the whole map.
]


def random_boxes(random, count, width, height):
    return np.sort(random.uniform(0, (width, height), (count, 2, 2)), axis=1).reshape(count, 4)


@pytest.mark.parametrize(
    "dtype",
    [
        np.float32,
        *(pytest.param(x, marks=pytest.mark.slow) for x in (jnp.bfloat16, np.float16, np.int32)),
    ],
)
@pytest.mark.parametrize(("shape", "bins"), [((13, 22, 3), 6), ((1, 2, 1), 6), ((33, 17, 2), 1)])
def test_pooling_equals_caffes_loop_bit_for_bit(dtype, shape, bins):
    random = np.random.default_rng(0)
    values = random.normal(-50, 40, shape).astype(dtype)
    inside = random_boxes(random, 40 + len(AWKWARD_BOXES), 16 * shape[1] - 16, 16 * shape[0] - 16)
    # Both sets have one shape, so that they share a program.
    for boxes in (inside, np.concatenate([inside[:40], AWKWARD_BOXES])):
        found = np.asarray(mroi.roi_max_pool(values, boxes, output_size=bins))
        assert found.tobytes() == twins.roi_max_pool(values, boxes, 1 / 16, bins).tobytes()


@pytest.mark.parametrize("bins", [6, 7])
def test_every_length_of_box_gets_caffes_float32_edges(bins):
    values = np.arange(260, dtype=np.float32).reshape(1, 260, 1) * np.float32([[[1, -1]]])
    boxes = [[0, 0, last, 0] for last in range(260)]
    found = mroi.roi_max_pool(values, np.array(boxes), spatial_scale=1, output_size=bins)
    np.testing.assert_array_equal(found, twins.roi_max_pool(values, boxes, 1, bins))


@pytest.mark.parametrize("side", range(5, 60, 6))
def test_a_promised_largest_box_changes_nothing(side):
    values = np.random.default_rng(side).normal(size=(2, side, 2)).astype(np.float32)
    boxes = np.array([[0, 0, last, 1] for last in range(side + 1)])
    found = mroi.roi_max_pool(values, boxes, 1, largest_box=(2, side + 1))
    np.testing.assert_array_equal(found, twins.roi_max_pool(values, boxes, 1, 6))


def test_batches_vmap_and_masks():
    random = np.random.default_rng(0)
    values = random.normal(size=(3, 9, 9, 2)).astype(np.float32)
    boxes = random_boxes(random, 15, 200, 200).reshape(3, 5, 4)
    expected = np.array(
        [twins.roi_max_pool(*pair, 1 / 16, 6) for pair in zip(values, boxes, strict=True)]
    )
    np.testing.assert_array_equal(jax.jit(jax.vmap(mroi.roi_max_pool))(values, boxes), expected)
    mask = random.random((3, 5)) < 0.5
    expected[~mask] = 0
    np.testing.assert_array_equal(mroi.roi_max_pool(values, boxes, mask=mask), expected)
    with pytest.raises(mroi.MroiError, match="expected a map"):
        mroi.roi_max_pool(values, boxes[0])


def test_the_gradient_reaches_each_bins_maximum():
    values = np.random.default_rng(0).normal(size=(8, 8, 1)).astype(np.float32)
    boxes = np.array([[0, 0, 7, 7]])
    gradient = jax.grad(lambda x: mroi.roi_max_pool(x, boxes, 1, 2).sum())(values)
    np.testing.assert_allclose(gradient, np.isin(values, twins.roi_max_pool(values, boxes, 1, 2)))


@pytest.mark.parametrize("box", [(0, 0, 89, 59), (10, 20, 14, 50), (89, 59, 89, 59)])
def test_crops_equal_opencvs(box):
    image = np.random.default_rng(0).random((60, 90, 3), np.float32)
    expected = cv2.resize(image[box[1] : box[3] + 1, box[0] : box[2] + 1], (27, 27))
    np.testing.assert_allclose(crop_and_resize(image, np.float32(box), 27), expected, atol=1e-4)
