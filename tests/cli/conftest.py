import pytest

from mroi_jax.cli import main

# test_found.py checks the opening lines, and test_process.py the closing one.
ROUTINE_LINES = ("Found ", "Positions: ", "Route: ", "Passed over: ", "In the map: ", "Ran on ")


@pytest.fixture
def mroi(capsys, tmp_path, monkeypatch):
    """Runs a command in `tmp_path`, and returns its status, output and messages."""
    monkeypatch.chdir(tmp_path)

    def run(*words):
        try:
            status = main.run(main.parse(["mroi", *map(str, words)]))
        except SystemExit as exit:
            status = exit.code
        output, messages = capsys.readouterr()
        return status, output, [x for x in messages.splitlines() if not x.startswith(ROUTINE_LINES)]

    return run
