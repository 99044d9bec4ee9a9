"""Decodes chosen frames of videos, skipping the stretches that none of them builds on."""

import contextlib
import itertools
from collections.abc import Generator, Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from mroi_jax.errors import UnreadableImageError
from mroi_jax.frames.images import Picture, Target, resize_array, size_of
from mroi_jax.sources.video_index import Video, VideoFrame, open_video, readable_packets
from mroi_jax.sources.video_pixels import rgb_pixels

if TYPE_CHECKING:
    import av
    from av.video.reformatter import VideoReformatter


def decode_frames(
    frames: Iterable[VideoFrame], size: Target
) -> Generator[Picture | UnreadableImageError, None, None]:
    """Yields a picture or an error for each frame."""
    for run in _runs(frames):
        yield from _decode_run(run, size)


def _runs(frames: Iterable[VideoFrame]) -> list[list[VideoFrame]]:
    """Splits the frames into stretches that go forward through one video."""
    runs: list[list[VideoFrame]] = []
    last = None
    for frame in frames:
        if last is None or last.video != frame.video or last.number >= frame.number:
            runs.append([])
        runs[-1].append(frame)
        last = frame
    return runs


def _decode_run(run: list[VideoFrame], size: Target) -> Iterator[Picture | UnreadableImageError]:
    from av.video.reformatter import VideoReformatter

    reformatter = VideoReformatter()  # Shared, so that its filters are set up once.
    stamp, decoded = None, None
    with contextlib.closing(_stamped_frames(run)) as stamped:
        for frame in run:
            while stamp is None or stamp < frame.stamp:
                stamp, decoded = next(stamped, (frame.stamp, None))
            if decoded is None or stamp != frame.stamp or decoded.is_corrupt:
                yield UnreadableImageError(
                    f"cannot decode frame {frame.number} of {frame.video.path}; "
                    "copy the video again"
                )
            else:
                pixels, source_size = _upright(decoded, frame.video, size, reformatter)
                yield Picture(pixels, frame.digest, source_size)


def _stamped_frames(wanted: list[VideoFrame]) -> Generator[tuple[int, "av.VideoFrame"], None, None]:
    """Decodes the packets that the wanted frames need, until the file fails.

    Passing over the other packets costs little, and unlike seeking it is exact in any container.
    """
    video = wanted[0].video
    needed = np.zeros(max(frame.packets.stop for frame in wanted), bool)
    for packets in {frame.packets for frame in wanted}:
        needed[packets.start : packets.stop] = True
    stamps = {frame.stamp for frame in wanted}
    with contextlib.suppress(UnreadableImageError), open_video(video.path) as (container, stream):
        stream.codec_context.thread_type = "AUTO"
        marked = zip(needed, readable_packets(container, stream), strict=False)
        frames = (
            frame
            for is_needed, stretch in itertools.groupby(marked, key=lambda pair: pair[0])
            if is_needed
            for frame in _decode_stretch(stream, (packet for _, packet in stretch), video)
        )
        for count, frame in enumerate(frames):
            stamp = frame.pts if video.is_stamped else count
            if stamp is not None and stamp in stamps:
                yield stamp, frame


def _decode_stretch(
    stream: "av.VideoStream", packets: Iterable["av.Packet"], video: Video
) -> Iterator["av.VideoFrame"]:
    import av

    # A frame that fails is reported as missing. If frames are counted, it would shift the rest.
    passed_over = [av.FFmpegError] if video.is_stamped else []
    for packet in itertools.chain(packets, [None]):  # None asks for the frames held back.
        with contextlib.suppress(*passed_over):
            yield from stream.codec_context.decode(packet)
    stream.codec_context.flush_buffers()


def _upright(
    frame: "av.VideoFrame",
    video: Video,
    size: Target,
    reformatter: "VideoReformatter",
) -> tuple[np.ndarray, tuple[int, int]]:
    """The frame as a player shows it, at `size`, and its whole size."""
    x_from_x, x_from_y, y_from_x, y_from_y = video.display
    is_sideways = abs(x_from_y) > abs(x_from_x)
    stretched = max(round(frame.width * video.pixel_aspect), 1)
    whole = (stretched, frame.height) if is_sideways else (frame.height, stretched)
    size = size_of(size, whole)
    # Shrinking most of the way while the colours are converted spares converting every pixel.
    rough = np.minimum(whole, np.multiply(size, 2)).tolist()
    height, width = rough[::-1] if is_sideways else rough
    pixels = rgb_pixels(frame, width, height, reformatter)
    if is_sideways:
        pixels = pixels.swapaxes(0, 1)
    down, right = (y_from_x, x_from_y) if is_sideways else (y_from_y, x_from_x)
    pixels = pixels[:: -1 if down < 0 else 1, :: -1 if right < 0 else 1]
    return resize_array(pixels, size), whole
