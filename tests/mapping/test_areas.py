"""`within`: only the places near a query's rough position are answers."""

import contextlib

import numpy as np
import pytest
from PIL import ExifTags, Image

import mroi_jax as mroi
from mroi_jax.frames.coordinates import to_geographic
from mroi_jax.mapfile.header import Header
from mroi_jax.mapfile.store import Store
from mroi_jax.search.areas import Area, Points
from mroi_jax.search.index import Index
from tests.random_places import random_places

SPACING = 10.0


def along(number):
    return mroi.Local(SPACING * number, 0.0)


def picture(seed):
    return (
        np.random.default_rng(seed).integers(0, 256, (8, 8, 3), np.uint8).repeat(4, 0).repeat(4, 1)
    )


def tiny_extractor(recipe):
    if recipe == "seqslam":
        return mroi.load_extractor(recipe)
    network = mroi.Network(lambda images: images[:, ::4, ::4] - 128.0)
    bits = 256 if recipe == "codes" else None
    return mroi.load_extractor("lsh-conv3", network=network, image_size=(32, 32), bits=bits)


def walk(numbers, position=along):
    """Place 30 is a twin of place 5."""
    return [
        mroi.Frame(f"walk/{n}", picture(5 if n == 30 else n), None, position(n)) for n in numbers
    ]


@pytest.fixture(scope="module", params=["codes", "floats", "seqslam"])
def street(request):
    with mroi.PlaceMap.temporary(tiny_extractor(request.param)) as places:
        places.add(walk(range(40)))
        yield places


def names(matches):
    return sorted(int(match.place.removeprefix("walk/")) for match in matches)


def test_only_near_places_are_answers_and_they_tell_twins_apart(street):
    for twin in (5, 30):
        matches = street.localize(picture(5), 10, within=2 * SPACING, position=along(twin))
        assert matches[0].place == f"walk/{twin}"
        assert names(matches) == list(range(twin - 2, twin + 3))


def test_a_far_place_is_never_accepted_and_an_empty_area_has_no_answer(street):
    (match,) = street.localize(picture(12), within=SPACING, position=along(20))
    assert 19 <= names([match])[0] <= 21
    assert not match.accepted
    assert street.localize(picture(12), within=SPACING, position=along(100)) == []


@pytest.mark.parametrize("options", [{}, {"sequence": True}, {"rotations": 2}])
def test_each_query_has_its_own_area(street, options):
    if street.extractor.recipe.method.ranks_sequences and "sequence" in options:
        options = {}
    queries = walk(range(27, 34), lambda n: {27: None, 33: along(99)}.get(n, along(n + 1)))
    answers = [names(matches) for _, matches in street.query(queries, within=25, **options)]
    assert answers == [[27], [28], [29], [30], [31], [32], []]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: x.localize(picture(1), within=5), "pass it as `position`"),
        (lambda x: x.localize(picture(1), within=0, position=along(1)), "above 0"),
        (lambda x: x.query(walk([1]), within=float("nan")), "above 0"),
        (lambda x: x.query(walk([1], lambda _: None), within=5), "none has one"),
        (lambda x: x.query(walk([1], lambda _: mroi.Geographic(1, 2)), within=5), "on the globe"),
    ],
)
def test_what_cannot_be_limited_is_refused(street, call, message):
    with pytest.raises(mroi.MroiError, match=message):
        call(street)


@pytest.mark.parametrize("recipe", ["codes", "floats", "seqslam"])
def test_areas_hold_from_an_empty_map_on_and_through_removals(recipe):
    def near(number):
        return names(places.localize(picture(number), 50, within=SPACING, position=along(number)))

    with mroi.PlaceMap.temporary(tiny_extractor(recipe)) as places:
        assert near(1) == []
        places.add(walk(range(8)))
        assert near(1) == [0, 1, 2]
        places.remove("walk/1")  # The last place takes its id.
        assert (near(1), near(7)) == ([0, 2], [6, 7])
        places.remove("walk")
        assert near(1) == []


def test_a_photo_brings_its_own_position(tmp_path):
    (exif := Image.Exif())[ExifTags.IFD.GPSInfo] = {1: "N", 2: (48, 0, 0), 3: "E", 4: (11, 0, 0)}
    Image.fromarray(picture(1)).save(tmp_path / "query.jpg", exif=exif)
    with mroi.PlaceMap.temporary(tiny_extractor("codes")) as places:
        places.add_image(picture(0), "nowhere")
        with pytest.raises(mroi.MroiError, match="needs a map with positions"):
            places.query(tmp_path, within=50)
        places.add(walk(range(3), lambda n: mroi.Geographic(47.999 + n / 1000, 11)))
        assert names(places.localize(tmp_path / "query.jpg", 5, within=50)) == [1]
        assert [names(x) for _, x in places.query(tmp_path, 5, within=50)] == [[1]]


@pytest.fixture
def store(extractor):
    with contextlib.closing(Store.temporary(Header.of(extractor))) as empty:
        yield empty


def add(store, positions, seed=0):
    features = random_places(store.header.recipe, len(positions), seed)
    first = store.count()
    places = [mroi.Place(str(first + n), bytes(32), position=x) for n, x in enumerate(positions)]
    store.append(places, features)
    return features


def test_points_follow_additions_and_moves_and_take_degrees_for_a_map_in_utm(store):
    spots = [mroi.Utm(500_000 + 40.0 * n, 5_300_000.0, "32T") for n in range(6)]
    area, points = Area(to_geographic(spots[2]), 50), Points(store)
    add(store, [*spots[:2], None])
    assert points.inside(area).tolist() == [1]
    add(store, spots[3:])
    assert points.inside(area).tolist() == [1, 3]
    store.move({"1": None, "2": spots[2]})
    assert points.inside(area).tolist() == [2, 3]


@pytest.mark.slow
@pytest.mark.parametrize("metres", [1, 3000, 1e6])
def test_an_area_of_any_size_finds_its_place_and_accepts_it(store, metres):
    index = Index(store)
    loaded = add(store, [along(n) for n in range(1500)])
    index.answer(loaded[:1], 1, 0.01)
    recent = add(store, [along(n) for n in range(1500, 1530)], seed=1)
    for number, query in ((1400, loaded[[1400]]), (1510, recent[[10]])):
        (matches,) = index.answer(query, 5, 0.01, area=Area(along(number), metres))
        assert (matches[0].place, matches[0].accepted) == (str(number), True)
        assert len({x.place for x in matches}) == (1 if metres == 1 else 5)
        assert all(abs(int(x.place) - number) * SPACING <= metres for x in matches)
