"""Converted networks compute what Caffe does."""

import dataclasses

import cv2
import jax
import numpy as np
import pytest

import mroi_jax as mroi
from experiments.random_caffe import Net, encode, message
from mroi_jax.pretrained.conversion import read_caffe
from tests import twins
from tests.caffe_nets import run, small_net


def converted(net, tmp_path, version=2):
    (tmp_path / "net.caffemodel").write_bytes(encode(net, version))
    return mroi.load_caffe_model(tmp_path / "net.caffemodel")


def assert_equals_twin(net, model, size):
    image = np.random.default_rng(0).normal(0, 50, (3, *size))
    expected = twins.caffe_layers(net, image)
    for name, values in run(model, expected, image[None]).items():
        assert twins.relative_error(values[0], expected[name]) < 1e-5, name


@pytest.mark.parametrize("version", [0, 1, 2])
def test_each_generation_of_file_runs_as_the_twin_does(tmp_path, version):
    net = small_net()
    net.dense("fc6", 10, cells=2 * 3)
    net.dense("fc7", 5)
    assert_equals_twin(net, converted(net, tmp_path, version), (99, 130))


@pytest.mark.parametrize("seed", range(6))
def test_rounding_and_padding_at_random_settings(tmp_path, seed):
    def pick(low, high):
        return int(random.integers(low, high + 1))

    random, net = np.random.default_rng(seed), Net()
    net.conv("a", 12, pick(1, 7), stride=pick(1, 4), pad=pick(0, 3))
    net.add("b", "max_pool", window=3, stride=pick(1, 3), pad=pick(0, 2))
    net.conv("c", 6, pick(1, 3), groups=pick(1, 3), stride=pick(1, 2), pad=2, dilation=pick(1, 2))
    # This LRN divides the largest values by up to 5 and leaves small ones alone, so it multiplies
    # the relative error of the layers before it by as much. With a much larger alpha, the order in
    # which a processor adds up a convolution would decide whether the test passes.
    net.add("d", "lrn", lrn_size=3, alpha=1e-4, beta=0.5)
    net.add("e", "mean_pool", window=3, stride=2, pad=pick(0, 1))
    assert_equals_twin(net, converted(net, tmp_path), (pick(60, 80), pick(60, 80)))


def test_a_v0_padding_layer_hands_its_pad_on(tmp_path):
    net = Net()
    net.conv("conv1", 4, 3)
    padding = message((1, message((1, "pad"), (2, "padding"), (7, 2))), (2, "in"), (3, "data"))
    (tmp_path / "net.caffemodel").write_bytes(message((2, padding)) + encode(net, 0))
    assert mroi.load_caffe_model(tmp_path / "net.caffemodel").graph[0].pad == (2, 2)


def test_real_caffenet_activations(models, tmp_path):
    real, net = np.load(models / "caffenet_partial.npz"), Net()
    for number, outputs, settings in ((1, 96, {"stride": 4}), (2, 256, {"pad": 2, "groups": 2})):
        name = f"conv{number}"
        net.conv(name, outputs, real[f"{name}_w"].shape[-1], **settings)
        net.weights[name] = (real[f"{name}_w"], real[f"{name}_b"])
        net.add(f"pool{number}", "max_pool", window=3, stride=2)
        net.add(f"norm{number}", "lrn", alpha=1e-4)
    layers = ["conv1", "pool1", "norm1", "conv2", "pool2", "norm2"]
    for name, values in run(converted(net, tmp_path), layers, real["input"]).items():
        assert twins.relative_error(values, real[name]) < 1e-4, name


def test_the_guelph_file_holds_its_arrays_and_gets_its_own_mean(models, alexnet):
    model, arrays = (
        mroi.load_caffe_model(alexnet["weights"]),
        np.load(models / "alexnet_guelph_conv.npz"),
    )
    assert model.mean_bgr == (103.57, 116.21, 122.23)
    for name, pair in model.params.items():
        np.testing.assert_array_equal(pair["kernel"].transpose(3, 2, 0, 1), arrays[f"{name}_w"])


@pytest.mark.parametrize("name", ["lenet_v1", "lenet_v2"])
@pytest.mark.parametrize("with_prototxt", [False, True])
def test_both_lenets_read_drawn_digits(models, name, with_prototxt):
    path = models / "caffemodels" / f"{name}.caffemodel"
    model = read_caffe(path, path.with_suffix(".prototxt") if with_prototxt else None)
    digits = np.zeros((2, 1, 28, 28), np.float32)
    cv2.ellipse(digits[0, 0], (14, 14), (6, 9), 0, 0, 360, 1, 2)
    cv2.line(digits[1, 0], (15, 5), (13, 23), 1, 2)
    assert run(model, ["ip2"], digits)["ip2"].argmax(axis=1).ravel().tolist() == [0, 1]


def test_later_layers_are_neither_loaded_nor_run(small_model):
    network = mroi.load_caffe_model(small_model).network(("norm1", "conv2"), np.dtype(np.float32))
    assert sorted(network.params) == ["conv1", "conv2"]
    assert [stride for _, stride in network.strides] == [4, 8]
    images = np.ones((1, 19, 19, 3), np.float32)  # Too small for pool2.
    assert network(images)["conv2"].shape == (1, 1, 1, 8)
    assert np.any(jax.grad(lambda x: network(x)["conv2"].sum())(images))


@pytest.mark.parametrize(("slope", "rounded"), [(0, ["conv2", "conv3"]), (0.1, [])])
def test_int8_is_only_for_convolutions_whose_input_is_never_negative(small_model, slope, rounded):
    model = mroi.load_caffe_model(small_model)
    graph = tuple(dataclasses.replace(layer, negative_slope=slope) for layer in model.graph)
    model = dataclasses.replace(model, graph=graph)
    rough, exact = (model.network(("conv3",), np.dtype(x)) for x in (np.int8, np.float32))
    assert [name for name, x in rough.params.items() if x["kernel"].dtype == np.int8] == rounded
    images = np.random.default_rng(0).uniform(0, 255, (2, 67, 67, 3)).astype(np.float32)
    assert twins.relative_error(np.float32(rough(images)["conv3"]), exact(images)["conv3"]) < 0.03


def test_a_training_files_data_split_and_loss_layers_are_dropped(tmp_path):
    def layer(name, kind, bottoms, tops):
        blobs = [(2, blob) for blob in bottoms] + [(3, blob) for blob in tops]
        return message((2, message((4, name), (5, kind), *blobs)))

    net = small_net()
    before = layer("data", 5, [], ["data", "label"]) + layer("split", 22, ["label"], ["a", "b"])
    after = layer("accuracy", 1, ["pool5", "a"], ["accuracy"]) + layer(
        "loss", 21, ["pool5", "b"], []
    )
    (tmp_path / "trained.caffemodel").write_bytes(before + encode(net, 1) + after)
    trained = mroi.load_caffe_model(tmp_path / "trained.caffemodel")
    assert trained.digest == converted(net, tmp_path).digest


def test_only_maps_of_the_image_can_be_roi_pooled(tmp_path):
    net = small_net()
    net.dense("fc6", 40, cells=36)
    converted(net, tmp_path)
    settings = {"weights": tmp_path / "net.caffemodel", "layers": ["fc6"], "regions": "grid"}
    (block,) = mroi.load_extractor("crops-alexnet", **settings).parameters["projection"]
    assert len(block.T) == 40
    with pytest.raises(mroi.MroiError, match=r"fc6 takes .* choose convolutional --layers"):
        mroi.load_extractor("mroi-alexnet", **settings)
    with pytest.raises(mroi.MroiError, match="fc6 is not a map"):
        mroi.load_extractor("mroi-alexnet", **settings, image_size=(227, 227))
