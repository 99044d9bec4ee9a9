"""Lists a video as frames, which are then decoded in order."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Self

from mroi_jax.errors import UnreadableImageError
from mroi_jax.frames.frame import Frame
from mroi_jax.frames.images import Picture, Target
from mroi_jax.frames.options import SourceOptions
from mroi_jax.frames.pixels import PixelReader
from mroi_jax.frames.times import in_zone, parse_zone, time_after
from mroi_jax.sources.video_decoding import decode_frames
from mroi_jax.sources.video_index import VideoFrame, index_video


def list_video(path: Path, name: str, options: SourceOptions) -> list[Frame]:
    zone = parse_zone(options.time_zone)
    return [
        Frame(
            f"{name}#{frame.number}",
            VideoReader(frame),
            frame.video.start and time_after(in_zone(frame.video.start, zone), frame.seconds),
            number=frame.number,
            seconds=frame.seconds,
            folder=path,
        )
        for frame in index_video(path)
    ]


@dataclasses.dataclass(frozen=True, slots=True)
class VideoReader(PixelReader):
    frame: VideoFrame

    def digest(self) -> bytes:
        return self.frame.digest

    def read(self, size: Target) -> Picture:
        with contextlib.ExitStack() as stack:
            return next(self.start_reading([self], size, stack)).result()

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
