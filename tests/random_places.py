"""Places with random codes, in whatever shapes a recipe of cells stores."""

import numpy as np

import mroi_jax as mroi
from mroi_jax.kernels.windows import HEAVIEST
from tests import twins


def random_places(recipe, count, seed=0):
    random, method = np.random.default_rng(seed), recipe.method
    places = mroi.Features(
        global_code=twins.random_codes(random, count, method.global_words),
        landmark_codes=twins.random_codes(random, count, method.cell_count, method.bits // 32),
        mask=np.ones((count, 1), bool),
        grid=np.tile(np.uint16(method.grids[0]), (count, 1)),
    )
    if "weights" not in method.stored_fields():
        return places
    weights = random.integers(1, HEAVIEST + 1, (count, method.cell_count), np.uint8)
    return places.replace(weights=weights)
