import jax
import jax.numpy as jnp
import numpy as np
import pytest

from mroi_jax import cache, programs


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(programs, "_forecast", None)
    cache.keep_in(tmp_path)
    yield tmp_path
    cache.keep_in(None)


@pytest.fixture
def traces():
    return []


@pytest.fixture
def afresh(traces):
    """Calls a kept function as a new process would."""

    def scaled(values, factor, offset=0):
        traces.append(factor)
        return {"scaled": values * factor + offset, "absent": None}

    def call(length, factor, **more):
        program = programs.kept_jit(scaled, static_argnames=("factor",))
        result = program(np.ones(length, np.int32), factor, **more)
        assert result["absent"] is None
        return result["scaled"].tolist()

    return call


def test_a_program_is_traced_once_for_each_shape_and_static_value(afresh, traces):
    calls, expected = [(1, 2), (1, 3), (2, 3)], [[2], [3], [3, 3]]
    assert [afresh(*call) for call in calls] == expected
    assert [afresh(*call) for call in calls] == expected
    assert traces == [2, 3, 3]


def test_a_plain_number_is_data_but_its_type_is_not(afresh, traces):
    assert [afresh(1, 2, offset=x) for x in (1, 5, 0.5)] == [[3], [7], [2.5]]
    assert len(traces) == 2


def test_a_program_that_was_made_twice_still_runs(afresh, traces, monkeypatch):
    """The second would come from JAX's cache, and be kept without its machine code."""
    settings = jax.config.values
    assert settings["jax_compilation_cache_dir"]
    afresh(4, 2)
    monkeypatch.setattr(cache, "_release", lambda: b"next")
    assert [afresh(4, 2) for _ in range(2)] == [[2] * 4] * 2
    assert len(traces) == 2
    assert jax.config.values == settings


def test_a_program_that_could_not_run_in_a_later_process_is_refused():
    if jax.default_backend() != "cpu":
        pytest.skip("only a CPU calls LAPACK")

    def factor(matrix):
        return jnp.linalg.cholesky(matrix)

    with pytest.raises(AssertionError, match="LAPACK"):
        programs.kept_jit(factor)(np.eye(3))


def test_the_last_runs_programs_are_read_before_they_are_asked_for(afresh, traces, folder):
    programs.load_ahead("query")
    afresh(1, 2), afresh(1, 3)
    programs.load_ahead("query")
    for entry in folder.glob(f"*{programs.SUFFIX}"):
        entry.unlink()
    assert [afresh(1, 3), afresh(1, 4), afresh(1, 2)] == [[3], [4], [2]]
    assert traces == [2, 3, 4]


def test_an_outdated_program_is_not_loaded_ahead(afresh, traces):
    programs.load_ahead("query")
    afresh(1, 2)
    with jax.default_matmul_precision("highest"):
        programs.load_ahead("query")
        afresh(1, 2)
    assert traces == [2, 2]
