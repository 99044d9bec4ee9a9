import cv2
import jax
import numpy as np
import pytest
from PIL import Image

import mroi_jax as mroi
from mroi_jax.frames.images import read_picture, resize_array
from mroi_jax.pretrained.position_bias import load_position_bias
from tests import twins


@pytest.fixture(scope="module")
def frames(street):
    paths = [street / "day" / "0.jpg", street / "night" / "5.jpg"]
    return np.stack([read_picture(path, (360, 640)).pixels_rgb for path in paths])


@pytest.fixture(scope="module")
def exact():
    return mroi.load_extractor(precision="float32")


def test_raw_frames_become_codes_inside_a_callers_jit(extractor, frames):
    features = jax.jit(lambda extractor, images: extractor(images))(extractor, frames)
    assert features.global_code.shape == (2, 160)
    assert features.landmark_codes.shape == (2, 220, 8)
    assert features.mask.shape == (2, 220)
    assert features.mask.all()
    np.testing.assert_array_equal(twins.unpack(features.landmark_codes), features.descriptors >= 0)
    corners = np.asarray(features.boxes_xyxy)[1, [0, 1, -1]]
    assert corners.round().tolist() == [[0, 0, 31, 32], [32, 0, 63, 32], [608, 327, 639, 359]]


def test_the_pipeline_equals_the_recipe_written_in_numpy(exact, frames):
    small = np.stack([resize_array(frame, (154, 280)) for frame in frames])
    layers = jax.jit(lambda network, x: network(x))(exact.network, small.astype(np.float32))
    cells = np.asarray(layers["attention8"], np.float64)
    fused = twins.fuse_layers([cells - cells.mean(axis=-1, keepdims=True)])
    centred = fused - fused.mean(axis=(1, 2), keepdims=True) - load_position_bias(("attention8",))
    units = twins.fuse_layers(
        [centred.reshape(2, 220, -1) @ np.vstack(exact.parameters["projection"])]
    )
    whitened = twins.fuse_layers([np.stack(list(map(twins.whiten, units)))])
    tiles = [
        np.stack(
            [twins.resize_area(x.reshape(11, 20, -1), grid).reshape(-1, 256) for x in whitened]
        )
        for grid in ((5, 3), (5, 1))
    ]
    coarse = np.hstack([x - x.mean(axis=1, keepdims=True) for x in tiles]).reshape(2, -1)

    features = exact(small)
    assert (features.descriptors * whitened).sum(axis=-1).min() > 0.998
    assert (twins.unpack(features.global_code) != (coarse >= 0)).mean() < 0.02


@pytest.mark.parametrize(
    ("frame", "grid"), [((90, 160), (11, 20)), ((90, 120), (13, 17)), ((120, 90), (14, 10))]
)
def test_the_grid_follows_the_frames_shape(extractor, frame, grid):
    features = jax.eval_shape(extractor, np.zeros((1, *frame, 3), np.uint8))
    assert features.landmark_codes.shape == (1, grid[0] * grid[1], 8)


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
    small = mroi.load_extractor(layers=["block2"], bits=64, image_size=(56, 70))
    assert small(frames).landmark_codes.shape == (2, 20, 2)
    assert "block2" in small.network.params
    assert "block3" not in small.network.params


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
