import shutil
from pathlib import Path

import numpy as np
import pytest

import mroi_jax as mroi
from mroi_jax.evaluation.truth.pairs import ListedPairs
from mroi_jax.frames.frame import Frame
from mroi_jax.report.pairs import choose_groups
from mroi_jax.report.plan import plan_of
from mroi_jax.report.run import Run
from tests.report.pages import Page
from tests.test_docs import run_examples


def recorded(matches, places, truth=None):
    """A run whose queries are named by their numbers."""
    queries = [Frame(str(n), Path("none"), number=n) for n in range(len(matches))]
    run = Run(queries, [mroi.Place(name, b"", frame=frame) for name, frame in places.items()])
    answers = list(run.record((str(n), found) for n, found in enumerate(matches)))
    if truth:
        run.judge(mroi.judge_answers(answers, truth))
    return run


def shown(run):
    return [[answer.number for answer in group.shown] for group in choose_groups(run.answers)]


def test_the_worst_answers_come_first():
    matches = [[mroi.Match("a", 0, x, x > 5)] for x in (9, 6, 7, 1, 2, 3, 4)]
    truth = ListedPairs("", {str(n): [place] for n, place in enumerate("abbbba")})
    assert shown(recorded(matches, {"a": 0}, truth)) == [[2, 1], [4, 3], [6], [0, 5]]
    assert shown(recorded(matches, {"a": 0})) == [[3, 4, 5, 6], [0, 2, 1]]


def test_an_ignored_match_is_not_the_answer():
    ignored, right = mroi.Match("a", 2, 2, True), mroi.Match("b", 1, 1, False)
    truth = ListedPairs("", {"0": ["b"], "1": ["b"]}, {"0": ["a"], "1": ["a"]})
    run = recorded([[ignored], [ignored, right]], {"a": 0, "b": 1}, truth)
    assert [(answer.number, answer.best) for answer in run.answers] == [(1, right)]


def test_a_long_run_is_binned_in_route_order_and_shows_few_pairs():
    matches = [[mroi.Match(f"m/{n}", -n, n, False)] for n in range(10_000)]
    run = recorded(matches, {f"m/{n}": n for n in reversed(range(10_000))})
    expected = np.where(np.eye(250), -40 * np.arange(250), np.nan)
    np.testing.assert_array_equal(run.similarity.scores, expected)
    assert sum(map(len, shown(run))) == 15


@pytest.mark.parametrize(
    ("start", "end", "offset"),
    [
        (mroi.Geographic(-60, 179.999), mroi.Geographic(-59.999, -179.999), (111.6, 111.4)),
        (mroi.Utm(500_000, 7e6, "56J"), mroi.Utm(500_030, 7e6 - 40, "56J"), (30, -40)),
        (mroi.Utm(5, 5), mroi.Utm(35, -35), (30, -40)),
        (mroi.Local(0, 0), mroi.Local(0, 40), (0, 40)),
        (mroi.Local(0, 0, 0), mroi.Local(30, 1, 40), (30, 40)),
    ],
)
def test_the_route_is_seen_from_above_in_metres(start, end, offset):
    plan = plan_of([mroi.Place(str(n), b"", position=x) for n, x in enumerate([start, None, end])])
    np.testing.assert_allclose(plan.points["2"] - plan.points["0"], offset, atol=0.1)


def test_a_recipe_without_landmarks_and_a_place_without_a_file(day_copy, street, tmp_path):
    with mroi.PlaceMap.create(tmp_path / "m.mroi", mroi.load_extractor("seqslam")) as places:
        places.add(day_copy)
        shutil.rmtree(day_copy)
        with mroi.reporting(places, tmp_path / "r.html") as report:
            list(report.query(street / "night", last_frame=1))
            with pytest.raises(mroi.MroiError, match="one run"):
                report.query(street / "night")
    page = Page(tmp_path / "r.html")
    assert (page.text.count("No picture"), len(page.images("Query"))) == (2, 2)
    assert "landmarks" not in page.text


def test_a_report_of_nothing_is_refused(places, street, tmp_path):
    with (
        pytest.raises(mroi.MroiError, match="no answers"),
        mroi.reporting(places, tmp_path / "r.html") as report,
    ):
        report.query(street / "night")
    assert not (tmp_path / "r.html").exists()


def test_the_manuals_example(street, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(street, tmp_path / "street"))
    run_examples("docs/report.md")
    assert "camera front" in Page(Path("eval.html")).text
    assert "Least confident" in Page(Path("query.html")).text
