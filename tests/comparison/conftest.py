import numpy as np
import pytest

from tests.cli.conftest import mroi  # noqa: F401
from tests.conftest import STREET_PLACES


@pytest.fixture(autouse=True)
def features_folder(tmp_path, monkeypatch):
    """Only the features go there: downloads stay where they are."""
    monkeypatch.setattr("mroi_jax.comparison.comparing.cache_folder", lambda: tmp_path / "cache")
    return tmp_path / "cache" / "features"


@pytest.fixture
def vectors(tmp_path):
    """Descriptors of the street, also as day.npy and night.npy. Queries 0 and 1 are swapped."""
    day = np.random.RandomState(0).randn(STREET_PLACES, 32).astype(np.float32)
    night = day[[1, 0, *range(2, STREET_PLACES)]]
    np.save(tmp_path / "day.npy", day)
    np.save(tmp_path / "night.npy", night)
    return day, night
