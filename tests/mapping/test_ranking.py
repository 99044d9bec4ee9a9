import jax
import numpy as np
import pytest

import mroi_jax as mroi
from tests import twins

RECIPE = mroi.get_recipe(image_size=(56, 70), bits=64, background_prior=0.01)


def random_features(count, seed=0):
    random = np.random.default_rng(seed)
    return mroi.Features(
        global_code=twins.random_codes(random, count, RECIPE.global_words),
        landmark_codes=twins.random_codes(random, count, RECIPE.region_count, RECIPE.words),
        mask=np.ones((count, RECIPE.region_count), bool),
    )


def rank(places, queries, top_k, recipe=RECIPE):
    ranking = mroi.rank_places(
        recipe, mroi.DeviceMap.from_features(recipe, places), queries, top_k=top_k
    )
    return jax.device_get(ranking)


def test_ranking_follows_the_recipe():
    places, queries = random_features(150), random_features(3, seed=1)
    ranking = rank(places, queries, top_k=5)
    _, shortlists = twins.search(queries.global_code, places.global_code, RECIPE.shortlist)
    grids = places.landmark_codes.reshape(-1, 4, 5, 2)
    for row, query in enumerate(queries.landmark_codes.reshape(-1, 4, 5, 2)):
        scores = {id: twins.window_score(query, grids[id], 3) for id in shortlists[row]}
        best = np.sort(list(scores.values()))[::-1]
        np.testing.assert_allclose(ranking.scores[row], best[:5], atol=1e-6)
        np.testing.assert_allclose(
            [scores[id] for id in ranking.place_ids[row]], best[:5], atol=1e-6
        )
        np.testing.assert_allclose(
            ranking.confidence[row], best[:5] - best[10:30].mean(), atol=1e-6
        )


def test_only_the_best_of_equal_places_is_accepted_and_it_has_the_lower_id():
    places = jax.tree.map(lambda field: field[[0, 1, 2, 1]], random_features(3))
    ranking = rank(places, jax.tree.map(lambda field: field[[1]], places), top_k=6)
    assert ranking.place_ids[0, [0, 1, 4, 5]].tolist() == [1, 3, -1, -1]
    assert ranking.accepted[0].tolist() == [True] + [False] * 5
    assert ranking.confidence[0, 0] == pytest.approx(1 - RECIPE.background_prior)


def test_a_top_k_past_the_shortlist_ranks_every_place_on_the_same_background():
    places, queries = random_features(150), random_features(3, seed=1)
    few, many = rank(places, queries, top_k=1), rank(places, queries, top_k=150)
    assert (np.sort(many.place_ids) == np.arange(150)).all()
    assert (np.diff(many.scores) <= 0).all()
    backgrounds = [(ranking.scores - ranking.confidence)[:, 0] for ranking in (few, many)]
    np.testing.assert_allclose(*backgrounds, atol=1e-6)


def test_frames_to_places_is_one_program_that_lowers_for_cuda(extractor):
    frames = np.random.default_rng(0).integers(0, 256, (2, 90, 120, 3), dtype=np.uint8)
    places = mroi.DeviceMap.from_features(extractor.recipe, extractor(frames))
    frames = jax.device_put(frames[::-1])
    with jax.transfer_guard("disallow"):
        ranking = mroi.localize_frames(extractor, places, frames)
    assert ranking.place_ids.tolist() == [[1], [0]]
    lowered = mroi.localize_frames.trace(extractor, places, frames).lower(
        lowering_platforms=("cuda",)
    )
    assert "callback" not in lowered.as_text()
