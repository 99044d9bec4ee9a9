"""The benchmark's peers give our answers. They run eagerly here, which is quick."""

import subprocess
import sys

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file

import mroi_jax as mroi
from experiments.common import read_frames
from experiments.peers import anyloc, dinov2, first_answer, hamming
from experiments.peers.boxes import TorchBoxes, TorchHashedBoxes, sample_crops
from experiments.peers.cells import TorchCells
from experiments.peers.export import export_cells, export_places, projection_matrix
from experiments.peers.style import Style
from experiments.peers.whole import Dense, Structured, TorchWhole
from mroi_jax.kernels.crops import crop_and_resize
from mroi_jax.search.shortlist import shortlist_by_code
from tests import twins

PHOTOS = ["day_right/Image010.jpg", "day_right/Image090.jpg", "day_right/Image091.jpg"]


@pytest.fixture(autouse=True)
def _no_gradients():
    with torch.inference_mode():
        yield


def search_in(codes):
    return hamming.search_by_index(hamming.flat_index(np.asarray(codes)))


def assert_same_answers(answers, ranking):
    np.testing.assert_array_equal(answers[:, :1], ranking.place_ids)
    np.testing.assert_allclose(answers[:, 1:], ranking.scores, atol=0.03)


def assert_same_codes(bits, features, method):
    """Each part by itself, so that a short one cannot hide behind a long one."""
    differs = bits.numpy() != twins.unpack(features.global_code)
    for part in np.split(differs, 32 * np.cumsum(method.code_parts)[:-1], axis=1):
        assert part.mean() < 0.04


@pytest.mark.parametrize("name", ["default", "accurate"])
def test_cells(name, street):
    extractor = mroi.load_extractor(name, shortlist=4, precision="float32")
    frames = read_frames([street / "day" / f"{i}.jpg" for i in range(0, 12, 3)], (360, 640))
    queries = read_frames([street / "night" / f"{i}.jpg" for i in (0, 3, 6, 9)], (360, 640))
    features, peer = extractor(frames), TorchCells(export_cells(extractor), Style())
    _, weights, bits = peer.describe(peer.network(torch.from_numpy(frames)))
    assert_same_codes(bits, features, extractor.recipe.method)
    assert abs(weights.numpy() - features.weights).mean() < 0.5

    places = mroi.DeviceMap.from_features(extractor.recipe, features)
    codes = features.global_code
    answers = peer.answer(queries, search_in(codes), export_places(codes, places.landmarks))
    assert_same_answers(answers, mroi.rank_places(extractor.recipe, places, extractor(queries)))


def test_the_parts_of_a_code_take_turns():
    method = mroi.get_recipe().method
    codes = twins.random_codes(np.random.default_rng(0), 500, method.global_words)
    queries, codes = codes[:3], codes[3:]
    expected = shortlist_by_code(method, mroi.HammingIndex(codes), queries, method.shortlist)
    bits, words = torch.tensor(twins.unpack(queries) > 0), hamming.as_words(codes, "cpu")
    shortlister = hamming.Shortlister(method.code_parts, method.shortlist, Style())
    distances, ids = shortlister(bits, search_in(codes), words)
    np.testing.assert_array_equal(ids, expected.place_ids)
    np.testing.assert_array_equal(-distances, expected.closeness)


@pytest.mark.parametrize("family", ["mroi", "mroi-lsh", "crops"])
def test_boxes(family, alexnet, gardens):
    settings = {"bits": 256, "shortlist": 2} if family == "mroi-lsh" else {"floats": 256}
    settings["precision"] = "bfloat16"
    extractor = mroi.load_extractor(
        f"{family}-alexnet", weights=alexnet["weights"], regions="grid", landmarks=14, **settings
    )
    frames = read_frames([gardens / name for name in PHOTOS], (360, 640))
    features = extractor(frames)
    places = mroi.DeviceMap.from_features(extractor.recipe, features[:2])
    if family == "mroi-lsh":
        peer = TorchHashedBoxes(extractor, places, Style(), search_in(features.global_code[:2]))
        bits = peer.global_bits(peer.network(torch.from_numpy(frames)))
        assert_same_codes(bits, features, extractor.recipe.method)
    else:
        peer = TorchBoxes(extractor, places, Style())
    boxes = np.asarray(features.boxes_xyxy)
    if family != "mroi-lsh":
        described = peer.describe(torch.from_numpy(frames), torch.tensor(boxes))
        cosines = (described.float().numpy() * features.descriptors).sum(-1)
        assert cosines.min() > 0.99
    ranking = mroi.rank_places(extractor.recipe, places, features[1:])
    assert_same_answers(peer.answer(frames[1:], boxes[1:]), ranking)


def test_the_crops_for_a_gpu():
    frame = np.random.default_rng(0).integers(256, size=(40, 60, 3), dtype=np.uint8)
    boxes = np.array([[0, 0, 59, 39], [7, 20, 12, 38]], np.float32)
    expected = [crop_and_resize(frame.astype(np.float32), box, 16) for box in boxes]
    np.testing.assert_allclose(
        sample_crops(torch.tensor(frame), torch.tensor(boxes), 16), expected, atol=0.01
    )


@pytest.mark.parametrize("hyperplanes", ["structured", "dense"])
def test_hashed_layers(hyperplanes, alexnet, gardens):
    extractor = mroi.load_extractor(
        "lsh-conv3",
        weights=alexnet["weights"],
        bits=256,
        hyperplanes=hyperplanes,
        precision="bfloat16",
    )
    frames = read_frames([gardens / name for name in PHOTOS], (227, 227))
    features = extractor(frames)
    if hyperplanes == "dense":
        projection = Dense(torch.tensor(projection_matrix(extractor)).T, Style())
    else:
        projection = Structured(extractor.parameters["projection"], Style())
    peer = TorchWhole(extractor, projection, Style())
    places = mroi.DeviceMap.from_features(extractor.recipe, features[:2])
    ranking = mroi.rank_places(extractor.recipe, places, features)
    assert_same_answers(peer.answer(frames, search_in(features.global_code[:2])), ranking)


def test_every_search_is_exact():
    codes = np.random.default_rng(0).integers(2**32, size=(300, 16), dtype=np.uint32)
    queries = codes[[5, 290]] ^ np.uint32(7)
    expected, _ = mroi.HammingIndex(codes).search(queries, 10)
    bits = hamming.signs(hamming.as_words(queries, "cpu"), torch.float32) > 0
    for_a_gpu = [
        make(codes, Style()) for make in (hamming.search_by_signs, hamming.search_by_count)
    ]
    for search in [
        *hamming.searches(codes, "cpu").values(),
        hamming.quickest_search(codes, "cpu"),
        *for_a_gpu,
    ]:
        distances, ids = search(bits, 10)
        np.testing.assert_array_equal(distances, expected)
        assert ids[:, 0].tolist() == [5, 290]


def test_the_value_facet_is_that_of_transformers(weights_folder, gardens):
    frames = read_frames(gardens / PHOTOS[0], (56, 98))
    model, seen = transformers.AutoModel.from_pretrained("facebook/dinov2-small"), []
    (values,) = (
        module
        for name, module in model.named_modules()
        if "layer.3." in name and name.endswith(("value", "v_proj"))
    )
    values.register_forward_hook(lambda module, inputs, output: seen.append(output))
    pixels = (frames / 255 - dinov2.MEAN_RGB) / dinov2.STD_RGB
    model(torch.tensor(pixels, dtype=torch.float32).permute(0, 3, 1, 2))
    tensors = dinov2.prepare(load_file(weights_folder / "model.safetensors"), (4, 7), 4)
    found = anyloc.AnyLoc(tensors, 3, Style(torch.float32)).cells(frames)
    np.testing.assert_allclose(found, seen[0][:, 1:], atol=1e-3)


def test_vlad_sums_the_residuals_of_each_cluster():
    cells = torch.randn(2, 200, 8, generator=torch.Generator().manual_seed(0))
    centres = anyloc.fit_vocabulary(cells)
    sums = torch.zeros_like(centres)
    for cell in cells[0] / cells[0].norm(dim=1, keepdim=True):
        nearest = torch.cosine_similarity(cell[None], centres).argmax()
        sums[nearest] += cell - centres[nearest]
    sums = (sums / sums.norm(dim=1, keepdim=True)).nan_to_num().ravel()
    np.testing.assert_allclose(anyloc.vlad(cells, centres)[0], sums / sums.norm(), atol=1e-5)


def test_the_first_answer_needs_no_jax(street, tmp_path):
    extractor = mroi.load_extractor(shortlist=4, precision="float32")
    features = extractor(
        read_frames([street / "day" / f"{i}.jpg" for i in range(0, 12, 3)], (360, 640))
    )
    places = export_places(features.global_code, features)
    first_answer.save(tmp_path, export_cells(extractor), places)
    command = [sys.executable, "-X", "importtime", "-m", first_answer.__name__]
    result = subprocess.run(
        [*command, tmp_path, street / "night" / "6.jpg"], capture_output=True, text=True
    )
    assert result.stdout.startswith("place,score\n2,"), result.stderr[-1000:]
    assert "faiss" in result.stderr
    assert " jax" not in result.stderr
