"""Runs the tests on a GPU, then times the recipes beside PyTorch at its best.

python -m experiments.gpu --bundle FILE.zip [--jobs NAME,...]     (from experiments.gpu.bundle)

Compiling takes most of the time, so each job has a process and several compile at once. They are
then timed one by one. Each writes its results to `--output` as it goes. The status is 1 if a test
or a job fails, but not for a missed target.
"""

import contextlib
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
from mroi_jax import MroiError

_SECONDS_TO_TIME, _LINES_OF_A_FAILURE = 90, 8
_RACED = ("default", "mroi-alexnet", "mroi-lsh-alexnet", "mroi-vggm")

_BUNDLE = flags.DEFINE_string("bundle", None, "The bundle's zip file.", required=True)
_JOBS = flags.DEFINE_list(
    "jobs",
    ["tests", "recall", "million", "extraction", *(f"{x}@{n}" for x in _RACED for n in (1, 64))],
    "What to run. RECIPE@BATCH times a recipe beside PyTorch.",
)
_PATIENCE = flags.DEFINE_integer(
    "patience", 600, "Seconds for the tests, and for each wave to compile."
)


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


def run_tests() -> bool:
    """All but those that need PyAV, rosbags, h5py, the hub, or data that the bundle lacks."""
    # Tuning each of their many small products would take far longer than the tests do.
    tuning = {"XLA_FLAGS": f"{os.environ.get('XLA_FLAGS', '')} --xla_gpu_autotune_level=0"}
    left_out = f"@{Path(__file__).with_name('tests_left_out.txt')}"
    workers = [f"--numprocesses={os.cpu_count()}", "--dist=worksteal"]
    command = [sys.executable, "-m", "pytest", "-v", "--tb=short", "--durations=20"]
    limit = ["timeout", "--signal=INT", "--kill-after=10", str(_PATIENCE.value)]
    log = runner.path("_tests.log")
    with log.open("w") as output:
        tests = subprocess.run(
            [*limit, *command, *workers, left_out],
            env=os.environ | tuning,
            stdout=output,
            stderr=subprocess.STDOUT,
        )
    runner.say(f"Tests: {log.read_text().splitlines()[-1].strip('= ')}")
    return tests.returncode == 0


def run_jobs(names: list[str]) -> bool:
    jobs = {name: _start(name) for name in names}
    deadline = time.monotonic() + _PATIENCE.value
    for name, job in jobs.items():
        assert job.stdout is not None
        if not select.select([job.stdout], [], [], max(deadline - time.monotonic(), 0))[0]:
            job.kill()
            runner.say(f"{name} was not ready within --patience.")
    for name, job in jobs.items():
        with contextlib.suppress(subprocess.TimeoutExpired):
            job.communicate(b"\n", _SECONDS_TO_TIME)
        job.kill()
        if (results := _folder(name) / "job.md").exists():
            runner.say(results.read_text())
        if job.wait():
            ending = (_folder(name) / "log").read_text().splitlines()[-_LINES_OF_A_FAILURE:]
            runner.say("\n    ".join([f"{name} FAILED:", *ending]))
    return not any(job.returncode for job in jobs.values())


def _folder(job: str) -> Path:
    return runner.path(f"_{job.replace('@', '_')}")


def _start(name: str) -> subprocess.Popen:
    """A job writes a line when it is ready, and waits for one before it times anything."""
    folder = _folder(name)
    folder.mkdir(exist_ok=True)
    options = [f"--job={name}", f"--output={folder}", f"--quick={runner.QUICK.value}"]
    with (folder / "log").open("w") as log:
        command = [sys.executable, "-m", "experiments.gpu.job", *options]
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        unpack(Path(folder))
        passed = ["tests" not in _JOBS.value or run_tests()]
        # In two waves, since all together could fill a card of 80 GB.
        passed += [run_jobs([x for x in _JOBS.value if x != "tests" and "@" not in x])]
        passed += [run_jobs([x for x in _JOBS.value if "@" in x])]
    if not all(passed):
        raise MroiError(f"a test or a job failed; see {runner.path('.md')}")


if __name__ == "__main__":
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # Many processes share the card.
    runner.run(main, "torch", obeys=lambda: [runner.QUICK])
