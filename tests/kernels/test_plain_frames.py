import cv2
import numpy as np
import pytest

from mroi_jax.evaluation.street import Street
from mroi_jax.kernels.featureless import is_featureless
from mroi_jax.kernels.surround import inside_surround
from tests import twins

HEIGHT, WIDTH, GRID = 66, 120, (11, 20)
Y, X = np.mgrid[:HEIGHT, :WIDTH]


@pytest.fixture(scope="module")
def scene():
    frame = next(iter(Street(1, seed=1).by_day()))
    return cv2.resize(frame, (WIDTH, HEIGHT), interpolation=cv2.INTER_AREA).astype(np.float32)


@pytest.mark.parametrize("colour", [0, 255])
@pytest.mark.parametrize(
    ("is_covered", "is_surround"),
    [
        (np.hypot(Y - 32.5, X - 59.5) > 38, True),
        (abs(X - 59.5) > 42, True),
        (abs(Y - 32.5) > 21, True),
        (Y < 20, False),
    ],
    ids=["circle", "pillars", "letterbox", "night sky"],
)
def test_a_surround_is_plain_and_on_opposite_sides(is_covered, is_surround, colour):
    random = np.random.default_rng(0)
    image = np.where(is_covered[..., None], colour, random.uniform(20, 230, (HEIGHT, WIDTH, 3)))
    image = np.float32(image + random.uniform(-3, 3, image.shape))
    (found,) = inside_surround(image[None], GRID)
    np.testing.assert_array_equal(found, twins.inside_surround(image, GRID))
    covered = twins.resize_area(is_covered.astype(float), GRID).ravel() > 0.1
    np.testing.assert_array_equal(found, ~(covered & is_surround))


def test_a_picture_that_is_plain_all_over_has_no_surround():
    assert inside_surround(np.zeros((1, HEIGHT, WIDTH, 3), np.float32), GRID).all()


def test_noise_a_wall_and_the_sky_could_be_anywhere_but_a_dim_or_foggy_scene_could_not(scene):
    random = np.random.default_rng(0)
    noise = random.normal(size=scene.shape)
    clouds = cv2.resize(random.random((4, 7)), (WIDTH, HEIGHT))[..., None]
    sky = clouds * 250 + (1 - clouds) * np.array([[[90, 150, 235]]])
    anywhere = [30 + 4 * noise, 128 + 50 * noise, 150 + X[..., None] / 4 + 3 * noise, sky]
    somewhere = [scene, scene * 0.2 + 2 * noise, scene * 0.3 + 160]
    found = is_featureless(np.float32([*anywhere, *somewhere]))
    assert found.tolist() == [True] * len(anywhere) + [False] * len(somewhere)
