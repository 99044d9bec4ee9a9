import json
import subprocess
import sys
from pathlib import Path

import pytest

from experiments.sweep import measuring
from mroi_jax import MroiError

SIZES = [10, 100, 1000]


@pytest.mark.parametrize(("actual", "allowed"), [(1, 0), (2, 1), (3, 2)])
def test_one_power_too_many_is_caught_behind_a_fixed_cost(actual, allowed):
    def costs(power):
        return [1 + 0.2 * (size / 100) ** power for size in SIZES]

    assert measuring.grows_within(SIZES, costs(allowed), allowed)
    assert not measuring.grows_within(SIZES, costs(actual), allowed)


def test_a_function_is_charged_for_what_it_allocates():
    assert measuring.function(lambda: bytes(5_000_000)).megabytes == pytest.approx(5, rel=0.1)


def test_a_command_that_fails_gives_no_figure(tmp_path):
    with pytest.raises(MroiError, match="there is no map"):
        measuring.command(lambda: ["info", tmp_path / "absent.mroi"])


def test_a_part_runs_and_records_its_table(tmp_path):
    command = [sys.executable, "-m", "experiments.sweep", "--quick", "--parts=metrics"]
    subprocess.run([*command, f"--output={tmp_path}"], cwd=Path(__file__).parents[1], check=True)
    (path,) = tmp_path.glob("*.json")
    (table,) = json.loads(path.read_text(encoding="utf-8"))["tables"]
    assert table["rows"][1][:2] == ["ScoreMatrix, 1,000 places", "10 / 30 / 300 queries"]
