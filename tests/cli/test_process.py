"""What only a fresh process shows: imports, caches and downloads."""

import http.server
import os
import socket
import subprocess
import sys
import threading

import pytest

import mroi_jax as mroi
from experiments import kills
from mroi_jax.pretrained.dinov2 import DINOV2_SMALL


@pytest.fixture
def hub(weights_folder):
    """A stand-in for the hub on loopback. With `content` None, it drops every connection."""

    class Hub(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            server.requests.append(self.path)
            if server.content is None:
                return
            self.send_response(200 if self.path.endswith(DINOV2_SMALL.filename) else 404)
            self.send_header("X-Repo-Commit", DINOV2_SMALL.commit)
            self.send_header("ETag", DINOV2_SMALL.sha256)
            self.send_header("Content-Length", len(self.body()))
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(self.body())

        def body(self):
            return (self.path.endswith(DINOV2_SMALL.filename) and server.content) or b""

        def log_message(self, *arguments):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.content, server.requests = (weights_folder / DINOV2_SMALL.filename).read_bytes(), []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def query(hub, day_map, street, tmp_path):
    """Runs `mroi query` as on a machine whose caches start empty."""
    dropped = ("HF_", "JAX_COMPILATION_CACHE", "JAX_PERSISTENT_CACHE")
    environment = {k: v for k, v in os.environ.items() if not k.startswith(dropped)}
    environment |= {
        "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
        "XDG_CACHE_HOME": str(tmp_path / "cache"),
    }
    command = ["query", day_map, street / "night" / "6.jpg"]

    def run(*flags, start=("-m", "mroi_jax"), **more):
        words = [sys.executable, *start, *command, *flags]
        return subprocess.run(words, env=environment | more, capture_output=True, text=True)

    return run


@pytest.fixture
def quick_query(query, day_map, street):
    """The same on a map whose recipe has no network, and so little to compile."""
    mroi.build_map(day_map, street / "day", kills.RECIPE, overwrite=True)
    return query


@pytest.mark.slow
def test_later_runs_need_no_network_and_compile_only_what_was_cut_off(query, hub, tmp_path):
    first = query()
    assert "\n6.jpg,1,day/6.jpg," in first.stdout, first.stderr
    written = {x: x.stat().st_mtime_ns for x in (tmp_path / "cache" / "mroi_jax").glob("*/*")}
    assert {x.parent.name for x in written} == {"prepared", "xla"}
    hub.content, hub.requests = None, []
    second = query()
    assert (second.returncode, second.stdout, second.stderr) == (0, first.stdout, "Ran on cpu.\n")
    assert hub.requests == []
    assert {x: x.stat().st_mtime_ns for x in tmp_path.glob("cache/mroi_jax/*/*")} == written

    imports = query(PYTHONPROFILEIMPORTTIME="1").stderr.split()
    assert "cv2" in imports
    assert not {"scipy", "huggingface_hub", "av", "mroi_jax.report", "dateutil"} & set(imports)

    cut = [file for file in written if file.stat().st_size > 1000]
    for file in cut:
        os.truncate(file, 100)  # As a kill or a full disk leaves it.
    third = query()
    assert (third.stdout, third.stderr) == (first.stdout, "Ran on cpu.\n")
    assert all(file.stat().st_size > 1000 for file in cut)


@pytest.mark.slow
def test_a_job_starts_although_earlier_runs_loaded_programs_ahead(quick_query):
    """Loading starts the backend, after which no job could be joined."""
    alone = quick_query()
    assert "\n6.jpg,1,day/" in alone.stdout, alone.stderr
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    for _ in range(2):
        job = quick_query(f"--coordinator=127.0.0.1:{port}", "--processes=1", "--process=0")
        assert (job.returncode, job.stdout) == (0, alone.stdout), job.stderr


@pytest.mark.slow
def test_jaxs_notices_come_only_when_asked_for_though_the_backend_starts_early(quick_query):
    script = """
import logging, jax
from mroi_jax.cli.main import main
devices = jax.devices
jax.devices = lambda *x: logging.getLogger("jax").warning("A GPU may be present") or devices(*x)
main()
"""
    assert [quick_query(start=["-c", script]).stderr for _ in range(2)] == ["Ran on cpu.\n"] * 2
    assert "A GPU may be present" in quick_query(start=["-c", script, "-v", "0"]).stderr


def test_a_missing_flag_file_gets_one_line(tmp_path):
    command = [sys.executable, "-m", "mroi_jax", "query", f"--flagfile={tmp_path / 'absent'}"]
    result = subprocess.run(command, capture_output=True, text=True)
    (line,) = result.stderr.splitlines()
    assert result.returncode == 2
    assert "absent" in line


def test_no_network_on_first_use_gets_one_line(query, hub):
    hub.content = None
    result = query()
    (line,) = result.stderr.splitlines()
    assert result.returncode == 1
    assert "cannot download facebook/dinov2-small" in line
    assert "--weights" in line


def test_a_damaged_download_is_refused(query, hub):
    hub.content = hub.content[:-4] + bytes([hub.content[-4] ^ 1]) + hub.content[-3:]
    result = query()
    assert result.returncode == 1
    assert "fails its checksum; delete" in result.stderr


def test_importing_starts_no_backend_and_changes_no_setting():
    script = """
import gc, importlib, logging, os, pkgutil, signal, sys, warnings
import mroi_jax
assert "jax" not in sys.modules

import cv2, jax, PIL.Image  # What these do to the environment on import is their own affair.

def settings(options=tuple(jax.config.values)):
    return (
        [jax.config.values[name] for name in options], dict(os.environ), gc.isenabled(),
        list(logging.root.handlers), logging.root.level, warnings.showwarning,
        PIL.Image.MAX_IMAGE_PIXELS, cv2.getNumThreads(), signal.getsignal(signal.SIGINT),
    )

before = settings()
from mroi_jax import *
for module in pkgutil.walk_packages(mroi_jax.__path__, "mroi_jax."):
    importlib.import_module(module.name)
assert settings() == before
assert not {"torch", "huggingface_hub"} & set(sys.modules)
jax.config.update("jax_num_cpu_devices", 3)  # Raises once a backend has started.
print(len(jax.devices("cpu")))
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout == "3\n", result.stderr
