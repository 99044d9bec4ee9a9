"""`localize_frames` as a pure program, and as what a `PlaceMap` runs when its map fits."""

import jax
import numpy as np
import pytest

import mroi_jax as mroi
from mroi_jax.cli import devices
from mroi_jax.frames.images import read_picture
from mroi_jax.search import table
from mroi_jax.search.chance import shipped_chance

SIZE = (131, 163)


@pytest.fixture(scope="module")
def frames(street):
    return np.stack([read_picture(street / "day" / f"{n}.jpg", SIZE).pixels_rgb for n in (0, 7)])


@pytest.fixture(scope="module")
def small():
    return mroi.load_extractor(layers=("block1",), image_size=(56, 98))


@pytest.mark.parametrize("recipe", ["default", "mroi-alexnet", "mroi-lsh-alexnet", "lsh-conv3"])
def test_it_never_visits_the_host_and_lowers_for_cuda(recipe, extractor, alexnet, frames):
    if recipe != "default":
        boxes = {"landmarks": 10} if "mroi" in recipe else {}
        extractor = mroi.load_extractor(recipe, **alexnet, image_size=SIZE, **boxes)
    places = mroi.DeviceMap.from_features(extractor.recipe, extractor(frames))
    swapped = jax.device_put(frames[::-1])
    with jax.transfer_guard("disallow"):
        ranking = mroi.localize_frames(extractor, places, swapped)
    assert ranking.place_ids.tolist() == [[1], [0]]

    leaves, tree = jax.tree.flatten((extractor, places, swapped))
    flat = jax.jit(lambda *x: tuple(mroi.localize_frames(*jax.tree.unflatten(tree, x))))
    program = jax.export.export(flat, platforms=["cuda"])(*leaves).mlir_module()
    assert "dot_general" in program
    assert "callback" not in program


def test_it_works_inside_a_callers_vmap_and_scan(small, frames):
    places = mroi.DeviceMap.from_features(small.recipe, small(frames))
    places = places.replace(chance=shipped_chance(mroi.get_recipe()))  # Two places show none.

    @jax.jit
    def follow_two_cameras(extractor, places, videos):
        def step(accepted, frame):
            ranking = mroi.localize_frames(extractor, places, frame[None])
            return accepted + ranking.accepted[0, 0], ranking.place_ids[0, 0]

        return jax.vmap(lambda video: jax.lax.scan(step, 0, video))(videos)

    videos = np.stack([frames[[0, 1, 1]], frames[[1, 0, 1]]])
    videos[1, 2] = 0
    accepted, place_ids = follow_two_cameras(small, places, videos)
    assert place_ids[:, :2].tolist() == [[0, 1], [1, 0]]
    assert accepted.tolist() == [3, 2]


@pytest.mark.slow
def test_a_map_on_the_device_answers_as_one_that_streams_while_it_grows(
    small, street, tmp_path, monkeypatch
):
    night = street / "night"
    with (
        mroi.PlaceMap.create(tmp_path / "map", small) as streaming,
        mroi.PlaceMap.open(tmp_path / "map", devices=jax.devices()[:1]) as held,
    ):

        def compare():
            found, expected = (x.localize(night / "3.jpg", 3) for x in (held, streaming))
            assert [(x.place, x.accepted) for x in found] == [
                (x.place, x.accepted) for x in expected
            ]
            assert [x.score for x in found] == pytest.approx([x.score for x in expected], abs=2e-3)
            return found

        assert compare() == []
        streaming.add(street / "day")
        assert len(compare()) == 3
        streaming.add(night)
        assert compare()[0].place == "night/3.jpg"
        with monkeypatch.context() as patched:
            patched.setattr(held._store, "landmarks", None)  # It must not read them again.
            compare()
            assert [x.place for _, (x,) in held.query(night)] == [
                f"night/{n}.jpg" for n in range(12)
            ]

    monkeypatch.setattr(table, "_BYTES_ON_A_CPU", 0)
    monkeypatch.setattr(table, "_read_landmarks", None)
    with mroi.PlaceMap.open(tmp_path / "map", devices=jax.devices()[:1]) as too_large:
        assert too_large.localize(night / "3.jpg")[0].place == "night/3.jpg"


def test_a_gpu_that_jax_cannot_use_is_pointed_out(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(jax, "default_backend", lambda: "cpu")
    monkeypatch.setattr(devices, "_NVIDIA_DRIVER", tmp_path / "nvidiactl")
    monkeypatch.delenv("JAX_PLATFORMS", raising=False)
    for has_gpu in (False, True):
        devices._warn_of_an_unused_gpu()
        assert ("JAX cannot use it" in capsys.readouterr().err) == has_gpu
        (tmp_path / "nvidiactl").touch()
