import pytest

from mroi_jax import MroiError
from mroi_jax.frames.names import NameMatcher, split_frame_name, traverse_of

NAMES = ["day/7.jpg", "day/8.jpg", "dusk/8.jpg", "day/é.png", "clip.mp4#7"]


def find(typed, where=""):
    return NameMatcher(NAMES, [typed]).find(typed, where)


@pytest.mark.parametrize(
    "typed", ["day/7.jpg", r"C:\walks\day\7.jpg", "/walks/day/7.jpg", "./day/7.jpg", "7.JPG", "7"]
)
def test_a_name_is_found_however_it_is_typed(typed):
    assert find(typed) == "day/7.jpg"


def test_other_files_are_not_found_and_ambiguity_is_refused():
    assert [find(typed) for typed in ("night/7.jpg", "", "clip")] == [None] * 3
    assert find("e\u0301.png") == "day/é.png"
    with pytest.raises(MroiError, match=r"line 3: 8 may be day/8\.jpg or dusk/8\.jpg"):
        find("8", "line 3")


def test_a_video_is_a_traverse():
    assert split_frame_name("monday/clip.MP4#17") == ("monday/clip.MP4", 17)
    assert traverse_of("monday/clip.MP4#17") == "monday/clip.MP4"
    assert traverse_of("monday/a#17.jpg") == "monday"
