"""Lists the frames of a video from its packets, which is far quicker than decoding them."""

import contextlib
import dataclasses
import hashlib
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mroi_jax.errors import MroiError, UnreadableImageError
from mroi_jax.frames.decoding import MAX_PIXELS
from mroi_jax.sources.video_fields import FieldPairs

if TYPE_CHECKING:
    from av import Packet, VideoStream
    from av.container import InputContainer
    from av.stream import Stream

MAX_FRAMES = 2_000_000  # 18 hours at 30 frames a second.

# FFmpeg goes by content, not by suffix, and some of its formats are lists of other files to open.
_CONTAINERS = "mov,avi,matroska,mpegts,mpeg,asf"
_PACKETS_PROBED = 300
_MOST_STRETCH = 4  # Of a pixel. Only damage asks for more.


@dataclasses.dataclass(frozen=True)
class Video:
    """What the frames of one file share.

    Attributes:
        display: The 2x2 matrix, row by row, that takes a stored (x, y) to an upright one.
        pixel_aspect: A stored pixel's width over its height. Camcorders' are not square.
        is_stamped: Whether decoded frames can be told by their stamps. If not, they are counted.
        cut_off_at: The number of the first frame that is missing from a file that ends early.
    """

    path: Path
    display: tuple[int, ...]
    pixel_aspect: float
    is_stamped: bool
    cut_off_at: int | None


class VideoFrame(NamedTuple):
    """One frame.

    Attributes:
        number: Its place in the order of presentation, from 0.
        seconds: Its time after the first frame.
        digest: The SHA-256 chain of the packets from the last key frame to its own.
        stamp: What the decoder will call it: its presentation stamp, or else its number.
        packets: The packets to decode for it, counted from the start of the stream.
    """

    video: Video
    number: int
    seconds: float
    digest: bytes
    stamp: int
    packets: range


class _Packet(NamedTuple):
    """The data of one frame. `span` has two of the stream's packets if each holds a field."""

    span: range
    pts: int | None
    dts: int | None
    is_key: bool
    is_shown: bool
    is_whole: bool
    digest: bytes


@contextlib.contextmanager
def open_video(path: Path) -> Iterator[tuple["InputContainer", "VideoStream"]]:
    """Yields the file and its main picture stream. Failures inside the block name the file."""
    import av

    if not path.is_file():  # A pipe or a device may never end.
        raise _undecodable(path, "not a plain file")
    limit = pixel_limit()
    try:
        with av.open(
            f"file:{path}",
            options=limit,
            container_options={"format_whitelist": _CONTAINERS},
            **lenient_tags(),
        ) as container:
            stream = container.streams.best("video")
            if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
                raise _undecodable(path, "it has no pictures in a known codec")
            if stream.codec_context.width * stream.codec_context.height > MAX_PIXELS:
                raise _undecodable(path, f"a frame has more than {MAX_PIXELS:,} pixels")
            stream.codec_context.options = {**limit}
            yield container, stream
    except (av.FFmpegError, OSError) as error:
        raise _undecodable(path, error.strerror or str(error)) from error


def pixel_limit() -> dict[str, Any]:
    """FFmpeg's option that refuses a frame before it sets memory aside for it."""
    return {"max_pixels": str(MAX_PIXELS)}


def lenient_tags() -> dict[str, Any]:
    """For `av.open`. PyAV 18, the last for Python 3.11, fails on a tag that is not UTF-8."""
    import av

    # PyAV 19 has no such argument.
    return {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}


def pixel_aspect(stream: "VideoStream") -> float:
    return min(max(float(stream.sample_aspect_ratio or 1), 1 / _MOST_STRETCH), _MOST_STRETCH)


def readable_packets(container: "InputContainer", stream: "Stream") -> Iterator["Packet"]:
    """The stream's packets, as far as the file can be read."""
    import av

    # PyAV raises IndexError at the end of a file in which a new stream appeared midway.
    with contextlib.suppress(av.InvalidDataError, av.EOFError, IndexError):
        yield from (packet for packet in container.demux(stream) if packet.size)


def index_video(path: Path) -> list[VideoFrame]:
    """All frames in the order of presentation. Decodes only the first, to see that it can."""
    display = _display_of_first_frame(path)
    with open_video(path) as (container, stream):
        packets = _scan(path, container, stream)
        stamps = {packet.pts for packet in packets}
        # AVI stores no presentation stamps, and FFmpeg's guesses are wrong for reordered frames.
        is_guessed = container.format.name == "avi" and stream.codec_context.has_b_frames
        is_stamped = not is_guessed and None not in stamps and len(stamps) == len(packets)
        tick = float(stream.time_base or 0)
        if is_stamped:
            shown = _by_stamp(packets)
        else:
            shown, tick = _by_count(packets), 1 / _counted_rate(stream, packets)
        is_cut_off = _ends_early(path, container, stream, packets)
        if is_cut_off and is_stamped and stream.codec_context.has_b_frames:
            # A lost frame may belong before these last ones, whose numbers would then be wrong.
            shown = [frame for frame in shown if frame[0] <= (packets[-1].dts or 0)]
        if not shown:
            raise _undecodable(path, "it has no whole frame")
        aspect = pixel_aspect(stream)
    video = Video(path, display, aspect, is_stamped, len(shown) if is_cut_off else None)
    return [
        VideoFrame(video, number, (stamp - shown[0][0]) * tick, digest, stamp, needed)
        for number, (stamp, digest, needed) in enumerate(shown)
    ]


def _undecodable(path: Path, cause: str) -> UnreadableImageError:
    return UnreadableImageError(
        f"cannot decode the video {path} ({cause}); copy it again, or convert it to H.264 in MP4"
    )


def _display_of_first_frame(path: Path) -> tuple[int, ...]:
    import av

    with open_video(path) as (container, stream):
        packets = itertools.islice(readable_packets(container, stream), _PACKETS_PROBED)
        for packet in itertools.chain(packets, [None]):
            with contextlib.suppress(av.InvalidDataError):  # A stream may start between key frames.
                for frame in stream.decode(packet):
                    matrix = frame.side_data.get("DISPLAYMATRIX")
                    if matrix is None:
                        return (1, 0, 0, 1)
                    return tuple(np.frombuffer(bytes(matrix), np.int32)[[0, 3, 1, 4]].tolist())
    raise _undecodable(path, "its first frames are damaged")


def _scan(path: Path, container: "InputContainer", stream: "VideoStream") -> list[_Packet]:
    packets: list[_Packet] = []
    digest = b""
    is_h264 = stream.codec_context.name == "h264"
    fields = FieldPairs((is_h264 and stream.codec_context.extradata) or b"")
    for index, packet in enumerate(readable_packets(container, stream)):
        content = bytes(packet)
        is_second_field = is_h264 and fields.completes_frame(content)
        # Most packets only say what changed, so equal ones can stand for different pictures.
        stands_alone = packet.is_keyframe and not is_second_field
        digest = hashlib.sha256((b"" if stands_alone else digest) + content).digest()
        if is_second_field:
            first = packets.pop()
            is_whole = first.is_whole and not packet.is_corrupt
            span = range(index - 1, index + 1)
            packets.append(first._replace(span=span, is_whole=is_whole, digest=digest))
            continue
        if len(packets) == MAX_FRAMES:
            raise MroiError(f"{path} has more than the limit of {MAX_FRAMES:,} frames; split it")
        is_shown = not packet.is_discard  # A trimmed clip keeps frames that only others build on.
        flags = (packet.is_keyframe, is_shown, not packet.is_corrupt)
        packets.append(_Packet(range(index, index + 1), packet.pts, packet.dts, *flags, digest))
    # The last packet of a cut-off file is missing. A damaged one elsewhere keeps its number.
    lacks_field = fields.awaits_field and _has_split_frames(packets)
    return packets if packets and packets[-1].is_whole and not lacks_field else packets[:-1]


def _has_split_frames(packets: list[_Packet]) -> bool:
    return any(len(packet.span) == 2 for packet in packets)


def _counted_rate(stream: "VideoStream", packets: list[_Packet]) -> float:
    """FFmpeg guesses from the packets, which gives the rate of fields if they come apart."""
    stated = stream.codec_context.framerate if _has_split_frames(packets) else None
    return float(stated or stream.guessed_rate or 25)


def _by_stamp(packets: list[_Packet]) -> list[tuple[int, bytes, range]]:
    shown = []
    keys: list[tuple[int, int]] = []
    for packet in packets:
        stamp = packet.pts or 0
        if packet.is_key:
            keys = [*keys[-1:], (packet.span.start, stamp)]
        # A frame stored after a key frame but shown before it builds on the previous one too.
        starts = [start for start, key_stamp in keys if key_stamp <= stamp]
        if starts and packet.is_shown:
            shown.append((stamp, packet.digest, range(starts[-1], packet.span.stop)))
    return sorted(shown)


def _by_count(packets: list[_Packet]) -> list[tuple[int, bytes, range]]:
    everything = range(packets[-1].span.stop if packets else 0)
    return [(number, packet.digest, everything) for number, packet in enumerate(packets)]


def _ends_early(
    path: Path, container: "InputContainer", stream: "VideoStream", packets: list[_Packet]
) -> bool:
    """Whether the header promises more. Each container promises in its own way."""
    if container.format.name == "avi":  # Its stamps count frames, the dropped ones included.
        return max(((x.dts or 0) + len(x.span) for x in packets), default=1) < stream.frames
    if clock := re.fullmatch(r"(\d+):(\d+):(\d+\.\d+)", stream.metadata.get("DURATION", "")):
        promised = 3600 * int(clock[1]) + 60 * int(clock[2]) + float(clock[3])  # Matroska.
        last = max((packet.pts or 0 for packet in packets), default=0) * (stream.time_base or 0)
        return promised - last > max(0.5, 2 * last / max(len(packets) - 1, 1))
    entries = stream.index_entries
    last_entry = entries[len(entries) - 1] if len(entries) else None
    return last_entry is not None and last_entry.pos + last_entry.size > path.stat().st_size
