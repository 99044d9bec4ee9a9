import json

import numpy as np
import pytest
import utm

from mroi_jax import MroiError
from mroi_jax.frames.coordinates import (
    Geographic,
    Local,
    Utm,
    from_json,
    to_geographic,
    to_json,
    to_metres,
)


def distance(first, second):
    return np.linalg.norm(np.subtract(*to_metres([first, second])))


def on_grid(latitude, longitude):
    easting, northing, number, band = utm.from_latlon(latitude, longitude)
    return Utm(easting, northing, f"{number}{band}")


def test_distances():
    assert distance(Local(0, 0), Local(2, 3, 6)) == 7
    assert distance(Utm(0, 6958000.1, "56J"), Utm(3, 6958004.1, "56H")) == pytest.approx(5)
    assert distance(Geographic(0, 179.9995), Geographic(0, -179.9995)) == pytest.approx(111.3195)
    assert distance(Geographic(45, 7), Geographic(45.001, 7)) == pytest.approx(111.132, abs=1e-3)
    assert to_metres([]).shape == (0, 3)


@pytest.mark.parametrize("ends", [[(48, 11.9999), (48, 12.0001)], [(-1e-4, 10), (1e-4, 10)]])
def test_utm_is_never_subtracted_across_zones(ends):
    expected = distance(*(Geographic(*end) for end in ends))
    assert distance(*(on_grid(*end) for end in ends)) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("other", [Local(0, 0), Utm(0, 0, "")])
def test_frames_do_not_mix(other):
    with pytest.raises(MroiError, match=r"mix|zone"):
        to_metres([Utm(0, 0, "56J"), other])


def test_to_geographic():
    assert to_geographic(on_grid(-27.5, 153.1)) == pytest.approx((-27.5, 153.1), abs=1e-6)
    assert to_geographic(Utm(0, 25)) is to_geographic(Local(1, 2)) is None


@pytest.mark.parametrize("position", [Geographic(1, 2), Utm(0.1, 6958000.1, "56J"), Local(1, 2)])
def test_json_keeps_the_type_and_every_digit(position):
    stored = from_json(json.loads(json.dumps(to_json(position))))
    assert (stored, type(stored)) == (position, type(position))


@pytest.mark.parametrize(
    "fields", [[1, 2], {"latitude": "1", "longitude": 2.0}, {"latitude": 91.0, "longitude": 0.0}]
)
def test_damaged_json_is_refused(fields):
    with pytest.raises(MroiError):
        from_json(fields)
