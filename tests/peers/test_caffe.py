"""The Caffe networks and BING against PyTorch and OpenCV 4. See experiments/peers/opencv.py."""

import numpy as np
import pytest
import torch
from PIL import Image

import mroi_jax as mroi
from experiments import random_caffe
from experiments.peers.caffe import run_layers
from experiments.peers.opencv import opencv
from mroi_jax.pretrained.conversion import read_caffe
from tests import twins
from tests.caffe_nets import run

CONVOLUTIONAL = ["conv1", "norm1", "pool1", "pool2", "conv3", "conv4", "conv5", "pool5"]


@pytest.fixture(scope="module")
def call_opencv():
    with opencv() as call:
        yield call


def noise(*size, channels=3):
    return np.random.default_rng(0).normal(0, 50, (2, channels, *size)).astype(np.float32)


@pytest.mark.parametrize(
    ("name", "prototxt", "version", "side"),
    [
        ("alexnet", "bvlc_alexnet_deploy", 2, 227),
        ("places205", "places205CNN_deploy", 0, 227),
        ("vggm", "VGG_CNN_M_1024_deploy", 1, 224),
    ],
)
def test_whole_networks_agree_with_pytorch(models, tmp_path, name, prototxt, version, side):
    net, path = random_caffe.published(name), tmp_path / "net.caffemodel"
    path.write_bytes(random_caffe.encode(net, version))
    mroi.convert_caffe(
        path, tmp_path / "out", prototxt=models / "prototxt" / f"{prototxt}.prototxt"
    )
    model = mroi.load_caffe_model(tmp_path / "out")
    np.testing.assert_array_equal(
        *(run(x, ["fc7"], noise(side, side))["fc7"] for x in (model, read_caffe(path)))
    )
    weights = {layer: tuple(map(torch.tensor, pair)) for layer, pair in net.weights.items()}
    for size, layers in (
        ((side, side), [*CONVOLUTIONAL, "fc6", "fc7"]),
        ((181, 333), CONVOLUTIONAL),
        ((360, 640), CONVOLUTIONAL),
    ):
        last = max(i for i, layer in enumerate(net.graph) if layer.blob == layers[-1])
        expected = run_layers(net.graph[: last + 1], weights, torch.tensor(noise(*size)))
        for layer, values in run(model, layers, noise(*size)).items():
            assert twins.relative_error(values, expected[layer].numpy()) < 1e-4, (size, layer)


@pytest.mark.parametrize(
    ("name", "prototxt", "side"),
    [("places205", "fast_rcnn_CaffeNet_test", 15), ("vggm", "fast_rcnn_VGG_CNN_M_1024_test", 13)],
)
def test_the_fast_rcnn_variants_run_to_fc7(models, tmp_path, name, prototxt, side):
    net = random_caffe.published(name)
    for head, outputs in (("cls_score", 21), ("bbox_pred", 84)):
        net.channels = len(net.weights["fc7"][1])
        net.dense(head, outputs)
    (tmp_path / "net.caffemodel").write_bytes(random_caffe.encode(net))
    model = read_caffe(tmp_path / "net.caffemodel", models / "prototxt" / f"{prototxt}.prototxt")
    blobs = run(model, ["conv5", "fc7"], noise(224, 224))
    assert blobs["conv5"].shape[2:] == (side, side)
    values = twins.roi_max_pool(blobs["conv5"][0].transpose(1, 2, 0), [[0, 0, 223, 223]], 1 / 16, 6)
    values = values[0].transpose(2, 0, 1).ravel()
    for weight, bias in (net.weights["fc6"], net.weights["fc7"]):
        values = np.maximum(weight @ values + bias, 0)
    assert twins.relative_error(blobs["fc7"][0].ravel(), values) < 1e-4


@pytest.mark.parametrize("name", ["lenet_v1", "lenet_v2"])
def test_both_lenets_agree_with_opencv(models, call_opencv, name):
    path = models / "caffemodels" / f"{name}.caffemodel"
    inputs = noise(28, 28, channels=1) / 256
    model = read_caffe(path, path.with_suffix(".prototxt"))
    for layer, values in run(model, ["pool2", "ip2", "prob"], inputs).items():
        expected = call_opencv("caffe", path.with_suffix(".prototxt"), path, inputs, layer)
        assert twins.relative_error(values.ravel(), expected.ravel()) < 1e-4, layer


def test_bing_gives_opencvs_boxes_on_50_photos(data, models, call_opencv):
    paths = [
        *sorted(data.glob("gardens_point/*/*.jpg"))[::20],
        *sorted(data.glob("rtabmap_loop/images/*.jpg"))[::6],
        *sorted(data.glob("scenes/*/*.jpg"))[::110],
    ]
    assert len(paths) == 50
    bing, shares = mroi.Bing.load(models / "bing"), []
    for path in paths:
        image = np.asarray(Image.open(path).convert("RGB"))
        expected = call_opencv("bing", image[..., ::-1].copy(), models / "bing")[:100]
        shares.append((bing(image) == expected).all(axis=1).mean())
    assert np.mean(shares) >= 0.99
