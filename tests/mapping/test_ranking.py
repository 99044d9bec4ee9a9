import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mroi_jax as mroi
from mroi_jax.extraction.batching import joined
from mroi_jax.search.chance import Chance
from mroi_jax.search.shortlist import best_rank_in_any, shortlist_by_code
from tests import twins
from tests.random_places import random_places

CHANCE = Chance(lead=np.float32(1), score=np.float32(0.9))
SMALL = {"image_size": (56, 70), "bits": 64}
RECIPE = mroi.get_recipe("dinov2-cells", **SMALL)


def random_features(count, seed=0):
    return random_places(RECIPE, count, seed)


def rank(places, queries, top_k, recipe=RECIPE, **options):
    on_device = mroi.DeviceMap.from_features(recipe, places).replace(chance=CHANCE)
    return jax.device_get(mroi.rank_places(recipe, on_device, queries, top_k=top_k, **options))


def near(features, share, seed):
    """Copies whose codes differ in about that share of their bits."""
    random = np.random.default_rng(seed)

    def flip(codes):
        noise = np.packbits(random.random((*codes.shape, 32)) < share, axis=-1)
        return codes ^ noise.view(np.uint32)[..., 0]

    codes = {name: flip(getattr(features, name)) for name in ("global_code", "landmark_codes")}
    return dataclasses.replace(features, **codes)


@pytest.mark.parametrize("repeats", [0, 100])
def test_ranking_follows_the_recipe(repeats):
    origin = random_features(1)
    places = joined([near(origin[[0] * 150], 0.35, 1), near(origin[[0] * repeats], 0.05, 2)])
    query = near(origin, 0.2, seed=3)
    ranking = rank(places, query, top_k=5)
    ids, distinct = twins.shortlist(query.global_code[0], places.global_code, 48, 0.25)
    assert distinct.sum() == (17 if repeats else 48)

    grids = [x.landmark_codes.reshape(-1, 4, 5, 2) for x in (query, places)]
    scores = np.array(
        [twins.window_score(grids[0][0], grids[1][id], doubt_border=True) for id in ids]
    )
    best = np.lexsort((ids, -scores))[:5]
    assert ranking.place_ids[0].tolist() == ids[best].tolist()
    np.testing.assert_allclose(ranking.scores[0], scores[best], atol=1e-6)
    rivals = np.log(scores[distinct & (scores > 0) & (np.arange(48) != scores.argmax())].clip(1e-3))
    spread = twins.mean_of_part(rivals, 0.4, 0.6) - twins.mean_of_part(rivals, 0.85, 1)
    isolation = twins.isolation(query.global_code[0], places.global_code[ids], scores.argmax())
    leads = np.log(scores[best]) - twins.mean_of_part(rivals, 0.3, 0.5)
    expected = list(map(twins.confidence, 2 + 3.8 * (leads / (1 + 2.1 * isolation * spread) - 1)))
    np.testing.assert_allclose(ranking.confidence[0], expected, atol=1e-3)


@pytest.mark.parametrize("as_array", [np.asarray, jnp.asarray])
@pytest.mark.parametrize("parts", [2, 3])
def test_the_best_rank_in_any_part_orders_places_in_turns_under_many_ties(as_array, parts):
    distances = np.random.default_rng(parts).integers(8, size=(parts, 4, 30))
    turns = np.asarray(best_rank_in_any(list(map(as_array, distances))))
    for query, row in enumerate(turns):
        assert len(set(row)) == 30
        assert row.argsort().tolist() == twins.in_turns(distances[:, query])


def test_the_defaults_ranking_follows_the_recipe():
    """Of 400 places, which overfill the pool, the last 30 are repeats."""
    recipe = mroi.get_recipe(**SMALL)
    origin = random_places(recipe, 1)
    places = joined([near(origin[[0] * 370], 0.35, 1), near(origin[[0] * 30], 0.05, 2)])
    places = places.replace(weights=random_places(recipe, 400).weights)
    query, length = near(origin, 0.2, seed=3), recipe.shortlist
    arguments = (query.global_code[0], places.global_code, length, recipe.method.repeat_share)
    ids, _ = twins.shortlist(*arguments, parts=np.s_[:144, 144:])
    assert set(ids) != set(twins.shortlist(*arguments)[0])

    # So few that the shortlist is not lengthened.
    ranking = rank(places, query, top_k=length - length // 3, recipe=recipe)
    scores = np.array([twins.weighted_score(query[0], places[id], (4, 5)) for id in ids])
    best = np.lexsort((ids, -scores))[: length - length // 3]
    assert ranking.place_ids[0].tolist() == ids[best].tolist()
    np.testing.assert_allclose(ranking.scores[0], scores[best], atol=1e-5)
    index = mroi.HammingIndex(places.global_code)
    found = shortlist_by_code(recipe.method, index, query.global_code, length)
    assert found.place_ids[0].tolist() == ids.tolist()


def test_the_rate_of_false_accepts_sets_the_confidence_that_is_accepted():
    places, queries = random_features(150), random_features(40, seed=1)
    middle = float(np.median(rank(places, queries, top_k=1).confidence))
    ranking = rank(places, queries, 1, false_accepts=10**-middle)
    assert ranking.accepted.sum() == 20
    with pytest.raises(mroi.MroiError, match="between 0 and 1"):
        rank(places, queries, 1, false_accepts=5)


def test_only_the_best_of_equal_places_is_accepted_and_it_has_the_lower_id():
    places = jax.tree.map(lambda field: field[[0, 1, 2, 1]], random_features(3))
    ranking = rank(places, jax.tree.map(lambda field: field[[1]], places), top_k=6)
    assert ranking.place_ids[0, [0, 1, 4, 5]].tolist() == [1, 3, -1, -1]
    assert ranking.accepted[0].tolist() == [True] + [False] * 5


def test_a_top_k_past_the_shortlist_ranks_every_place_on_the_same_background():
    places, queries = random_features(150), random_features(8, seed=1)
    few, many = rank(places, queries, top_k=1), rank(places, queries, top_k=150)
    assert (np.sort(many.place_ids) == np.arange(150)).all()
    assert (np.diff(many.scores) <= 0).all()
    is_same = few.place_ids[:, 0] == many.place_ids[:, 0]
    assert is_same.any()
    np.testing.assert_allclose(few.confidence[is_same, 0], many.confidence[is_same, 0], atol=1e-4)
