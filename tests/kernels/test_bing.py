import collections
import shutil

import jax
import numpy as np
import pytest

import mroi_jax as mroi
from mroi_jax.frames.images import read_picture
from mroi_jax.kernels.bing import propose_boxes
from tests import twins


@pytest.fixture(scope="module")
def bing(models):
    return mroi.Bing.load(models / "bing")


@pytest.mark.parametrize(
    ("photo", "size", "count"),
    [
        ("gardens_point/day_left/Image020.jpg", (360, 640), 100),
        ("gardens_point/night_right/Image020.jpg", (201, 133), 1000),
        ("rtabmap_loop/images/11.jpg", (384, 512), 100),  # So plain that negative slopes count.
    ],
)
def test_boxes_equal_the_twins(bing, data, photo, size, count):
    image = read_picture(data / photo, size).pixels_rgb
    boxes, exists = jax.device_get(propose_boxes(bing, image, count))
    expected = twins.bing(bing, image, count)
    assert exists.sum() == len(expected)
    found = list(map(tuple, boxes[exists].tolist()))
    assert found[:10] == expected[:10]
    assert (collections.Counter(found) & collections.Counter(expected)).total() >= 0.99 * len(found)


def test_a_small_image_repeats_its_best_box_inside_jit_and_vmap(bing):
    images = np.random.default_rng(0).integers(0, 256, (2, 20, 30, 3), dtype=np.uint8)
    boxes = jax.jit(lambda bing, images: jax.vmap(bing)(images))(bing, images)
    for image, found in zip(images, boxes.tolist(), strict=True):
        expected = list(map(list, twins.bing(bing, image, 100)))
        assert found == expected + expected[:1] * (100 - len(expected))


def test_bad_images_and_models_are_named(bing, models, tmp_path):
    for image in (np.zeros((9, 99, 3), np.uint8), np.zeros((99, 99, 3))):
        with pytest.raises(mroi.MroiError, match="BING needs"):
            bing(image)
    with pytest.raises(mroi.MroiError, match=r"there is no .*wS1"):
        mroi.Bing.load(tmp_path)
    folder = shutil.copytree(models / "bing", tmp_path / "bing", copy_function=shutil.copyfile)
    (folder / "ObjNessB2W8MAXBGR.wS2.yml.gz").write_text("<html>")
    with pytest.raises(mroi.MroiError, match=r"wS2.*is cut off"):
        mroi.Bing.load(folder)
