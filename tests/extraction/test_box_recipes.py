import cv2
import jax
import numpy as np
import pytest

import mroi_jax as mroi
from experiments.random_caffe import encode
from mroi_jax.frames.images import read_picture
from mroi_jax.kernels.boxes import grid_boxes
from mroi_jax.methods import boxes as box_method
from tests import twins
from tests.caffe_nets import run, small_net

SIZE = (120, 200)
BOXES = np.array([[0, 0, 199, 119], [8, 24, 120, 100], [150, 60, 199, 119]], np.float32)


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """Loads a recipe on a small random network."""
    path = tmp_path_factory.mktemp("small") / "small.caffemodel"
    path.write_bytes(encode(small_net()))
    defaults = {"weights": path, "regions": "grid", "image_size": SIZE, "precision": "float32"}
    return lambda name, **settings: mroi.load_extractor(name, **defaults | settings)


@pytest.fixture(scope="module")
def frame(street):
    return read_picture(street / "day" / "2.jpg", SIZE).pixels_rgb


def matrix_of(extractor):
    return np.vstack([block.T for block in extractor.parameters["projection"]])


def layers_of(extractor, image):
    model = mroi.load_caffe_model(extractor.network.location)
    inputs = (image[..., ::-1] - model.mean_bgr).transpose(2, 0, 1)[None]
    outputs = run(model, extractor.recipe.layers, inputs)
    return [outputs[name][0].transpose(1, 2, 0) for name in extractor.recipe.layers]


@pytest.mark.parametrize(
    "name",
    ["mroi-alexnet", pytest.param("fast-rcnn-vggm", marks=pytest.mark.slow), "mroi-lsh-vggm"],
)
def test_roi_recipes_equal_the_method_written_in_numpy(small, frame, name):
    extractor = small(name)
    pooled = [twins.roi_max_pool(x, BOXES, 1 / 16, 6) for x in layers_of(extractor, frame)]
    if "lsh" in name:
        pooled = [bins - bins.mean(axis=(1, 2), keepdims=True) for bins in pooled]
    layers = [twins.fuse_layers([x.reshape(3, -1)]) for x in pooled]
    matrix = matrix_of(extractor)
    projected = (
        twins.fold(layers, len(matrix), 0) if "lsh" in name else np.hstack(layers)
    ) @ matrix
    features = extractor(frame, boxes_xyxy=BOXES)
    if "lsh" in name:
        projected -= projected.mean(axis=0)
        assert (twins.unpack(features.landmark_codes) != (projected >= 0)).mean() < 0.002
    else:
        assert (features.landmark_codes, features.global_code) == (None, None)
    np.testing.assert_allclose(features.descriptors, twins.fuse_layers([projected]), atol=1e-4)
    np.testing.assert_array_equal(features.boxes_xyxy, BOXES)


@pytest.mark.parametrize(
    ("name", "side"),
    [("crops-alexnet", 227), pytest.param("crops-single-vggm", 224, marks=pytest.mark.slow)],
)
def test_crop_recipes_run_the_network_on_each_box(small, frame, name, side):
    extractor = small(name)
    boxes = np.concatenate([BOXES, BOXES[1:] // 2])  # One more than a CPU takes at once.
    crops = [frame[y1 : y2 + 1, x1 : x2 + 1] for x1, y1, x2, y2 in boxes.astype(int)]
    pool5 = [
        layers_of(extractor, cv2.resize(np.float32(crop), (side, side)))[0].ravel()
        for crop in crops
    ]
    expected = twins.fuse_layers([pool5 @ matrix_of(extractor)])
    np.testing.assert_allclose(extractor(frame, boxes_xyxy=boxes).descriptors, expected, atol=1e-4)


@pytest.mark.parametrize(
    "name", [pytest.param("mroi-alexnet", marks=pytest.mark.slow), "mroi-lsh-alexnet"]
)
def test_scoring_places_in_steps_changes_no_score(small, frame, name, monkeypatch):
    extractor = small(name)
    frames = np.stack([np.roll(frame, 9 * shift, axis=1) for shift in range(7)])
    method = extractor.recipe.method
    places = method.stored_landmarks(extractor(frames, boxes_xyxy=np.stack([BOXES] * 7)))

    def scores():
        return jax.jit(lambda x: method.score(x[2], x))(places)

    at_once = scores()
    monkeypatch.setitem(box_method._PAIRS_A_STEP, "cpu", 25)  # Three steps of three places.
    np.testing.assert_allclose(scores(), at_once, atol=1e-6)
    assert len(np.unique(at_once)) == 7


def test_padded_boxes_are_masked_and_change_nothing(small, frame):
    extractor = small("mroi-lsh-alexnet")
    padding = [[-1] * 4, [50, 50, 10, 90], [200, 0, 300, 50], [np.nan] * 4]
    padded = extractor(frame, boxes_xyxy=np.concatenate([BOXES, padding]))
    assert padded.mask.tolist() == [True] * 3 + [False] * 4
    np.testing.assert_allclose(
        padded.descriptors[:3], extractor(frame, boxes_xyxy=BOXES).descriptors, atol=1e-4
    )
    assert np.isfinite(padded.descriptors).all()
    assert extractor(frame, boxes_xyxy=BOXES[:1]).descriptors.any()


@pytest.mark.parametrize("count", [1, 7, 100, 1000])
def test_the_grid_has_as_many_different_boxes_as_asked_inside_the_image(count):
    boxes = grid_boxes(count, (360, 640))
    assert len(np.unique(boxes, axis=0)) == count
    assert boxes[0].tolist() == [0, 0, 639, 359]
    assert ((boxes >= 0) & (boxes <= boxes[0, [2, 3, 2, 3]])).all()


@pytest.mark.parametrize(
    "name", ["mroi-alexnet", pytest.param("mroi-lsh-alexnet", marks=pytest.mark.slow)]
)
def test_a_growing_map_answers_as_the_one_program_form_does(
    small, frame, tmp_path, name, monkeypatch
):
    monkeypatch.setattr(box_method, "_FEWEST_TO_ROUND", 40)  # From there on, floats are in int8.
    monkeypatch.setattr(box_method, "multiplies_int8", lambda: True)
    extractor = small(name, landmarks=14)
    frames = np.stack([np.roll(frame, (3 * n, 17 * n), (0, 1)) for n in range(70)])
    with mroi.PlaceMap.create(tmp_path / "map.mroi", extractor) as places:
        assert places.localize(frame) == []
        assert mroi.localize_frames(extractor, places.to_device(), frames[:1]).place_ids[0, 0] == -1
        for number, image in enumerate(frames):
            places.add_image(image, str(number))
            (match,) = places.localize(image)
            assert (match.place, match.score) == (str(number), pytest.approx(1, abs=0.01))
        places.add_image(frame * 0, "blank")
        assert {(m.score, m.accepted) for m in places.localize(frame * 0, 5)} == {(0, False)}
        few, matches = (places.localize(frame[:, ::-1], top_k) for top_k in (5, 100))
        ranking = mroi.localize_frames(
            extractor, places.to_device(), frame[None, :, ::-1], top_k=71
        )
    np.testing.assert_allclose(ranking.confidence[0], [m.confidence for m in matches], atol=1e-4)
    np.testing.assert_allclose(ranking.confidence[0, :5], [m.confidence for m in few], atol=1e-4)


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("mroi-alexnet", {"image_size": (20, 300)}, "too small for this network"),
        ("mroi-alexnet", {"layers": ["fc6"]}, "no layer fc6; choose from conv1"),
        ("mroi-alexnet", {"bits": 256}, "is not hashed"),
        ("mroi-alexnet", {"landmarks": 10**6}, "landmarks must be from 1"),
        ("mroi-alexnet", {"weights": "nowhere"}, "no weights at nowhere"),
        ("mroi-alexnet", {"regions": "cells"}, "describes boxes"),
    ],
)
def test_wrong_settings_are_named(small, name, settings, message):
    with pytest.raises(mroi.MroiError, match=message):
        small(name, **settings)


def test_wrong_boxes_are_named(small, extractor, frame):
    with pytest.raises(mroi.MroiError, match="takes no boxes"):
        extractor(frame, boxes_xyxy=BOXES)
    with pytest.raises(mroi.MroiError, match="boxes_xyxy must be"):
        small("mroi-alexnet")(frame[None], boxes_xyxy=BOXES)
    with pytest.raises(mroi.MroiError, match="pad ragged lists"):
        small("mroi-alexnet")(frame, boxes_xyxy=[[0, 0, 9, 9], [0, 0]])
    with pytest.raises(mroi.MroiError, match="limit of 1,600"):
        small("mroi-alexnet")(frame, boxes_xyxy=np.zeros((1601, 4)))


@pytest.fixture(scope="module")
def hashed(alexnet):
    return mroi.load_extractor("mroi-lsh-alexnet", **alexnet)


def test_a_doubled_image_with_doubled_boxes_gives_nearly_the_same_codes(hashed, gardens):
    image = read_picture(gardens / "day_left" / "Image040.jpg", (360, 640)).pixels_rgb
    features = hashed(image)
    doubled = hashed(
        cv2.resize(image, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC),
        boxes_xyxy=2 * features.boxes_xyxy,
    )
    assert twins.differing_share(features.landmark_codes, doubled.landmark_codes) < 0.05
    np.testing.assert_array_equal(doubled.boxes_xyxy, 2 * features.boxes_xyxy)


def test_the_whole_brief_is_one_program_that_lowers_for_cuda(hashed):
    frames = jax.ShapeDtypeStruct((2, 540, 960, 3), np.uint8)
    places = jax.eval_shape(
        lambda x: mroi.DeviceMap.from_features(hashed.recipe, hashed(x)), frames
    )
    lowered = mroi.localize_frames.trace(hashed, places, frames).lower(lowering_platforms=("cuda",))
    assert "callback" not in lowered.as_text()
