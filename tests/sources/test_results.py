import csv
import io
import json
import re

import pytest

from mroi_jax import Match, MroiError
from mroi_jax.cli.output import write_answers
from mroi_jax.frames.coordinates import Geographic, Local, Utm
from mroi_jax.results.geojson import write_geojson
from mroi_jax.results.matches import write_matches
from mroi_jax.search.acceptance import REFUSALS, Doubt


@pytest.mark.parametrize(
    "name",
    [
        'a, "b".jpg',
        "街/1.jpg",
        "a\nb.jpg",
        "a\rb.jpg",
        "=1+1.jpg",
        "@1@2@.jpg",
        "-1.jpg",
        " +1.jpg",
        "a;=1+1;.jpg",
        "a\t@b\n-c.jpg",
        "a;./b.jpg",
        "./a",
        "007",
        "3/4",
        "-1e5",
        "TRUE",
    ],
)
def test_names_stay_text_and_can_be_recovered(name):
    stream = io.StringIO(newline="")
    write_matches([(name, [Match(name, 0.5, 0.25, True)])], stream)
    (row,) = csv.DictReader(io.StringIO(stream.getvalue(), newline=""))
    for column in ("query", "place"):
        for cell in re.split(r"[;\t\r\n]", row[column]):  # As some spreadsheets split it.
            assert not re.match(r" *[-=+@]|[0-9/]+$|TRUE", cell)
        assert re.sub(r"(^|[;\t\r\n])\./", r"\1", row[column]) == name  # As in docs/commands.md.
    assert (row["rank"], row["score"], row["accepted"]) == ("1", "0.5000", "true")


def answers(position):
    return [("q", [Match("a", 0.5, 0.25, True, position), Match("b", 0.25, 0.0, False)])]


@pytest.mark.parametrize(
    ("frame", "position", "endings"),
    [
        ("wgs84", Geographic(-27.5, 1e-7), ["latitude,longitude", "-27.50000000,0.00000010", ","]),
        ("utm", Utm(1, 2.5, "56J"), ["easting,northing,zone", "1.000,2.500,56J", ",,"]),
    ],
)
def test_position_columns_follow_accepted(frame, position, endings):
    stream = io.StringIO()
    write_matches(answers(position), stream, frame)
    assert [line.split(",", 6)[6] for line in stream.getvalue().splitlines()] == endings


def test_geojson_puts_longitude_first():
    stream = io.StringIO()
    assert write_geojson(answers(Geographic(-27.5, 153.0)), stream) == 1
    placed, unplaced = json.loads(stream.getvalue())["features"]
    assert placed["geometry"] == {"type": "Point", "coordinates": [153.0, -27.5]}
    assert (unplaced["geometry"], unplaced["properties"]["rank"]) == (None, 2)
    with pytest.raises(MroiError, match="GeoJSON needs latitude"):
        write_geojson(answers(Local(1, 2)), stream)


def test_a_map_that_can_accept_nothing_says_so_once(capsys):
    unmeasured = Match("a", 1, 0, False, refusal=REFUSALS[Doubt.UNMEASURED])
    write_answers([("q", [unmeasured]), ("r", [unmeasured])], None, None)
    output, messages = capsys.readouterr()
    assert output.count("false") == 2
    assert messages == f"q cannot be accepted: {unmeasured.refusal}.\n"
