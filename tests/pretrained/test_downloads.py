"""The catalogue, with its addresses pointed at a server on loopback."""

import dataclasses
import functools
import hashlib
import http.server
import shutil
import socket
import tarfile
import threading
import zipfile
from pathlib import PurePosixPath

import pytest
from huggingface_hub import constants

import mroi_jax as mroi
from mroi_jax.pretrained import bing, data_sets
from mroi_jax.pretrained.downloads import Download
from mroi_jax.pretrained.hub import HubFile
from mroi_jax.pretrained.published import PUBLISHED


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The folder that the server serves. Every address in the catalogue leads there."""
    folder = tmp_path / "served"
    folder.mkdir()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:

        def local(download):
            url = f"http://127.0.0.1:{server.server_port}/{PurePosixPath(download.url).name}"
            return dataclasses.replace(download, url=url)

        for name, entry in PUBLISHED.items():
            monkeypatch.setitem(PUBLISHED, name, entry._replace(download=local(entry.download)))
        monkeypatch.setattr(bing, "FILES", list(map(local, bing.FILES)))
        monkeypatch.setattr(data_sets, "GARDENS_POINT", local(data_sets.GARDENS_POINT))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield folder
        server.shutdown()


def cached(tmp_path):
    files = (tmp_path / "cache").rglob("*")
    return sorted(path.name for path in files if path.is_file())


def test_a_recipe_downloads_once_and_checks_the_digest(served, small_model, tmp_path, monkeypatch):
    shutil.copy(small_model, served / "bvlc_alexnet.caffemodel")
    with pytest.raises(mroi.MroiError, match=r"wrong digest.*--weights"):
        mroi.load_extractor("mroi-alexnet", regions="grid")
    assert cached(tmp_path) == []

    entry, sha1 = PUBLISHED["alexnet"], hashlib.sha1(small_model.read_bytes()).hexdigest()
    entry = entry._replace(download=dataclasses.replace(entry.download, sha1=sha1))
    monkeypatch.setitem(PUBLISHED, "alexnet", entry)
    first = mroi.load_extractor("mroi-alexnet", regions="grid")
    (served / "bvlc_alexnet.caffemodel").unlink()
    assert (
        mroi.load_extractor("mroi-alexnet", regions="grid").network.digest == first.network.digest
    )


def test_vggms_licence_is_shown_before_the_request(served, tmp_path, capsys):
    with pytest.raises(mroi.MroiError, match=r"cannot download .*VGG_CNN_M_1024"):
        mroi.load_extractor("mroi-vggm")
    messages = capsys.readouterr().err
    assert messages.index("NON-COMMERCIAL") < messages.index("GET /")
    assert cached(tmp_path) == []


def test_a_page_served_in_place_of_a_model_is_not_kept(served, small_model):
    (served / "VGG_CNN_M_1024.caffemodel").write_text("<html>Sign in to this network</html>")
    with pytest.raises(mroi.MroiError, match="not a caffemodel"):
        mroi.load_caffe_model("vggm")
    shutil.copy(small_model, served / "VGG_CNN_M_1024.caffemodel")
    assert mroi.load_caffe_model("vggm").mean_source == "ImageNet's"


def test_an_archive_gives_its_model_and_the_catalogue_its_mean(served, small_model, tmp_path):
    member = PUBLISHED["places205"].download.member
    for name in ("placesCNN_upgraded.tar.gz", "hybridCNN_upgraded.tar.gz"):
        with tarfile.open(served / name, "w:gz") as archive:
            archive.add(small_model, f"./places/{member}")
    assert mroi.convert_caffe("places205", tmp_path / "out").mean_bgr == (104.93, 113.255, 116.21)
    with pytest.raises(mroi.MroiError, match="cannot download"):
        mroi.load_caffe_model("hybrid")
    assert cached(tmp_path) == [member]


def test_bings_digests_are_those_of_the_real_files(served, models):
    for file in bing.FILES:
        shutil.copy(models / "bing" / file.filename, served)
    assert mroi.Bing.load() == mroi.Bing.load(models / "bing")


def test_gardens_point_is_unpacked_once_and_only_if_whole(served, tmp_path):
    def serve(frames):
        with zipfile.ZipFile(served / "GardensPoint_Walking.zip", "w") as archive:
            archive.writestr("../outside.txt", "")
            for traverse in ("day_left", "day_right", "night_right"):
                for frame in range(frames):
                    archive.writestr(f"{traverse}/Image{frame:03}.jpg", traverse)

    serve(199)
    with pytest.raises(mroi.MroiError, match="597 of 600"):
        data_sets.fetch_gardens_point()
    assert cached(tmp_path) == []
    serve(200)
    folder = data_sets.fetch_gardens_point()
    assert (folder / "night_right" / "Image199.jpg").read_text() == "night_right"
    assert len(cached(tmp_path)) == 600
    (served / "GardensPoint_Walking.zip").unlink()
    assert data_sets.fetch_gardens_point() == folder


@pytest.fixture(params=["plain", "hub"])
def fetch_from(request, tmp_path, monkeypatch):
    """Fetches a file from a port on loopback, with each of the two clients."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 10)  # A huge one overflows the client.

    def fetch(port):
        url = f"http://127.0.0.1:{port}/model"
        if request.param == "plain":
            return Download(url, "").fetch("--weights")
        monkeypatch.setattr("huggingface_hub.hf_hub_url", lambda *_, **__: url)
        return HubFile("owner/name", "0" * 40, "model", "").fetch()

    return fetch


@pytest.mark.parametrize(
    ("answer", "is_worth_retrying"),
    [
        ("403 Forbidden", False),
        ("404 Not Found", False),
        ("429 Too Many Requests", True),
        ("503 Service Unavailable", True),
    ],
)
def test_a_refusal_names_its_status_and_blames_no_network(fetch_from, answer, is_worth_retrying):
    class Refusing(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(int(answer[:3]))

        do_HEAD = do_GET

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        with pytest.raises(mroi.MroiError, match=f"answered {answer}.*--weights") as refusal:
            fetch_from(server.server_port)
        server.shutdown()
    assert "network" not in str(refusal.value)
    assert ("try again later" in str(refusal.value)) == is_worth_retrying


def test_no_answer_advises_a_network(fetch_from):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))  # It does not listen, so a connection is refused.
        with pytest.raises(mroi.MroiError, match=r"with a network, or .*--weights"):
            fetch_from(deaf.getsockname()[1])
