import cv2
import jax
import numpy as np
import pytest
from PIL import Image

import mroi_jax as mroi
from mroi_jax.extraction.batching import joined
from mroi_jax.frames.images import read_picture, resize_array
from mroi_jax.methods.method import Batch
from mroi_jax.pretrained.position_bias import load_position_bias
from tests import twins


@pytest.fixture(scope="module")
def frames(street):
    paths = [street / "day" / "0.jpg", street / "night" / "5.jpg"]
    return np.stack([read_picture(path, (360, 640)).pixels_rgb for path in paths])


@pytest.fixture(scope="module")
def small(frames):
    return np.stack([resize_array(frame, (154, 280)) for frame in frames])


@pytest.fixture(scope="module")
def exact():
    return mroi.load_extractor(precision="float32")


def test_raw_frames_become_codes_inside_a_callers_jit(extractor, frames):
    features = jax.jit(lambda extractor, images: extractor(images))(extractor, frames)
    assert features.global_code.shape == (2, extractor.recipe.method.global_words)
    assert features.landmark_codes.shape == (2, 220, extractor.recipe.bits // 32)
    assert features.mask.shape == features.weights.shape == (2, 220)
    assert features.mask.all()
    np.testing.assert_array_equal(twins.unpack(features.landmark_codes), features.descriptors >= 0)
    corners = np.asarray(features.boxes_xyxy)[1, [0, 1, -1]]
    assert corners.round().tolist() == [[0, 0, 31, 32], [32, 0, 63, 32], [608, 327, 639, 359]]


def unit_cells(extractor, frames):
    layers = jax.jit(lambda network, x: network(x))(extractor.network, frames.astype(np.float32))
    maps = [np.asarray(layers[name], np.float64) for name in extractor.recipe.layers]
    return [twins.fuse_layers([x - x.mean(axis=-1, keepdims=True)]) for x in maps]


def assert_cells_and_grid_code(extractor, fused, descriptors, grid_code):
    centred = fused - fused.mean(axis=(1, 2), keepdims=True) - load_position_bias(("attention8",))
    units = twins.fuse_layers(
        [centred.reshape(2, 220, -1) @ np.vstack(extractor.parameters["projection"])]
    )
    whitened = twins.fuse_layers([np.stack(list(map(twins.whiten, units)))])
    fine = whitened.reshape(2, 11, 20, -1)
    tiles = [
        np.stack([twins.resize_area(x, grid).reshape(-1, x.shape[-1]) for x in fine])
        for grid in ((5, 3), (5, 1))
    ]
    coarse = np.hstack([x - x.mean(axis=1, keepdims=True) for x in tiles]).reshape(2, -1)
    assert (descriptors * whitened).sum(axis=-1).min() > 0.998
    assert (twins.unpack(grid_code) != (coarse >= 0)).mean() < 0.02


@pytest.mark.slow
def test_plain_cells_equal_the_recipe_written_in_numpy(small):
    plain = mroi.load_extractor("dinov2-cells", precision="float32")
    (fused,), features = unit_cells(plain, small), plain(small)
    assert_cells_and_grid_code(plain, fused, features.descriptors, features.global_code)


def test_the_pipeline_and_score_equal_the_recipe_written_in_numpy(exact, small):
    (fused, guide), features = unit_cells(exact, small), jax.device_get(exact(small))
    moment_code, grid_code = np.split(features.global_code, [144], axis=1)
    assert_cells_and_grid_code(exact, fused, features.descriptors, grid_code)

    heads, bias = (np.asarray(exact.parameters[name]) for name in ("heads", "head_bias"))
    outputs = (guide @ heads - cv2.resize(bias, (20, 11))).reshape(2, 220, 98)
    in_moments, in_matching = np.moveaxis(1 / (1 + np.exp(-8 * outputs[..., 96:])), -1, 0)
    levels = np.maximum(31 * in_matching**0.3, 1)
    assert np.ptp(levels) > 5
    assert abs(features.weights - levels).max() < 0.51
    values = twins.fuse_layers([outputs[..., :96]]) * 2 * in_moments[..., None]
    moments = np.stack(list(map(twins.second_moments, values)))
    bits, spare = np.split(twins.unpack(moment_code), [moments.shape[1]], axis=1)
    assert (bits != (moments >= 0)).mean() < 0.002
    assert not spare.any()

    places = mroi.DeviceMap.from_features(exact.recipe, features)
    ranking = mroi.rank_places(exact.recipe, places, features, top_k=2)
    expected = [1, twins.weighted_score(features[0], features[1], (11, 20))]
    assert 0 < expected[1] < 0.9
    np.testing.assert_allclose(ranking.scores[0], expected, atol=1e-4)


@pytest.mark.parametrize("name", ["default", pytest.param("accurate", marks=pytest.mark.slow)])
def test_equal_images_score_1_at_every_frame_shape(name, extractor):
    """Random maps stand in for the network, which would take long to compile at each size."""
    extractor = extractor if name == "default" else mroi.load_extractor(name)
    recipe, random, each = extractor.recipe, np.random.default_rng(0), []

    @jax.jit
    def stored(parameters, maps):
        network = mroi.Network(lambda layers, _: layers, maps)
        batch = Batch(np.zeros((1, 1, 1, 3)), (1, 1), None, network, recipe.layers)
        features = recipe.method.describe(parameters, batch).replace(mask=np.ones((1, 1), bool))
        return recipe.method.stored_landmarks(features).replace(global_code=features.global_code)

    for grid in recipe.grids:
        maps = {x: random.standard_normal((1, *grid, 384), np.float32) for x in recipe.layers}
        each.append(stored(extractor.parameters, maps))
    features = joined(each)
    assert len(np.unique(features.grid, axis=0)) == len(recipe.sizes) > 4
    ranking = mroi.rank_places(recipe, mroi.DeviceMap.from_features(recipe, features), features)
    assert ranking.place_ids[:, 0].tolist() == list(range(len(each)))
    np.testing.assert_allclose(ranking.scores, 1, atol=1e-5)


@pytest.mark.parametrize(
    ("frame", "grid"),
    [
        ((90, 160), (11, 20)),
        ((90, 120), (13, 17)),
        ((120, 90), (14, 10)),
        ((90, 90), (14, 15)),
        ((90, 400), (7, 31)),
    ],
)
def test_the_grid_follows_the_frames_shape(extractor, frame, grid):
    features = jax.eval_shape(extractor, np.zeros((1, *frame, 3), np.uint8))
    assert features.landmark_codes.shape == (1, grid[0] * grid[1], extractor.recipe.bits // 32)


def test_codes_depend_on_neither_batch_nor_vmap_nor_channel_order(extractor, frames):
    expected = extractor(frames).landmark_codes
    for codes in (
        np.stack([extractor(frame).landmark_codes for frame in frames]),
        jax.vmap(extractor)(frames).landmark_codes,
        extractor(frames[..., ::-1], channel_order="bgr").landmark_codes,
    ):
        assert twins.differing_share(codes, expected) < 0.01
    assert twins.differing_share(extractor(frames[..., ::-1]).landmark_codes, expected) > 0.05


@pytest.mark.parametrize(("precision", "most"), [("bfloat16", 0.02), ("int8", 0.06)])
def test_codes_match_across_precisions(exact, frames, precision, most):
    rough = mroi.load_extractor(precision=precision)
    assert rough.network.digest == exact.network.digest
    assert rough.network.params["block1"]["fc1"]["kernel"].dtype.name == precision
    assert 0 < twins.differing_share(*(x(frames).landmark_codes for x in (rough, exact))) < most


@pytest.mark.parametrize("traverse", ["day_left", "night_right"])
def test_few_bits_differ_between_host_and_device_resizing(extractor, gardens, traverse):
    paths = sorted((gardens / traverse).iterdir())[::100]
    whole = np.stack([np.asarray(Image.open(path).convert("RGB")) for path in paths])
    reduced = np.stack([read_picture(path, (154, 280)).pixels_rgb for path in paths])
    on_device, on_host = extractor(whole), extractor(reduced)
    assert twins.differing_share(on_device.landmark_codes, on_host.landmark_codes) < 0.06
    assert twins.differing_share(on_device.global_code, on_host.global_code) < 0.06


@pytest.mark.parametrize("level", [0, 128, 255])
@pytest.mark.parametrize("noise", [0, 6])
def test_blank_frames_are_masked_and_finite(extractor, level, noise):
    frames = np.random.default_rng(0).normal(level, noise, (2, 360, 640, 3))
    features = extractor(frames.clip(0, 255).astype(np.uint8))
    assert not features.mask.any()
    assert np.isfinite(features.descriptors).all()


def test_vignetting_and_a_time_stamp_leave_a_frame_blank(extractor):
    frames = np.zeros((2, 360, 640, 3), np.uint8)
    y, x = np.mgrid[-1:1:360j, -1:1:640j]
    frames[0] = (128 - 25 * (x**2 + y**2))[..., None]
    cv2.putText(frames[1], "2027-01-02 10:15:00", (10, 345), 0, 0.7, (255, 255, 255), 2)
    assert not extractor(frames).mask.any()


def test_a_very_dark_frame_is_not_blank(extractor, frames):
    assert extractor(frames // 16).mask.all()


@pytest.mark.parametrize(
    "images",
    [
        np.zeros((1, 9, 9, 3)),
        np.zeros((1, 3, 9, 9), np.uint8),
        np.zeros((9, 9), np.uint8),
        Image.new("RGB", (9, 9)),
        [np.zeros((9, 9, 3), np.uint8)],
        "photo.jpg",
    ],
)
def test_wrong_arrays_are_told_what_is_expected(extractor, images):
    with pytest.raises(mroi.MroiError, match=r"uint8 of shape \(batch, height, width, 3\)"):
        extractor(images)


def test_other_settings_shape_the_codes_and_load_no_later_block(frames):
    short = mroi.load_extractor(layers=["block2"], bits=64, image_size=(56, 70))
    assert short(frames).landmark_codes.shape == (2, 20, 2)
    assert "block2" in short.network.params
    assert "block3" not in short.network.params


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"recipe": "best"}, "choose from default"),
        ({"bits": 100}, "multiple of 32"),
        ({"bits": 2048}, "at most 384 bits"),
        ({"image_size": (140, 220)}, "multiples of 14"),
        ({"image_size": (28, 224)}, "from 42"),
        ({"image_size": (1400, 1400)}, "at most"),
        ({"layers": ["conv3"]}, "no layer conv3"),
        ({"layers": "block9"}, "not the text"),
        ({"layers": []}, "one or more"),
        ({"precision": "half"}, "precision must be"),
    ],
)
def test_wrong_settings_are_named(settings, message):
    with pytest.raises(mroi.MroiError, match=message):
        mroi.load_extractor(**settings)
