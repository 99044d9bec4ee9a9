"""Each experiment of Sünderhauf 2015 in quick mode, and the flags that experiments obey."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from PIL import Image

ROOT = Path(__file__).parents[1]
FIRST_CELLS = {
    "partitioning": "Everything",
    "feature_maps": "pool1",
    "layers": "pool1",
    "overlap": "pool1",
    "hash_length": "floats",
    "run_time": "floats, ours",
    "networks": "alexnet",
}


@pytest.fixture(scope="module")
def results(data, alexnet, tmp_path_factory):
    folder = tmp_path_factory.mktemp("results")
    flags = {"data": data, "alexnet": alexnet["weights"], "output": folder, "compare": "alexnet"}
    lines = [f"--{name}={value}" for name, value in flags.items()]
    (folder / "flags").write_text("\n".join([*lines, "--undefok=compare", "--quick"]))

    def run(name):
        module = f"experiments.sunderhauf.{name}"
        command = [sys.executable, "-m", module, f"--flagfile={folder / 'flags'}"]
        return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)

    with ThreadPoolExecutor(min(os.cpu_count(), 4)) as pool:
        return folder, dict(zip(FIRST_CELLS, pool.map(run, FIRST_CELLS), strict=True))


@pytest.mark.slow
@pytest.mark.parametrize("name", FIRST_CELLS)
def test_it_writes_a_table_a_plot_and_its_settings(results, data, name):
    folder, runs = results
    assert runs[name].returncode == 0, runs[name].stderr
    facts = json.loads((folder / f"{name}.json").read_text(encoding="utf-8"))
    assert (facts["settings"]["quick"], facts["settings"]["data"]) == (True, str(data))
    assert facts["versions"]["jax"][0].isdigit()
    label, *cells = facts["tables"][0]["rows"][0]
    assert label == FIRST_CELLS[name]
    assert any(isinstance(cell, float) and cell > 0 for cell in cells)
    assert f"| {label} |" in (folder / f"{name}.md").read_text(encoding="utf-8")
    assert Image.open(folder / f"{name}.png").width > 300


def test_a_protocol_on_videos_and_logs_runs_from_flags(data, alexnet, tmp_path):
    """As for St Lucia: a log with one line a frame, a sample of frames, and a radius."""
    (tmp_path / "fGPS.txt").write_text(
        "".join(f"{27 + frame * 1e-5},153\n" for frame in range(221))
    )
    video, log = next((data / "video").iterdir()), tmp_path / "fGPS.txt"
    flags = {"map": video, "queries": video, "map_positions": log, "query_positions": log}
    flags |= {
        "skip": "0-100",
        "sample": 6,
        "radius": 3,
        "compare": alexnet["weights"],
        "output": tmp_path,
    }
    command = [sys.executable, "-m", "experiments.sunderhauf.networks"]
    command += [f"--{name}={value}" for name, value in flags.items()]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert "with --radius 3" in result.stdout, result.stderr
    assert "| alexnet_guelph.caffemodel | 1 |" in result.stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "flag"),
    [
        ("hou_accuracy", "--recipe=default"),
        ("recall", "--alexnet=unused"),
        ("suite --map=a --queries=b", "--folds=2"),
        ("sunderhauf.layers --radius=5", "--tolerance=1"),
        ("sunderhauf.overlap", "--map=a"),
    ],
)
def test_a_flag_without_effect_is_refused_before_any_work(script, flag, tmp_path):
    words = [*f"experiments.{script}".split(), flag, f"--output={tmp_path / 'out'}"]
    result = subprocess.run(
        [sys.executable, "-m", *words], cwd=ROOT, capture_output=True, text=True
    )
    assert f"would ignore {flag.partition('=')[0]};" in result.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_a_recipe_runs_on_any_route_and_records_only_what_it_obeys(street, tmp_path):
    command = [sys.executable, "-m", "experiments.recall", "--recipe=seqslam", "--seeds=1"]
    command += [f"--map={street / 'day'}", f"--queries={street / 'day'}", f"--output={tmp_path}"]
    subprocess.run(command, cwd=ROOT, check=True)
    facts = json.loads((tmp_path / "recall.json").read_text(encoding="utf-8"))
    assert facts["tables"][0]["rows"][0][:2] == ["day / day", "100.0"]
    assert facts["settings"]["recipe"] == "seqslam"
    assert not {"weights", "alexnet", "networks", "data"} & set(facts["settings"])
