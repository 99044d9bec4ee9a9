import os
import shutil
import subprocess
import sys

import pytest
from PIL import Image

from tests.report.pages import Page


def test_eval_prints_the_same_and_its_page_loads_nothing(mroi, day_map, street, tmp_path):
    (tmp_path / "truth.csv").write_text("0.jpg,5.jpg\n1.jpg,1.jpg\n")
    command = ("eval", day_map, street / "night", "--ground_truth=truth.csv", "--last_frame=2")
    assert mroi(*command, "--report=r.html")[:2] == mroi(*command)[:2]
    page = Page(tmp_path / "r.html")
    assert "Recall@1 33.3%" in page.text
    assert "ground_truth truth.csv" in page.text
    assert "Query night/0.jpg Best match day/0.jpg Right place day/5.jpg" in page.text
    assert page.text.index("night/0.jpg") < page.text.index("night/1.jpg")
    assert [len(page.images(x)) for x in ("Query", "Right place", "Recall@N")] == [3, 1, 1]
    assert not page.images("Route")
    assert all(x.startswith(("data:", "#")) for x in page.values("src") + page.values("href"))
    assert page.values("content")[0].startswith("default-src 'none'; img-src data:;")


def test_query_writes_the_same_rows_and_draws_the_route(mroi, day_map, street, tmp_path):
    rows = "".join(f"{n}.jpg,{n},{n * n}\n" for n in range(12))
    (tmp_path / "at.csv").write_text(f"name,x,y\n{rows}")
    mroi("add", day_map, street / "day", "--positions=at.csv")
    command = ("query", day_map, street / "night", "--top_k=2", "--every_nth=4")
    assert mroi(*command, "--report=r.html")[:2] == mroi(*command)[:2]
    page = Page(tmp_path / "r.html")
    assert "top 12 matches" in page.text
    assert [len(page.images(x)) for x in ("Best match", "Route", "Recall@N")] == [3, 1, 0]


def test_the_page_gives_the_reason_for_a_refusal(mroi, day_map, tmp_path):
    Image.new("RGB", (640, 360)).save(tmp_path / "black.png")
    mroi("query", day_map, "black.png", "--report", "r.html")
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "1 refused because the frame or the place is blank." in page
    assert "refused: the frame or the place is blank" in page


def test_names_stay_text_and_images_keep_their_shape(mroi, day_map, street, tmp_path):
    name = '<script>"{{ 1 }}&lt;東京.jpg'
    folder = tmp_path / os.fsdecode(b"<b>\xff")
    folder.mkdir()
    Image.open(street / "night/3.jpg").resize((100, 200)).save(folder / name)
    (folder / "0.jpg").write_text("cut off")
    assert mroi("query", day_map, folder, "--report=r.html")[0] == 1
    page = Page(tmp_path / "r.html")
    assert name in page.text
    assert "with no answer: 1, such as <b>\\xff/0.jpg" in page.text
    assert "script" not in dict(page.elements)
    assert [image.size for image in page.images("Query")] == [(150, 300)]


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("day.mroi", "end its name with .html"),
        ("map.html", "not an HTML page"),
        ("link.html", "not an HTML page"),
        ("pipe.html", "not an HTML page"),
        ("nowhere/r.html", "cannot write"),
    ],
)
def test_a_bad_path_stops_before_any_image_is_read(mroi, day_map, tmp_path, target, message):
    (tmp_path / "1.jpg").write_text("unreadable")
    shutil.copy(day_map, "map.html")
    os.symlink("1.jpg", "link.html")
    os.mkfifo("pipe.html")
    status, _, (line,) = mroi("query", day_map, "1.jpg", "--output=out.csv", "--report", target)
    assert status == 1
    assert message in line


def test_a_failed_run_keeps_the_earlier_page(mroi, day_map, tmp_path):
    (tmp_path / "1.jpg").write_text("unreadable")
    (tmp_path / "r.html").write_text("<!DOCTYPE html>earlier")
    assert mroi("query", day_map, "1.jpg", "--report=r.html")[0] == 1
    assert (tmp_path / "r.html").read_text().endswith("earlier")
    assert not list(tmp_path.glob(".r.html*"))


def test_other_commands_import_no_plotting():
    """Plotting is slow to import, so only a command that is given --report may load it."""
    script = """
import importlib, pkgutil, sys
import mroi_jax.cli

for module in pkgutil.iter_modules(mroi_jax.cli.__path__, "mroi_jax.cli."):
    importlib.import_module(module.name)
print(*sys.modules)
"""
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert {"mroi_jax.cli.query", "mroi_jax.cli.evaluate"} <= loaded
    assert not {"matplotlib", "jinja2"} & loaded
