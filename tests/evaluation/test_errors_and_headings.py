"""Errors in metres, and the rule that adds an angle to the radius."""

import csv
import json

import numpy as np
import pytest

import mroi_jax as mroi
from mroi_jax.evaluation.summary import to_json, to_text


def posed(name, x, heading=None):
    return mroi.Place(name, b"", position=mroi.Local(x, 0), heading=heading)


def matched(place, accepted=False):
    return [mroi.Match(place.name, 0, 0, accepted, place.position)]


def test_an_angle_wraps_at_north_and_includes_its_bound():
    places = [posed("back", 1, 170), posed("past", 2, 30.2), posed("on", 25, 30.1)]
    places += [posed("far", 26, 350.1), mroi.Place("lost", b"")]
    queries = [posed("q", 0, -9.9), posed("sideways", 0, 270), posed("away", 500, 0)]
    truth = mroi.choose_ground_truth(queries=queries, places=iter(places), angle=40)
    verdicts = [truth.judge("q", place.name) for place in places]
    assert verdicts == ["wrong", "wrong", "right", "wrong", "ignored"]
    assert [truth.right_place(query.name) for query in queries] == ["on", None, None]
    assert "within 25 m and 40°" in truth.rule


def test_londons_right_places_are_those_of_every_pair(data):
    def read(side):
        with (data / "london_west" / f"{side}.csv").open() as file:
            rows = list(csv.reader(file))[1:]
        images = [
            mroi.Place(name, b"", position=mroi.Utm(float(x), float(y), zone), heading=float(turn))
            for name, x, y, zone, turn in rows
        ]
        points = np.array([complex(*image.position[:2]) for image in images])
        return images, points, np.exp(1j * np.radians([image.heading for image in images]))

    (queries, here, facing), (places, there, faced) = read("query"), read("ref")
    metres = abs(np.subtract.outer(here, there))
    metres[abs(np.angle(np.divide.outer(facing, faced), deg=True)) > 40.001] = np.inf
    expected = [places[row.argmin()].position if row.min() <= 25 else None for row in metres]
    truth = mroi.choose_ground_truth(queries=queries, places=places, angle=40)
    positions = {place.name: place.position for place in places}
    assert [positions.get(truth.right_place(query.name)) for query in queries] == expected
    assert None in expected


@pytest.mark.parametrize(
    ("query", "place", "rule", "message"),
    [
        (None, 0, {}, "1 of 1 queries have none, such as q1; pass --positions"),
        (0, None, {}, "1 of 2 places have none, such as p2; `mroi add`"),
        (180, 0, {}, "faces within 40°"),
        (0, 0, {"angle": float("nan")}, "0 to 180"),
        (0, 0, {"tolerance": 0}, "leave out --tolerance"),
    ],
)
def test_an_angle_that_cannot_judge_is_refused(query, place, rule, message):
    queries, places = [posed("q1", 0, query)], [posed("p1", 0, 0), posed("p2", 0, place)]
    with pytest.raises(mroi.MroiError, match=message):
        mroi.choose_ground_truth(queries=queries, places=places, **{"angle": 40} | rule)


@pytest.mark.parametrize("rule", [{}, {"tolerance": 0}])
def test_errors_count_wrong_answers_too_under_any_rule(rule):
    places = [posed(f"m/{n}", 100 * n) for n in range(4)]
    queries = [posed("q/0", 3), posed("q/1", 95), posed("q/2", 200), mroi.Place("q/3", b"")]
    found = [matched(places[n], accepted=n < 2) for n in (0, 1, 3, 3)]
    truth = mroi.choose_ground_truth(queries=queries, places=places, **rule)
    result = mroi.judge_answers(zip((x.name for x in queries), found, strict=True), truth)
    output = json.loads(json.dumps(to_json(result)))
    assert output["error_metres"] == {"q/0": 3, "q/1": 5, "q/2": 100}
    assert output["median_errors"] == {
        "all": {"metres": 5, "answers": 3},
        "accepted": {"metres": 4, "answers": 2},
    }
    lines = to_text(result).splitlines()
    assert lines[0].startswith("Recall@1:")
    assert lines[6] == (
        "Median error: 5.00 m over the best matches of 3 queries, 4.00 m over the 2 accepted"
    )


def test_positions_in_two_systems_give_no_error_in_metres():
    place, query = posed("m/1", 0), mroi.Place("q/1", b"", position=mroi.Geographic(48, 11))
    truth = mroi.choose_ground_truth(queries=[query], places=[place], tolerance=0)
    result = mroi.judge_answers([("q/1", matched(place))], truth)
    assert (result.recall_percent[1], result.median_errors) == (100, {})
    assert "error" not in to_text(result).lower()


def test_a_file_of_positions_gives_the_errors_too(tmp_path):
    np.savez(tmp_path / "gt.npz", utmQ=[[0, 0]], utmDb=[[0, 1], [30, 40]], posDistThr=25)
    places = [posed("m/0", 7), posed("m/1", 7)]
    truth = mroi.choose_ground_truth(
        queries=[posed("q/0", 7)], places=places, ground_truth=tmp_path / "gt.npz"
    )
    assert mroi.judge_answers([("q/0", matched(places[1]))], truth).outcomes[0].error_metres == 50
