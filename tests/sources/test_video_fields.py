import random

import av
import numpy as np
import pytest

from mroi_jax.sources.listing import list_frames
from mroi_jax.sources.video_fields import FieldPairs
from tests.damage import ROUNDS, capped, damaged
from tests.sources.clips import FRAMES, write_clip
from tests.sources.interlaced import RATE, write_interlaced
from tests.sources.test_video import assert_true_to_their_names, read


@pytest.mark.parametrize("name", ["a.MTS", "a.mp4", "a.mkv"])
@pytest.mark.parametrize(
    "kind", [{}, {"bottom_first": True}, {"joined": True}, {"whole_frames": (1, 3, 6, 17)}], ids=str
)
def test_two_fields_make_one_frame(tmp_path, name, kind):
    frames = list_frames(write_interlaced(tmp_path / name, 18, **kind))
    assert [frame.seconds for frame in frames] == pytest.approx(np.arange(18) / RATE)
    assert len({frame.digest() for frame in frames}) == 18
    for chosen in (frames, frames[4::7]):
        pairs = read(chosen, lambda own: own)
        assert_true_to_their_names(pairs)
        assert all(np.ptp(picture.pixels_rgb) < 3 for _, picture in pairs)  # No line is missing.
        assert {picture.source_size for _, picture in pairs} == {(64, 64)}


def test_frames_without_stamps_are_counted_at_the_rate_of_frames(tmp_path):
    frames = list_frames(write_interlaced(tmp_path / "a.avi", 12))
    assert [frame.seconds for frame in frames] == pytest.approx(np.arange(12) / RATE)
    assert_true_to_their_names(read(frames))


def test_fields_are_found_by_the_header_of_an_mp4(tmp_path):
    with (
        av.open(write_interlaced(tmp_path / "a.MTS", 6)) as source,
        av.open(tmp_path / "a.mp4", "w") as copy,
    ):
        stream = copy.add_stream_from_template(source.streams.video[0])
        for packet in source.demux():
            packet.stream = stream
            copy.mux([packet] if packet.size else [])
    with av.open(tmp_path / "a.mp4") as copy:
        pairs = FieldPairs(copy.streams.video[0].codec_context.extradata)
        without_header = [bytes(packet) for packet in copy.demux() if packet.size][2:]
    assert [pairs.completes_frame(packet) for packet in without_header] == [False, True] * 5


def test_half_a_frame_at_the_end_is_left_out(tmp_path):
    path = write_interlaced(tmp_path / "a.MTS", 12)
    with av.open(path) as container:
        starts = [packet.pos for packet in container.demux() if packet.size]
    path.write_bytes(path.read_bytes()[: starts[13]])
    assert_true_to_their_names(pairs := read(list_frames(path)))
    assert len(pairs) == 6


def test_interlaced_frames_that_are_coded_whole_stay_apart(tmp_path):
    path = write_clip(tmp_path / "a.ts", options={"x264-params": "interlaced=1:cqm=jvt"})
    assert_true_to_their_names(pairs := read(list_frames(path)))
    assert len(pairs) == FRAMES


@pytest.mark.parametrize("name", ["a.MTS", "a.mp4"])
def test_damaged_headers_never_join_three_packets(tmp_path, name):
    with av.open(write_interlaced(tmp_path / name, 6)) as container:
        header = container.streams.video[0].codec_context.extradata
        packets = [bytes(packet)[:80] for packet in container.demux() if packet.size]
    generator, patterns = random.Random(0), set()
    with capped():
        for _ in range(ROUNDS):
            chosen = generator.randrange(2)
            pairs = FieldPairs(header if chosen else damaged(header, generator))
            contents = [damaged(x, generator) if chosen else x for x in packets]
            patterns.add("".join("12"[pairs.completes_frame(x)] for x in contents))
    assert "12" * 6 in patterns
    assert not any("22" in pattern or pattern[0] == "2" for pattern in patterns)
