import random
import shutil

import pytest

from mroi_jax import MroiError
from mroi_jax.positions import srt
from tests.damage import ROUNDS, capped, damaged
from tests.sources.clips import write_clip
from tests.sources.test_video_clocks import STAMP, listed

LABELLED = "[iso : 100] [latitude: {north:.6f}] [longitude: {east:.6f}] [rel_alt: 1.3 abs_alt: 9.8]"
COUNTED = "F/2.8, SS 30, HOME (7.0000, 40.0000), GPS ({east:.4f}, {north:.4f}, 17), D 221.21m"
DIALECTS = [
    LABELLED,
    COUNTED,
    '<font size="36">[latitude : {north:.6f}] [longtitude : {east:.6f}] </font>',
    "HOME(7.0000,40.0000) 2017.08.05 14:11:51\nGPS({east:.4f},{north:.4f},16) BAROMETER:1.9",
    "2022.06.21 16:06:17\nGPS({north:.4f},{east:.4f},0.0M) BAROMETER:0.3M",
    "F/5.6, RTK ({east:.6f}, {north:.6f}, 27), D 6.70m",
]


def texts(dialect=LABELLED, count=4, east=-8.5):
    return [dialect.format(north=48 + second * 2e-4, east=east) for second in range(count)]


def subrip(cues):
    return "".join(
        f"{x + 1}\n00:00:{x:02},000 --> 00:00:{x + 1:02},000\n{text}\n\n"
        for x, text in enumerate(cues)
    )


def flight(folder, cues, name="DJI_0001.SRT", **settings):
    """A video of two frames for each cue."""
    (folder / name).write_text(subrip(cues))
    return write_clip(folder / "DJI_0001.mp4", rate=2, stamps=range(2 * len(cues)), **settings)


def steps_north(frames):
    return [x.position and round((x.position.latitude - 48) / 1e-4, 2) for x in frames]


FIRST_FIXES = [
    ("air2s.srt", (41.424724, 2.234156)),
    ("mavic_air2.srt", (41.420684, 2.162162)),
    ("mavic_mini.SRT", (48.0771, -121.7458)),
    ("p4_rtk.SRT", (-34.237922, -58.851745)),
    ("p4p_sample.SRT", (47.4692, 8.2090)),
]


@pytest.mark.parametrize(("name", "first"), FIRST_FIXES)
def test_real_logs(data, tmp_path, name, first):
    path = shutil.copy(data / "devices/dji" / name, tmp_path / name)
    frames = listed(write_clip(path.with_suffix(".mp4"), stamps=range(4)))
    assert frames[0].position == pytest.approx(first, abs=1e-8)
    assert {frame.placed_by for frame in frames} == {name}
    assert len(srt.read_srt(path).fixes) == path.read_bytes().count(b"-->")


@pytest.mark.parametrize("dialect", DIALECTS)
def test_dialects(tmp_path, dialect):
    frames = listed(flight(tmp_path, texts(dialect)))
    assert steps_north(frames) == [0, 1, 2, 3, 4, 5, 6, 6]
    assert {frame.position.longitude for frame in frames} == {-8.5}


def test_an_unknown_order_is_settled_by_the_range_or_refused(tmp_path):
    for dialect in ("GPS({north:.4f},{east:.4f},132.8)", "GPS({east:.4f},{north:.4f},132.8)"):
        assert listed(flight(tmp_path, texts(dialect, east=120)))[0].position == (48, 120)
    with pytest.raises(MroiError, match="latitude or longitude comes first"):
        listed(path := flight(tmp_path, texts(dialect)))
    (table := tmp_path / "xy.csv").write_text("frame,x,y\n0,5,6\n")
    assert listed(path, positions=table)[0].position.x == 5


@pytest.mark.parametrize("name", ["dji_0001.srt", "DJI_0001.Srt", "DJI_0001.mp4.srt"])
def test_the_name_may_have_any_case(tmp_path, name):
    assert listed(flight(tmp_path, texts(), name))[0].placed_by == name


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace(", ", ",\N{NO-BREAK SPACE}").encode(),
        lambda text: f"My flight\n\n{text}".replace("\n\n", "\n\n\n").rstrip().encode(),
        lambda text: text.replace(",000", ".000").upper().encode(),
    ],
)
def test_a_log_that_was_saved_again(tmp_path, save):
    path = flight(tmp_path, texts(COUNTED))
    path.with_suffix(".SRT").write_bytes(save(subrip(texts(COUNTED))))
    assert steps_north(listed(path)) == [0, 1, 2, 3, 4, 5, 6, 6]


@pytest.mark.parametrize(("suffix", "codec"), [(".mp4", "mov_text"), (".mkv", "subrip")])
def test_subtitles_inside_the_video(tmp_path, suffix, codec):
    contents = [text.encode() for text in texts(COUNTED)]
    if codec == "mov_text":
        contents = [len(content).to_bytes(2) + content for content in contents]
    extra = (codec, [(second, 1, content) for second, content in enumerate(contents)])
    path = write_clip(tmp_path / f"a{suffix}", rate=2, stamps=range(8), extra=extra)
    path.with_suffix(".srt").write_text(subrip(["Take-off", "The lake"]))
    assert steps_north(listed(path)) == [0, 1, 2, 3, 4, 5, 6, 6]


@pytest.mark.parametrize(
    "content",
    [
        b"",
        bytes(range(256)),
        subrip(["Caf\xe9", "We met at GPS (8.2090, 47.4692, 18)", "Yes."]).encode("latin-1"),
        subrip(["latitude: 48.1372, longitude: 11.5756", "GPS (48.1372, 11.5756)"]).encode(),
        subrip(["GPS (n/a, n/a, 0)", LABELLED.format(north=0, east=0)]).encode(),
    ],
)
def test_other_subtitles_give_no_position(tmp_path, content):
    path = flight(tmp_path, texts())
    path.with_suffix(".SRT").write_bytes(content)
    assert steps_north(listed(path)) == [None] * 8


def test_frames_before_the_lock_and_after_the_log_have_no_position(tmp_path):
    cues = [LABELLED.format(north=0, east=0)] * 3 + texts()
    path = flight(tmp_path, cues + ["..."] * 2)
    found = steps_north(listed(path))
    assert (found[:4], found[6:13], found[15:]) == ([None] * 4, list(range(7)), [None] * 3)


def test_the_clock_offset_moves_the_frames_along_the_log(tmp_path):
    path = flight(tmp_path, texts())
    assert steps_north(listed(path, clock_offset=1))[:3] == [2, 3, 4]
    with pytest.raises(MroiError, match="covers none"):
        listed(path, clock_offset=60)


def test_a_file_that_is_named_must_hold_positions(tmp_path):
    (path := tmp_path / "a.srt").write_text(subrip(texts()))
    assert [fix.seconds for fix in srt.read_srt_track(path).segments[0]] == [0, 1, 2, 3]
    path.write_text(subrip(["Take-off"]))
    with pytest.raises(MroiError, match="holds no positions"):
        srt.read_srt_track(path)


@pytest.mark.parametrize("wrong", ["43.001000", "48.901000", "98.001000"])
def test_a_damaged_number_is_not_followed(tmp_path, wrong):
    cues = [text.replace("48.001000", wrong) for text in texts(count=11)]
    found = steps_north(listed(flight(tmp_path, cues)))
    assert (found[:9], found[12:21]) == (list(range(9)), list(range(12, 21)))
    assert all(north is None or 8 <= north <= 12 for north in found[9:12])


@pytest.mark.parametrize("yaw", ["[gb_yaw: -90.5 gb_pitch: 2]", "G.PRY (-24.4°, 0.0°, -90.5°)"])
def test_the_gimbal_gives_the_heading(tmp_path, yaw):
    path = flight(tmp_path, texts(f"{COUNTED}, F.PRY (1°, 2°, 3°), {yaw}"))
    assert listed(path)[1].heading == pytest.approx(269.5)


@pytest.mark.parametrize(
    ("tags", "hour", "start"),
    [({}, 12, "12:00:00+02:00"), (STAMP, 12, "10:00:00+00:00"), (STAMP, 10, "10:00:00+02:00")],
)
def test_the_drones_local_time_shows_what_the_stamp_means(tmp_path, tags, hour, start):
    path = flight(tmp_path, texts(f"2024-05-01 {hour}:00:00,774,808\n{LABELLED}"), tags=tags)
    assert listed(path, time_zone="+02:00")[0].time[11:] == start


@pytest.mark.parametrize("limit", ["MAX_SRT_BYTES", "MAX_CUES"])
def test_limits(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(srt, limit, 3)
    with pytest.raises(MroiError, match="the limit of"):
        listed(flight(tmp_path, texts()))


@pytest.mark.parametrize("dialect", [LABELLED, COUNTED])
def test_fuzzed_logs_give_no_far_position(tmp_path, dialect):
    path, generator = flight(tmp_path, texts(dialect, 10)), random.Random(0)
    content, placed = path.with_suffix(".SRT").read_bytes(), []
    for _ in range(ROUNDS // 2):
        path.with_suffix(".SRT").write_bytes(damaged(content, generator))
        with capped():
            placed += [frame.position for frame in listed(path) if frame.position]
    assert len(placed) > 5 * ROUNDS
    assert max(abs(north - 48) + abs(east + 8.5) for north, east in placed) < 0.005
