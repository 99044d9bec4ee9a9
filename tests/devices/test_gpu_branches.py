"""Runs on the CPU the branches that are meant for a GPU, and compares their answers."""

import contextlib
import sys
import types
from pathlib import Path

import jax
import numpy as np
import pytest

import mroi_jax as mroi
from experiments.random_caffe import encode
from mroi_jax.kernels import transfers
from mroi_jax.networks import precision
from mroi_jax.search.table import Table
from tests.caffe_nets import small_net

PRETENDING = jax.make_user_context(False)  # `jit` traces again when it changes.
SMALL_BOXES = {"regions": "grid", "landmarks": 5, "image_size": (99, 163), "precision": "float32"}

# A recipe, its settings, and the modules whose branches it must reach.
CASES = [
    (
        "default",
        {"layers": ("block1",), "image_size": (56, 98), "precision": "int8", "shortlist": 4},
        {"copies", "hamming", "int8", "method"},
    ),
    (
        "mroi-lsh-alexnet",
        SMALL_BOXES | {"bits": 512, "shortlist": 4, "regions": "bing"},
        {"bing", "boxes", "convolution"},
    ),
    ("crops-alexnet", SMALL_BOXES | {"crop_side": 99, "floats": 64}, {"boxes", "convolution"}),
]


@contextlib.contextmanager
def as_on_a_gpu():
    """Yields the names of the modules that have chosen a branch so far."""
    choosers = set()

    def choose(*arguments, default, cuda=None, cpu=None):
        choosers.add(Path(sys._getframe(1).f_code.co_filename).stem)
        return (cuda or default)(*arguments)

    with pytest.MonkeyPatch.context() as patched, PRETENDING(True):
        patched.setattr(jax.lax, "platform_dependent", choose)
        patched.setattr(jax, "default_backend", lambda: "gpu")
        yield choosers


def test_the_cases_cover_every_module_that_has_such_a_branch():
    files = Path(mroi.__file__).parent.rglob("*.py")
    branching = {file.stem for file in files if b"platform_dependent" in file.read_bytes()}
    assert branching == set().union(*(modules for _, _, modules in CASES))


@pytest.mark.slow
@pytest.mark.parametrize(("recipe", "settings", "modules"), CASES, ids=[x[0] for x in CASES])
def test_they_answer_as_the_cpus_branches_do(recipe, settings, modules, street, models, tmp_path):
    weights = None
    if recipe != "default":
        (weights := tmp_path / "small.caffemodel").write_bytes(encode(small_net()))
    extractor = mroi.load_extractor(recipe, weights=weights, bing_model=models / "bing", **settings)

    def answers():
        with mroi.PlaceMap.temporary(extractor) as places:
            places.add(street / "day", last_frame=3)
            scores = {x.place: x.score for x in places.localize(street / "night" / "2.jpg", 4)}
            return scores, Table(places._store, places._index.job)._layout_for(4, np.inf)

    expected, _ = answers()
    with as_on_a_gpu() as choosers:
        found, layout = answers()
    assert choosers >= modules
    assert layout.has_landmarks
    assert max(expected.values()) > 0.1
    assert found == pytest.approx(expected, abs=0.01)


def test_frames_that_travel_in_pieces_get_the_same_answers(monkeypatch):
    network = mroi.Network(lambda images: images[:, ::4, ::4])
    extractor = mroi.load_extractor("lsh-conv3", network=network, image_size=(16, 16), bits=64)
    frames = np.random.default_rng(0).integers(256, size=(11, 16, 16, 3), dtype=np.uint8)
    places = mroi.DeviceMap.from_features(extractor.recipe, extractor(frames))
    monkeypatch.setattr(transfers, "_FEWEST_BYTES_TO_SPLIT", 0)
    expected = mroi.localize_from_host(extractor, places, frames[::-1], top_k=2)
    with as_on_a_gpu():
        assert isinstance(transfers.uploaded(frames, None), jax.Array)
        found = mroi.localize_from_host(extractor, places, frames[::-1], top_k=2)
    assert found.place_ids[:, 0].tolist() == list(range(11))[::-1]
    for ours, theirs in zip(found, expected, strict=True):
        assert type(ours) is type(theirs) is np.ndarray
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


@pytest.mark.parametrize(("capability", "name"), [("7.5", "float32"), ("12.0", "bfloat16")])
def test_auto_takes_bfloat16_from_ampere_on(monkeypatch, capability, name):
    card = types.SimpleNamespace(platform="gpu", compute_capability=capability)
    monkeypatch.setattr(jax, "devices", lambda: [card])
    with as_on_a_gpu():
        assert precision.network_dtype("auto").name == name
