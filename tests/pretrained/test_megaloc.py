"""MegaLoc, with a small checkpoint and what the authors' model gives for it."""

import json

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import mroi_jax as mroi
from experiments.random_megaloc import PUBLISHED_SHAPES, SMALL_SHAPES, write_random_weights
from mroi_jax.pretrained import tensor_files
from mroi_jax.pretrained.megaloc import load_megaloc
from tests.damage import fuzz

SIZE = (56, 98)


@pytest.fixture
def tiny(models):
    return models / "megaloc" / "tiny.safetensors"


@pytest.mark.parametrize("shape", ["square", "wide"])
def test_it_agrees_with_the_authors_model(tiny, shape):
    expected = np.load(tiny.with_name("tiny_outputs.npz"))
    pixels = expected[f"{shape}_pixels"]
    pixels = pixels.reshape(-1, *pixels.shape[-3:])
    options = {"weights": tiny, "image_size": pixels.shape[1:3], "precision": "float32"}
    found = {"descriptor": mroi.load_extractor("megaloc", **options)(pixels).descriptors}
    backbone = mroi.load_extractor("megaloc", layers=("final", "class_token"), **options).network
    layers = backbone(pixels.astype(np.float32))
    found |= {"cells": layers["final"], "class_token": layers["class_token"]}
    for name, values in found.items():
        theirs = expected[f"{shape}_{name}"]
        np.testing.assert_allclose(values.reshape(theirs.shape), theirs, atol=1e-4, rtol=0)


def test_bfloat16_and_a_batch_change_little(tiny):
    images = np.random.RandomState(0).randint(0, 256, (2, *SIZE, 3), np.uint8)
    exact, rough = (
        mroi.load_extractor("megaloc", weights=tiny, image_size=SIZE, precision=precision)
        for precision in ("float32", "bfloat16")
    )
    np.testing.assert_allclose(
        rough(images[1]).descriptors, exact(images).descriptors[1], atol=0.01
    )
    assert rough.network.digest == exact.network.digest


@pytest.mark.slow
def test_a_map_opens_with_the_file_and_with_a_saved_extractor(tiny, street, tmp_path):
    extractor = mroi.load_extractor("megaloc", weights=tiny, image_size=SIZE)
    mroi.build_map(tmp_path / "map", street / "day", extractor=extractor)
    mroi.save_extractor(extractor, tmp_path / "saved")
    for weights in (None, tmp_path / "saved"):
        with mroi.PlaceMap.open(tmp_path / "map", weights=weights) as places:
            assert places.extractor.network.module == extractor.network.module
            best = places.localize(street / "day" / "4.jpg")[0]
            assert (best.place, best.score) == ("day/4.jpg", pytest.approx(1, abs=0.01))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"layers": ("block3",)}, "MegaLoc has no layer block3; .* block2, .* descriptor"),
        ({"image_size": (320, 320)}, "multiples of 14"),
        ({"network": "dinov2-base"}, "is not DINOv2-base"),
    ],
)
def test_settings_that_do_not_suit_it_are_refused(tiny, settings, message):
    with pytest.raises(mroi.MroiError, match=message):
        mroi.load_extractor("megaloc", weights=tiny, **settings)


def load(path, size=SIZE):
    return load_megaloc(path, layers=("descriptor",), image_sizes=[size], dtype=np.dtype("float32"))


def test_the_published_shapes_are_those_that_it_expects(tiny):
    published = json.loads(tiny.with_name("published_shapes.json").read_text())
    assert {name: tuple(shape) for name, shape in published.items()} == PUBLISHED_SHAPES


def test_every_size_is_read_from_the_shapes(tmp_path):
    write_random_weights(tmp_path / "model.safetensors", SMALL_SHAPES)
    descriptor = load(tmp_path)(np.zeros((1, *SIZE, 3), np.float32))["descriptor"]
    assert descriptor.shape == (1, 48)
    assert np.linalg.norm(descriptor) == pytest.approx(1)


def test_it_needs_more_cells_than_clusters(tiny):
    with pytest.raises(mroi.MroiError, match="gives 8 cells, and MegaLoc needs more than its 8"):
        load(tiny, (28, 56))


@pytest.mark.parametrize(
    "change",
    [lambda x: None, lambda x: x[:0], lambda x: x[None], lambda x: x.astype(np.int32)],
    ids=["missing", "empty", "reshaped", "integers"],
)
@pytest.mark.parametrize(
    "name", ["backbone.cls_token", "backbone.pos_embed", "aggregator.agg.score.3.weight"]
)
def test_a_wrong_tensor_is_refused(tiny, tmp_path, name, change):
    tensors = load_file(tiny)
    tensors[name] = change(tensors[name])
    save_file({key: x for key, x in tensors.items() if x is not None}, tmp_path / "file")
    with pytest.raises(mroi.MroiError, match="is not MegaLoc: see tensor"):
        load(tmp_path / "file")


def test_a_file_past_the_limit_is_refused(tiny, monkeypatch):
    monkeypatch.setattr(tensor_files, "MAX_MEGABYTES", 1)
    with pytest.raises(mroi.MroiError, match="past the limit of 1 MB"):
        load(tiny)


def test_a_damaged_header_is_refused_or_harmless(tiny, tmp_path):
    content, path = tiny.read_bytes(), tmp_path / "file"
    end = 8 + int.from_bytes(content[:8], "little")

    def pack(header):
        return len(header).to_bytes(8, "little") + header + content[end:]

    path.write_bytes(content)
    fuzz(path, lambda: load(path), content=content[8:end], pack=pack)
