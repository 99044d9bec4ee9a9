import csv
import io

import pytest

from mroi_jax import Match
from mroi_jax.formats.results import write_matches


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
    ],
)
def test_names_stay_text_and_can_be_recovered(name):
    stream = io.StringIO(newline="")
    write_matches([(name, [Match(name, 0.5, 0.25, True)])], stream)
    (row,) = csv.DictReader(io.StringIO(stream.getvalue(), newline=""))
    for column in ("query", "place"):
        assert row[column].strip()[0] not in "=+-@"
        assert row[column].removeprefix("./") == name
    assert (row["rank"], row["score"], row["accepted"]) == ("1", "0.5000", "true")
