import os

import pytest

from mroi_jax import MroiError
from mroi_jax.sources.listing import list_frames


@pytest.fixture
def tree(tmp_path):
    passed_over = ["notes.txt", "._2.jpg", ".git/1.png", "@eaDir/2.jpg/thumb.jpg", "../x.jpg"]
    for name in ["10.jpg", "2.JPG", "lap10/b.png", "lap2/a.tif", *passed_over]:
        (tmp_path / "walk" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "walk" / name).touch()
    return tmp_path / "walk"


def names(*arguments):
    return [image.name for image in list_frames(*arguments)]


def test_folders_are_searched_in_natural_order_and_numbered_by_traverse(tree):
    links = {"lap2/up": "..", "above": "..", "self": "self", "alias": "lap2", "gone": "nowhere"}
    for link, target in (links | {"lap2/on": "../lap10", "lap10/back": "../lap2"}).items():
        (tree / link).symlink_to(target)
    assert [(image.name, image.number) for image in list_frames(tree)] == [
        ("walk/2.JPG", 2),
        ("walk/10.jpg", 10),
        ("walk/lap2/a.tif", 0),
        ("walk/lap10/b.png", 0),
    ]


def test_a_link_to_a_folder_elsewhere_is_followed(tree):
    (tree / "lap2" / "more").symlink_to(tree / "lap10")
    assert names(tree / "lap2") == ["lap2/a.tif", "lap2/more/b.png"]


@pytest.mark.parametrize("spelling", [".", "./", "../walk/", "lap2/.."])
def test_a_folder_has_one_name_however_it_is_typed(tree, monkeypatch, spelling):
    monkeypatch.chdir(tree)
    assert names(spelling)[0] == "walk/2.JPG"


def test_single_images_and_prefixes(tree):
    assert names([tree / "10.jpg", str(tree / "lap2")]) == ["10.jpg", "lap2/a.tif"]
    assert names(tree / "lap2", "monday/") == ["monday/lap2/a.tif"]


def test_a_name_that_is_not_utf8_becomes_text(tmp_path):
    path = tmp_path / os.fsdecode(b"caf\xe9.jpg")
    path.touch()
    assert names(path) == ["caf\\xe9.jpg"]


def test_missing_and_empty_sources(tmp_path):
    for source, message in (
        (tmp_path / "x", "does not exist"),
        (tmp_path, "no images"),
        ([], "no source"),
    ):
        with pytest.raises(MroiError, match=message):
            list_frames(source)
