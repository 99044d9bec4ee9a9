import csv
import dataclasses
import json
import shutil

import jax
import numpy as np
import pytest
from PIL import Image

import mroi_jax
from mroi_jax import MroiError, compare
from mroi_jax.comparison import feature_cache, loading
from mroi_jax.frames.pixels import FileReader
from tests.test_docs import run_examples


def rows_of(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.slow
def test_the_command_prints_and_saves_one_table(mroi, street, vectors, tmp_path):
    (tmp_path / "flags").write_text(
        f"\ufeff# Ours\r\n{street / 'day'}\r\n{street / 'night'}\r\n--tolerance 0\r\n\r\n"
        '--method=same=day.npy,day.npy\r\n--method "=2|*b* <i>=day.npy,night.npy"\r\n',
        encoding="utf-8",
    )
    status, output, _ = mroi(
        "compare", "--flagfile=flags", "--method", "seqslam", "--output", "out"
    )
    assert status == 0
    _, same, swapped, seqslam, *_ = output.splitlines()
    assert same.split()[:2] == ["same", "100.0"]
    assert swapped.split()[:3] == ["=2|*b*", "<i>", "83.3"]
    assert ["search only" in line for line in (same, swapped, seqslam)] == [True, True, False]

    out = tmp_path / "out"
    row = rows_of(out / "table.csv")[1]
    assert [row[x] for x in ("method", "recall_at_1", "difference", "losses", "p_value")] == [
        *("./=2|*b* <i>", "83.3", "-16.7", "2", "1.0")
    ]
    assert r"| =2\|\*b\* \<i\> | 83.3 (" in (out / "table.md").read_text(encoding="utf-8")
    wrong = next(x for x in rows_of(out / "differences.csv") if x["method"] == row["method"])
    assert (wrong["query"], wrong["place"], wrong["verdict"]) == (
        "night/0.jpg",
        "day/1.jpg",
        "wrong",
    )
    settings = json.loads((out / "settings.json").read_text(encoding="utf-8"))
    assert settings["methods"]["same"]["descriptors"][0]["file"] == str(tmp_path / "day.npy")
    assert settings["tolerance"] == 0
    assert all(Image.open(out / name).width > 300 for name in ("curves.png", "recall_time.png"))


def test_each_side_takes_its_own_positions_and_thinning(mroi, street, vectors, tmp_path):
    for side in ("day", "night"):
        lines = "".join(f"{n}.jpg,{100 * n},0\n" for n in range(12))
        (tmp_path / f"{side}.csv").write_text(f"name,x,y\n{lines}")
    status, output, _ = mroi(
        *("compare", street / "day", street / "night", "--method", "ours=day.npy,night.npy"),
        *("--map_positions", "day.csv", "--query_positions", "night.csv"),
        *("--every_nth", 2, "--query_every_nth", 4),
    )
    assert status == 0
    assert "3 queries and 6 places; a place is right within 25" in output


@pytest.mark.parametrize("sequence", [False, True])
def test_descriptors_get_the_outcomes_of_evaluate(street, vectors, sequence):
    day, night = street / "day", street / "night"
    with mroi_jax.PlaceMap.temporary(mroi_jax.descriptor_extractor(32)) as places:
        places.add(day, descriptors=vectors[0])
        expected = mroi_jax.evaluate(
            places, night, tolerance=0, sequence=sequence, descriptors=vectors[1]
        )
    methods = {"ours": vectors, "seqslam": "seqslam"}
    found = compare(day, night, methods, tolerance=0, sequence=sequence, timed=False)
    assert found.baseline.evaluation == expected


@pytest.mark.slow
@pytest.mark.filterwarnings("error::UserWarning")
def test_an_untimed_comparison_is_saved_without_a_warning(street, vectors, tmp_path):
    compare(
        street / "day", street / "night", {"a": vectors}, tolerance=0, timed=False, output=tmp_path
    )
    assert rows_of(tmp_path / "table.csv")[0]["ms_a_query"] == ""


def test_the_cache_serves_only_the_same_image_and_settings(street, day_copy, features_folder):
    def run(method="seqslam", **options):
        found = compare(day_copy, street / "night", [method], tolerance=0, timed=False, **options)
        return found.baseline

    def evaluated():
        with mroi_jax.PlaceMap.temporary(mroi_jax.load_extractor("seqslam")) as places:
            places.add(day_copy)
            return mroi_jax.evaluate(places, street / "night", tolerance=0)

    assert run(cache=False).evaluation == evaluated()
    assert not features_folder.exists()
    first, second = run(), run()
    assert (first.reused_frames, second.reused_frames) == (0, 24)
    assert second.evaluation == evaluated()

    Image.open(day_copy / "3.jpg").rotate(180).save(day_copy / "3.jpg")
    changed = run()
    assert changed.reused_frames == 23
    assert changed.evaluation == evaluated() != first.evaluation
    for entry in features_folder.glob("*/*"):
        entry.write_bytes(entry.read_bytes()[:-1])
    assert run().reused_frames == 0
    assert run("seqslam,seqslam_frames=4").reused_frames == 0


def test_the_cache_keeps_what_was_used_last(street, features_folder, monkeypatch):
    def reused(method):
        found = compare(street / "day", street / "night", [method], tolerance=0, timed=False)
        return found.baseline.reused_frames

    def size():
        return sum(file.stat().st_size for file in features_folder.glob("*/*"))

    first, second, third = (f"seqslam,seed={seed}" for seed in range(3))
    assert reused(first) == 0
    monkeypatch.setattr(feature_cache, "MAX_BYTES", 2 * size())
    assert list(map(reused, [second, first, third, first, second])) == [0, 24, 0, 24, 0]
    assert size() == feature_cache.MAX_BYTES


@pytest.mark.slow
def test_rotations_and_within_give_the_outcomes_of_evaluate(street, extractor, tmp_path):
    (tmp_path / "turned").mkdir()
    for file in (street / "night").iterdir():
        Image.open(file).rotate(180).save(tmp_path / "turned" / file.name)
    table = tmp_path / "positions.csv"
    table.write_text("name,x,y\n" + "".join(f"{n}.jpg,{100 * n},0\n" for n in range(12)))
    sources, placed = (street / "day", tmp_path / "turned"), {"positions": table}
    sides = {"map_options": placed, "query_options": placed}
    with mroi_jax.PlaceMap.temporary(extractor) as places:
        places.add(sources[0], **placed)
        # Upright features must not serve a search with turns, and the last run has only the cache.
        for search, reused in (
            ({"within": 250}, 0),
            ({"rotations": 2}, 12),
            ({"rotations": 2}, 24),
        ):
            found = compare(*sources, {"a": extractor}, **sides, **search).baseline
            assert found.evaluation == mroi_jax.evaluate(places, sources[1], **placed, **search)
            assert found.reused_frames == reused


def test_the_cache_knows_a_recording_by_all_its_files(street, tmp_path):
    """A bag's image data may stay the same while the encoding that it declares is corrected."""
    (bag := tmp_path / "bag").mkdir()
    reader = FileReader(street / "day" / "0.jpg")
    frames = [mroi_jax.Frame("a.bag#0", reader, number=0, folder=bag)]
    extractor = mroi_jax.load_extractor("seqslam")

    def reused(encoding):
        (bag / "messages").write_text(encoding)
        cache = feature_cache.FeatureCache(extractor, tmp_path / "features")
        list(cache.describe(frames, (0,), None, progress=False))
        return cache.reused

    assert list(map(reused, ["rgb8", "rgb8", "bgr8"])) == [0, 1, 0]


def test_the_cache_knows_weights_by_their_values_and_not_their_path(extractor, weights_folder):
    def name(params):
        network = dataclasses.replace(extractor.network, params=params)
        return feature_cache._name_of(dataclasses.replace(extractor, network=network))

    (first, *rest), tree = jax.tree.flatten(extractor.network.params)
    moved = mroi_jax.load_extractor(weights=weights_folder)
    assert feature_cache._name_of(moved) == name(tree.unflatten([first, *rest]))
    assert feature_cache._name_of(moved) != name(tree.unflatten([first + 1, *rest]))


def test_an_unreadable_image_is_left_out_for_every_method(mroi, street, vectors, tmp_path):
    shutil.copytree(street / "night", "night")
    (tmp_path / "night" / "0.jpg").write_bytes((street / "night" / "0.jpg").read_bytes()[:900])
    words = ["compare", street / "day", "night", "--tolerance", 0]
    status, output, messages = mroi(*words, "--method=a=day.npy,night.npy", "--method=seqslam")
    assert status == 1
    assert sum("left out" in line for line in messages) == 1
    assert output.splitlines()[1].split()[:2] == ["a", "90.9"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--method x=day.npy,short.npy", "11 rows"),
        ("--method x=day.npy,narrow.npy", "length"),
        ("--method x=day.npy,nan.npy", "NaN"),
        ("--method x=day.npy,absent.npy", "does not exist"),
        ("--method x=day.npy,night.npy,weights=a", "setting"),
        ("--method x=seqslam,bitz=3", "bitz"),
        ("--method x=seqslam,image_size=3", "setting"),
        ("--method x=default,layers=conv9", "conv9"),
        ("--method x=seqslam,projection=3", "takes an array"),
        ("--weights day.npy", "suit no method"),
        ("--output day.npy/out", "not a folder"),
        ("--output day/out", "lies in the source"),
        ("--angle 40", "--angle"),
        ("--within 50", "--map_positions"),
        ("--within 0", "above 0"),
        ("--method x=day.npy,night.npy --rotations 4", "cannot be turned"),
    ],
)
def test_a_mistake_stops_it_before_any_work(
    mroi, street, day_copy, vectors, tmp_path, words, cause
):
    night = vectors[1]
    for name, array in {"short": night[1:], "narrow": night[:, 1:], "nan": night * np.nan}.items():
        np.save(name, array)
    before = set(tmp_path.rglob("*"))
    usual = ["--tolerance=0", "--method=seqslam", "--output=out"]
    status, _, messages = mroi("compare", "day", street / "night", *usual, *words.split())
    assert status == 1
    assert cause in messages[-1]
    assert set(tmp_path.rglob("*")) == before


def test_weights_reach_only_the_recipes_that_they_suit(alexnet, weights_folder):
    def weights_of(methods, *shared):
        found = loading.with_shared_weights(loading.wanted_methods(methods), shared)
        return [method.settings.get("weights") for method in found]

    caffe = alexnet["weights"]
    methods = ["default", "lsh-conv3", "seqslam", "a=mroi,weights=mine", "b=a.npy,b.npy"]
    assert weights_of(methods, caffe, weights_folder) == [weights_folder, caffe, None, "mine", None]
    with pytest.raises(MroiError, match="alexnet or vggm"):
        weights_of(["mroi-alexnet", "mroi-vggm"], caffe)
    with pytest.raises(MroiError, match=r"suit no method .*conv9"):
        weights_of(["holistic,layers=conv9"], caffe)


@pytest.mark.slow
def test_the_page(street, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(street, tmp_path / "street"))
    run_examples("docs/compare.md")
    assert capsys.readouterr().out.startswith("default 100.0 ")
