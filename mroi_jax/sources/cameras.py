"""Reads a camera or a network stream through FFmpeg, and always hands over its newest frame."""

import contextlib
import dataclasses
import datetime
import errno
import math
import threading
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from mroi_jax.errors import MroiError
from mroi_jax.frames.frame import Frame
from mroi_jax.frames.options import SourceOptions
from mroi_jax.sources.addresses import address_of
from mroi_jax.sources.live import LiveSource
from mroi_jax.sources.video_index import lenient_tags, pixel_aspect, pixel_limit
from mroi_jax.sources.video_pixels import rgb_pixels

if TYPE_CHECKING:
    import av
    from av.container import InputContainer
    from av.video.reformatter import VideoReformatter

TIMEOUT = 10.0

_SECONDS_TO_CLOSE = 1.0
_CLOSED = "the connection was closed"
# By default FFmpeg studies a stream for five seconds before it gives a frame.
_SHORT_PROBE = {"analyzeduration": "500000", "fpsprobesize": "0"}
_PLAYLISTS = ("hls", "dash", "rtsp")  # Their size in bytes says nothing of the video.


class Camera(LiveSource):
    """A camera or a stream. It opens when its first frame is asked for, and closes after the last.

    A thread decodes every frame, and one that the next overtakes is dropped. A stream that breaks,
    stalls or is closed by its sender raises `MroiError`. One that states its length, such as a file
    on a web server, drops nothing and ends quietly.

    Args:
        source: Such as "camera:0", "/dev/video0", "rtsp://host/path" or "drone.sdp".
        timeout: How many seconds to wait for a picture.

    Attributes:
        name: The source without any password. Frame 17 is named NAME#17.
        taken: How many frames were handed over.
        dropped: How many were overtaken or damaged. Those that thinning leaves out do not count.
    """

    def __init__(self, source: str = "camera:0", *, timeout: float = TIMEOUT) -> None:
        if (address := address_of(source)) is None:
            raise MroiError("a camera is camera:0, /dev/video0, a URL or an .sdp file; name one")
        if not 0 < timeout < threading.TIMEOUT_MAX:
            raise MroiError(f"--timeout is {timeout}; give a number of seconds above 0")
        self.name, self.taken, self.dropped = address.name, 0, 0
        self._address, self._timeout = address, timeout

    def frames(self, options: SourceOptions) -> Iterator[Frame]:
        handover = _Handover()
        # Thinning comes before dropping, so that it spaces the frames evenly.
        return self._newest(LiveSource(self._decoded(handover)).frames(options), handover)

    def _newest(self, frames: Iterator[Frame], handover: "_Handover") -> Iterator[Frame]:
        from av.video.reformatter import VideoReformatter

        reformatter = VideoReformatter()  # Shared, so that its filters are set up once.
        thread = threading.Thread(target=self._pass_on, args=(frames, handover), daemon=True)
        del frames  # The thread then holds the only reference, and its end closes the stream.
        thread.start()
        try:
            while frame := handover.take(self._timeout):
                self.taken += 1
                decoded: Any = frame.pixels
                yield dataclasses.replace(frame, pixels=decoded.to_rgb(reformatter))
        except TimeoutError:
            raise self._failure(f"no picture came for {self._timeout:g} s") from None
        finally:
            handover.close()
            thread.join(_SECONDS_TO_CLOSE)

    def _pass_on(self, frames: Iterator[Frame], handover: "_Handover") -> None:
        try:
            for frame in frames:
                self.dropped += handover.put(frame)
        except Exception as error:  # The thread that takes the frames raises it.
            handover.close(error)
        else:
            handover.close()

    def _decoded(self, handover: "_Handover") -> Iterator[Frame]:
        import av

        address, cause = self._address, None
        try:
            with av.open(
                address.target,
                format=address.format,
                options=pixel_limit(),
                container_options=_SHORT_PROBE | dict(address.options),
                timeout=self._timeout + _SECONDS_TO_CLOSE,  # It only ends this thread.
                **lenient_tags(),
            ) as container:
                handover.is_patient = _has_an_end(container)
                yield from self._numbered(container, handover)
                cause = None if handover.is_patient else _CLOSED
        except av.ExitError:
            cause = f"no picture came for {self._timeout:g} s"
        except (av.FFmpegError, OSError) as error:
            # FFmpeg's word for an HTTP body that ends early is "Input/output error".
            is_lost = error.errno == errno.EIO and handover.last_sign_of_life > 0
            cause = _CLOSED if is_lost else error.strerror or type(error).__name__
        if cause:  # Raised out here, it has no link to FFmpeg's error, which quotes the password.
            raise self._failure(cause)

    def _numbered(self, container: "InputContainer", handover: "_Handover") -> Iterator[Frame]:
        import av

        stream = container.streams.best("video")
        if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
            raise self._failure("it has no pictures in a known codec")
        stream.codec_context.options = pixel_limit()
        aspect = pixel_aspect(stream)
        number = -1
        for packet in _packets(container):
            if handover.is_closed:
                return
            for picture in _pictures(stream, packet):
                number += 1
                if picture.is_corrupt or packet.is_corrupt:
                    self.dropped += 1
                    continue
                handover.last_sign_of_life = time.monotonic()
                # Many cameras stamp their frames at a rate that they do not keep.
                is_live = not handover.is_patient or picture.time is None
                yield Frame(
                    f"{self.name}#{number}",
                    _Unconverted(picture, aspect),  # type: ignore[arg-type]
                    datetime.datetime.now(datetime.UTC) if is_live else None,
                    number=number,
                    seconds=handover.last_sign_of_life if is_live else picture.time,
                )
        if number < 0:
            raise self._failure("it has no whole frame")

    def _failure(self, cause: str) -> MroiError:
        if self.taken:
            return MroiError(f"{self.name} broke off ({cause}); check the camera and its link")
        return MroiError(f"cannot read {self.name} ({cause}); check its address, and that it is on")


def as_live(sources: object) -> LiveSource | None:
    """The sources if they are live, with a `Camera` in place of an address."""
    if isinstance(sources, list | tuple) and len(sources) == 1:
        (sources,) = sources
    if isinstance(sources, LiveSource):
        return sources
    return Camera(str(sources)) if address_of(sources) else None


def _has_an_end(container: "InputContainer") -> bool:
    length = container.duration if container.format.name in _PLAYLISTS else container.size
    return (length or 0) > 0


def _packets(container: "InputContainer") -> Iterator["av.Packet"]:
    # PyAV raises IndexError at the end of a stream in which a new track appeared midway.
    with contextlib.suppress(IndexError):
        yield from container.demux()


def _pictures(stream: "av.VideoStream", packet: "av.Packet") -> list["av.VideoFrame"]:
    import av

    with contextlib.suppress(av.InvalidDataError):  # A stream may be joined between key frames.
        if packet.stream is stream:
            return stream.decode(packet)
    return []


@dataclasses.dataclass(frozen=True)
class _Unconverted:
    """A decoded frame. Only one that is not dropped is worth converting to RGB."""

    picture: "av.VideoFrame"
    pixel_aspect: float

    def to_rgb(self, reformatter: "VideoReformatter") -> np.ndarray:
        width = math.ceil(self.picture.width * self.pixel_aspect)
        pixels = rgb_pixels(self.picture, width, self.picture.height, reformatter)
        return np.rot90(pixels, round(self.picture.rotation / 90))


class _Handover:
    """Holds one frame between the thread that decodes and the one that answers.

    Attributes:
        is_patient: Whether a new frame waits until the last is taken, instead of replacing it.
        last_sign_of_life: When a picture was last decoded, even if thinning then left it out.
    """

    def __init__(self) -> None:
        self.is_patient, self.is_closed, self.last_sign_of_life = False, False, 0.0
        self._frame: Frame | None = None
        self._error: Exception | None = None
        self._changed = threading.Condition()

    def put(self, frame: Frame) -> bool:
        """Returns whether it replaced another."""
        with self._changed:
            self._changed.wait_for(lambda: not (self.is_patient and self._frame) or self.is_closed)
            replaced, self._frame = self._frame, frame
            self._changed.notify_all()
            return replaced is not None and not self.is_closed

    def take(self, timeout: float) -> Frame | None:
        """The frame, or None after the last. FFmpeg's own timeout would miss a hung driver."""
        with self._changed:
            asked = time.monotonic()
            while not (self._frame or self.is_closed):
                if (left := max(asked, self.last_sign_of_life) + timeout - time.monotonic()) <= 0:
                    raise TimeoutError
                self._changed.wait(left)
            if self._frame is None and self._error:
                raise self._error
            frame, self._frame = self._frame, None
            self._changed.notify_all()
            return frame

    def close(self, error: Exception | None = None) -> None:
        with self._changed:
            self.is_closed, self._error = True, error
            self._changed.notify_all()
