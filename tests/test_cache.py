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
    assert cache.remembered("key", lambda: 6) == 6
    monkeypatch.setenv("XLA_FLAGS", "--xla_cpu_max_isa=AVX2")
    assert cache.remembered("key", lambda: 7) == 7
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


@pytest.mark.parametrize(
    "damage",
    [lambda x: x[:-1], lambda x: x[:3], lambda x: b"", lambda x: x.replace(b"first", b"worst")],
)
def test_a_damaged_entry_is_made_again(folder, damage):
    cache.remembered("key", lambda: "first")
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert cache.remembered("key", lambda: "second") == "second"


def test_a_folder_that_cannot_be_made_only_costs_time(folder):
    folder.touch()
    assert [cache.remembered("key", lambda n=n: n) for n in (1, 2)] == [1, 2]


def test_arrays_come_back_as_they_were_and_need_no_copy():
    arrays = {
        "odd": np.arange(3, dtype=np.int8),
        "turned": np.arange(6).reshape(2, 3).astype(jnp.bfloat16).T,
        "on a device": jnp.arange(5.0),
        "scalar": jnp.float32(2),
        "empty": np.zeros((0, 2)),
    }
    cache.remembered("key", lambda: arrays)
    kept = cache.remembered("key", dict)
    for name, array in arrays.items():
        np.testing.assert_array_equal(kept[name], np.asarray(array), strict=True)
        assert kept[name].ctypes.data % 64 == 0


def test_arrays_in_use_outlast_their_entry(monkeypatch):
    first, kept = (cache.remembered("key", lambda: np.ones(9999)) for _ in range(2))
    monkeypatch.setattr(cache, "_release", lambda: b"next")
    assert cache.remembered("key", lambda: 2) == 2
    np.testing.assert_array_equal(kept, first)


def test_unlike_machines_keep_their_own_entries_in_one_folder(monkeypatch):
    found = []
    for number, processor in enumerate(["avx2", "avx512", "avx2", "avx512"]):
        monkeypatch.setattr(cache, "_processor", lambda x=processor: x)
        found.append(cache.remembered("key", lambda n=number: n))
    assert found == [0, 1, 0, 1]


def test_an_entry_under_another_name_is_not_taken(folder):
    cache.remembered("key", lambda: 1)
    (folder / cache.name_of("key")).rename(folder / cache.name_of("other"))
    assert cache.remembered("other", lambda: 2) == 2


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
