import numpy as np
import pytest
from PIL import Image

import mroi_jax as mroi
from tests import twins


def save(folder, frames, first=0):
    folder.mkdir()
    for number, frame in enumerate(frames, start=first):
        Image.fromarray(frame).save(folder / f"{number}.png")
    return folder


@pytest.fixture
def route():
    """Two traverses so noisy that many single frames mislead."""
    random = np.random.default_rng(0)
    frames = random.normal(128, 7, (50, 32, 64)) + random.normal(0, 30, (2, 50, 32, 64))
    return frames.clip(0, 255).astype(np.uint8)


@pytest.fixture
def empty(tmp_path):
    with mroi.PlaceMap.create(tmp_path / "map.mroi", mroi.load_extractor("seqslam")) as places:
        yield places


def test_it_gives_the_originals_costs_and_answers_the_ends_too(route, empty, tmp_path):
    empty.add(save(tmp_path / "a", route[0]))
    answers = list(empty.query(save(tmp_path / "b", route[1]), top_k=50))
    assert [name for name, _ in answers] == [f"b/{number}.png" for number in range(50)]
    scores = np.zeros((50, 50))
    for query, (_, matches) in enumerate(answers):
        scores[[int(x.place[2:-4]) for x in matches], query] = [x.score for x in matches]
    costs = twins.seqslam(*route.astype(float))
    defined = np.isfinite(costs)
    np.testing.assert_allclose(-scores[defined] * 10 * 11**0.5, costs[defined], atol=0.2)

    in_sequence = abs(scores.argmax(axis=0) - np.arange(50)) <= 1
    alone = [empty.localize(frame)[0].place == f"a/{n}.png" for n, frame in enumerate(route[1])]
    assert np.mean(alone) < 0.95 < in_sequence.mean()

    best, rival = scores[:, 20].max(), np.delete(scores[:, 20], range(15, 26)).max()
    expected = twins.confidence(2 + 3.8 * (np.log((1 - rival) / (1 - best)) / 0.3 - 1))
    assert answers[20][1][0].confidence == pytest.approx(expected, abs=1e-3)


def test_sequences_follow_frame_numbers_and_stay_inside_a_traverse(route, empty, tmp_path):
    late = save(tmp_path / "a", route[0, 25:], first=25)
    empty.add(late)
    for number, frame in enumerate(route[0, :25]):  # Added later, but first on the route.
        Image.fromarray(frame).save(late / f"{number}.png")
    empty.add(late)
    halves = save(tmp_path / "b", route[1, :25]), save(tmp_path / "c", route[1, 25:])
    together = dict(empty.query(halves))
    assert together == dict(empty.query(halves[0])) | dict(empty.query(halves[1]))
    assert together["b/24.png"][0].place in ("a/23.png", "a/24.png", "a/25.png")


def test_it_takes_no_weights_and_no_bits():
    with pytest.raises(mroi.MroiError, match="no network"):
        mroi.load_extractor("seqslam", weights="alexnet")
    with pytest.raises(mroi.MroiError, match="not hashed"):
        mroi.load_extractor("seqslam", bits=256)


def test_an_image_alone_finds_itself(route, empty, tmp_path):
    empty.add(save(tmp_path / "a", route[0]))
    assert [empty.localize(route[0, x])[0].place for x in (0, 10, 49)] == [
        "a/0.png",
        "a/10.png",
        "a/49.png",
    ]


def test_a_map_too_short_to_hold_a_rival_accepts_nothing(route, empty, tmp_path):
    empty.add(save(tmp_path / "a", route[0, :3]))
    (match,) = empty.localize(route[0, 1])
    assert (match.place, match.accepted) == ("a/1.png", False)
    assert "too few" in match.refusal
