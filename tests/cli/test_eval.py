import json
import shutil

import numpy as np
import pytest

from tests.sources.clips import FRAMES, write_clip


def test_the_text_and_the_json_state_the_rule_and_the_definitions(mroi, day_map, street):
    status, text, messages = mroi("eval", day_map, street / "night", "--tolerance", 0)
    result = json.loads(mroi("eval", day_map, street / "night", "--tolerance", 0, "--json")[1])
    assert (status, messages, result["queries"], result["queries_in_map"]) == (0, [], 12, 0)
    assert text.startswith("Recall@1:  100.0% (75.8 to 100.0)")
    assert "±0" in result["rule"]
    assert all(words in text for words in (result["rule"], *result["definitions"].values()))


def test_queries_that_are_in_the_map_are_pointed_out(mroi, day_map, street, tmp_path):
    shutil.copytree(street / "night", tmp_path / "mixed")
    shutil.copy(street / "day" / "5.jpg", tmp_path / "mixed")
    text = mroi("eval", day_map, "mixed", "--tolerance", 0)[1]
    assert "themselves in the map: 1, such as mixed/5.jpg" in text


def test_unreadable_images_on_both_sides_shift_no_index(mroi, day_copy, street, tmp_path):
    shutil.copytree(street / "night", tmp_path / "night")
    for broken in ("day/0.jpg", "night/4.jpg"):
        (tmp_path / broken).write_text("cut off")
    mroi("build", "m.mroi", day_copy)
    np.savez("gt.npz", GThard=np.eye(12, dtype=bool))
    status, output, (message,) = mroi("eval", "m.mroi", "night", "--ground_truth=gt.npz", "--json")
    result = json.loads(output)
    assert (status, result["queries"], result["unmapped_queries"]) == (1, 11, 1)
    assert result["recall_with_positive"]["1"]["value"] == 1
    assert "4.jpg" in message
    assert "night/4.jpg" in result["notes"][-1]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "needs ground truth"),
        ("--radius 5", "has a position"),
        ("--angle 40", "has a position"),
        ("--radius 5 --tolerance 1", "not allowed with"),
        ("--ground_truth gt.npz", "for 5 queries"),
    ],
)
def test_a_rule_that_cannot_judge_stops_before_any_image_is_read(
    mroi, day_map, tmp_path, flags, message
):
    (tmp_path / "1.jpg").write_text("unreadable")
    np.savez("gt.npz", GThard=np.ones((12, 5)))
    status, output, (line,) = mroi("eval", day_map, "1.jpg", *flags.split())
    assert (status != 0, output) == (True, "")
    assert message in line


def test_a_video_is_paired_by_its_frame_numbers(mroi, tmp_path):
    write_clip(tmp_path / "clip2.mp4")
    mroi("build", "m.mroi", "clip2.mp4")
    result = json.loads(mroi("eval", "m.mroi", "clip2.mp4", "--tolerance", 0, "--json")[1])
    assert (result["queries_in_map"], result["recall_percent"]["1"]) == (FRAMES, 100)
