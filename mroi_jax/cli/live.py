"""The live sources of `query` and `loops`: a camera, a stream, or paths on standard input."""

import argparse
import collections
import contextlib
import dataclasses
import os
import sys
import time
from collections.abc import Iterable, Iterator

import numpy as np

from mroi_jax.cli.console import counted, say
from mroi_jax.cli.source_flags import source_options
from mroi_jax.errors import MroiError
from mroi_jax.frames.frame import Frame
from mroi_jax.frames.options import SourceOptions
from mroi_jax.sources.addresses import address_of
from mroi_jax.sources.cameras import TIMEOUT, Camera
from mroi_jax.sources.live import THINNING, LiveSource
from mroi_jax.sources.path_lines import read_path_lines

_STANDARD_INPUT = "-"
_SECONDS_BETWEEN_COUNTS = 60


def add_live(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "SOURCE may also be live: camera:0, a URL such as rtsp://host/path, or - for paths on "
        "standard input."
    )
    parser.add_argument(
        "--timeout",
        metavar="SECONDS",
        type=float,
        help=f"how long to wait for a picture from a camera or a stream (by default {TIMEOUT:g})",
    )


def check_live(arguments: argparse.Namespace) -> None:
    """Refuses a live source where a command would take it for a file, or wait for its end."""
    path = str(getattr(arguments, "map", ""))
    # A path has lost a URL's second slash. Any other message would quote all of the URL.
    if (name := _live_name(path.replace(":/", "://", 1))) and not os.path.lexists(path):
        raise MroiError(f"{name} is live, and not a map; name the map first")
    sources = getattr(arguments, "sources", [])
    if not (live := next(filter(_live_name, sources), None)):
        return
    name, address = _live_name(live), address_of(live)
    if "timeout" not in arguments:
        raise MroiError(f"only query and loops read {name}, which is live; name files instead")
    if len(sources) > 1:
        raise MroiError(f"{name} is live, so no other source would get its turn; give it alone")
    for flag in ("report", "coordinator", "descriptors"):
        if getattr(arguments, flag, None):
            raise MroiError(f"--{flag} needs all frames first, and {name} is live; leave it out")
    if address and getattr(arguments, "within", None) is not None:
        raise MroiError(
            f"--within needs positions, and {name} gives none; leave it out, or send each image "
            "with its position on standard input"
        )
    if not address and (thinning := [x for x in THINNING if x in source_options(arguments)]):
        raise MroiError(
            f"--{thinning[0]} would leave paths on standard input without an answer; leave it "
            "out, and send only the paths that you want"
        )


def _live_name(source: object) -> str | None:
    if source == _STANDARD_INPUT:
        return "standard input"
    return address.name if (address := address_of(source)) else None


@contextlib.contextmanager
def live_source(
    arguments: argparse.Namespace, *, unique_names: bool = False
) -> Iterator[LiveSource | None]:
    """Yields None for files. However the block ends, a camera's frames are then counted."""
    source = arguments.sources[0]
    if source == _STANDARD_INPUT:
        frames = _from_standard_input()
        yield LiveSource(_with_unique_names(frames) if unique_names else frames)
    elif address_of(source):
        timeout = TIMEOUT if arguments.timeout is None else arguments.timeout
        camera = _CountedCamera(source, timeout=timeout)
        try:
            yield camera
        finally:
            camera.say_counts()
    else:
        yield None


class _CountedCamera(Camera):
    """Says what it found, and from time to time how many frames it has dropped."""

    def frames(self, options: SourceOptions) -> Iterator[Frame]:
        return self._announced(super().frames(options))

    def say_counts(self) -> None:
        if self.taken:
            say(
                f"Took {counted(self.taken, 'frame')} of {self.name}, and dropped {self.dropped:,}."
            )

    def _announced(self, frames: Iterable[Frame]) -> Iterator[Frame]:
        said_at, dropped = time.monotonic(), 0
        for frame in frames:
            if self.taken == 1:
                height, width, _ = np.asarray(frame.pixels).shape
                say(f"Reading frames of {width}x{height} pixels from {self.name}.")
            if self.dropped > dropped and time.monotonic() > said_at + _SECONDS_BETWEEN_COUNTS:
                said_at, dropped = time.monotonic(), self.dropped
                self.say_counts()
            yield frame


def _from_standard_input() -> Iterator[Frame]:
    say("Reading paths from standard input.")  # The warm-up is over by now.
    yield from read_path_lines(sys.stdin.buffer)


def _with_unique_names(frames: Iterable[Frame]) -> Iterator[Frame]:
    """A caller may write every frame to the same file. Its second frame becomes NAME#2."""
    uses = collections.Counter[str]()
    for frame in frames:
        name = frame.name
        uses[name] += 1
        while uses[name] > 1:  # The caller may have sent NAME#2 itself.
            name = f"{name}#{uses[name]}"
            uses[name] += 1
        yield dataclasses.replace(frame, name=name)
