"""Frames that are placed again keep nothing of their old positions."""

import numpy as np
import pytest
from PIL import Image

import mroi_jax as mroi
from mroi_jax.frames.coordinates import Local

IMAGES = np.random.default_rng(0).integers(256, size=(4, 32, 64), dtype=np.uint8)


def poses(path):
    with mroi.PlaceMap.open(path) as places:
        return [(x.position and x.position.x, x.heading) for x in places.places()]


def camera(shift, fails_at=None):
    for number, image in enumerate(IMAGES):
        if number == fails_at:
            raise KeyboardInterrupt
        position = None if shift is None else Local(shift + number, 0)
        yield mroi.Frame(f"walk/{number}", image, position=position, heading=shift)


@pytest.fixture
def walk(tmp_path, monkeypatch):
    """Four images in `walk`, mapped in `m.mroi` at x = 0 to 3."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "walk").mkdir()
    for number, image in enumerate(IMAGES):
        Image.fromarray(image).save(f"walk/{number}.png")
    (tmp_path / "old.csv").write_text("name,x,y\n0.png,0,0\n1.png,1,0\n2.png,2,0\n3.png,3,0\n")
    (tmp_path / "new.csv").write_text("name,x,y\n0.png,50,0\n1.png,51,0\n3.png,60,0\n")
    mroi.build_map("m.mroi", "walk", "seqslam", positions="old.csv")
    return "walk"


@pytest.mark.parametrize("thinning", [{}, {"every_metres": 5}])
def test_a_frame_that_the_new_table_lacks_loses_its_position(walk, thinning):
    with mroi.PlaceMap.open("m.mroi") as places:
        assert places.add(walk).moved == 0
        added = places.add(walk, positions="new.csv", **thinning)
    assert (added.moved, added.unplaced) == (3, 1)
    assert poses("m.mroi") == [(50, None), (51, None), (None, None), (60, None)]


@pytest.mark.parametrize("shift", [90, None])
def test_a_resumed_build_has_only_the_last_positions_and_headings(tmp_path, shift):
    with pytest.raises(KeyboardInterrupt):
        mroi.build_map(tmp_path / "m.mroi", camera(10, fails_at=2), "seqslam")
    assert mroi.build_map(tmp_path / "m.mroi", camera(shift), "seqslam").skipped == 2
    assert poses(tmp_path / "m.mroi") == [(shift and shift + x, shift) for x in range(4)]
