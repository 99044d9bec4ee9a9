import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture
def short_route(gardens, tmp_path):
    for traverse in ("day_right", "night_right"):
        (tmp_path / traverse).mkdir()
        for path in sorted((gardens / traverse).iterdir())[::25]:
            shutil.copy(path, tmp_path / traverse)


@pytest.mark.usefixtures("short_route")
def test_a_map_built_from_a_caffemodel_opens_with_its_checkpoint(mroi, alexnet, tmp_path):
    model = shutil.copy(alexnet["weights"], tmp_path / "a.caffemodel")
    bing = shutil.copytree(alexnet["bing_model"], tmp_path / "bing", copy_function=shutil.copyfile)
    flags = ["--recipe", "mroi-lsh-alexnet", "--weights", model, "--bing_model", bing]
    assert mroi("build", "m.mroi", "day_right", *flags)[0] == 0
    status, output, _ = mroi("convert", model, "checkpoint")
    assert status == 0
    assert "Mean (BGR): 103.57 116.21 122.23" in output

    model.unlink()
    bing.rename(tmp_path / "gone")
    assert "no weights at" in mroi("query", "m.mroi", "night_right")[2][0]
    output = mroi(
        "eval", "m.mroi", "night_right", "--tolerance=0", "--json", "--weights=checkpoint"
    )[1]
    assert json.loads(output)["recall_percent"]["1"] == 100

    before = (tmp_path / "m.mroi").stat().st_size
    assert (
        mroi("add", "m.mroi", "night_right", "day_right", "--prefix=x", "--weights=checkpoint")[0]
        == 0
    )
    assert (tmp_path / "m.mroi").stat().st_size - before <= 16 * 16_000


@pytest.mark.usefixtures("short_route")
@pytest.mark.parametrize(
    "recipe", ["mroi-alexnet", "fast-rcnn-vggm", "crops-alexnet", "crops-single-vggm"]
)
def test_float_recipes_find_their_places(mroi, alexnet, recipe):
    flags = ["--weights", alexnet["weights"], "--regions", "grid", "--landmarks", 5]
    assert mroi("build", "m.mroi", "day_right", "--recipe", recipe, *flags)[0] == 0
    result = json.loads(mroi("eval", "m.mroi", "night_right", "--tolerance", 0, "--json")[1])
    assert result["recall_percent"]["1"] >= 75


def test_the_demo_runs_the_hashed_recipe(mroi, alexnet):
    flags = [f"--{name}={path}" for name, path in alexnet.items()]
    status, output, _ = mroi("demo", "--recipe", "mroi-lsh-alexnet", *flags)
    assert status == 0
    assert float(output.split("Recall@1:")[1].split("%")[0]) >= 70
    assert "--recipe mroi-lsh-alexnet" in output


def test_the_script_in_weights_converts(models, tmp_path):
    model = models / "caffemodels" / "lenet_v1.caffemodel"
    command = [sys.executable, ROOT / "weights" / "convert.py", model, tmp_path / "out"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    assert "431,080 weights" in result.stdout


@pytest.mark.usefixtures("short_route")
def test_the_accuracy_experiment_draws_its_figures(alexnet, tmp_path):
    flags = {
        "map": tmp_path / "day_right",
        "queries": tmp_path / "night_right",
        "output": tmp_path / "figures",
        "networks": "alexnet",
        "methods": "mroi,fast-rcnn",
        "alexnet": alexnet["weights"],
        "bing_model": alexnet["bing_model"],
    }
    command = [sys.executable, "-m", "experiments.hou_accuracy"]
    command += [f"--{name}={value}" for name, value in flags.items()]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert float(result.stdout.split("| mroi-alexnet |")[1].split("|")[0]) >= 75
    assert "| mroi minus fast-rcnn |" in result.stdout
    assert len(list((tmp_path / "figures").glob("*.png"))) == 3
