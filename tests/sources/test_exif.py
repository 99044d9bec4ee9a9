import pytest
from PIL import ExifTags, Image
from PIL.TiffImagePlugin import IFDRational

from mroi_jax.frames.exif import gps_heading, gps_position
from mroi_jax.sources.listing import list_frames

UNSET = IFDRational(0, 0)


def saved(tags):
    exif, loaded = Image.Exif(), Image.Exif()
    exif[ExifTags.IFD.GPSInfo] = tags
    loaded.load(exif.tobytes())
    return loaded


@pytest.mark.parametrize(
    ("side", "parts", "expected"),
    [
        ("S", (27, 30.0, UNSET), -27.5),
        ("s", (27, 30), -27.5),
        ("South", 27.5, -27.5),
        ("N", (27, UNSET, 0), None),
        ("N", (27, 30, IFDRational(5, 0)), None),
        ("", (27, 30, 0), None),
    ],
)
def test_latitudes_as_cameras_write_them(side, parts, expected):
    position = gps_position(saved({1: side, 2: parts, 3: "E", 4: (11, 0, 0)}))
    assert position == (expected and (expected, 11))


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({16: "T", 17: 123.5}, 123.5),
        ({17: 360}, 0),
        ({16: "M", 17: 123.5}, None),
        ({16: "T", 17: UNSET}, None),
        ({15: 70}, None),  # The direction of travel, which need not be the camera's.
    ],
)
def test_only_true_headings_count(tags, expected):
    assert gps_heading(saved(tags)) == expected


def test_the_sample_with_unset_seconds(data):
    (frame,) = list_frames(data.parent / "inputs/exif_zero_seconds/photos")
    assert frame.position == pytest.approx((48.508333, 11.254167), abs=1e-6)
