import pytest

import mroi_jax as mroi
from experiments import kills


@pytest.fixture(scope="session")
def noise(tmp_path_factory):
    """The inputs of `experiments.kills`, whose recipe has no network. Do not change them."""
    folder = tmp_path_factory.mktemp("noise")
    kills.write_inputs(folder)
    return folder


@pytest.fixture
def noise_map(noise, tmp_path):
    """The path of a fresh copy of the map of both its traverses."""
    (path := tmp_path / "both.mroi").write_bytes((noise / "both.mroi").read_bytes())
    return path


@pytest.fixture
def noise_places(noise_map):
    with mroi.PlaceMap.open(noise_map) as opened:
        yield opened
