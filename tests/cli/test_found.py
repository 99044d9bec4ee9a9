"""The lines in which a command says what it found."""

import argparse
import shutil

import numpy as np
import pytest
from PIL import Image

from mroi_jax import build_map
from mroi_jax.cli.found import found_sources
from mroi_jax.cli.source_flags import add_sources
from mroi_jax.frames.options import SourceOptions
from mroi_jax.sources.listing import list_frames


@pytest.fixture
def found(capsys, tmp_path, monkeypatch):
    """Gives the listing and the lines for a command's words, beside a folder of four frames."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "walk").mkdir()
    for number in range(4):
        pixels = np.random.RandomState(number).randint(256, size=(32, 48), dtype=np.uint8)
        Image.fromarray(pixels).save(f"walk/{number}.png")

    def run(*words, **keywords):
        parser = argparse.ArgumentParser()
        add_sources(parser)
        listing = found_sources(parser.parse_args(words), **keywords)
        output, messages = capsys.readouterr()
        assert not output
        return listing, messages.splitlines()

    return run


def test_positions_are_counted_by_origin_and_the_route_is_measured(found, tmp_path):
    (tmp_path / "log.csv").write_text("name,x,y\n0.png,0,0\n1.png,3000,0\n3.png,3000,4000\n")
    assert found("walk", "--positions", "log.csv")[1] == [
        "Found 4 frames.",
        "Positions: 3 from log.csv; 1 frame without a position.",
        "Route: 7.0 km long, spans 5.0 km.",
    ]


def test_the_way_from_one_traverse_to_the_next_is_no_part_of_the_route(found, tmp_path):
    shutil.copytree("walk", "ride")
    rows = [f"{x}/{n}.png,{n},{y}" for x, y in (("walk", 0), ("ride", 400)) for n in range(4)]
    (tmp_path / "log.csv").write_text("\n".join(["name,x,y", *rows]))
    lines = found("walk", "ride", "--positions", "log.csv")[1]
    assert lines[::2] == ["Found 8 frames in 2 traverses.", "Route: 6.0 m long, spans 400.0 m."]


def test_thinning_and_a_video_beside_photos_are_told(found, tmp_path):
    (tmp_path / "walk" / "0.MOV").touch()
    (tmp_path / "walk" / "5.mpo").touch()
    (tmp_path / "walk" / "6.MPO").touch()
    assert found("walk", "--every_nth", "2")[1] == [
        "Found 4 frames, and kept 2.",
        "Positions: none.",
        "Passed over: 2 .MPO files (5.mpo, ...), 1 video (0.MOV).",
    ]


def test_one_image_gets_no_line_and_unread_positions_get_none(found):
    assert found("walk/1.png")[1] == []
    assert found("walk", read_exif=False)[1] == ["Found 4 frames."]


def test_a_listing_stands_for_its_sources_without_a_second_look(found):
    listing, _ = found("walk", "--every_nth", "2")
    shutil.rmtree("walk")
    assert list_frames(listing, options=SourceOptions(every_nth=2)) == listing.frames
    assert [frame.number for frame in list_frames(listing)] == [0, 1, 2, 3]


def test_a_mapped_folder_is_known_under_another_name(found, tmp_path):
    build_map("all.mroi", tmp_path, "seqslam")
    lines = found("walk", read_exif=False, queried_map=tmp_path / "all.mroi")[1]
    assert lines[-1].startswith("In the map: 4 of")


def test_queries_that_are_in_the_map_are_counted_and_python_stays_quiet(found, tmp_path):
    build_map("walk.mroi", "walk", "seqslam")
    shutil.copy("walk/0.png", "walk/1.png")
    assert found("walk", read_exif=False, queried_map=tmp_path / "walk.mroi")[1] == [
        "Found 4 frames.",
        "In the map: 3 of these frames, which can match themselves.",
    ]
