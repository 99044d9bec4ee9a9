"""Ctrl-C, SIGTERM and SIGHUP end a command with one line, and leave no temporary file."""

import os
import signal
import socket
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
ENTRY = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["scripts"]["mroi"]
AS_MROI = f"import pkgutil; pkgutil.resolve_name({ENTRY!r})()"
AS_MODULE = "import runpy; runpy.run_module('mroi_jax', run_name='__main__')"

# The tests may have been started in the background or by nohup, where signals are ignored.
PRELUDE = """
import os, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)
"""
CTRL_C_IN_AN_IMPORT = """
class Finder:
    def find_spec(self, name, *_):
        if name == {module!r}:
            try:
                signal.raise_signal(signal.SIGINT)
            except KeyboardInterrupt:  # As a C extension does.
                raise ImportError("initialization failed") from None

sys.meta_path.insert(0, Finder())
"""
# Runs some code once `pairs` has filled its temporary map and opened its draft of the output.
WHILE_PAIRING = """
import time
from mroi_jax.cli import pairs

def wait():
    for _ in range(6000):
        time.sleep(0.01)

def write_pairs(*_):
    assert os.listdir(os.environ["TMPDIR"])
{code}
    return 0

pairs.write_pairs = write_pairs
"""


def run(script, *words, start=AS_MROI, **options):
    command = [sys.executable, "-c", PRELUDE + script + start, *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, **options)


@pytest.fixture
def pairs(street, tmp_path):
    """Returns the status and the messages, and checks that nothing temporary is left."""

    def running(code, before=""):
        script = before + WHILE_PAIRING.format(code=code)
        words = ["pairs", street / "day", "--recipe=seqslam", "--output", tmp_path / "pairs.txt"]
        ended = run(script, *words, env=os.environ | {"TMPDIR": str(tmp_path)})
        left = [path.name for path in tmp_path.iterdir()]
        assert left == ([] if ended.returncode else ["pairs.txt"])
        return ended.returncode, ended.stderr.removeprefix("Found 12 frames.\n")

    return running


@pytest.mark.parametrize(
    ("start", "module"),
    [(AS_MROI, "absl"), (AS_MODULE, "absl"), (AS_MROI, "jaxlib")],
    ids=["mroi", "python -m", "later"],
)
def test_ctrl_c_during_the_first_imports(start, module):
    ended = run(CTRL_C_IN_AN_IMPORT.format(module=module), "info", "map", start=start)
    assert (ended.returncode, ended.stderr) == (130, "mroi: interrupted\n")


def test_ctrl_c_during_an_import_in_the_midst_of_a_command(pairs):
    before = CTRL_C_IN_AN_IMPORT.format(module="wave")
    assert pairs("    import wave; wait()", before) == (130, "mroi: interrupted\n")


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_signal_leaves_no_temporary_map_and_no_draft(pairs, name):
    ending = pairs(f"    signal.raise_signal(signal.{name})")
    assert ending == (128 + getattr(signal, name), "mroi: interrupted\n")


def test_a_repeated_sigterm_does_not_stop_the_cleaning_up(pairs):
    code = """
    try:
        signal.raise_signal(signal.SIGTERM)
    finally:
        signal.raise_signal(signal.SIGTERM)
        print("cleaned up", file=sys.stderr)"""
    assert pairs(code) == (143, "cleaned up\nmroi: interrupted\n")


def test_a_signal_is_not_lost_where_python_drops_exceptions(pairs):
    code = """
    class Garbage:
        def __del__(self):
            signal.raise_signal(signal.SIGTERM)
    Garbage()
    wait()"""
    assert pairs(code) == (143, "mroi: interrupted\n")


def test_an_interruption_that_a_library_turns_into_another_error(pairs):
    code = """
    try:
        signal.raise_signal(signal.SIGINT)
    except KeyboardInterrupt:  # As JAX does while it compares the static parts of two pytrees.
        raise ValueError("cannot compare") from None"""
    assert pairs(code) == (130, "mroi: interrupted\n")


def test_a_command_under_nohup_outlives_its_terminal(pairs):
    nohup = "signal.signal(signal.SIGHUP, signal.SIG_IGN)"
    assert pairs("    signal.raise_signal(signal.SIGHUP)", nohup)[0] == 0


@pytest.fixture
def job(monkeypatch):
    """The words of a query whose coordinator is on loopback."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    monkeypatch.setenv("JAX_COORDINATOR_BIND_ADDRESS", address)
    return ["query", "map", "image", f"--coordinator={address}", "--process=0"]


def test_sigterm_ends_a_job_although_jax_sets_a_handler_for_it(job):
    script = """
from mroi_jax.cli import query
query.run = lambda _: signal.raise_signal(signal.SIGTERM) or 0
"""
    ended = run(script, *job, "--processes=1")
    assert (ended.returncode, ended.stderr.splitlines()[-1]) == (143, "mroi: interrupted")


def test_sigterm_ends_the_wait_for_the_other_processes(job):
    command = [sys.executable, "-m", "mroi_jax", *job, "--processes=2"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as waiting:
        assert "Waiting for 2 processes" in waiting.stderr.readline()
        waiting.terminate()
    assert waiting.returncode == -signal.SIGTERM  # A shell shows this as 143.
