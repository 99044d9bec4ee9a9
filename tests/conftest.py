import contextlib
import os
import shutil
import tempfile
from pathlib import Path

import jax
import pytest
from PIL import Image

import mroi_jax as mroi
from mroi_jax.evaluation.street import Street
from mroi_jax.pretrained.dinov2 import DINOV2_SMALL

jax.config.update("jax_numpy_rank_promotion", "raise")

STREET_PLACES = 12
MOST_WORKERS = 4  # Each takes gigabytes.


def is_whole_suite(config):
    return config.args_source == pytest.Config.ArgsSource.TESTPATHS


def pytest_xdist_auto_num_workers(config):
    """Most of the time goes to tracing and compiling, on one core. Named tests run in place."""
    return min(os.cpu_count(), MOST_WORKERS) if is_whole_suite(config) else 0


def pytest_configure(config):
    if is_whole_suite(config) and not config.option.markexpr:
        config.option.markexpr = "not slow"
    share_compiled_programs(config)


def share_compiled_programs(config):
    """Workers and subprocesses share one cache of compiled programs, which ends with the run."""
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        folder = tempfile.TemporaryDirectory(prefix="mroi-xla.", ignore_cleanup_errors=True)
        config.add_cleanup(folder.cleanup)
        for name, value in (
            ("jax_compilation_cache_dir", folder.name),
            ("jax_persistent_cache_min_compile_time_secs", 0),
        ):
            os.environ[name.upper()] = str(value)
            jax.config.update(name, value)


@pytest.fixture(scope="session")
def data():
    root = Path(os.environ.get("MROI_TEST_DATA", Path(__file__).parents[2] / "shared"))
    if not root.is_dir():
        pytest.skip(f"no real data at {root}; set MROI_TEST_DATA (see BUILD_NOTES.md)")
    return root / "data"


@pytest.fixture(scope="session")
def gardens(data):
    return data / "gardens_point"


@pytest.fixture(scope="session")
def models(data):
    return data.parent / "models"


@pytest.fixture(scope="session")
def alexnet(models):
    """The arguments that give a box recipe the Guelph AlexNet and BING."""
    weights = models / "caffemodels" / "alexnet_guelph.caffemodel"
    return {"weights": weights, "bing_model": models / "bing"}


@pytest.fixture(scope="session")
def weights_folder():
    return DINOV2_SMALL.fetch().parent


@pytest.fixture(scope="session")
def extractor():
    return mroi.load_extractor()


@pytest.fixture(scope="session")
def street(tmp_path_factory):
    """A folder with the traverses `day` and `night`, as 0.jpg to 11.jpg. Do not change it."""
    folder = tmp_path_factory.mktemp("street")
    scene = Street(STREET_PLACES, seed=1)
    for name, frames in (("day", scene.by_day()), ("night", scene.by_night())):
        (folder / name).mkdir()
        for number, frame in enumerate(frames):
            Image.fromarray(frame).save(folder / name / f"{number}.jpg", quality=90)
    return folder


@pytest.fixture
def day_copy(street, tmp_path):
    return Path(shutil.copytree(street / "day", tmp_path / "day"))


@pytest.fixture(scope="session")
def _built_map(street, tmp_path_factory):
    path = tmp_path_factory.mktemp("map") / "day.mroi"
    mroi.build_map(path, street / "day")
    return path


@pytest.fixture
def day_map(_built_map, tmp_path):
    """The path of a fresh copy of the map of the street by day."""
    return Path(shutil.copy(_built_map, tmp_path))


@pytest.fixture
def places(day_map):
    with mroi.PlaceMap.open(day_map) as opened:
        yield opened


@pytest.fixture
def compilations():
    """A context manager that collects one item for each program compiled or loaded inside it."""

    @contextlib.contextmanager
    def counting():
        events = []

        def listen(event, duration, **details):
            if event.endswith("backend_compile_duration"):
                events.append(details)

        jax.monitoring.register_event_duration_secs_listener(listen)
        try:
            yield events
        finally:
            jax.monitoring.unregister_event_duration_listener(listen)

    return counting
