"""--descriptors in every command. The images are noise, so only the vectors can match them."""

import csv
import io
import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

PLACES, VALUES = 40, 96


@pytest.fixture
def vectors(tmp_path):
    """Two folders of images with unpadded numbers. `night.npy` is `day.npy` with noise."""
    random = np.random.default_rng(0)
    day = random.normal(size=(PLACES, VALUES)).astype(np.float32)
    made = {"day": day, "night": 7 * (day + 0.3 * random.normal(size=day.shape))}
    for name, table in made.items():
        (tmp_path / name).mkdir()
        np.save(tmp_path / f"{name}.npy", table)
        for number in range(PLACES):
            pixels = random.integers(0, 256, (16, 16, 3), np.uint8)
            Image.fromarray(pixels).save(tmp_path / name / f"{number}.png")
    return made


@pytest.fixture
def built(mroi, vectors):
    assert mroi("build", "day.mroi", "day", "--descriptors", "day.npy")[0] == 0
    return vectors


def rows_of(result):
    status, output, messages = result
    assert status == 0, messages
    return list(csv.DictReader(io.StringIO(output)))


def refusal(result):
    status, output, messages = result
    assert status != 0
    assert output == ""
    return messages[-1]


def test_scores_are_cosines_and_known_places_are_accepted(mroi, built):
    rows = rows_of(mroi("query", "day.mroi", "night", "--descriptors", "night.npy"))
    assert [x["place"] for x in rows] == [f"day/{n}.png" for n in range(PLACES)]
    day, night = (x / np.linalg.norm(x, axis=1, keepdims=True) for x in built.values())
    np.testing.assert_allclose([float(x["score"]) for x in rows], (day * night).sum(1), atol=2e-3)
    assert {x["accepted"].lower() for x in rows} <= {"true", "1"}


def test_rows_count_the_images_that_thinning_drops(mroi, built):
    flags = ("--descriptors", "night.npy", "--every_nth", 7, "--sequence")
    rows = rows_of(mroi("query", "day.mroi", "night", *flags))
    assert [x["place"] for x in rows] == [f"day/{n}.png" for n in range(0, PLACES, 7)]


def test_maps_grow_and_merge(mroi, built):
    assert mroi("build", "night.mroi", "night", "--descriptors", "night.npy")[0] == 0
    assert mroi("merge", "both.mroi", "day.mroi", "night.mroi")[0] == 0
    assert mroi("add", "day.mroi", "night", "--descriptors", "night.npy")[0] == 0
    flags = ("night", "--descriptors", "night.npy", "--top_k", 2)
    merged, grown = (rows_of(mroi("query", x, *flags)) for x in ("both.mroi", "day.mroi"))
    assert merged == grown
    assert [x["place"] for x in merged[:2]] == ["night/0.png", "day/0.png"]


@pytest.mark.slow
def test_eval_writes_a_report_with_pictures(mroi, built):
    flags = ("--descriptors", "night.npy", "--tolerance", 0, "--report", "page.html")
    status, output, _ = mroi("eval", "day.mroi", "night", *flags)
    assert status == 0
    assert "100.0" in output
    assert "data:image/jpeg" in Path("page.html").read_text().lower()


def test_pairs_need_no_network(mroi, built):
    np.save("both.npy", np.concatenate([built["night"], built["day"]]))
    for words in (("night", "day", "both.npy"), ("day.mroi", "night", "night.npy")):
        _, output, _ = mroi("pairs", *words[:2], "--descriptors", words[2], "--top_k", 1)
        pairs = {frozenset(line.split()) for line in output.splitlines()}
        assert pairs == {frozenset((f"night/{n}.png", f"day/{n}.png")) for n in range(PLACES)}


@pytest.mark.slow
def test_loops_close_where_the_vectors_repeat(mroi, vectors):
    np.save("walk.npy", np.concatenate([vectors["day"][:30], vectors["night"][:10]]))
    rows = rows_of(mroi("loops", "day", "--descriptors", "walk.npy", "--exclude_recent", 5))
    loops = {x["query"]: x["place"] for x in rows if x["accepted"].lower() in ("true", "1")}
    assert len(loops) >= 8
    assert loops.items() <= {f"day/{n + 30}.png": f"day/{n}.png" for n in range(10)}.items()


@pytest.mark.slow
def test_bits_alone_find_the_same_places(mroi, vectors):
    assert mroi("build", "bits.mroi", "day", "--descriptors", "day.npy", "--bits", 512)[0] == 0
    rows = rows_of(mroi("query", "bits.mroi", "night", "--descriptors", "night.npy"))
    assert [x["place"] for x in rows] == [f"day/{n}.png" for n in range(PLACES)]
    recipe = json.loads(mroi("info", "bits.mroi", "--json", "--quick")[1])["recipe"]
    assert (recipe["name"], recipe["bits"], recipe["floats"]) == ("descriptors", 512, VALUES)


def test_maps_of_two_lengths_do_not_merge(mroi, built):
    np.save("short.npy", built["night"][:, :64])
    assert mroi("build", "short.mroi", "night", "--descriptors", "short.npy")[0] == 0
    assert "length" in refusal(mroi("merge", "both.mroi", "day.mroi", "short.mroi"))


def test_other_descriptors_do_not_resume_a_build(mroi, built):
    assert "exists" in refusal(mroi("build", "day.mroi", "day", "--descriptors", "night.npy"))


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (np.ones((PLACES - 1, VALUES)), "39 rows, but there are 40 images"),
        (np.ones((VALUES, PLACES)), "transpose it"),
        (np.ones((PLACES, 4, VALUES)), "one vector an image"),
        (np.full((PLACES, VALUES), np.nan), "night/0.png in bad.npy holds NaN"),
        (np.full((PLACES, VALUES), np.inf), "infinite"),
        (np.ones((PLACES, VALUES), complex), "real numbers"),
        (np.ones((PLACES, VALUES), object), "pickled"),
    ],
)
def test_bad_descriptors_write_nothing(mroi, built, table, cause):
    np.save("bad.npy", table)
    before = Path("day.mroi").read_bytes()
    for words in (("build", "new.mroi"), ("add", "day.mroi"), ("query", "day.mroi")):
        assert cause in refusal(mroi(*words, "night", "--descriptors", "bad.npy"))
    assert not list(Path().glob("new.*"))
    assert Path("day.mroi").read_bytes() == before


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ((), "pass --descriptors"),
        (("--descriptors", "short.npy"), "has 64 values, but the map's have a length of 96"),
        (("--descriptors", "list.pkl"), "pickled"),
        (("--descriptors", "night.npy", "--weights", "x"), "leave out --weights"),
    ],
)
def test_a_map_refuses_what_does_not_suit_it(mroi, built, flags, cause):
    np.save("short.npy", np.ones((PLACES, 64)))
    Path("list.pkl").write_bytes(pickle.dumps(built["night"]))
    before = Path("day.mroi").read_bytes()
    assert cause in refusal(mroi("add", "day.mroi", "night", *flags))
    assert cause in refusal(mroi("query", "day.mroi", "night", *flags, "--output", "out.csv"))
    assert cause in refusal(mroi("eval", "day.mroi", "night", *flags, "--tolerance", 0))
    assert not Path("out.csv").exists()
    assert Path("day.mroi").read_bytes() == before


def test_flags_for_images_are_refused(mroi, built):
    given = ("night", "--descriptors", "night.npy")
    assert "--rotations" in refusal(mroi("query", "day.mroi", *given, "--rotations", 4))
    assert "--recipe" in refusal(mroi("build", "new.mroi", *given, "--recipe", "seqslam"))
    assert "--layers" in refusal(mroi("build", "new.mroi", *given, "--layers", "final"))
    assert mroi("build", "images.mroi", "day/0.png", "--recipe", "seqslam")[0] == 0
    assert "leave out --descriptors" in refusal(mroi("query", "images.mroi", *given))


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("query day.mroi -", "a live source brings none"),
        ("query day.mroi - --descriptors night.npy", "--descriptors needs all frames"),
        ("loops - --descriptors night.npy", "--descriptors needs all frames"),
    ],
)
def test_standard_input_is_refused_before_earlier_results_are_lost(mroi, built, command, cause):
    Path("out.csv").write_text("earlier")
    assert cause in refusal(mroi(*command.split(), "--output", "out.csv"))
    assert Path("out.csv").read_text() == "earlier"
