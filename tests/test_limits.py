"""Files past the stated limits are refused at once, under a cap on memory and time."""

import gzip
import io
import os
import struct
import zipfile
import zlib

import numpy as np
import pytest
from PIL import Image

import mroi_jax as mroi
from experiments.random_caffe import message
from mroi_jax.frames.frame import Frame
from mroi_jax.frames.images import read_picture
from mroi_jax.frames.names import NameMatcher
from mroi_jax.positions.gpx import read_gpx
from mroi_jax.positions.tables import read_table
from mroi_jax.pretrained import bing
from mroi_jax.pretrained.caffe_files import read_mean, read_net
from mroi_jax.sources.listing import list_frames
from tests.damage import OverTime, capped

GB = 2**30


def png(side):
    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    return (
        b"\x89PNG\r\n\x1a\n\0\0\0\x0d"
        + header
        + struct.pack(">II4s", zlib.crc32(header), 9, b"IDAT")
    )


def jpeg(width, height):
    """One grey block, after which the decoder takes the rest for grey too."""
    stream = io.BytesIO()
    Image.new("L", (8, 8), 128).save(stream, "JPEG")
    return stream.getvalue().replace(
        b"\x08\0\x08\0\x08\x01", struct.pack(">BHHB", 8, height, width, 1)
    )


def archive():
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as packed:
        packed.writestr("GThard.npy", b"")
        packed.filelist[0].file_size = 3 * GB
    return stream.getvalue()


def read(path):
    match path.suffix:
        case ".jpg" | ".png":
            return read_picture(path, (8, 8))
        case ".mp4":
            return list_frames(path)
        case ".csv":
            return read_table(path, {"x": [], "y": []})
        case ".gpx":
            return read_gpx(path)
        case ".prototxt" | ".caffemodel":
            return read_net(path, is_text=path.suffix == ".prototxt")
        case ".binaryproto":
            return read_mean(path)
        case ".gz":
            return mroi.Bing.load(path.parent)
    images = [Frame("0.jpg", path, number=0)]
    return mroi.choose_ground_truth(queries=images, places=images, ground_truth=path)


LAUGHS = "".join(f'<!ENTITY a{n + 1} "{f"&a{n};" * 10}">' for n in range(9))
BING = bing.FILES[0].filename
# A number stands for a file of that size, which takes no room on the disk.
PAST_THE_LIMITS = [
    ("a.jpg", lambda: 2 * GB, "limit of 1,024 MB"),
    ("a.jpg", lambda: jpeg(20_000, 20_000), "limit of 268,435,456 pixels"),
    ("a.png", lambda: png(12_000), "limit of 134,217,728 pixels"),
    ("a.png", lambda: png(100_000), "limit of 134,217,728 pixels"),
    ("a.csv", lambda: 2 * GB, "limit of 128 MB"),
    ("a.csv", lambda: b"1,2\r" * 4_000_000, "limit of 3,000,000 lines"),
    ("a.csv", lambda: b"x,y\n" + b"1," * 31_000_000, "limit of 30,000,000 cells"),
    ("a.csv", lambda: b"x,y" + b"," * 10_000 + b"\n1,2" * 10_000, "limit of 30,000,000 cells"),
    ("a.gpx", lambda: 2 * GB, "limit of 128 MB"),
    ("a.gpx", lambda: b"<a>" * 1_000_000, "deeper than 32 levels"),
    ("a.gpx", lambda: b"<gpx>" + b"<a/>" * 8_000_000, "limit of 8,000,000 tags"),
    ("a.gpx", lambda: f'<!DOCTYPE a [<!ENTITY a0 "a">{LAUGHS}]><a>&a9;</a>'.encode(), "entities"),
    ("a.npy", lambda: 2 * GB, "limit of 64 MB"),
    ("a.npz", archive, "limit of 2,048 MB"),
    ("a.pgm", lambda: b"P5 9100 9100 255\n", "at most 9,000"),
    ("a.prototxt", lambda: 2 * GB, "limit of 4 MB"),
    ("a.prototxt", lambda: b"state {" * 100_000, 'no field named "state"'),
    ("a.caffemodel", lambda: 3 * GB, "limit of 2,048 MB"),
    ("a.caffemodel", lambda: message((100, b"")) * 100_000, "limit of 10,000 layers"),
    ("a.binaryproto", lambda: 2 * GB, "limit of 256 MB"),
    (BING, lambda: gzip.compress(bytes(2**20)) * 2000, "not part of a BING model"),
    (BING, lambda: gzip.compress(b"%YAML:1.0\na: " + b"[" * 60_000), "not part of a BING model"),
]


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize(("name", "make", "cause"), PAST_THE_LIMITS)
def test_a_file_past_a_limit_is_refused_at_once(tmp_path, name, make, cause):
    with (tmp_path / name).open("wb") as file:
        content = make()
        (file.truncate if isinstance(content, int) else file.write)(content)
    with capped(megabytes=300, seconds=3), pytest.raises(mroi.MroiError, match=cause):
        read(tmp_path / name)
    (tmp_path / name).unlink()


def test_a_phones_largest_photo_is_within_the_limits(tmp_path):
    (tmp_path / "a.jpg").write_bytes(jpeg(16_320, 12_240))
    pillows = Image.MAX_IMAGE_PIXELS
    with capped(megabytes=300):
        assert read(tmp_path / "a.jpg").source_size == (12_240, 16_320)
    assert pillows == Image.MAX_IMAGE_PIXELS


@pytest.mark.parametrize("name", ["a.jpg", "a.mp4"])
def test_a_pipe_is_not_waited_for(tmp_path, name):
    os.mkfifo(tmp_path / name)
    with pytest.raises(mroi.UnreadableImageError, match="not a plain file"):
        read(tmp_path / name)


def test_a_cell_of_slashes_names_nothing():
    with capped():
        typed = "a/" * 60_000
        assert NameMatcher(["a/b.jpg"], [typed]).find(typed) is None


def test_the_cap_itself_works():
    with capped(megabytes=300), pytest.raises(MemoryError):
        np.empty(GB, np.uint8)
    with capped(seconds=0.05), pytest.raises(OverTime):
        any(False for _ in range(10**9))
