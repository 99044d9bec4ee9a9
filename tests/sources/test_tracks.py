"""Where a track is followed and where it is not, and what is said when it misses the frames."""

import dataclasses
import datetime
import random
from pathlib import Path

import pytest

from mroi_jax import MroiError
from mroi_jax.frames.coordinates import Local, Utm
from mroi_jax.frames.frame import Frame
from mroi_jax.frames.options import SourceOptions
from mroi_jax.frames.times import parse_zone, stamp_time
from mroi_jax.positions.placing import place_frames
from mroi_jax.positions.tracks import Fix, Track, place_on_track
from mroi_jax.sources.listing import list_frames

NOON = 1717156800  # 2024-05-31 12:00 UTC.
HOUR = 3600


def frames_at(seconds):
    return [Frame(f"walk/{x}", "unread.jpg", stamp_time(NOON + x).isoformat()) for x in seconds]


def eastings(fixes, seconds, **options):
    """Each fix is its seconds after noon and its metres to the east."""
    track = Track(Path("log"), [[Fix(NOON + time, Utm(east, 0)) for time, east in fixes]])
    frames = place_on_track(track, frames_at(seconds), SourceOptions(**options))
    return [frame.position and round(frame.position.easting, 3) for frame in frames]


def ride(seconds, speed=10):
    return [(second, speed * second) for second in seconds]


@pytest.mark.parametrize(
    ("step", "gap", "metres", "is_followed"),
    [
        (0.1, 8, 200, True),
        (1, 40, 60, True),
        (1, 40, 600, False),
        (1, 900, 5, True),
        (1, 900, 300, False),
        (1, 5 * HOUR, 5, False),
        (60, 240, 2400, True),
        (60, 1200, 12_000, False),
        (600, 600, 6000, True),
        (2 * HOUR, 2 * HOUR, 22_000, False),
    ],
)
def test_a_gap_is_followed_if_it_is_usual_or_small(step, gap, metres, is_followed):
    before = ride([-step * n for n in range(8, -1, -1)])
    after = [(gap + time, metres + east) for time, east in ride([step * n for n in range(9)])]
    found = eastings(before + after, [0, gap / 2, gap])
    assert found == [0, metres / 2 if is_followed else None, metres]


def test_a_logger_may_change_its_rate():
    assert eastings(ride([*range(600), *range(600, 1200, 60)]), [630, 1110]) == [6300, 11_100]


def test_standing_still_is_a_shorter_way_in_local_axes():
    fixes = [Fix(NOON + time, Local(x, 0)) for time, x in [(0, 0), (1, 1), (2, 2), (600, 20)]]
    frames = place_on_track(Track(Path("log"), [fixes]), frames_at([1, 300]), SourceOptions())
    assert [frame.position for frame in frames] == [(1, 0, 0), None]


def test_max_gap_replaces_the_rule():
    fixes = ride([0, 1, 2, 7, 8, 9, 5009])
    assert eastings(fixes, [0.5, 4, 1000], max_gap=5000) == [5, 40, 10_000]
    assert eastings(fixes, [0.5, 4, 1000], max_gap=1) == [5, None, None]
    with pytest.raises(MroiError, match="fall in a gap, which --max_gap"):
        eastings(fixes, [1000])


@pytest.mark.parametrize("wrong", [-NOON, -HOUR, -20, 3, 3.5, 50, 70, 24 * HOUR, 1024 * 7 * 86_400])
@pytest.mark.parametrize("count", [1, 3])
def test_misdated_fixes_place_nothing(wrong, count):
    fixes = ride(range(60))
    for n in range(count):
        fixes[30 + n] = (wrong + n, fixes[30 + n][1])
    seconds = [x / 2 for x in range(119)]
    assert eastings(fixes, seconds) == [10 * second for second in seconds]
    assert eastings(fixes, [1, -10, -1800, 65, 2 * HOUR]) == [10, None, None, None, None]


def test_a_lone_fix_that_is_dated_into_a_pause_places_nothing():
    fixes = ride([*range(10), *range(7200, 7210)])
    fixes[4] = (HOUR, 40)
    assert eastings(fixes, [4, HOUR]) == [40, None]


@pytest.mark.parametrize("index", [0, 9])
def test_a_stale_position_is_passed_over(index):
    fixes = ride(range(20))
    fixes[index] = (index, 30_000)
    assert eastings(fixes, [0, 0.5, 9]) == ([0, 5, 90] if index else [None, None, 90])


def test_rows_may_come_in_any_order():
    fixes = ride(range(40))
    for rows in (fixes[::-1], fixes[20:] + fixes[:20], random.Random(0).sample(fixes, 40)):
        assert eastings(rows, range(40)) == [east for _, east in fixes]


def test_a_way_there_and_back_may_be_sorted_by_place():
    fixes = [(second, min(10 * second, 201 - 10 * second)) for second in range(21)]
    assert eastings(sorted(fixes, key=lambda fix: fix[1]), range(21)) == [x for _, x in fixes]


@pytest.mark.parametrize(
    "fixes", [[(10, -20), (0, 0), (20, 20), (40, 40)], [(0, 0), (10, 10), (5, 5000), (20, 20)]]
)
def test_a_fix_out_of_turn_and_off_the_way_is_passed_over(fixes):
    assert eastings(fixes, [2, 10]) == [2, 10]


def test_a_heading_turns_the_short_way():
    fixes = [Fix(NOON + n, Local(n, 0), heading) for n, heading in enumerate([350, 30, None])]
    frames = frames_at([0.125, 0.5, 1.25, 1.75, 9])
    frames[-1] = dataclasses.replace(frames[-1], heading=5)
    frames = place_on_track(Track(Path("log"), [fixes]), frames, SourceOptions())
    assert [frame.heading for frame in frames] == [355, 10, 30, None, None]


@pytest.mark.parametrize(
    ("late", "options", "hint"),
    [
        (2 * HOUR, {}, r"2 of 2 .* --clock_offset=-7200 .* --time_zone=\+02:00"),
        (-8 * HOUR, {"clock_offset": 5}, r"--clock_offset=28805 .* --time_zone=-08:00"),
        (5.5 * HOUR, {}, r"--clock_offset=-19800 .* --time_zone=\+05:30"),
        (100 * HOUR, {}, "--clock_offset=-360100 would start both at once"),
    ],
)
def test_the_hint_tries_whole_zones_first(late, options, hint):
    with pytest.raises(MroiError, match=hint):
        eastings([(-NOON, 0), *ride(range(600))], [late + 100, late + 200], **options)


def test_the_hint_admits_that_several_zones_fit():
    with pytest.raises(MroiError, match="other zones that fit"):
        eastings(ride(range(0, 3 * HOUR, 60)), [5 * HOUR])


@pytest.mark.parametrize(
    ("text", "hours"),
    [
        *((text, -8) for text in ("-08:00", "-8", "-0800", " UTC-8", "\N{MINUS SIGN}8:00")),
        *(("gmt+5:30", 5.5), ("utc", 0), ("Z", 0), ("Asia/Tokyo", 9)),
    ],
)
def test_spellings_of_a_zone(text, hours):
    offset = parse_zone(text).utcoffset(datetime.datetime(2024, 5, 31))
    assert offset == datetime.timedelta(hours=hours)


@pytest.mark.parametrize("text", ["", "8", "+25", "-8:75", "PST", "Europe"])
def test_what_is_no_zone(text):
    with pytest.raises(MroiError, match="not a time zone"):
        parse_zone(text)


def test_a_recording_with_its_own_track_takes_an_offset(tmp_path):
    frame = Frame("a.mp4#0", "", position=Local(1, 2), number=0, folder=tmp_path / "a.mp4")
    assert place_frames([frame], SourceOptions(clock_offset=1)) == [frame]


def test_the_sample_with_a_pause(data):
    case = data.parent / "inputs" / "gpx_pause"
    frames = list_frames(case / "walk", options=SourceOptions(positions=case / "track.gpx"))
    assert [frame.position for frame in frames] == [(48.0005, 11), None, (48.2005, 11)]
