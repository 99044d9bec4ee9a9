"""`query` and `loops` on live sources, and the formats of their answers."""

import csv
import io
import json
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from experiments import kills
from mroi_jax import Frame, Geographic, LiveSource, PlaceMap, build_map, load_extractor
from mroi_jax.cli import main
from tests.sources.senders import mjpeg, sender


@pytest.fixture(scope="module")
def town(street, tmp_path_factory):
    """A map with positions 11 m apart, whose recipe has no network."""
    path = tmp_path_factory.mktemp("town") / "town.mroi"
    frames = [
        Frame(f"day/{n}.jpg", street / "day" / f"{n}.jpg", position=Geographic(48 + n / 1e4, 11))
        for n in range(12)
    ]
    build_map(path, frames, kills.RECIPE)
    return path


@pytest.fixture
def piped(mroi, monkeypatch, street, tmp_path):
    """Runs a command beside the folder `day`, with these lines on standard input."""
    (tmp_path / "day").symlink_to(street / "day")

    def run(lines, *words):
        content = "".join(f"{line}\n" for line in lines).encode()
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
        return mroi(*words)

    return run


def objects(output):
    return [json.loads(line) for line in output.splitlines()]


@pytest.mark.parametrize("flags", [[], ["--sequence"], ["--rotations", 2]])
def test_every_path_gets_its_rows_even_if_it_is_unreadable(piped, town, flags):
    paths = ["day/3.jpg", "gone.jpg", "day/4.jpg"]
    status, output, messages = piped(paths, "query", town, "-", "--top_k=2", *flags)
    rows = list(csv.reader(io.StringIO(output)))[1:]
    assert [row[:2] for row in rows] == [[path, rank] for path in paths for rank in "12"]
    assert [row[2] for row in rows[::2]] == ["day/3.jpg", "", "day/4.jpg"]
    assert rows[2] == ["gone.jpg", "1", "", "", "", "false", "", ""]
    assert status == 1
    assert any("cannot read gone.jpg" in line for line in messages)


@pytest.mark.parametrize("flags", [[], ["--sequence"]])
def test_a_line_limits_the_search_to_its_position(piped, town, flags):
    lines = [{"path": "day/3.jpg", "latitude": x, "longitude": 11} for x in (48.0009, 50, None)]
    lines[-1].pop("longitude")
    words = ["query", town, "-", "--within=5", "--top_k=2", "--format=jsonl", *flags]
    places = [x["place"] for x in objects(piped(map(json.dumps, lines), *words)[1])]
    assert (places[:5], len(places)) == (["day/9.jpg", None, None, None, "day/3.jpg"], 6)


@pytest.mark.parametrize("source", ["-", "near.jpg"])
def test_a_photos_own_gps_limits_the_search(piped, town, street, tmp_path, source):
    (exif := Image.Exif())[0x8825] = {1: "N", 2: (48, 0, 3.24), 3: "E", 4: (11, 0, 0)}
    Image.open(street / "day" / "3.jpg").save(tmp_path / "near.jpg", exif=exif)
    assert "near.jpg,1,day/9.jpg," in piped(["near.jpg"], "query", town, source, "--within=5")[1]


def test_a_position_that_does_not_suit_costs_only_its_own_line(piped, town, street, tmp_path):
    named = "@0648800.00@5318200.00@32@U@.jpg"  # 380 m west of the map.
    for name in (named, "@0648800.00@5318200.00@32@S@.jpg"):
        shutil.copy(street / "day" / "3.jpg", tmp_path / name)
    lines = ['{"path": "day/3.jpg", "x": 1, "y": 2}', name, named, "day/3.jpg"]
    status, output, messages = piped(lines, "query", town, "-", "--within=5", "--format=jsonl")
    assert [x["place"] for x in objects(output)] == [None, None, None, "day/3.jpg"]
    assert (status, sum("left out" in line for line in messages)) == (1, 2)


def test_a_live_sequence_answers_as_a_recorded_one(town, street):
    def frames():
        for number in range(8):
            taken.append(number)
            yield Frame(f"night/{number}.jpg", street / "night" / f"{number}.jpg")

    taken, live = [], []
    with PlaceMap.open(town) as places:
        for answer in places.query(LiveSource(frames()), sequence=True):
            live.append(answer)
            assert len(taken) == len(live)
        recorded = list(places.query(list(frames()), sequence=True))
    assert [(x.place, x.accepted) for _, (x,) in live] == [
        (x.place, x.accepted) for _, (x,) in recorded
    ]


@pytest.mark.parametrize("sequence", [False, True])
def test_nothing_is_compiled_after_the_warm_up(town, street, compilations, sequence):
    frames = (Frame(str(n), street / "night" / f"{n}.jpg") for n in range(4))
    with PlaceMap.open(town) as places:
        answers = places.query(LiveSource(frames), sequence=sequence)
        with compilations() as compiled:
            assert len(list(answers)) == 4
    assert compiled == []


def test_a_method_with_sequences_of_its_own_does_not_wait_for_later_paths(piped):
    piped([], "build", "m.mroi", "day", "--recipe=seqslam")
    _, output, _ = piped(["day/3.jpg", "day/9.jpg"], "query", "m.mroi", "-", "--format=jsonl")
    assert [x["place"] for x in objects(output)] == ["day/3.jpg", "day/9.jpg"]


def test_json_lines_have_the_columns_of_the_csv(piped, town, tmp_path):
    (row,) = csv.DictReader(io.StringIO(piped([], "query", town, "day/3.jpg")[1]))
    assert piped([], "query", town, "day/3.jpg", "--output=a.JSONL")[:2] == (0, "")
    (line,) = objects((tmp_path / "a.JSONL").read_text())
    assert list(line) == list(row)
    assert (line["rank"], line["score"], line["latitude"]) == (1, float(row["score"]), 48.0003)
    assert line["accepted"] is (row["accepted"] == "true")
    (empty,) = objects(piped(["gone.jpg"], "query", town, "-", "--format=jsonl")[1])
    assert empty == dict.fromkeys(row) | {"query": "gone.jpg", "rank": 1, "accepted": False}


@pytest.fixture
def quick_loops(monkeypatch):
    quick = load_extractor(kills.RECIPE)
    monkeypatch.setattr("mroi_jax.cli.arguments.load_extractor", lambda *_, **__: quick)


def test_loops_writes_the_earlier_frames_position_and_outlives_faults(piped, quick_loops):
    lines = [{"path": f"day/{n}.jpg", "name": "a", "x": n, "y": 0} for n in (1, 5, 9, 1)]
    lines[1:1] = [{"path": "day/7.jpg", "name": "a#2"}]
    lines[1:1] = [{"path": "day/2.jpg", "latitude": 48, "longitude": 11}]
    words = ["loops", "-", "--exclude_recent=2", "--format=jsonl"]
    status, output, _ = piped(map(json.dumps, lines), *words)
    *_, last = rows = objects(output)
    assert (status, len({x["query"] for x in rows})) == (1, 6)
    assert (last["place"], last["x"], last["y"]) == ("a", 1, 0)


def test_loops_answers_every_path_even_if_one_file_holds_all_frames(piped, quick_loops):
    paths = ["day/0.jpg", "day/5.jpg", "gone.jpg", "day/9.jpg", "day/0.jpg"]
    _, output, _ = piped(paths, "loops", "-", "--exclude_recent=2", "--format=jsonl")
    assert [(x["query"], x["place"]) for x in objects(output)] == [
        *((path, None) for path in paths[:4]),
        ("day/0.jpg#2", "day/0.jpg"),
    ]


def test_a_broken_stream_leaves_all_its_answers_and_no_password(mroi, town, street, tmp_path):
    images = [np.asarray(Image.open(street / "day" / f"{n}.jpg")) for n in range(12)]
    with sender(mjpeg(images)) as host:
        url = f"http://me:secret@{host}/video?key=secret"
        status, _, messages = mroi("query", town, url, "--output=a.geojson")
    answers = [
        x["properties"] for x in json.loads((tmp_path / "a.geojson").read_text())["features"]
    ]
    assert (answers[-1]["query"], answers[-1]["place"]) == (f"http://{host}#11", "day/11.jpg")
    assert status == 1
    assert messages[0] == f"Reading frames of 640x360 pixels from http://{host}."
    assert messages[-2].endswith(f"of http://{host}, and dropped {12 - len(answers)}.")
    assert messages[-1].startswith(f"mroi: http://{host} broke off (the connection was closed)")


def test_a_stream_that_never_opens_keeps_the_earlier_results(mroi, town, tmp_path):
    (tmp_path / "a.csv").write_text("earlier")
    with sender(lambda send, _: send(b"HTTP/1.0 404 Not Found\r\n\r\n")) as host:
        status, _, (line,) = mroi("query", town, f"http://{host}", "--output=a.csv")
    assert (status, (tmp_path / "a.csv").read_text()) == (1, "earlier")
    assert "404" in line


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("query MAP - --every_nth 2", "without an answer"),
        ("query MAP - --positions a.csv", "--positions needs a whole recording"),
        ("query MAP URL --sample 3", "--sample needs a whole recording"),
        ("query MAP URL --report a.html", "--report needs all frames"),
        ("query MAP URL --within 50", "gives none"),
        ("query MAP URL day", "give it alone"),
        ("query MAP URL --timeout 0", "above 0"),
        ("query URL MAP", "name the map first"),
        ("query - MAP", "name the map first"),
        ("build a.mroi URL", "only query and loops"),
        ("info MAP URL", "unrecognized arguments: http://127.0.0.1:"),
        ("query absent.mroi day --output a.json", "end its name with .csv or .jsonl or .geojson"),
        ("loops absent --format jsonl --output a.csv", "end its name with .jsonl"),
        ("pairs day/1.jpg --output a.csv", "end its name with .txt"),
    ],
)
def test_a_refusal_names_its_cause_and_no_password(piped, town, command, message):
    with sender(mjpeg([])) as host:
        known = {"MAP": town, "URL": f"http://me:secret@{host}/secret?key=secret"}
        status, output, (line,) = piped([], *(known.get(x, x) for x in command.split()))
    assert (bool(status), output) == (True, "")
    assert message in line
    assert "secret" not in line


@pytest.mark.parametrize("command", ["build m", "add m", "query m", "eval m", "loops", "pairs"])
def test_a_negative_value_may_follow_its_flag(command):
    words = f"mroi {command} day --time_zone -08:00 --clock_offset -1e3".split()
    arguments = main.parse(words)
    assert (arguments.time_zone, arguments.clock_offset) == ("-08:00", -1000)


@pytest.mark.parametrize("is_terminal", [False, True])
def test_a_progress_bar_appears_only_on_a_terminal(
    mroi, town, street, tmp_path, monkeypatch, is_terminal
):
    for copy in "abc":
        shutil.copytree(street / "day", tmp_path / "many" / copy)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    _, _, messages = mroi("query", town, "many")
    assert any("36/36" in line for line in messages) == is_terminal


@pytest.mark.slow
def test_a_program_holds_one_process_open_until_ctrl_c(town, street):
    command = [sys.executable, "-m", "mroi_jax", "query", town, "-", "--format=geojson"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, **pipes, text=True, bufsize=1) as process:
        output = process.stdout.readline()
        for number in (7, 2):
            print(street / "day" / f"{number}.jpg", file=process.stdin)
            output += (line := process.stdout.readline())
            assert f'"place": "day/{number}.jpg"' in line
        process.send_signal(signal.SIGINT)
        assert len(json.loads(output + process.stdout.read())["features"]) == 2
        assert (process.wait(), process.stderr.readlines()[-1]) == (130, "mroi: interrupted\n")
