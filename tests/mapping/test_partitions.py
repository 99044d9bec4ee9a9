import contextlib
import json
import shutil

import numpy as np
import pytest

import mroi_jax as mroi
from experiments.synthetic import open_synthetic_map
from mroi_jax.cli import main
from mroi_jax.networks.scenes import gaussian_kernel
from mroi_jax.search.index import Index
from mroi_jax.training.kernel_machine import fit_kernel_machine
from tests import twins

CLASSES = ("desert", "kitchen", "waterfall")


def run(*words):
    return main.run(main.parse(["mroi", *map(str, words)]))


@pytest.fixture(scope="module")
def scenes(data, alexnet, tmp_path_factory):
    """`train` and `held` with photos of three classes, and a `classifier` from the command."""
    folder = tmp_path_factory.mktemp("scenes")
    for name in CLASSES:
        photos = sorted((data / "scenes" / name).iterdir())
        for part, chosen in (("train", photos[:12]), ("held", photos[12:16])):
            (folder / part / name).mkdir(parents=True)
            for photo in chosen:
                shutil.copy(photo, folder / part / name)
    recipe = ("--recipe", "lsh-conv3", "--weights", alexnet["weights"])
    assert run("train", folder / "classifier", folder / "train", *recipe) == 0
    return folder


def test_the_machine_separates_what_no_plane_can():
    random = np.random.default_rng(0)
    corners = random.choice([-1, 1], (80, 1, 2))
    vectors = (corners + random.normal(0, 0.2, (80, 2, 2))).astype(np.float32)
    labels = (corners.prod(axis=2)[:, 0] > 0).astype(int)
    centre, anchors, coefficients, accuracy = fit_kernel_machine(vectors, labels)
    logits = gaussian_kernel(mroi.l2_normalize(vectors[:, 0] - centre), anchors) @ coefficients
    assert accuracy == np.mean(logits.argmax(axis=1) == labels) == 1


@pytest.mark.parametrize("recipe", ["lsh-conv3", "holistic-conv3", "default", "seqslam"])
def test_any_recipe_finds_its_places_with_fewer_comparisons(
    scenes, alexnet, recipe, tmp_path, capsys
):
    classifier = shutil.copytree(scenes / "classifier", tmp_path / "classifier")
    flags = ["--recipe", recipe, "--scene_classifier", classifier]
    flags += ["--weights", alexnet["weights"]] * ("conv3" in recipe)
    assert run("build", tmp_path / "map", scenes / "held", *flags) == 0
    shutil.rmtree(classifier)  # The map holds its own copy.
    with mroi.PlaceMap.open(tmp_path / "map") as places:
        assert (places.extractor.scene_network is None) == ("conv3" in recipe)
        assert all(name == best.place for name, (best,) in places.query(scenes / "held"))
        assert 12 <= places.comparisons < (1 if recipe == "seqslam" else 0.6) * 12 * 12
    run("info", tmp_path / "map", "--json")
    assert tuple(json.loads(capsys.readouterr().out)["scenes"]) == CLASSES


def test_an_area_replaces_the_classes_for_a_method_with_sequences(scenes):
    extractor = mroi.load_extractor("seqslam", scene_classifier=scenes / "classifier")
    photos = sorted((scenes / "held").glob("*/*"))
    frames = [mroi.Frame(f"a/{n}", x, None, mroi.Local(n, 0)) for n, x in enumerate(photos)]
    with mroi.PlaceMap.temporary(extractor) as places:
        places.add(frames)
        places.localize(photos[0], within=99, position=mroi.Local(0, 0))
        assert places.comparisons == 12
        places.localize(photos[0])
        assert places.comparisons < 2 * 12


@pytest.mark.parametrize("scene_search", ["likely", "top"])
def test_a_query_searches_exactly_its_classes(scenes, alexnet, scene_search, tmp_path):
    extractor = mroi.load_extractor(
        "lsh-conv3",
        weights=alexnet["weights"],
        scene_classifier=scenes / "classifier",
        scene_threshold=0.4,
        scene_search=scene_search,
    )
    random = np.random.default_rng(0)
    kinds = np.array([[1, 0, 0], [0, 1, 0], [0.55, 0.45, 0], [0.3, 0.36, 0.34], [0, 0, 1]])
    belongs = np.array([[1, 0], [0, 1], [1, 1], [0, 1]], bool)

    def features(rows):
        codes = twins.random_codes(random, len(rows), 256)
        return mroi.Features(codes, mask=np.ones((len(rows), 1), bool), scenes=kinds[rows])

    rows = random.integers(4, size=600)
    mapped, queries, members = features(rows), features(np.arange(5)), belongs[rows]
    everything = np.ones(600, bool)  # For a query with no class, and for one whose class is empty.
    mixed = everything if scene_search == "likely" else members[:, 0]
    with contextlib.closing(open_synthetic_map(tmp_path / "map", extractor, mapped, 600)) as store:
        found = Index(store).rank(queries, 1, real=5).place_ids[:, :32]
    for query, allowed in enumerate([*members.T, mixed, everything, everything]):
        ids = np.flatnonzero(allowed)
        _, nearest = twins.search(queries.global_code[[query]], mapped.global_code[ids], 32)
        assert found[query].tolist() == ids[nearest[0]].tolist()


def test_training_names_what_is_wrong(scenes, alexnet, tmp_path):
    def train(output, folder, **options):
        mroi.train_scene_classifier(
            output, folder, "lsh-conv3", weights=alexnet["weights"], **options
        )

    with pytest.raises(mroi.MroiError, match="--overwrite"):
        train(scenes / "classifier", scenes / "train")
    with pytest.raises(mroi.MroiError, match="folder named by class"):
        train(tmp_path / "out", scenes / "train" / "desert")
    with pytest.raises(mroi.MroiError, match="no layer fc7"):
        train(tmp_path / "out", scenes / "train", layer="fc7")
    few = shutil.copytree(scenes / "held", tmp_path / "few")
    next((few / "kitchen").iterdir()).unlink()
    with pytest.raises(mroi.MroiError, match="kitchen has only 3"):
        train(tmp_path / "out", few)
    with pytest.raises(mroi.MroiError, match="not a scene classifier"):
        mroi.load_scene_classifier(few)
    assert not (tmp_path / "out").exists()


def test_a_classifiers_own_weights_are_found_after_a_move(scenes, alexnet, tmp_path):
    classifier = mroi.load_scene_classifier(scenes / "classifier")
    link = tmp_path / "weights.caffemodel"
    link.symlink_to(alexnet["weights"])
    extractor = mroi.load_extractor(
        "seqslam", scene_classifier=classifier.replace(weights_location=str(link))
    )
    mroi.PlaceMap.create(tmp_path / "map", extractor).close()
    link.unlink()
    with pytest.raises(mroi.MroiError, match="--scene_weights"):
        mroi.PlaceMap.open(tmp_path / "map")
    with mroi.PlaceMap.open(tmp_path / "map", scene_weights=alexnet["weights"]) as places:
        assert places.extractor.scene_network.digest == classifier.weights_digest
