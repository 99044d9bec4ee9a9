"""A map that grows gives the answers of one that was loaded whole, and compiles nothing."""

import contextlib

import jax
import numpy as np
import pytest

import mroi_jax as mroi
from mroi_jax.search import codes as code_tables
from mroi_jax.search.codes import Codes
from mroi_jax.search.pool import smallest
from tests import twins
from tests.mapping.test_areas import picture, tiny_extractor


@pytest.mark.parametrize("loaded", [0, 3, 50])
@pytest.mark.parametrize("step", [None, 1, 3])
def test_loaded_and_recent_codes_are_searched_as_one(monkeypatch, loaded, step):
    monkeypatch.setattr(code_tables, "_ROWS_A_PIECE", 16)
    random = np.random.default_rng(loaded)
    codes, queries = (twins.random_codes(random, n, 2) & 0xF for n in (100, 3))
    padded = np.pad(codes[:loaded], ((0, 64 - loaded), (0, 0)))
    table = Codes(2, mroi.HammingIndex(padded, np.int32(loaded)) if loaded else None, loaded)
    for part in np.split(codes[loaded:], [1, 16, 17, 40]):
        table.extend(part)
    rows = np.arange(0, 100, step)
    pool = table.pool(queries, 20, rows if step else None)
    distances, columns = twins.search(queries, codes[rows], 20)
    np.testing.assert_array_equal(pool.distances, distances)
    np.testing.assert_array_equal(pool.place_ids, rows[columns])
    np.testing.assert_array_equal(pool.codes, codes[rows[columns]])


def test_too_few_values_are_padded():
    lowest, columns = smallest(np.array([[3.0, 1.0, 3.0]]), 4, np.inf)
    assert (lowest.tolist(), columns.tolist()) == ([[1, 3, 3, np.inf]], [[1, 0, 2, -1]])


@contextlib.contextmanager
def no_compilation(caplog):
    with jax.log_compiles():
        caplog.clear()
        yield
    assert not [x.message for x in caplog.records if x.message.startswith("Compiling")]


def test_a_map_grows_past_its_capacity_without_compiling(caplog):
    frames = [mroi.Frame(f"walk/{n}", picture(n)) for n in range(1030)]
    with mroi.PlaceMap.temporary(tiny_extractor("codes")) as places:
        places.add(frames[:1020])
        places.localize(picture(0))
        with no_compilation(caplog):
            for frame in frames[1020:]:
                places.add_image(frame.pixels, frame.name)
                assert places.localize(frame.pixels)[0].place == frame.name


def test_a_loop_detector_compiles_all_at_its_first_frame(caplog):
    with mroi.LoopDetector(tiny_extractor("codes"), exclude_recent=3) as detector:
        detector.add(picture(0))
        with no_compilation(caplog):
            loops = [detector.add(picture(n % 24)) for n in range(1, 30)]
    assert loops[-1].place == "5"
