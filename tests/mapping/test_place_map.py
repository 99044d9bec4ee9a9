import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

import mroi_jax as mroi
from mroi_jax.extraction.batching import encode
from mroi_jax.frames.images import read_picture, resize_array
from tests.conftest import STREET_PLACES


def test_night_finds_day_from_a_path_an_array_or_a_pil_image(places, street):
    path = street / "night" / "9.jpg"
    rgb = np.asarray(Image.open(path))
    expected = places.localize(path, top_k=3)
    assert (expected[0].place, expected[0].position) == ("day/9.jpg", None)
    assert [match.accepted for match in expected] == [True, False, False]
    assert places.localize(rgb, top_k=3) == expected
    assert places.localize(Image.open(path), top_k=3) == expected
    assert places.localize(rgb[..., ::-1], top_k=3, channel_order="bgr") == expected
    assert places.localize(rgb[..., 1])[0].place == "day/9.jpg"
    assert not places.localize(path, false_accepts=1e-9)[0].accepted


def test_top_k_is_cut_to_the_places_there_are(places, extractor, street, tmp_path):
    query = street / "night" / "0.jpg"
    assert len(places.localize(query, top_k=10**9)) == STREET_PLACES
    with pytest.raises(mroi.MroiError, match="top_k must be at least 1"):
        places.localize(query, top_k=0)
    with mroi.PlaceMap.create(tmp_path / "empty.mroi", extractor) as empty:
        assert empty.localize(query, top_k=3) == []


def test_a_blank_frame_is_not_accepted_even_when_the_map_holds_it(places, street):
    blank = np.zeros((360, 640, 3), np.uint8)
    places.add_image(blank, "tunnel")
    matches = places.localize(blank, top_k=20)
    assert {(match.score, match.accepted) for match in matches} == {(0, False)}
    assert np.isfinite([match.confidence for match in matches]).all()
    assert places.localize(street / "night" / "2.jpg", top_k=20)[-1].place == "tunnel"


def test_names_are_skipped_refused_or_prefixed_by_their_digest(places, day_copy, street):
    assert places.add(day_copy) == mroi.Added(added=0, skipped=STREET_PLACES)
    shutil.copy(day_copy / "0.jpg", day_copy / "00.jpg")
    shutil.copy(street / "night" / "5.jpg", day_copy / "5.jpg")
    with pytest.raises(mroi.MroiError, match=r"day/5\.jpg.*--prefix"):
        places.add(day_copy)
    assert len(places) == STREET_PLACES
    assert places.add([day_copy, day_copy], prefix="x") == mroi.Added(added=13, skipped=13)
    twins = places.localize(day_copy / "0.jpg", top_k=3)
    assert {match.place for match in twins} == {"day/0.jpg", "x/day/0.jpg", "x/day/00.jpg"}


def test_frames_from_memory_form_a_traverse(places, street):
    frames = [np.asarray(Image.open(street / "night" / f"{n}.jpg")) for n in (1, 2)]
    for name, frame in zip(("live/b", "live/a"), frames, strict=True):
        assert places.add_image(frame, name).added == 1
    assert places.add_image(frames[0], "live/b").skipped == 1
    with pytest.raises(mroi.MroiError, match="live/b"):
        places.add_image(frames[1], "live/b")
    assert [(p.traverse, p.frame) for p in places.places()[-3:]] == [
        ("day", 11),
        ("live", 0),
        ("live", 1),
    ]


def test_an_unreadable_image_raises_or_is_reported_and_keeps_its_number(places, day_copy):
    (day_copy / "1.jpg").write_text("not a photo")
    with pytest.raises(mroi.UnreadableImageError, match=r"1\.jpg"):
        places.add(day_copy, prefix="x")
    errors = []
    assert places.add(day_copy, prefix="x", on_unreadable=errors.append).added == 11
    assert len(errors) == 1
    assert [place.frame for place in places.places()[12:15]] == [0, 2, 3]
    assert places.localize(day_copy / "11.jpg", top_k=2)[1].place == "x/day/11.jpg"


def test_adding_places_compiles_nothing(places, street, compilations):
    def add_then_find(number):
        places.add(street / "night" / f"{number}.jpg")
        places.add(street / "day", prefix=str(number))
        assert places.localize(street / "night" / f"{number}.jpg")[0].place == f"{number}.jpg"

    add_then_find(0)
    add_then_find(1)
    with compilations() as compiled:
        for number in range(2, 8):
            add_then_find(number)
        places.localize(np.zeros((77, 123), np.uint8))
        assert compiled == []
        mroi.l2_normalize(np.ones(12345))
        assert len(compiled) == 1


def test_a_reader_sees_another_writers_places(places, day_map, street):
    query = street / "night" / "3.jpg"
    assert places.localize(query)[0].place == "day/3.jpg"
    with mroi.PlaceMap.open(day_map) as writer:
        writer.add(query)
    assert places.localize(query)[0].place == "3.jpg"


def test_threads_share_a_map(places, street):
    def add_then_find(number):
        places.add(street / "night" / f"{number}.jpg")
        return places.localize(street / "night" / f"{number}.jpg")[0].place

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(add_then_find, range(6))) == [f"{n}.jpg" for n in range(6)]


def test_the_one_program_form_gives_the_maps_answers(places, street):
    frame = np.asarray(Image.open(street / "night" / "9.jpg").resize((280, 154)))
    ranking = mroi.localize_frames(places.extractor, places.to_device(), frame[None], top_k=20)
    matches = places.localize(frame, top_k=20)
    assert places.places()[ranking.place_ids[0, 0]].name == matches[0].place
    assert (ranking.place_ids[0] >= 0).sum() == len(matches)
    np.testing.assert_allclose(
        ranking.confidence[0, :12], [m.confidence for m in matches], atol=0.01
    )


def test_a_map_keeps_its_own_settings_and_projection(street, tmp_path):
    projection = mroi.gaussian_matrix(384, 64, seed=9)
    extractor = mroi.load_extractor(layers=["block3"], bits=64, projection=projection)
    with mroi.PlaceMap.create(tmp_path / "a b?#.mroi", extractor) as places:
        places.add(street / "day" / "1.jpg")
    with mroi.PlaceMap.open(tmp_path / "a b?#.mroi") as places:
        assert places.extractor.recipe == extractor.recipe
        assert places.localize(street / "day" / "1.jpg")[0].score == pytest.approx(1)


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("PRAGMA user_version = 3", "format 3.*upgrade"),
        ("PRAGMA application_id = 0", "is not a map"),
        ("UPDATE header SET recipe = '{}'", "damaged"),
        ("DROP TABLE landmarks", "damaged"),
        ("DELETE FROM landmarks WHERE place = 3", "damaged"),
        ("UPDATE landmarks SET record = x'00' WHERE place = 3", "damaged"),
        ("UPDATE global_codes SET codes = x'00'", "damaged"),
    ],
)
def test_newer_foreign_and_damaged_maps_are_refused(day_map, street, statement, message):
    database = sqlite3.connect(day_map, isolation_level=None)
    database.execute(statement)
    database.close()
    with pytest.raises(mroi.MroiError, match=message), mroi.PlaceMap.open(day_map) as places:
        places.localize(street / "day" / "0.jpg")


def test_a_long_stop_does_not_hide_its_place(places, street):
    frame = np.asarray(Image.open(street / "day" / "4.jpg"))
    random = np.random.default_rng(0)
    for number in range(70):
        places.add_image(random.normal(frame, 4).clip(0, 255).astype(np.uint8), f"stop/{number}")
    assert places.localize(street / "night" / "4.jpg")[0].accepted


def test_a_folder_that_grows_keeps_its_order(places, day_copy):
    (day_copy / "0.jpg").rename(day_copy / "0.later")
    places.add(day_copy, prefix="x")
    (day_copy / "0.later").rename(day_copy / "0.jpg")
    places.add(day_copy, prefix="x")
    assert [place.frame for place in places.places()[12:]] == [*range(1, 12), 0]


def test_a_map_that_was_rebuilt_while_open_says_so(places, day_map, street):
    day_map.chmod(0o600)
    mroi.build_map(day_map, street / "night", overwrite=True)
    assert day_map.stat().st_mode & 0o777 == 0o600
    with pytest.raises(mroi.MroiError, match="replaced or moved"):
        places.add(street / "day" / "0.jpg")


def test_one_map_holds_frames_of_every_shape(extractor, street, tmp_path):
    for number, width in enumerate((640, 480, 270, 640, 200)):
        Image.open(street / "day" / f"{2 * number}.jpg").crop((0, 0, width, 360)).save(
            tmp_path / f"{number}.png"
        )
    with mroi.PlaceMap.temporary(extractor) as places:
        places.add(tmp_path)
        answers = list(places.query(tmp_path))
        grids = places.to_device().landmarks.grid[:5].tolist()
    assert grids == [[11, 20], [13, 17], [14, 10], [11, 20], [20, 11]]
    assert all(name == best.place and best.score > 0.99 for name, (best,) in answers)


def test_stored_codes_answer_as_their_images_do(places, street):
    assert list(places.query_own(3)) == list(places.query(street / "day", 3))


def test_a_batch_of_mixed_shapes_keeps_its_order(extractor, street):
    wide = [read_picture(street / "day" / f"{n}.jpg", (154, 280)).pixels_rgb for n in range(6)]
    tall = resize_array(wide[0], extractor.recipe.size_for((16, 9)))
    mixed = encode(extractor, [*wide[:2], tall, *wide[2:]]).global_code
    together, alone = encode(extractor, wide), encode(extractor, [tall], alone=True)
    expected = np.insert(together.global_code[:-1], 2, alone.global_code[0], axis=0)
    np.testing.assert_array_equal(mixed, expected)
