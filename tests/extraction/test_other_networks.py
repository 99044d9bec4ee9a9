"""Recipes on other networks of the catalogue than their own."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import mroi_jax as mroi
from mroi_jax.networks import precision
from mroi_jax.pretrained.catalogue import NETWORKS
from mroi_jax.search.chance import shipped_chance

SMALL = {"image_size": (42, 70)}


@pytest.fixture(scope="module")
def base(weights_folder, tmp_path_factory):
    """A file with the width of DINOv2-base, and its first block."""
    tensors = {
        name: np.tile(x, [2 if length in (384, 1536) else 1 for length in x.shape])
        for name, x in load_file(weights_folder / "model.safetensors").items()
        if not name.startswith("encoder") or name.startswith("encoder.layer.0.")
    }
    path = tmp_path_factory.mktemp("base") / "model.safetensors"
    save_file(tensors, path)
    return path


@pytest.mark.parametrize(
    ("recipe", "network", "layers", "size"),
    [
        ("default", "dinov2-base", ("attention8", "attention11"), (154, 280)),
        ("default", "dinov2-large", ("attention16", "attention22"), (154, 280)),
        ("default", "megaloc", ("attention8", "attention11"), (154, 280)),
        ("accurate", "alexnet", ("conv3", "conv4", "conv5"), (196, 350)),
        ("lsh-conv3", "dinov2-small", ("block8",), (224, 224)),
        ("mroi-lsh", "dinov2-small", ("block8", "block10", "final"), (364, 644)),
        ("mroi-lsh-alexnet", "dinov2-large", ("block16", "block20", "final"), (364, 644)),
        ("mroi-lsh", "places205", ("conv3", "conv4", "conv5"), (360, 640)),
        ("crops", "dinov2-small", ("class_token",), (224, 224)),
        ("megaloc", "dinov2-base", ("class_token",), (322, 322)),
    ],
)
def test_a_presets_layers_and_sizes_follow_the_network(recipe, network, layers, size):
    preset, moved = mroi.get_recipe(recipe), mroi.get_recipe(recipe, network=network)
    assert (moved.network, moved.layers, moved.input_sizes[0]) == (network, layers, size)
    assert moved.other_sizes == preset.other_sizes
    assert mroi.get_recipe(moved, network=preset.network) == preset
    assert shipped_chance(moved) is None


def test_chosen_layers_and_sizes_stay():
    chosen = {"layers": ("block8",), "image_size": (56, 98)}
    for recipe in (
        mroi.get_recipe(network="dinov2-large", **chosen),
        mroi.get_recipe(mroi.get_recipe(**chosen), network="dinov2-large"),
    ):
        assert (recipe.layers, recipe.image_size) == tuple(chosen.values())
    with pytest.raises(mroi.MroiError, match="227x227 does not suit dinov2-small"):
        mroi.get_recipe("lsh-conv3", network="dinov2-small", image_size=(227, 227))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"network": "dinov2-giant"}, "network must be one of dinov2-small, dinov2-base"),
        ({"network": ""}, "network must be one of"),
        ({"network": "patches"}, "no layer attention8"),
        ({"recipe": "seqslam", "network": "dinov2-small"}, "DINOv2-small has no layer patches"),
        ({"recipe": mroi.get_recipe(layers=("conv3",)), "network": "dinov2-small"}, "layer conv3"),
    ],
)
def test_what_does_not_suit_is_refused_before_anything_is_written(
    street, tmp_path, options, message
):
    with pytest.raises(mroi.MroiError, match=message):
        mroi.build_map(tmp_path / "map", street / "day", **options)
    assert not list(tmp_path.iterdir())


def test_weights_of_another_size_name_their_network(base, weights_folder):
    with pytest.raises(mroi.MroiError, match=r"not DINOv2-small; pass --network dinov2-base"):
        mroi.load_extractor(weights=base)
    with pytest.raises(mroi.MroiError, match=r"not DINOv2-large; pass --network dinov2-small"):
        mroi.load_extractor(network="dinov2-large", weights=weights_folder)


@pytest.mark.parametrize(
    ("features", "dtype"), [("avx512_vnni", jnp.float32), ("avx512_vnni avx512_bf16", jnp.bfloat16)]
)
def test_nothing_fitted_for_small_reaches_another_network(base, monkeypatch, features, dtype):
    monkeypatch.setattr(precision, "_cpu_has", features.__contains__)
    assert precision.network_dtype("auto") == np.int8
    extractor = mroi.load_extractor(network="dinov2-base", weights=base, layers=["final"], **SMALL)
    block = extractor.network.params["block1"]
    assert {block[name]["kernel"].dtype for name in ("qkv", "mix", "fc1", "fc2")} == {
        np.dtype(dtype)
    }
    assert "position_bias" not in extractor.parameters
    assert not extractor.parameters["head_bias"].any()
    assert [name for name, x in NETWORKS.items() if x.heads or x.position_bias] == ["dinov2-small"]


@pytest.mark.slow
def test_a_saved_extractor_keeps_its_network(base, tmp_path):
    extractor = mroi.load_extractor(network="dinov2-base", weights=base, layers=["final"], **SMALL)
    mroi.save_extractor(extractor, tmp_path / "saved")
    for network in (None, "dinov2-base"):
        loaded = mroi.load_extractor(weights=tmp_path / "saved", network=network)
        assert loaded.recipe == extractor.recipe
        assert loaded.network.digest == extractor.network.digest
    with pytest.raises(mroi.MroiError, match="its own network, dinov2-base; leave out --network"):
        mroi.load_extractor(weights=tmp_path / "saved", network="dinov2-small")


@pytest.mark.slow
@pytest.mark.parametrize("recipe", ["mroi-lsh", "fast-rcnn", "crops", "holistic", "megaloc"])
def test_each_method_takes_dinov2(recipe):
    settings = {"regions": "grid"} if mroi.get_recipe(recipe).method.takes_boxes else {}
    extractor = mroi.load_extractor(recipe, network="dinov2-small", **settings)
    image = jax.ShapeDtypeStruct((1, 90, 160, 3), np.uint8)
    features = jax.eval_shape(mroi.Extractor.__call__, extractor, image)
    assert features.descriptors.shape[:2] == (1, 100 if settings else 1)


@pytest.mark.slow
@pytest.mark.parametrize("recipe", ["default", "accurate"])
def test_cells_take_alexnet(recipe, alexnet, street, tmp_path):
    options = {"network": "alexnet", "weights": alexnet["weights"]}
    mroi.build_map(tmp_path / "map", street / "day", recipe, **options)
    with mroi.PlaceMap.open(tmp_path / "map") as places:
        assert places.localize(street / "day" / "4.jpg")[0].place == "day/4.jpg"
