"""A user's own network or method, weights that were changed in memory, and saved extractors."""

import dataclasses
import shutil

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen as nn

import mroi_jax as mroi
from experiments.random_caffe import encode
from mroi_jax.cli import main
from mroi_jax.frames.images import read_picture
from mroi_jax.methods.method import METHODS
from tests.caffe_nets import small_net

SIZE = (64, 96)


class Tiny(nn.Module):
    @nn.compact
    def __call__(self, images):
        cells = nn.Conv(24, (8, 8), strides=8)(images / 128 - 1)
        cells = nn.relu(nn.BatchNorm(use_running_average=True)(cells))
        return {"cells": cells, "mean": cells.mean(axis=(1, 2))}


def patches(params, images):
    return jnp.tanh(
        jax.lax.reduce_window(images, 0.0, jax.lax.add, *[(1, 8, 8, 1)] * 2, "VALID") @ params / 9e3
    )


@pytest.fixture(scope="module")
def tiny():
    return mroi.Network(Tiny(), Tiny().init(jax.random.key(0), np.zeros((1, *SIZE, 3))))


@pytest.fixture(scope="module")
def frames(street):
    return np.stack([read_picture(street / "day" / f"{n}.jpg", SIZE).pixels_rgb for n in (0, 7)])


@pytest.fixture(scope="module")
def boxed(tmp_path_factory):
    path = tmp_path_factory.mktemp("small") / "small.caffemodel"
    path.write_bytes(encode(small_net()))
    settings = {"regions": "grid", "landmarks": 5, "image_size": SIZE, "precision": "float32"}
    return mroi.load_extractor("mroi-lsh-alexnet", weights=path, **settings)


def tuned(extractor, step=1e-6):
    """By far less than a step of bfloat16, as one step of training changes most weights."""
    params = jax.tree.map(lambda x: (x * (1 + step)).astype(x.dtype), extractor.network.params)
    return extractor.replace(network=extractor.network.replace(params=params))


def best(places, street):
    (match,) = places.localize(street / "day" / "7.jpg")
    return match.place, round(match.score, 1)


@pytest.mark.parametrize(
    ("recipe", "settings"),
    [
        ("default", {"layers": ["cells"]}),
        ("mroi-alexnet", {"layers": ["cells"], "regions": "grid", "landmarks": 5, "floats": 64}),
        ("crops-alexnet", {"layers": ["mean"], "regions": "grid", "landmarks": 5, "crop_side": 32}),
        ("lsh-conv3", {}),
        ("seqslam", {"layers": ["cells"]}),
    ],
)
def test_a_flax_module_runs_under_every_method(recipe, settings, tiny, street, tmp_path):
    extractor = mroi.load_extractor(recipe, network=tiny, image_size=SIZE, **settings)
    mroi.build_map(tmp_path / "map", street / "day", extractor=extractor)
    with mroi.PlaceMap.open(tmp_path / "map", extractor) as places:
        assert best(places, street) == ("day/7.jpg", 1)
    with pytest.raises(mroi.MroiError, match="pass its extractor"):
        mroi.PlaceMap.open(tmp_path / "map")


def test_a_function_follows_each_frames_shape_and_a_change_in_its_code_is_refused(frames, tmp_path):
    weights = np.random.default_rng(0).normal(size=(3, 16)).astype(np.float32)
    sizes = {"image_size": SIZE, "other_sizes": [SIZE[::-1]]}
    extractor = mroi.load_extractor(network=mroi.Network(patches, weights), **sizes)
    assert (extractor.recipe.layers, extractor.recipe.grids) == (("output",), ((8, 12), (12, 8)))
    mroi.PlaceMap.create(tmp_path / "map", extractor).close()
    mirrored = mroi.Network(lambda params, x: patches(params, x[:, :, ::-1]), weights)
    with pytest.raises(mroi.MroiError, match="what the network computes"):
        mroi.PlaceMap.open(tmp_path / "map", mroi.load_extractor(network=mirrored, **sizes))


@pytest.mark.parametrize(
    ("network", "settings", "message"),
    [
        (Tiny(), {}, r"Network\(module, params\)"),
        (mroi.Network(lambda x: x.mean(axis=(1, 2))), {}, "output is not a map"),
        (
            mroi.Network(lambda x: x[:, ::8, ::8]),
            {"layers": ["x"]},
            "no layer x; choose from output",
        ),
        (mroi.Network(lambda x: x), {}, "64x96 cells"),
        (mroi.Network(lambda x: {"a": x[:, ::8, ::8], "b": x[:, ::4, ::4]}), {}, "differ in rows"),
        (mroi.Network(lambda x: (x, x)), {}, "an array or a dict"),
        (mroi.Network(lambda x: x.reshape(1, 7, 7, 3)), {}, "fails on images of 64x96"),
        (mroi.Network(lambda x: x), {"weights": "alexnet"}, "its own weights"),
    ],
)
def test_a_network_that_cannot_serve_is_told_why(network, settings, message):
    with pytest.raises(mroi.MroiError, match=message):
        mroi.load_extractor(network=network, image_size=SIZE, **settings)


def test_a_map_of_tuned_weights_opens_with_those_alone(boxed, street, tmp_path):
    ours, path = tuned(boxed), tmp_path / "map"
    mroi.build_map(path, street / "day", extractor=ours)
    mroi.save_extractor(ours, tmp_path / "saved")
    for options, message in (
        ({}, "changed or made in memory"),
        ({"weights": boxed.network.location}, "differ from those that built"),
        ({"extractor": boxed}, "differ in weights"),
        ({"extractor": tuned(ours)}, "differ in weights"),
    ):
        with pytest.raises(mroi.MroiError, match=message):
            mroi.PlaceMap.open(path, **options)
    for options in ({"extractor": ours}, {"weights": tmp_path / "saved"}):
        with mroi.PlaceMap.open(path, **options) as places:
            assert best(places, street) == ("day/7.jpg", 1)
    mroi.PlaceMap.create(tmp_path / "plain", boxed).close()
    with pytest.raises(mroi.MroiError, match="differ in weights"):
        mroi.merge_maps(tmp_path / "both", [path, tmp_path / "plain"])


def test_weights_that_were_changed_in_place_are_noticed(extractor, day_map):
    own = jax.tree.map(lambda array: array, extractor)
    with mroi.PlaceMap.open(day_map, own) as places:
        own.network.params["class_token"] += 1
        assert places.extractor.network.digest == extractor.network.digest != own.network.digest
    with pytest.raises(mroi.MroiError, match="differ in weights"):
        mroi.PlaceMap.open(day_map, own)


def test_a_tuned_projection_is_saved_and_needed(boxed, frames, tmp_path):
    ours = boxed.replace(parameters=jax.tree.map(jnp.negative, boxed.parameters))
    mroi.PlaceMap.create(tmp_path / "map", ours).close()
    with pytest.raises(mroi.MroiError, match="differs in projection"):
        mroi.PlaceMap.open(tmp_path / "map")
    mroi.save_extractor(ours, tmp_path / "saved")
    with mroi.PlaceMap.open(tmp_path / "map", weights=tmp_path / "saved", precision="float32") as x:
        np.testing.assert_array_equal(x.extractor(frames).descriptors, ours(frames).descriptors)


def test_a_saved_network_serves_other_settings_and_recipes(boxed, tmp_path):
    mroi.save_extractor(ours := tuned(boxed), tmp_path / "saved")
    more = mroi.load_extractor(weights=tmp_path / "saved", landmarks=9, image_size=(120, 200))
    whole = mroi.load_extractor("lsh-conv3", weights=tmp_path / "saved")
    assert (more.recipe.name, more.recipe.landmarks) == ("mroi-lsh-alexnet", 9)
    assert more.network.digest == whole.network.digest == ours.network.digest
    with pytest.raises(mroi.MroiError, match="no layer pool5"):
        mroi.load_extractor("crops-alexnet", weights=tmp_path / "saved")


@pytest.mark.parametrize("recipe", ["default", "seqslam"])
def test_an_untuned_extractor_saves_whole_and_counts_as_its_source(recipe, tmp_path):
    original = mroi.load_extractor(recipe)
    mroi.save_extractor(original, tmp_path / "saved")
    loaded = mroi.load_extractor(weights=tmp_path / "saved")
    assert (loaded.recipe, loaded.network.module) == (original.recipe, original.network.module)
    for ours, theirs in zip(*map(jax.tree.leaves, (original, loaded)), strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)
    mroi.PlaceMap.create(tmp_path / "map", loaded).close()
    mroi.PlaceMap.open(tmp_path / "map", original).close()
    with pytest.raises(mroi.MroiError, match="--overwrite"):
        mroi.save_extractor(original, tmp_path / "saved")


def test_the_commands_run_a_saved_network_without_its_code(tiny, street, tmp_path, capsys):
    def run(*words):
        return main.run(main.parse(["mroi", *map(str, words)]))

    own = mroi.load_extractor(network=tiny, image_size=SIZE, layers=["cells"])
    mroi.save_extractor(own, saved := tmp_path / "saved")
    assert run("build", tmp_path / "map", street / "day", "--weights", saved) == 0
    assert run("query", tmp_path / "map", street / "day" / "7.jpg") == 0
    output = capsys.readouterr().out
    assert "\n7.jpg,1,day/7.jpg,1.0" in output
    mroi.PlaceMap.open(tmp_path / "map", own).close()

    settings = shutil.copytree(saved, tmp_path / "edited") / "extractor.json"
    settings.write_text(settings.read_text().replace('"seed": 0', '"seed": 1'))
    with pytest.raises(mroi.MroiError, match="damaged"):
        mroi.load_extractor(weights=settings.parent)


@pytest.mark.parametrize(
    "call_out",
    [
        lambda x: jax.pure_callback(np.negative, jax.ShapeDtypeStruct(x.shape, x.dtype), x),
        lambda x: jnp.linalg.qr(x)[0],
    ],
    ids=["Python", "LAPACK"],
)
def test_a_network_that_calls_out_is_not_saved(call_out, tmp_path):
    extractor = mroi.load_extractor("holistic", network=mroi.Network(call_out), image_size=(16, 16))
    with pytest.raises(mroi.MroiError, match="plain array arithmetic"):
        mroi.save_extractor(extractor, tmp_path / "saved")
    assert not (tmp_path / "saved").exists()


def test_a_method_of_ones_own_gets_maps_sequences_and_reports(street, tmp_path, monkeypatch):
    monkeypatch.setitem(METHODS, "rows", None)  # So that it is gone after the test.

    @dataclasses.dataclass(frozen=True, kw_only=True)
    class Rows(mroi.Method):
        name = "rows"
        step: int = 1

        def describe(self, parameters, batch):
            (layer,) = batch.layers()
            return mroi.Features(descriptors=mroi.l2_normalize(layer[:, :: self.step, :, 0]))

        def stored_fields(self):
            rows = 32 // self.step
            return {"descriptors": (np.float16, (rows, 64)), "mask": (bool, (rows,))}

        def compare(self, query, places):
            return (query.descriptors[None] * places.descriptors).sum(axis=-1).mean(axis=-1)

    mroi.build_map(
        path := tmp_path / "map", street / "day", mroi.get_recipe("seqslam", method=Rows(step=2))
    )
    with mroi.PlaceMap.open(path) as places, mroi.reporting(places, tmp_path / "r.html") as report:
        assert report.evaluate(street / "day", tolerance=0, sequence=True).recall_percent[1] == 100
    del METHODS["rows"]
    with pytest.raises(mroi.MroiError, match=r"cannot open .*import the module"):
        mroi.PlaceMap.open(path)


def test_a_recipe_a_network_and_an_extractor_are_not_taken_for_each_other(tiny, street, tmp_path):
    path, extractor = tmp_path / "map", mroi.load_extractor("seqslam")
    for mistake, cure in (
        (lambda: mroi.build_map(path, street, extractor), "extractor="),
        (lambda: mroi.load_extractor(tiny), "network="),
        (lambda: mroi.build_map(path, street, extractor=tiny), "from load_extractor"),
        (lambda: mroi.PlaceMap.create(path, "seqslam"), "from load_extractor"),
        (lambda: mroi.save_extractor(path, extractor), "from load_extractor"),
    ):
        with pytest.raises(mroi.MroiError, match=cure):
            mistake()
    assert not path.exists()
