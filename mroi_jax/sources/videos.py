"""Lists a video as frames, which are then decoded in order."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Self

from mroi_jax.errors import MroiError, UnreadableImageError
from mroi_jax.frames.frame import Frame
from mroi_jax.frames.images import Picture, Target
from mroi_jax.frames.options import SourceOptions
from mroi_jax.frames.pixels import RecordingReader
from mroi_jax.positions.camera_tracks import camera_track
from mroi_jax.positions.tracks import place_on_track
from mroi_jax.sources.video_clocks import find_clock
from mroi_jax.sources.video_decoding import decode_frames
from mroi_jax.sources.video_index import VideoFrame, index_video
from mroi_jax.sources.video_telemetry import Telemetry, read_telemetry


def list_video(path: Path, name: str, options: SourceOptions) -> list[Frame]:
    """The frames with their times, and with the positions that the camera logged."""
    indexed = index_video(path)
    telemetry = _telemetry(path, options)
    clock = find_clock(indexed, telemetry, options)
    played = [frame.seconds for frame in indexed]
    frames = [
        Frame(
            f"{name}#{x.number}",
            VideoReader(x),
            time,
            number=x.number,
            seconds=at,
            folder=path,
            may_be_utc=clock.may_be_utc,
        )
        for x, time, at in zip(
            indexed, clock.times(played), clock.elapsed(played).tolist(), strict=True
        )
    ]
    if options.positions is not None or not telemetry.fixes:
        return frames
    elapsed = clock.elapsed([fix.seconds for fix in telemetry.fixes]).tolist()
    fixes = [fix._replace(seconds=at) for fix, at in zip(telemetry.fixes, elapsed, strict=True)]
    try:
        return place_on_track(camera_track(Path(telemetry.source), fixes), frames, options)
    except MroiError:
        if options.clock_offset:
            raise
        return frames  # A receiver may find its lock only after the last frame.


def _telemetry(path: Path, options: SourceOptions) -> Telemetry:
    """Beside `--positions` it serves only as a clock, so its faults then stop nothing."""
    try:
        return read_telemetry(path) if options.needs_exif else Telemetry()
    except MroiError:
        if options.positions is None:
            raise
        return Telemetry()


@dataclasses.dataclass(frozen=True, slots=True)
class VideoReader(RecordingReader):
    frame: VideoFrame

    def digest(self) -> bytes:
        return self.frame.digest

    @classmethod
    def start_reading(
        cls, readers: Sequence[Self], size: Target, stack: contextlib.ExitStack
    ) -> Iterator[Future[Picture]]:
        """Frames come in order from one thread, under which FFmpeg runs threads of its own."""
        decoded = decode_frames([reader.frame for reader in readers], size)
        stack.callback(decoded.close)
        pool = ThreadPoolExecutor(1)
        stack.callback(pool.shutdown, cancel_futures=True)

        def next_picture() -> Picture:
            if isinstance(picture := next(decoded), UnreadableImageError):
                raise picture
            return picture

        return (pool.submit(next_picture) for _ in readers)

    @classmethod
    def losses(cls, readers: Sequence[Self]) -> list[UnreadableImageError]:
        return [
            UnreadableImageError(
                f"{video.path} is cut off, so frames from {video.cut_off_at} on are missing; "
                "copy it again"
            )
            for video in dict.fromkeys(reader.frame.video for reader in readers)
            if video.cut_off_at is not None
        ]
