import jax
import numpy as np
import pytest

import mroi_jax as mroi
from experiments import common
from experiments.random_caffe import encode
from tests import twins
from tests.caffe_nets import small_net


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    net = small_net()
    net.dense("fc6", 200, cells=36)
    net.dense("fc7", 100)
    path = tmp_path_factory.mktemp("model") / "small.caffemodel"
    path.write_bytes(encode(net))
    return path


@pytest.fixture(scope="module")
def frames(street):
    return common.read_frames(street / "day", (227, 227))


@pytest.mark.parametrize("layer", ["pool1", "conv3", pytest.param("fc7", marks=pytest.mark.slow)])
def test_a_maps_score_is_the_cosine_of_the_whole_layer(weights, street, frames, layer, tmp_path):
    network = mroi.load_caffe_model(weights).network((layer,), np.dtype(np.float32))
    vectors = twins.fuse_layers([np.asarray(network(frames)[layer]).reshape(len(frames), -1)])
    recipe = mroi.get_recipe("holistic", layers=(layer,))
    mroi.build_map(tmp_path / "map", street / "day", recipe, weights=weights)
    with mroi.PlaceMap.open(tmp_path / "map") as places:
        scores = {x.place: x.score for x in places.localize(frames[3], top_k=12)}
    found = [scores[f"day/{number}.jpg"] for number in range(12)]
    np.testing.assert_allclose(found, vectors @ vectors[3], atol=5e-3)


@pytest.mark.parametrize(
    ("hyperplanes", "bits"),
    [("structured", 1000), pytest.param("dense", 256, marks=pytest.mark.slow)],
)
def test_a_hashed_score_is_the_cosine_that_the_bits_estimate(
    weights, frames, hyperplanes, bits, tmp_path
):
    options = {"weights": weights, "precision": "float32"}
    vectors = mroi.load_extractor("holistic", **options)(frames).descriptors[:, 0]
    hashed = mroi.load_extractor("holistic", bits=bits, hyperplanes=hyperplanes, **options)
    projection = hashed.parameters["projection"]
    matrix = (
        np.vstack(projection) if hyperplanes == "dense" else twins.structured_matrix(projection)
    )
    signs = np.asarray(vectors) @ matrix >= 0
    expected = np.sort(np.cos(np.pi * (signs != signs[3]).mean(axis=1)))[::-1]

    with mroi.PlaceMap.create(tmp_path / "map", hashed) as places:
        for number, frame in enumerate(frames):
            places.add_image(frame, f"walk/{number}")
    with mroi.PlaceMap.open(tmp_path / "map", precision="float32") as places:
        scores = [match.score for match in places.localize(frames[3], top_k=12)]
        ranking = mroi.localize_frames(hashed, places.to_device(), frames[3:4], top_k=12)
        assert not places.localize(np.zeros_like(frames[0]))[0].accepted
    np.testing.assert_allclose([scores, ranking.scores[0]], [expected] * 2, atol=0.02)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"layers": ("fc8",)}, "no layer fc8; choose from .*fc7"),
        ({"layers": ("fc6",), "image_size": (300, 300)}, "size that the network was trained at"),
        ({"bits": 8193}, "1 to 8192"),
        ({"landmarks": 5}, "no boxes"),
        ({"regions": "grid"}, "whole layers"),
    ],
)
def test_settings_that_cannot_work_are_named(weights, settings, cause):
    with pytest.raises(mroi.MroiError, match=cause):
        mroi.load_extractor("lsh-conv3", weights=weights, **settings)


def test_conv3_and_its_bits_reach_the_papers_f1(alexnet, gardens):
    frames = [common.read_frames(gardens / x, (227, 227)) for x in ("day_right", "night_right")]
    for name, least in (("holistic-conv3", 0.92), ("lsh-conv3", 0.85)):
        extractor = mroi.load_extractor(name, weights=alexnet["weights"])
        day, night = (common.describe(extractor, x) for x in frames)
        places = mroi.DeviceMap.from_features(extractor.recipe, day)
        ranking = jax.device_get(mroi.rank_places(extractor.recipe, places, night, top_k=2))
        best, second = ranking.scores.T
        right = abs(ranking.place_ids[:, 0] - np.arange(200)) <= 3
        curve = mroi.ratio_test(best_scores=best, second_scores=second, is_right=right)
        assert curve.best_f1 >= least
