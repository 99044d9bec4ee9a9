"""The distractors of the large maps that experiments measure."""

import contextlib

import numpy as np
import pytest

import mroi_jax as mroi
from experiments.synthetic import mosaics, open_synthetic_map
from tests import twins
from tests.random_places import random_places


@pytest.mark.parametrize(
    ("name", "moments", "grid"),
    [
        ("default", np.s_[:144], np.s_[144:]),
        ("dinov2-cells", None, np.s_[:]),
        ("mroi-lsh-alexnet", np.s_[128:], np.s_[:128]),
    ],
)
def test_a_mosaic_takes_every_field_from_the_same_two_images(name, moments, grid):
    recipe, fill = mroi.get_recipe(name), np.uint32([[0], [2**32 - 1]])
    real = mroi.Features(
        global_code=fill.repeat(recipe.method.global_words, axis=1),
        landmark_codes=fill.repeat(10, axis=1)[..., None],
        mask=np.ones((2, 1), bool),
        weights=np.uint8([[1], [2]]).repeat(10, axis=1),
    )
    made = mosaics(recipe, real, 40)
    np.testing.assert_array_equal(made.weights == 2, made.landmark_codes[..., 0] > 0)
    mixed = made[made.weights[:, 0] < made.weights[:, -1]]
    assert mixed.images > 3
    assert (mixed.weights == [1] * 4 + [2] * 6).all()
    tiles = [0] * 8 + [1] * 8 if "lsh" in name else [0] * 6 + [1] * 9 + [0] * 2 + [1] * 3
    bits = twins.unpack(mixed.global_code[:, grid]).reshape(mixed.images, len(tiles), -1)
    assert (bits.mean(axis=-1) == tiles).all()
    if moments:
        shares = twins.unpack(mixed.global_code[:, moments]).mean(axis=1)
        np.testing.assert_allclose(shares, 0.6, atol=0.03)
        assert len(set(shares)) > 1


def test_a_map_of_mosaics_starts_with_the_real_places(extractor, tmp_path):
    real = random_places(extractor.recipe, 50)
    made = open_synthetic_map(tmp_path / "map", extractor, real, 80, as_mosaics=True)
    with contextlib.closing(made) as store:
        cells = store.landmarks(np.arange(80)).landmark_codes
    np.testing.assert_array_equal(cells[:50], real.landmark_codes)
    assert np.isin(cells[50:], real.landmark_codes).all()
    assert np.isin(cells[50:, [0, -1], 0], real.landmark_codes[:30, [0, -1], 0]).mean() < 0.9
