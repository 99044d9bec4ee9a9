import numpy as np
import pytest

import mroi_jax as mroi
from experiments import kills
from mroi_jax.mapfile.header import Header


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


@pytest.fixture(scope="session")
def other_machines_extractor(extractor):
    """One value in a hundred of its projection is a step of bfloat16 from ours."""
    matrix = Header.of(extractor).parameters["projection"]
    steps = np.random.default_rng(0).choice([-1, 0, 1], matrix.shape, p=[0.005, 0.99, 0.005])
    rounded = matrix.view(np.int16) + steps.astype(np.int16)
    return mroi.load_extractor(projection=rounded.view(matrix.dtype))
