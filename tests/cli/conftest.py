import pytest

from mroi_jax.cli import main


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
        # test_process.py checks the closing line, which names the device.
        return status, output, [x for x in messages.splitlines() if not x.startswith("Ran on ")]

    return run
