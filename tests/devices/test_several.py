"""Several virtual devices, and two processes on loopback."""

import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

import mroi_jax as mroi

ROOT = Path(__file__).parents[2]
SMALL = ["--layers=block1", "--image_size=56x98"]


def test_the_default_recipe_ranks_a_map_that_3_devices_share():
    subprocess.run([sys.executable, "-m", "tests.devices.on_four_devices"], cwd=ROOT, check=True)


@pytest.mark.slow
def test_1_3_and_4_devices_answer_as_one_and_hold_only_their_share(street, tmp_path):
    command = [sys.executable, "-m", "tests.devices.on_four_devices", street, tmp_path / "map"]
    subprocess.run(command, cwd=ROOT, check=True)


@pytest.fixture
def start(tmp_path):
    """Starts a command once for each list of extra words, as one job."""
    started = []

    def starting(words, *extras):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            address = f"127.0.0.1:{probe.getsockname()[1]}"
        environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_COORDINATOR_BIND_ADDRESS": address}
        for index, extra in enumerate(extras):
            job = [f"--coordinator={address}", "--processes=2", f"--process={index}"]
            line = [sys.executable, "-m", "mroi_jax", *words, *extra, *(job if extras[1:] else [])]
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
            started.append(subprocess.Popen(list(map(str, line)), env=environment, **pipes))
        return started[-len(extras) :]

    yield starting
    for process in started:
        process.kill()
        process.communicate()


def finish(processes):
    return [(*process.communicate(timeout=300), process.returncode) for process in processes]


@pytest.mark.slow
def test_two_processes_build_and_answer_as_one_and_read_only_their_share(
    start, street, day_copy, tmp_path
):
    (day_copy / "11.jpg").unlink()
    finish(start(["build", tmp_path / "one", day_copy, *SMALL], []))
    ((expected, _, _),) = finish(
        start(["query", tmp_path / "one", street / "night", "--top_k=3"], [])
    )

    # Each process sees a folder in which the other's images are unreadable.
    views = [tmp_path / name / "day" for name in ("first", "second")]
    for index, view in enumerate(views):
        view.mkdir(parents=True)
        for image in day_copy.iterdir():
            (view / image.name).write_bytes(image.read_bytes() * (int(image.stem) // 6 == index))
    built = finish(start(["build", tmp_path / "two", *SMALL], views[:1], views[1:]))
    assert [status for _, _, status in built] == [0, 0], built
    assert "Added 11 places" in built[0][1]
    assert "2 x cpu, in 2 processes" in built[0][1]

    first, second = finish(
        start(["query", tmp_path / "two", street / "night", "--top_k=3"], [], [])
    )
    assert expected.count("\n") == 37
    assert (first[0], first[2], second[0], second[2]) == (expected, 0, "", 0)

    with mroi.PlaceMap.open(tmp_path / "one") as grown:
        grown.add(street / "day" / "11.jpg")
    copies = ([tmp_path / name, street / "night"] for name in ("one", "two"))
    (output, messages, status), (_, _, other_status) = finish(start(["query"], *copies))
    assert output == ""
    assert "different sources, maps" in messages
    assert 0 not in (status, other_status)


@pytest.mark.parametrize("victim", [pytest.param(0, marks=pytest.mark.slow), 1])
def test_a_process_that_dies_ends_the_job_and_the_build_resumes(start, street, tmp_path, victim):
    (tmp_path / "walk").mkdir()
    for number in range(2000):
        (tmp_path / "walk" / f"{number}.jpg").symlink_to(street / "day" / f"{number % 12}.jpg")
    path = tmp_path / "map"
    job = start(["build", path, tmp_path / "walk", *SMALL], [], [])
    while job[0].poll() is None and not (path.exists() and path.stat().st_size > 600_000):
        time.sleep(0.01)
    job.pop(victim).kill()
    ((_, messages, status),) = finish(job)
    assert status != 0
    assert victim == 0 or "the job failed" in messages
    assert "Traceback" not in messages

    recipe = mroi.get_recipe(layers=("block1",), image_size=(56, 98))
    resumed = mroi.build_map(path, tmp_path / "walk", recipe)
    assert min(resumed.added, resumed.skipped) > 0
    assert resumed.added + resumed.skipped == 2000


@pytest.mark.parametrize(
    "flags", [["--processes=2"], ["--coordinator=host", "--processes=2", "--process=0"]]
)
def test_incomplete_flags_are_named(start, flags):
    ((_, messages, status),) = finish(start(["query", "map", "image"], flags))
    assert (status, messages.count("\n")) == (1, 1)
    assert "--coordinator" in messages
