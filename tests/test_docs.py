import re
import shutil
from pathlib import Path
from unittest import mock

import pytest

from mroi_jax.methods.method import METHODS
from mroi_jax.pretrained.catalogue import NETWORKS
from mroi_jax.sources.listing import RECORDINGS

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "weights" / "README.md"]


def run_examples(page):
    blocks = re.findall(
        r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL
    )
    exec("\n".join(blocks), {})


@pytest.fixture
def _in_a_folder_of_inputs(street, alexnet, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(street, tmp_path / "street"))
    Path("alexnet.caffemodel").symlink_to(alexnet["weights"])
    Path("bing").symlink_to(alexnet["bing_model"])


@pytest.mark.usefixtures("_in_a_folder_of_inputs")
def test_the_python_page(capsys):
    run_examples("docs/python.md")
    assert capsys.readouterr().out.startswith("day/3.jpg")


@pytest.mark.usefixtures("_in_a_folder_of_inputs")
def test_the_devices_page(capsys):
    run_examples("docs/devices.md")
    assert capsys.readouterr().out == "['day/0.jpg', 'day/1.jpg', 'day/2.jpg']\n"


@pytest.mark.slow
@pytest.mark.usefixtures("_in_a_folder_of_inputs")
def test_the_page_on_descriptors():
    run_examples("docs/descriptors.md")


@pytest.mark.slow
def test_the_page_on_extending(street, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(street, tmp_path / "street"))
    # The examples register a method, a network and a kind of file, which no other test may see.
    with mock.patch.dict(METHODS), mock.patch.dict(NETWORKS), mock.patch.dict(RECORDINGS):
        run_examples("docs/extending.md")
        assert ("grid-means" in METHODS, "tiny" in NETWORKS, ".npy" in RECORDINGS) == (True,) * 3


def test_the_readme(gardens, tmp_path, monkeypatch, capsys):
    for traverse in ("day_right", "night_right"):
        (tmp_path / traverse).symlink_to(gardens / traverse)
    monkeypatch.chdir(tmp_path)
    run_examples("README.md")
    assert re.fullmatch(r"day_right/Image00[5-9]\.jpg\n", capsys.readouterr().out)


def test_every_link_leads_to_a_file_and_a_heading():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
        return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}

    broken = []
    for page in PAGES:
        links = re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text(encoding="utf-8"))
        for name, anchor in links:
            target = page.parent / (name or page.name)
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append((page.name, name, anchor))
    assert broken == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [x.name for x in ROOT.glob("docs/*.md") if f"(docs/{x.name})" not in readme] == []


def test_the_files_on_the_path_of_a_query_exist():
    notes = (ROOT / "BUILD_NOTES.md").read_text(encoding="utf-8")
    section = notes.partition("## The path of one query")[2].partition("\n## ")[0]
    files = re.findall(r"`([\w/]+\.py)`", section)
    assert len(files) > 10
    assert [name for name in files if not (ROOT / "mroi_jax" / name).is_file()] == []
