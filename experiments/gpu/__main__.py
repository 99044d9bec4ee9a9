"""Runs the tests on a GPU, then times the recipes beside PyTorch at its best.

python -m experiments.gpu --bundle FILE.zip [--jobs NAME,...]     (from experiments.gpu.bundle)

Compiling takes most of the time, so each job has a process and all compile at once. They are then
timed one by one. Each leaves its results in `--output` as soon as it has them.
"""

import os
import select
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from absl import flags

from experiments import runner

_RACED = ("default", "mroi-alexnet", "mroi-lsh-alexnet", "mroi-vggm")

_BUNDLE = flags.DEFINE_string("bundle", None, "The bundle's zip file.", required=True)
_JOBS = flags.DEFINE_list(
    "jobs",
    ["tests", "recall", "million", "extraction", *(f"{x}@{n}" for x in _RACED for n in (1, 64))],
    "What to run. RECIPE@BATCH times a recipe beside PyTorch.",
)
_PATIENCE = flags.DEFINE_integer("patience", 600, "Seconds for the tests, and again for compiling.")


def unpack(bundle: Path) -> None:
    """Also sets up the environment in which later processes find what it holds."""
    shutil.unpack_archive(_BUNDLE.value, bundle, "zip")
    site, here = bundle / "site", Path(__file__).parent
    site.mkdir()
    for wheel in bundle.glob("wheels/*.whl"):
        shutil.unpack_archive(wheel, site, "zip")
    shutil.copy(here / "sitecustomize.py", site)
    os.environ["PYTHONPATH"] = os.pathsep.join(map(str, [site, here.parents[1]]))
    os.environ["MROI_TEST_DATA"] = str(bundle)


def run_tests() -> None:
    """All but those that need PyAV, the hub, or data that the bundle has no room for."""
    # Tuning each of their many small products would take far longer than the tests do.
    tuning = {"XLA_FLAGS": f"{os.environ.get('XLA_FLAGS', '')} --xla_gpu_autotune_level=0"}
    left_out = f"@{Path(__file__).with_name('tests_left_out.txt')}"
    workers = [f"--numprocesses={os.cpu_count()}", "--dist=worksteal"]
    command = [sys.executable, "-m", "pytest", "-v", "--tb=short", "--durations=20"]
    log = runner.path("_tests.log")
    with log.open("w") as output:
        subprocess.run(
            ["timeout", "--signal=INT", str(_PATIENCE.value), *command, *workers, left_out],
            env=os.environ | tuning,
            stdout=output,
            stderr=subprocess.STDOUT,
        )
    runner.say(f"Tests: {log.read_text().splitlines()[-1].strip('= ')}")


def run_jobs(names: list[str]) -> None:
    jobs = {name: _start(name) for name in names}
    deadline = time.monotonic() + _PATIENCE.value
    for name, job in jobs.items():
        assert job.stdout is not None
        if not select.select([job.stdout], [], [], max(deadline - time.monotonic(), 0))[0]:
            job.kill()
            runner.say(f"{name} was not ready within --patience.")
    for name, job in jobs.items():
        job.communicate(b"\n")
        results = runner.path(f"_{name}") / "job.md"
        runner.say(f"{name} FAILED; see its log." if job.returncode else results.read_text())


def _start(name: str) -> subprocess.Popen:
    """A job writes a line when it is ready, and waits for one before it times anything."""
    folder = runner.path(f"_{name}")
    folder.mkdir(exist_ok=True)
    options = [f"--job={name}", f"--output={folder}", f"--quick={runner.QUICK.value}"]
    with (folder / "log").open("w") as log:
        command = [sys.executable, "-m", "experiments.gpu.job", *options]
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        unpack(Path(folder))
        if "tests" in _JOBS.value:
            run_tests()
        run_jobs([name for name in _JOBS.value if name != "tests"])


if __name__ == "__main__":
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # Many processes share the card.
    runner.run(main, "torch")
