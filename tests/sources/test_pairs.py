import io

import pytest
from PIL import Image

from mroi_jax import MroiError
from mroi_jax.frames.images import read_picture
from mroi_jax.results.pair_lists import (
    check_pair_images,
    check_pair_names,
    write_frames,
    write_pairs,
)
from mroi_jax.sources.listing import list_frames
from tests.sources.clips import SIZE, number_shown, write_clip
from tests.sources.photos import save_photo


def test_pairs_are_written_once_and_never_with_themselves():
    stream = io.StringIO()
    assert write_pairs([("a", "a"), ("a", "b"), ("a", "b"), ("b", "a")], stream) == 2
    assert stream.getvalue() == "a b\nb a\n"


@pytest.mark.parametrize(
    "name", ["a b.jpg", "#1.jpg", "a\tb.jpg", "a\xa0b.jpg", "\udce9.jpg", "clip.mp4#1"]
)
def test_names_that_a_list_cannot_hold(name):
    with pytest.raises(MroiError, match=r"cannot hold|video frame"):
        check_pair_names(["day/#1.jpg", name])


def test_frames_must_not_share_a_file():
    with pytest.raises(MroiError, match="would both be"):
        check_pair_names(["a b.mp4#1", "a_b.mp4#1"], frames_as_images=True)


def test_frames_are_saved_under_the_names_in_the_list(tmp_path):
    files = list_frames(write_clip(tmp_path / "my clip.mp4", turn=(90,)))[::17]
    assert write_frames(files, tmp_path) == files
    stream = io.StringIO()
    write_pairs([(files[1].name, files[2].name)], stream)
    assert stream.getvalue() == "my_clip_mp4/000017.jpg my_clip_mp4/000034.jpg\n"
    picture = read_picture(tmp_path / "my_clip_mp4/000017.jpg", SIZE)
    assert (number_shown(picture), picture.source_size) == (17, SIZE[::-1])


@pytest.mark.parametrize("suffix", ["heic", "avif", "gif"])
def test_images_that_hloc_cannot_load_are_refused_whatever_their_names(tmp_path, suffix):
    paths = [tmp_path / name for name in ("a.jpg", "b.png", "c.tif", f"d.{suffix}")]
    for path in paths:
        save_photo(Image.new("RGB", (16, 16)), path)
    check_pair_images(paths[:3])
    with pytest.raises(MroiError, match=f"d.jpg is {suffix.upper()}, which hloc cannot load"):
        check_pair_images([*paths[:3], paths[3].rename(tmp_path / "d.jpg")])
