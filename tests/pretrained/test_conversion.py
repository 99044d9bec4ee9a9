import json
import shutil

import jax
import numpy as np
import pytest
from jax.experimental import multihost_utils

import mroi_jax as mroi
from experiments.random_caffe import encode, message
from mroi_jax.pretrained.caffe_files import read_net
from mroi_jax.pretrained.conversion import read_caffe
from tests.caffe_nets import small_net

PROTOTXT = """# The first layers only, with more padding than the model's own.
input: "data"
layer { name: "conv1" type: "Convolution" bottom: "data" top: "conv1" param { lr_mult: 1 }
        convolution_param { num_output: 8 kernel_size: 11 stride: 4 pad: 5 } }
layer { name: "relu1" type: "ReLU" bottom: "conv1" top: "conv1" }
"""


def test_a_checkpoint_is_the_same_network(small_model, tmp_path):
    model = mroi.convert_caffe(small_model, tmp_path / "out")
    restored = mroi.load_caffe_model((tmp_path / "out").rename(tmp_path / "moved"))
    assert (restored.graph, restored.digest) == (model.graph, model.digest)
    assert (restored.mean_bgr, restored.mean_source) == ((104.007, 116.669, 122.679), "ImageNet's")
    np.testing.assert_array_equal(
        restored.params["conv2"]["kernel"], model.params["conv2"]["kernel"]
    )


def test_a_prototxt_and_a_mean_take_precedence_and_change_the_digest(small_model, tmp_path):
    (tmp_path / "net.prototxt").write_text(PROTOTXT.replace("\n", "\r\n"), encoding="utf-8-sig")
    np.save(tmp_path / "mean.npy", np.ones((3, 4, 4)) * [[[1]], [[2]], [[3]]])
    cut = mroi.convert_caffe(small_model, tmp_path / "a", prototxt=tmp_path / "net.prototxt")
    assert [layer.pad for layer in cut.graph] == [(5, 5), (0, 0)]
    centred = mroi.convert_caffe(small_model, tmp_path / "b", mean=tmp_path / "mean.npy")
    assert mroi.load_caffe_model(tmp_path / "b").mean_bgr == (1, 2, 3)
    assert len({model.digest for model in (cut, centred, mroi.load_caffe_model(small_model))}) == 3


def test_the_settings_for_training_in_a_prototxt_change_nothing(small_model, tmp_path):
    data = """layer { name: "data" type: "Data" top: "data" top: "label" include { phase: TRAIN }
        transform_param { mirror: true crop_size: 227 mean_file: "mean.binaryproto" }
        data_param { source: "train_lmdb" batch_size: 256 backend: LMDB } }"""
    loss = """layer { name: "loss" type: "SoftmaxWithLoss" bottom: "conv1" bottom: "label"
        loss_weight: 0.3 loss_param { normalization: NONE } }"""
    fillers = 'pad: 5 engine: CUDNN weight_filler { type: "gaussian" std: 0.01 }'
    training = PROTOTXT.replace('input: "data"', data).replace("pad: 5", fillers) + loss
    digests = set()
    for name, text in (("deploy", PROTOTXT), ("training", training)):
        (tmp_path / name).write_text(text)
        digests.add(read_caffe(small_model, tmp_path / name).digest)
    assert len(digests) == 1


def test_a_real_mean_file(models, small_model, tmp_path):
    mean = models / "means" / "places205CNN_mean.binaryproto"
    model = mroi.convert_caffe(small_model, tmp_path / "out", mean=mean)
    assert model.mean_bgr == pytest.approx((104.930, 113.255, 116.210), abs=0.002)


def test_only_a_checkpoint_is_overwritten_and_only_when_asked(small_model, tmp_path):
    out = tmp_path / "out"
    mroi.convert_caffe(small_model, out)
    (out / "notes.txt").write_text("mine")
    with pytest.raises(mroi.MroiError, match="--overwrite"):
        mroi.convert_caffe(small_model, out)
    (tmp_path / "network.json").write_text("{}")
    for other in (tmp_path, small_model):
        with pytest.raises(mroi.MroiError, match="not a checkpoint"):
            mroi.convert_caffe(small_model, other, overwrite=True)
    np.save(tmp_path / "mean.npy", np.ones(3))
    mroi.convert_caffe(small_model, out, mean=tmp_path / "mean.npy", overwrite=True)
    assert mroi.load_caffe_model(out).mean_bgr == (1, 1, 1)
    assert (out / "notes.txt").read_text() == "mine"


def extra_layer(kind, *fields):
    return message((100, message((1, "odd"), (2, kind), (3, "pool5"), (4, "odd"), *fields)))


@pytest.mark.parametrize(
    ("change", "prototxt", "error"),
    [
        (lambda model: model[: len(model) // 2], None, "cut off or is not a caffemodel"),
        (lambda model: model + extra_layer("Convolution"), None, "may be cut off"),
        (
            lambda model: model + extra_layer("Dropout", (108, message((2, 0)))),
            None,
            "at test time",
        ),
        (bytes, 'layers { name: "a" type: PRELU }', "PRELU"),
        (lambda model: b"", None, "holds no layers"),
        (lambda model: b"<html>Not found</html>", None, "not a caffemodel"),
        (lambda model: model + extra_layer("PReLU"), None, r"odd is not supported \(type PReLU\)"),
        (
            lambda model: model + extra_layer("LRN", (118, message((4, 1)))),
            None,
            "within a channel",
        ),
        (lambda model: model + extra_layer("InnerProduct"), None, "odd has no weights"),
        (bytes, PROTOTXT.replace("num_output: 8", "num_output: 9"), "disagrees.*conv1"),
        (bytes, PROTOTXT.replace("size: 11", "size: 7"), r"disagrees.*\(8, 3, 7, 7\)"),
        (bytes, PROTOTXT.replace('name: "conv1"', 'name: "first"'), "first has no weights"),
        (bytes, PROTOTXT.replace("stride:", "strid:"), 'line 4, .*no field named "strid"'),
        (bytes, PROTOTXT.replace("ion_param", "ion_params"), 'named "convolution_params"'),
        (bytes, PROTOTXT.replace("layer {", "layr {"), 'line 3, .*no field named "layr"'),
        (bytes, PROTOTXT + "layer { batch_norm_param {} }", "batch_norm_param.*end the file"),
        (bytes, PROTOTXT.replace("pad: 5", "pad: 500000"), "conv1 has a pad of 500000"),
        (bytes, PROTOTXT[:-20], "is not a prototxt"),
    ],
)
def test_bad_files_are_named_and_leave_nothing(tmp_path, change, prototxt, error):
    (tmp_path / "model").write_bytes(change(encode(small_net())))
    (tmp_path / "text").write_text(prototxt or "")
    with pytest.raises(mroi.MroiError, match=error):
        mroi.convert_caffe(
            tmp_path / "model", tmp_path / "out", prototxt=prototxt and tmp_path / "text"
        )
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model", "text"]


def test_every_field_of_the_published_prototxts_is_known(models):
    paths = list(models.glob("*/*.prototxt"))
    assert paths
    assert all(read_net(path, is_text=True)[0].layer for path in paths)


def test_a_real_model_with_an_unsupported_layer(models):
    with pytest.raises(mroi.MroiError, match="type PReLU"):
        mroi.load_caffe_model(models / "caffemodels" / "mtcnn_det1.caffemodel")


def test_a_lack_of_room_is_found_before_orbax_writes(small_model, tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)._replace(free=10_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(mroi.MroiError, match="has 1 MB free"):
        mroi.convert_caffe(small_model, tmp_path / "out")


def test_orbax_waits_for_no_other_process_of_a_job(small_model, tmp_path, monkeypatch):
    """Only some may load a checkpoint, since the others have it in the command's cache."""
    model = mroi.convert_caffe(small_model, tmp_path / "out")
    monkeypatch.setattr(jax, "process_count", lambda: 2)
    monkeypatch.setattr(multihost_utils, "sync_global_devices", None)
    assert mroi.load_caffe_model(tmp_path / "out").digest == model.digest


def test_damaged_and_newer_checkpoints_are_refused(small_model, tmp_path):
    out = tmp_path / "out"
    mroi.convert_caffe(small_model, out)
    settings = json.loads((out / "network.json").read_text())
    for change, error in (
        ({"format": 2}, "format 2; upgrade"),
        ({"mean_bgr": [0, 0, 0]}, "damaged"),
        ({"params": f"../out/{settings['params']}"}, "damaged"),
    ):
        (out / "network.json").write_text(json.dumps(settings | change))
        with pytest.raises(mroi.MroiError, match=error):
            mroi.load_caffe_model(out)
    (out / "network.json").write_text(json.dumps(settings))
    largest = max(
        (out / settings["params"]).rglob("*"), key=lambda path: path.is_file() * path.stat().st_size
    )
    largest.write_bytes(b"")
    with pytest.raises(mroi.MroiError, match="damaged") as refusal:
        mroi.load_caffe_model(out)
    assert "a file has changed" in str(refusal.value.__cause__)  # Orbax was not asked.
