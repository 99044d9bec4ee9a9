import csv
import io
import json

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

from mroi_jax import PlaceMap
from tests.sources.photos import save_photo


def test_build_add_info_query_and_eval(mroi, street, tmp_path):
    status, output, messages = mroi("build", "m.mroi", street / "day")
    assert (status, output, messages[-1]) == (0, "", "  day: 12 places")

    status, output, _ = mroi("query", "m.mroi", street / "night", "--top_k", 2)
    assert status == 0
    assert output.startswith("query,rank,place,score,confidence,accepted\n")
    rows = list(csv.DictReader(io.StringIO(output)))
    assert [(row["query"], row["place"]) for row in rows[::2]] == [
        (f"night/{n}.jpg", f"day/{n}.jpg") for n in range(12)
    ]
    assert {(row["rank"], row["accepted"]) for row in rows[1::2]} == {("2", "false")}
    assert mroi("query", "m.mroi", street / "night", "--top_k=2", "--output=o.csv")[:2] == (0, "")
    assert (tmp_path / "o.csv").read_text() == output

    assert "Recall@1:  100.0%" in mroi("eval", "m.mroi", street / "night", "--tolerance", 0)[1]
    result = json.loads(mroi("eval", "m.mroi", street / "night", "--tolerance", 1, "--json")[1])
    assert (result["queries"], result["recall_percent"]["1"]) == (12, 100)

    status, _, messages = mroi("add", "m.mroi", street, "--prefix", "again")
    assert (status, messages[-1]) == (0, f"  again/{street.name}/night: 12 places")
    assert json.loads(mroi("info", "m.mroi", "--json")[1])["places"] == 36
    assert mroi("info", "m.mroi")[1].startswith("36 places")


def test_merge_remove_and_info(mroi, day_map, tmp_path):
    status, _, messages = mroi("merge", "m.mroi", day_map, day_map, "--prefix", "x\x1b")
    assert (status, messages[-2:]) == (0, ["  day: 12 places", "  x\\x1b/day: 12 places"])
    for removed in ("13 places", "0 places"):
        status, _, messages = mroi("remove", "m.mroi", "day", "x\x1b/day/3.jpg")
        assert (status, messages[0]) == (0, f"Removed {removed}. m.mroi now holds 11:")
    lines = mroi("info", "m.mroi")[1].splitlines()
    assert (lines[1], lines[-1]) == ("  x\\x1b/day: 11 places", "Integrity: ok")

    content = (tmp_path / "m.mroi").read_bytes()
    (tmp_path / "m.mroi").write_bytes(content.replace(b"day/4.jpg", b"day/4.jpx"))
    status, output, (line,) = mroi("info", "m.mroi")
    assert (status, output, "damaged" in line) == (1, "", True)
    assert json.loads(mroi("info", "m.mroi", "--quick", "--json")[1])["checked"] is False


@pytest.mark.parametrize("recipe", ["default", "seqslam"])
def test_a_long_build_first_says_how_large_the_map_will_be(mroi, street, tmp_path, recipe):
    (tmp_path / "walk").mkdir()
    for number in range(100):
        (tmp_path / "walk" / f"{number}.jpg").symlink_to(street / "day" / "0.jpg")
    first = mroi("build", "m.mroi", "walk", "--recipe", recipe)[2][0]
    megabytes = float(first.removeprefix("100 places will make a map of about ").split()[0])
    assert megabytes == pytest.approx((tmp_path / "m.mroi").stat().st_size / 1e6, abs=0.08)


def test_settings_are_recorded_so_later_commands_need_no_flags(mroi, street):
    settings = ["--layers", "block2, block4", "--bits", 128, "--image_size", "70X112"]
    assert mroi("build", "m.mroi", street / "day", *settings)[0] == 0
    recipe = json.loads(mroi("info", "m.mroi", "--json")[1])["recipe"]
    assert (recipe["layers"], recipe["image_size"]) == (["block2", "block4"], [70, 112])
    assert "\n3.jpg,1,day/3.jpg," in mroi("query", "m.mroi", street / "day" / "3.jpg")[1]


def test_each_kind_of_image_finds_the_place_of_its_plain_twin(mroi, day_map, street, tmp_path):
    kinds = {
        "a, \"b\" 'c'.JPEG": "CMYK",
        "街 7.Png": "LA",
        "Straße.WEBP": "RGBA",
        "=1+1.tiff": "RGB",
        "шаг.BMP": "P",
        "a;b.pgm": "L",
        "IMG_0001.HEIC": "RGB",
    }
    (tmp_path / "odd").mkdir()
    sideways = Image.Exif()
    sideways[ExifTags.Base.Orientation] = 6
    expected = {}
    for number, (name, mode) in enumerate(kinds.items()):
        image, options = Image.open(street / "day" / f"{number}.jpg").convert(mode), {}
        if mode not in ("P", "L"):  # BMP and PGM have no EXIF.
            image, options = image.rotate(90, expand=True), {"exif": sideways}
        save_photo(image, tmp_path / "odd" / name, **options)
        expected[f"odd/{name}"] = f"day/{number}.jpg"
    deep_bgr = cv2.imread(str(street / "day" / "9.jpg")).astype(np.uint16) << 2
    cv2.imwrite(str(tmp_path / "odd" / "ten bits.png"), deep_bgr)
    expected["odd/ten bits.png"] = "day/9.jpg"
    status, output, messages = mroi("query", day_map, "odd")
    assert (status, messages) == (0, [])
    assert {row["query"]: row["place"] for row in csv.DictReader(output.splitlines())} == expected


def test_an_unreadable_image_is_named_and_the_rest_go_on(mroi, day_copy):
    (day_copy / "4.jpg").write_bytes((day_copy / "4.jpg").read_bytes()[:3000])
    status, _, messages = mroi("build", "m.mroi", day_copy)
    assert (status, messages[-1]) == (1, "  day: 11 places")
    assert "4.jpg (image file is truncated" in messages[0]
    with PlaceMap.open("m.mroi") as places:
        assert [place.frame for place in places.places()] == [0, 1, 2, 3, *range(5, 12)]
    status, output, messages = mroi("query", "m.mroi", day_copy)
    assert (status, len(output.splitlines()), len(messages)) == (1, 12, 1)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("build new.mroi nowhere", "nowhere does not exist"),
        ("build new.mroi empty", "holds no images"),
        ("build day.mroi day", "--overwrite"),
        ("build day day", "name the map first"),
        ("build nowhere/new.mroi day", "cannot write"),
        ("build new.mroi day --recipe best", "unknown recipe"),
        ("build new.mroi day --weights empty", "no weights at"),
        ("build new.mroi day --image_size big", "height and width"),
        ("build new.mroi day --bits 100", "multiple of 32"),
        ("add new.mroi day", "there is no map"),
        ("add day.mroi day --bits 128", "unrecognized arguments"),
        ("add day.mroi day --scene_weights empty", "no scene classifier"),
        ("add day.mroi cut.mroi", "`mroi merge day.mroi day.mroi cut.mroi --overwrite`"),
        ("pairs day.mroi day --bing_model empty", "not a map"),
        ("remove day.mroi day/0.jpg 3.jpg", "did you mean day/3.jpg"),
        ("merge day.mroi day.mroi", "`mroi merge day.mroi day.mroi MAP --overwrite`, or discard"),
        ("merge new.mroi day.mroi cut.mroi", "damaged"),
        ("merge new.mroi day.mroi --prefix a --prefix b", "at most one --prefix"),
        ("query day/0.jpg day", "is not a map"),
        ("query day day", "is not a map"),
        ("query nothing.mroi day", "is not a map"),
        ("query day.mroi nowhere", "does not exist"),
        ("query day.mroi day --top_k 0", "whole number"),
        ("query day.mroi day --output day.mroi", "name a new file"),
        ("query day.mroi day --output nowhere/o.csv", "cannot write"),
        ("query day.mroi nothing.mroi --output o.csv", "cannot read"),
        ("eval day.mroi day", "--tolerance"),
        ("info cut.mroi", "damaged"),
        ("demo --output day.mroi", "not a PNG"),
        ("locate", "invalid choice"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_nothing(
    mroi, day_map, day_copy, tmp_path, command, message
):
    (tmp_path / "empty").mkdir()
    (tmp_path / "nothing.mroi").touch()
    (tmp_path / "cut.mroi").write_bytes(day_map.read_bytes()[:20_000])

    def files():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    before = files()
    status, output, (line,) = mroi(*command.split())
    assert status != 0
    assert output == ""
    assert message in line
    assert files() == before


def test_demo(mroi, tmp_path):
    status, output, _ = mroi("demo")
    assert status == 0
    assert float(output.split("Recall@1:")[1].split("%")[0]) >= 90
    assert all(words in output for words in ("synthetic", "mroi build ", "mroi query "))
    assert Image.open(tmp_path / "mroi_demo.png").width == 1280


def test_info_lists_lookalikes_and_add_counts_blank_frames(mroi, day_map, street, tmp_path):
    Image.open(street / "day" / "3.jpg").save(tmp_path / "twin.png")
    Image.new("RGB", (640, 360)).save(tmp_path / "black.png")
    assert (
        "Blank, and so never matched: 1 new place."
        in mroi("add", day_map, "twin.png", "black.png")[2]
    )
    worst = json.loads(mroi("info", day_map, "--json")[1])["lookalikes"]["worst"][0]
    assert {worst["place"], worst["other"]} == {"day/3.jpg", "twin.png"}
    assert f"{worst['place']} and {worst['other']}" in mroi("info", day_map)[1]
    assert "Lookalikes" not in mroi("info", day_map, "--quick")[1]
