import json
import pickle
import shutil

import pytest

import mroi_jax as mroi
from mroi_jax.evaluation.summary import to_json, to_text
from mroi_jax.evaluation.truth.frames import FrameTolerance
from mroi_jax.evaluation.truth.pairs import ListedPairs
from tests.test_docs import run_examples


def answer(query, *places, accepted=False):
    return f"q/{query}.jpg", [mroi.Match(f"m/{place}.jpg", 0, 0, accepted) for place in places]


def test_recall_counts_unmapped_queries_as_misses_and_includes_the_bounds():
    answers = [
        answer(10, 12, accepted=True),
        answer(20, 23, 30, 18, accepted=True),
        answer(30, 1, 2, 3, 4, 5, 30),
        answer(99, 30),
    ]
    places = [f"m/{n}.jpg" for n in range(31)]
    truth = FrameTolerance(queries=list(dict(answers)), places=places, tolerance=2)
    result = mroi.judge_answers(iter(answers), truth)
    assert result.recall_percent == {1: 25, 5: 50, 10: 75, 20: 75}
    assert (result.unmapped_queries, result.accepted_right, result.accepted_wrong) == (1, 1, 1)
    assert [(x.verdict, x.first_right_rank, x.right_place) for x in result.outcomes] == [
        ("right", 1, "m/12.jpg"),
        ("wrong", 3, "m/18.jpg"),
        ("wrong", 6, "m/30.jpg"),
        ("wrong", None, None),
    ]


def test_the_five_query_vector_reaches_both_outputs():
    truth = ListedPairs("my rule", {"0": ["a"], "1": ["a"], "2": ["b"], "3": ["a"]})
    # The scores run against the confidence, which only the ratio test may notice.
    answers = [
        (str(n), [mroi.Match("a", 1 - x, x, False), mroi.Match("c", 0, 0, False)])
        for n, x in enumerate([0.9, 0.8, 0.7, 0.6, 0.5])
    ]
    result = mroi.judge_answers(answers, truth)
    output = json.loads(json.dumps(to_json(result), allow_nan=False))
    assert output["recall"]["1"]["value"] == 3 / 5
    assert output["recall_with_positive"]["1"]["value"] == 3 / 4
    figures = [curve["recall_at_full_precision"]["value"] for curve in output["figures"].values()]
    assert figures == [1 / 2, 2 / 3, 0]
    assert output["figures"].keys() < output["definitions"].keys()
    expected = ("my rule", "60.0%", "75.0%", "0.677", "0.903", *output["definitions"].values())
    assert all(words in to_text(result) for words in expected)


def test_ignored_places_take_no_rank_and_make_no_decision():
    right, ignored = ({f"q/{n}.jpg": [place] for n in (1, 2)} for place in ("m/1.jpg", "m/2.jpg"))
    answers = [answer(1, 2, 1), answer(2, 2, accepted=True)]
    result = mroi.judge_answers(answers, ListedPairs("", right, ignored))
    assert [x.verdict for x in result.outcomes] == ["right", "ignored"]
    curve = result.curves["positives"]
    assert (curve.recall[-1], curve.precision[-1], result.accepted_wrong) == (0.5, 1, 0)
    assert result.notes[0] == "Queries whose accepted match is ignored: 1, such as q/2.jpg"


def test_the_manuals_examples(street, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(street, tmp_path / "street"))
    run_examples("docs/evaluation.md")
    assert "Estimate(value=1.0" in capsys.readouterr().out.splitlines()[0]


@pytest.mark.parametrize("rule", [{"tolerance": 1}, {"radius": 1}])
def test_ground_truth_keeps_only_the_places_near_a_query(rule):
    def places(count):
        return (mroi.Place(f"m/9_{n}.jpg", b"", position=mroi.Local(n, 0)) for n in range(count))

    queries = [mroi.Place("q/500.jpg", b"", position=mroi.Local(500, 0))]
    small, large = (
        mroi.choose_ground_truth(queries=queries, places=places(n), **rule) for n in (600, 20_000)
    )
    assert len(pickle.dumps(large)) == len(pickle.dumps(small))
    assert large.right_place("q/500.jpg") == "m/9_500.jpg"
    verdicts = [large.judge("q/500.jpg", f"m/9_{n}.jpg") for n in (0, 498, 499, 501, 502, 30_000)]
    assert verdicts == ["wrong", "wrong", "right", "right", "wrong", "wrong"]


def test_a_second_changing_number_is_noticed_far_from_any_query():
    places = [f"m/{n // 900}_{n}.jpg" for n in range(1000)]
    with pytest.raises(mroi.MroiError, match="cannot tell which number"):
        FrameTolerance(queries=["q/500.jpg"], places=iter(places), tolerance=1)
