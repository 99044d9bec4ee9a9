"""Downloads and conversions, in processes that are killed or whose disk fills up."""

import functools
import hashlib
import http.server
import io
import itertools
import multiprocessing
import os
import random
import resource
import shutil
import signal
import sys
import tarfile
import threading
import zipfile

import jax
import numpy as np
import pytest

from mroi_jax.errors import MroiError
from mroi_jax.pretrained import data_sets
from mroi_jax.pretrained.caffe import convert_caffe, load_caffe_model
from mroi_jax.pretrained.downloads import Download
from mroi_jax.pretrained.hub import HubFile

CONTENT = random.Random(0).randbytes(50_000) + bytes(250_000)  # An archive of it is smaller.
COMMIT = "0" * 40
FINISHED, REFUSED = 0, 3
FILE_EVENTS = {"open", "os.mkdir", "os.rename", "os.remove", "os.rmdir"}

# Children are forked from a process that has made the slow imports, and has started no threads.
CHILDREN = multiprocessing.get_context("forkserver")
CHILDREN.set_forkserver_preload(
    [
        "filelock",
        "orbax.checkpoint",
        "pooch",
        "pytest",
        "requests",
        "mroi_jax.pretrained.conversion",
    ]
)


def kill_at_step(step):
    """Before that many files have been opened for writing, made, moved or removed."""
    steps = itertools.count()

    def count(event, details):
        is_change = event in FILE_EVENTS and (event != "open" or details[2] & os.O_ACCMODE)
        if is_change and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(count)


def fill_at_byte(size):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def kill_at_byte(size):
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    fill_at_byte(size)


def in_the_child(work, environment, mishap, moment):
    os.environ.update(environment)
    sys.dont_write_bytecode = True
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    mishap(moment)
    try:
        work()
    except MroiError as error:
        os._exit(REFUSED if str(error).startswith("cannot write") else 1)
    os._exit(FINISHED)


def attempt(work, mishap, moment, **environment):
    """The exit status of `work`, in a process that meets the mishap."""
    environment = {"XDG_CACHE_HOME": os.environ["XDG_CACHE_HOME"]} | environment
    child = CHILDREN.Process(target=in_the_child, args=(work, environment, mishap, moment))
    child.start()
    child.join()
    return child.exitcode


def mishaps(work, largest_file, steps=None):
    """Yields after kills and full disks at random bytes, and after a kill at each step."""
    for size in random.Random(0).sample(range(largest_file), 2):
        assert attempt(work, kill_at_byte, size) == -signal.SIGXFSZ
        yield
        assert attempt(work, fill_at_byte, size) == REFUSED
        yield
    for step in steps or itertools.count():
        status = attempt(work, kill_at_step, step)
        yield
        if status != -signal.SIGKILL:
            assert (status, step > 2) == (FINISHED, True)
            return


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "mroi_jax"


@pytest.fixture
def server():
    """Serves `content` at any address, also as the hub would, less its last `lost` bytes."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            # Older clients of the hub resume.
            self.start = int(self.headers.get("Range", "0").removeprefix("bytes=").split("-")[0])
            self.send_response(206 if self.start else 200)
            self.send_header("Content-Length", len(server.content) - self.start)
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("ETag", "tag")
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(server.content[self.start : len(server.content) - server.lost])

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.content, server.lost = CONTENT, 0
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.parametrize("member", [None, "model"])
def test_a_download_with_no_digest_is_whole_or_absent(server, cache, member):
    if member:
        with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w:gz") as tar:
            entry = tarfile.TarInfo(member)
            entry.size = len(CONTENT)
            tar.addfile(entry, io.BytesIO(CONTENT))
        server.content = archive.getvalue()
    fetch = functools.partial(Download(f"{server.url}/model", "", member=member).fetch, "--flag")
    for _ in mishaps(fetch, len(CONTENT)):
        path = fetch()
        assert path.read_bytes() == CONTENT
        assert sum(file.stat().st_size for file in cache.rglob("*") if file.is_file()) < 400_000
        path.unlink()


def test_a_connection_that_breaks_off_leaves_nothing(server, cache):
    server.lost = 1
    with pytest.raises(MroiError, match="cannot download"):
        Download(f"{server.url}/model", "").fetch("--flag")
    assert names_in(cache / "downloads") == []


def test_the_hubs_copy_is_whole_or_absent(server, tmp_path):
    fetch = HubFile("owner/name", COMMIT, "model", hashlib.sha256(CONTENT).hexdigest()).fetch
    hub = {"HF_ENDPOINT": server.url, "HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path)}
    hub["HF_HUB_ETAG_TIMEOUT"] = "10"  # A huge one, inherited, overflows the client.
    assert attempt(fetch, kill_at_byte, 70_000, **hub) == -signal.SIGXFSZ
    assert attempt(fetch, fill_at_byte, 170_000, **hub) == REFUSED
    assert attempt(fetch, fill_at_byte, len(CONTENT), **hub) == FINISHED


def fetch_frames(url):
    with pytest.MonkeyPatch.context() as patched:
        patched.setattr(data_sets, "GARDENS_POINT", Download(url, ""))
        patched.setattr(data_sets, "GARDENS_POINT_FRAMES", 3)
        return data_sets.fetch_gardens_point()


def test_a_data_set_is_whole_or_absent(server, cache):
    with zipfile.ZipFile(archive := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as frames:
        for number in range(3):
            frames.writestr(f"day_left/Image00{number}.jpg", CONTENT)
    server.content = archive.getvalue()
    fetch = functools.partial(fetch_frames, f"{server.url}/frames.zip")
    for _ in mishaps(fetch, len(CONTENT), steps=range(0, 100, 3)):
        assert [file.read_bytes() for file in fetch().glob("*/*")] == [CONTENT] * 3
        shutil.rmtree(cache)


@pytest.mark.parametrize("has_older", [False, True])
def test_a_conversion_leaves_the_old_checkpoint_or_the_new(small_model, tmp_path, has_older):
    out, mean = tmp_path / "out", tmp_path / "mean.npy"
    np.save(mean, np.ones(3))
    older = convert_caffe(small_model, tmp_path / "older")
    convert = functools.partial(convert_caffe, small_model, out, mean=mean, overwrite=has_older)
    if has_older:
        shutil.copytree(tmp_path / "older", out)
    seen = set()
    # How Orbax groups the arrays into files varies, but one holds the largest, slightly compressed.
    largest = max(x.nbytes for x in jax.tree.leaves(older.params))
    for _ in mishaps(convert, largest_file=largest // 2):
        left = load_caffe_model(out).mean_bgr if (out / "network.json").exists() else None
        seen.add(left)
        if left != (1, 1, 1):
            convert()
            assert (load_caffe_model(out).mean_bgr, len(names_in(out))) == ((1, 1, 1), 2)
        shutil.rmtree(out)
        if has_older:
            shutil.copytree(tmp_path / "older", out)
    assert seen == {older.mean_bgr if has_older else None, (1, 1, 1)}
