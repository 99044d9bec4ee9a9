"""Finds the positions that come with a video, beside it or inside it."""

import contextlib
import dataclasses
import datetime
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from mroi_jax.errors import MroiError
from mroi_jax.positions.gpmf import PAYLOAD_START, read_payload
from mroi_jax.positions.srt import Cue, read_cues, read_srt
from mroi_jax.positions.tracks import Fix
from mroi_jax.sources.video_index import open_video, readable_packets

if TYPE_CHECKING:
    from av.container import InputContainer
    from av.stream import Stream

MAX_FIXES = 2_000_000  # 30 hours of a GoPro's 18 a second.

_MOST_STREAMS = 8  # Of data and subtitles that are searched.
_PAYLOAD_SECONDS = 1.001  # For a container that stores no durations.


@dataclasses.dataclass(frozen=True)
class Telemetry:
    """What a camera logged while it filmed. Playing time counts from the first frame.

    Attributes:
        source: Where it was found, in a few words.
        fixes: Positions by playing time.
        gps_times: Pairs of a playing time and the receiver's seconds from 1970.
        local_start: The camera's local time at the first frame.
    """

    source: str = ""
    fixes: Sequence[Fix] = ()
    gps_times: Sequence[tuple[float, float]] = ()
    local_start: datetime.datetime | None = None


class _Packet(NamedTuple):
    seconds: float
    duration: float
    content: bytes


def read_telemetry(video: Path) -> Telemetry:
    """From the subtitles beside the video, or else from a stream inside it."""
    without_fixes = Telemetry()
    for telemetry in itertools.chain(_beside(video), _inside(video)):
        if telemetry.fixes:
            return telemetry
        if telemetry.local_start:
            without_fixes = telemetry
    return without_fixes


def _beside(video: Path) -> Iterator[Telemetry]:
    with contextlib.suppress(OSError):
        for path in sorted(video.parent.glob("*.[sS][rR][tT]")):
            if _is_named_after(path, video) and path.is_file():
                log = read_srt(path)
                yield Telemetry(path.name, log.fixes, local_start=log.local_start)


def _is_named_after(path: Path, video: Path) -> bool:
    return path.stem.casefold() in (video.stem.casefold(), video.name.casefold())


def _inside(video: Path) -> Iterator[Telemetry]:
    with open_video(video) as (container, _):
        streams = [x for x in container.streams if x.type in ("data", "subtitle")]
        kinds = [(stream.index, stream.type) for stream in streams[:_MOST_STREAMS]]
    for index, kind in kinds:
        with open_video(video) as (container, pictures):
            origin = float((pictures.start_time or 0) * (pictures.time_base or 0))
            packets = _packets(container, container.streams[index], origin)
            if kind == "data":
                telemetry = _from_gpmf(packets, video)
            else:
                # MP4 fills the pauses between subtitles with empty ones, two bytes long.
                cues = (Cue(x.seconds, x.content) for x in packets if len(x.content) > 2)
                log = read_cues(cues, video)
                telemetry = Telemetry("DJI subtitles", log.fixes, local_start=log.local_start)
        yield telemetry


def _packets(container: "InputContainer", stream: "Stream", origin: float) -> Iterator[_Packet]:
    from av.stream import Discard

    for other in container.streams:
        if other.index != stream.index:
            other.discard = Discard.all  # Spares reading gigabytes of pictures.
    tick = float(stream.time_base or 0)
    for packet in readable_packets(container, stream):
        if packet.pts is not None:
            yield _Packet(packet.pts * tick - origin, (packet.duration or 0) * tick, bytes(packet))


def _from_gpmf(packets: Iterator[_Packet], video: Path) -> Telemetry:
    """Damaged payloads leave gaps. Streams of other data give nothing."""
    fixes: list[Fix] = []
    gps_times = []
    for packet in packets:
        if not packet.content.startswith(PAYLOAD_START):
            continue
        try:
            samples = read_payload(packet.content)
        except MroiError:
            continue
        duration = packet.duration or _PAYLOAD_SECONDS
        found = [Fix(packet.seconds + x.share * duration, x.position) for x in samples]
        if samples and samples[0].unix_seconds is not None:
            gps_times.append((found[0].seconds, samples[0].unix_seconds))
        fixes += found
        if len(fixes) > MAX_FIXES:
            raise MroiError(f"{video} has more than the limit of {MAX_FIXES:,} fixes; split it")
    return Telemetry("GoPro GPS", fixes, gps_times)
