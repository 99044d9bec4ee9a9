"""The commands that the docs print."""

import re
import shlex
import shutil

import numpy as np
import pytest

from experiments.random_caffe import encode
from mroi_jax import PlaceMap, load_extractor
from mroi_jax.cli import main
from mroi_jax.pretrained.downloads import Download
from tests.caffe_nets import small_net
from tests.cli.test_video_to_position import walks  # noqa: F401
from tests.conftest import STREET_PLACES
from tests.test_docs import PAGES, ROOT


def examples(page):
    """The words of each `mroi` command in a page's shell blocks, without optional ones."""
    blocks = re.findall(r"```sh\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
    lines = re.findall(r"^mroi (.*)", "".join(blocks).replace("\\\n", ""), re.MULTILINE)
    return [shlex.split(re.sub(r"\[.*?\]", "", line), comments=True) for line in lines]


def test_every_example_parses():
    commands = [words for page in PAGES for words in examples(page)]
    assert len(commands) > 10
    for words in commands:
        main.parse(["mroi", *words])  # It exits on a wrong flag.


@pytest.mark.parametrize("command", main._COMMANDS)
def test_every_flag_is_in_the_manual(mroi, command):
    flags = set(re.findall(r"--\w+", mroi(command, "--help")[1])) - {"--help", "--helpfull"}
    manual = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    assert f"mroi {command} " in (ROOT / "docs" / "commands.md").read_text(encoding="utf-8")
    assert flags <= set(re.findall(r"--\w+", manual))


@pytest.mark.usefixtures("walks")
def test_the_quick_start(mroi, street):
    for light in ("day", "night"):
        shutil.copytree(street / light, f"{light}_right")
        np.save(f"{light}.npy", np.eye(STREET_PLACES))
    outputs = []
    for words in examples(ROOT / "README.md"):
        # The demos, a GoPro's video and cameras have tests of their own.
        if words[0] != "demo" and "ride.mroi" not in words:
            status, output, messages = mroi(*words)
            assert status == 0, (words, messages)
            outputs.append(output)
    assert "\nnight_right/7.jpg,1,day_right/7.jpg," in "".join(outputs)


@pytest.mark.slow
def test_the_commands_page(mroi, street, tmp_path, monkeypatch):
    net = small_net()
    net.dense("fc7", 16, cells=36)
    (tmp_path / "model.caffemodel").write_bytes(encode(net))
    monkeypatch.setattr(Download, "fetch", lambda *_: tmp_path / "model.caffemodel")
    shutil.copytree(street / "day", "day")
    shutil.copytree(street, "photos_by_class")
    with PlaceMap.create("town.mroi", load_extractor("seqslam")) as town:
        for name in ("day/Image016.jpg", "day/Image017.jpg", "drive.mp4#40", "night/0.jpg"):
            town.add_image(np.zeros((32, 64, 3), np.uint8), name)
    for words in examples(ROOT / "docs" / "commands.md") + examples(ROOT / "weights" / "README.md"):
        if "adapt" in words or "ours/" in words:
            continue  # Adapting needs a long recording, so these are only parsed, above.
        status, _, messages = mroi(*words)
        assert status == 0, (words, messages)
    assert mroi("info", "town.mroi")[1].startswith("1 place,")
    assert "Classes of scene:\n  day: " in mroi("info", "campus.mroi")[1]
