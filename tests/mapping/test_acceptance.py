"""What a map learns about its own wrong matches, on vectors whose likeness is known."""

import contextlib
import dataclasses

import jax
import numpy as np
import pytest

import mroi_jax as mroi
from mroi_jax.mapfile.header import Header
from mroi_jax.mapfile.removing import remove
from mroi_jax.mapfile.store import Store
from mroi_jax.search.acceptance import REFUSALS, Doubt
from mroi_jax.search.chance import chance_in_map, shipped_chance
from mroi_jax.search.confidence import as_confidence
from mroi_jax.search.index import Index
from mroi_jax.search.lookalikes import find_lookalikes
from tests import twins

LENGTH = 64


@pytest.fixture(scope="module")
def vectors():
    """An extractor whose score is the cosine of two vectors."""
    network = mroi.Network(lambda images: {"values": images[:, :8, :8, 0]})
    return mroi.load_extractor("holistic", network=network, image_size=(16, 16))


def features(values):
    units = values / np.linalg.norm(values, axis=1, keepdims=True)
    return mroi.Features(
        descriptors=units[:, None].astype(jax.numpy.bfloat16), mask=np.ones((len(units), 1), bool)
    )


def draw(count, shared, seed):
    """Unrelated places. The more they share, the higher all their scores are."""
    return shared + np.random.default_rng(seed).normal(size=(count, LENGTH))


@contextlib.contextmanager
def index_of(extractor, values, positions=()):
    with contextlib.closing(Store.temporary(Header.of(extractor))) as store:
        add(store, values, positions)
        yield Index(store)


def add(store, values, positions=()):
    first, positions = store.count(), dict(positions)
    names = range(first, first + len(values))
    new = [mroi.Place(f"walk/{n}", b"-", position=positions.get(n)) for n in names]
    store.append(new, features(values))


def best(index, values):
    return [x for (x,) in index.answer(features(values), 1, 0.01, real=len(values))]


@pytest.mark.parametrize("visits", [1, 2])
@pytest.mark.parametrize("shared", [1, 3])
def test_a_method_without_constants_takes_its_measure_from_the_map(vectors, shared, visits):
    places = draw(60 // visits, shared, seed=0)
    again = [places + 0.3 * draw(len(places), 0, seed) for seed in range(1, visits + 2)]
    with index_of(vectors, np.vstack(again[1:])) as index:
        new = best(index, draw(240, shared, seed=9))
        known = best(index, np.resize(again[0], (240, LENGTH)))
    assert np.mean([x.accepted for x in new]) <= 0.02
    assert np.mean([x.accepted for x in known]) >= 0.9
    assert {x.refusal for x in new if not x.accepted} == {REFUSALS[Doubt.RIVALS]}
    assert {x.refusal for x in known if x.accepted} == {""}


def test_the_measure_follows_additions_and_removals_and_reaches_the_device(vectors):
    places = draw(60, 1, seed=0)
    queries = np.vstack([places[:120:2], draw(210, 1, seed=1)])
    with index_of(vectors, places[:8]) as index, index_of(vectors, places) as at_once:
        too_few = {(False, 0, REFUSALS[Doubt.UNMEASURED])}
        assert {(x.accepted, x.confidence, x.refusal) for x in best(index, queries)} == too_few

        add(index.store, places[8:])
        grown = best(index, queries)
        assert grown == best(at_once, queries)
        assert all(x.accepted for x in grown[:30])
        for on_device in (
            index.to_device(),
            mroi.DeviceMap.from_features(vectors.recipe, features(places)),
        ):
            ranking = mroi.rank_places(vectors.recipe, on_device, features(queries))
            expected = [x.confidence for x in grown]
            np.testing.assert_allclose(ranking.confidence[:, 0], expected, atol=1e-3)

        remove(index.store, [f"walk/{n}" for n in range(8, 60)])
        assert {(x.accepted, x.confidence, x.refusal) for x in best(index, queries)} == too_few


def test_measuring_reads_as_many_places_of_any_map(vectors):
    places, read = features(draw(64, 1, seed=0)), []
    for count in (100, 10**6):
        chance_in_map(vectors.recipe, count, lambda ids: read.append(ids) or places)
    assert [len(ids) for ids in read] == [64, 64]
    assert read[1].max() > 0.9 * 10**6


def test_constants_serve_only_the_settings_that_they_were_fitted_on():
    assert shipped_chance(mroi.get_recipe(scene_threshold=0.3)) is not None
    for changed in ({"bits": 64}, {"image_size": (70, 126)}, {"layers": ("block2",)}):
        assert shipped_chance(mroi.get_recipe(**changed)) is None
    assert shipped_chance(dataclasses.replace(mroi.get_recipe(), network="custom")) is None


def test_confidence_keeps_the_order_of_the_evidence_between_0_and_4():
    evidence = np.linspace(-8, 12, 81)
    found = as_confidence(evidence)
    np.testing.assert_allclose(found, list(map(twins.confidence, evidence)), atol=1e-12)
    assert 0 < found[0] < found[-1] < 4
    assert (np.diff(found) > 0).all()


def test_lookalikes_are_neither_neighbours_nor_known_to_be_one_place(vectors):
    places = draw(60, 0.5, seed=0)
    for copy, original in ((3, 2), (40, 10), (50, 20)):
        places[copy] = places[original]
    near = {20: mroi.Local(0, 0), 50: mroi.Local(3, 0), 10: mroi.Local(0, 90), 40: mroi.Local(0, 9)}
    with index_of(vectors, places, near) as index:
        first, second, third, *_ = find_lookalikes(index)
    assert {first[:2], second[:2]} == {("walk/10", "walk/40"), ("walk/40", "walk/10")}
    assert third.score < 0.7 < 0.99 < second.score


def test_noise_is_accepted_only_as_the_same_picture(places):
    mapped, other = np.random.default_rng(0).integers(256, size=(2, 360, 640, 3), dtype=np.uint8)
    places.add_image(mapped, "noise")
    (same,), (unlike,) = map(places.localize, (mapped, other))
    assert same.accepted
    assert (unlike.place, unlike.confidence) == ("noise", 0)
    assert unlike.refusal == REFUSALS[Doubt.FEATURELESS]
