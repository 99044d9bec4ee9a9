import re
import shutil
from pathlib import Path

ROOT = Path(__file__).parents[1]


def run_examples(page):
    blocks = re.findall(
        r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL
    )
    exec("\n".join(blocks), {})


def test_the_python_page(street, alexnet, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(street, tmp_path / "street"))
    Path("alexnet.caffemodel").symlink_to(alexnet["weights"])
    Path("bing").symlink_to(alexnet["bing_model"])
    run_examples("docs/python.md")
    lines = capsys.readouterr().out.splitlines()
    assert lines[0].startswith("day/3.jpg")
    assert lines[-1].startswith("live/0")


def test_the_readme(gardens, tmp_path, monkeypatch, capsys):
    for traverse in ("day_right", "night_right"):
        (tmp_path / traverse).symlink_to(gardens / traverse)
    monkeypatch.chdir(tmp_path)
    run_examples("README.md")
    assert re.fullmatch(r"day_right/Image00[5-9]\.jpg\n", capsys.readouterr().out)
