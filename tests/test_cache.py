import os

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import mroi_jax as mroi
from mroi_jax import cache


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "_CLOCK_TICK_SECONDS", -1)
    cache.keep_in(tmp_path / "kept")
    yield tmp_path / "kept"
    cache.keep_in(None)


def test_an_entry_serves_only_its_key_release_and_settings(folder, monkeypatch):
    assert [cache.remembered("key", lambda n=n: n) for n in (1, 2)] == [1, 1]
    assert cache.remembered("other", lambda: 3) == 3
    monkeypatch.setattr(cache, "_release", lambda: b"next")
    assert cache.remembered("key", lambda: 4) == 4
    with jax.default_matmul_precision("highest"):
        assert cache.remembered("key", lambda: 5) == 5
    assert len(list(folder.iterdir())) == 2


def test_a_file_replaced_with_the_same_size_and_time_is_read_again(tmp_path):
    old, new = tmp_path / "weights" / "a", tmp_path / "b"
    old.parent.mkdir()
    for path in (old, new):
        path.write_text(path.name)
        os.utime(path, (1, 1))
    assert cache.remembered("key", old.read_text, reads=[old.parent]) == "a"
    assert cache.remembered("key", str, reads=[old.parent]) == "a"
    new.replace(old)
    assert cache.remembered("key", old.read_text, reads=[old.parent]) == "b"


def test_nothing_is_kept_of_a_file_that_may_still_be_written(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "_CLOCK_TICK_SECONDS", 1000)
    (tmp_path / "a").touch()
    assert cache.remembered("key", lambda: 1, reads=[tmp_path / "a"]) == 1
    assert not folder.exists()


@pytest.mark.parametrize("damage", [lambda x: x[:-1], lambda x: x.replace(b"first", b"worst")])
def test_a_damaged_entry_is_made_again(folder, damage):
    cache.remembered("key", lambda: "first")
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert cache.remembered("key", lambda: "second") == "second"


def test_a_folder_that_cannot_be_made_only_costs_time(folder):
    folder.touch()
    assert [cache.remembered("key", lambda n=n: n) for n in (1, 2)] == [1, 2]


def test_a_program_is_traced_once_for_each_shape_and_static_value():
    traces = []

    def scaled(values, factor):
        traces.append(factor)
        return {"scaled": values * factor, "absent": None}

    def in_a_new_jit(length, factor):
        program = jax.jit(cache.traced_once(scaled), static_argnames="factor")
        result = program(jnp.ones(length), factor)
        assert result["absent"] is None
        return result["scaled"].tolist()

    calls, expected = [(1, 2), (1, 3), (2, 3)], [[2], [3], [3, 3]]
    assert [in_a_new_jit(*call) for call in calls] == expected
    traces.clear()
    assert [in_a_new_jit(*call) for call in calls] == expected
    assert not traces


def test_changed_weights_are_never_taken_for_the_kept_ones(weights_folder, tmp_path):
    tensors, path = load_file(weights_folder / "model.safetensors"), tmp_path / "own.safetensors"
    save_file(tensors, path)
    made, kept = (mroi.load_extractor(weights=path, layers=("block1",)) for _ in range(2))
    jax.tree.map(np.testing.assert_array_equal, made, kept)
    tensors["embeddings.cls_token"] += 1
    save_file(tensors, path)
    changed = mroi.load_extractor(weights=path, layers=("block1",))
    assert changed.network.digest != made.network.digest


def test_the_count_of_compilations_includes_programs_from_jaxs_cache(compilations):
    """Otherwise the cache that the tests share would let any test of that count pass."""
    for _ in range(2):
        with compilations() as compiled:
            jax.jit(lambda values: values * 3)(np.ones(7))
        assert len(compiled) == 1
