"""Seeded damage to a file, and a cap on what reading one may cost."""

import contextlib
import os
import random
import re
import resource
import signal
import sys
from pathlib import Path

import pytest

from mroi_jax import MroiError

ROUNDS = int(os.environ.get("MROI_FUZZ_ROUNDS", 100))

_TEXT = [*(bytes([x]) for x in b'09,;."\n\r\t\0 -+e:#<>{}[]T/&'), b"1e999", b"nan", b"9" * 30]
_BINARY = [b"\0", b"\1", b"\xff", b"\x80", bytes(4), b"\xff" * 4, b"\x7f\xff\xff\xff"]


class OverTime(BaseException):
    """No `except Exception` in the product can take this for a damaged file."""


@contextlib.contextmanager
def capped(megabytes=500, seconds=5):
    """Caps new memory and processor time, which a busy machine does not change."""
    if sys.platform != "linux":
        pytest.skip("only Linux caps memory")

    def stop(*_):
        raise OverTime

    used = 1024 * int(re.search(r"VmData:\s*(\d+)", Path("/proc/self/status").read_text())[1])
    limits = resource.getrlimit(resource.RLIMIT_DATA)
    handler = signal.signal(signal.SIGPROF, stop)
    resource.setrlimit(resource.RLIMIT_DATA, (used + megabytes * 2**20, limits[1]))
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        resource.setrlimit(resource.RLIMIT_DATA, limits)
        signal.signal(signal.SIGPROF, handler)


def damaged(content, generator):
    """A few bytes changed, put in, dropped or repeated, or the end lost."""
    pieces = _TEXT if content.isascii() else _BINARY
    content = bytearray(content)
    for _ in range(generator.randint(1, 3)):
        start = generator.randrange(len(content) + 1)
        piece = generator.choice([*pieces, *[generator.randbytes(1)] * 4])
        span = slice(start, start + generator.randint(1, 20))
        match generator.randrange(12):
            case 0:
                del content[start:]
            case 1:
                del content[span]
            case 2:
                content[span] *= 2
            case 3:
                content[start:start] = piece
            case _:
                content[start : start + len(piece)] = piece
    return bytes(content)


def fuzz(path, read, *, pack=bytes, content=None, rounds=ROUNDS):
    """Calls `read` on damaged copies of a good file. It must return, or raise MroiError.

    To damage what is inside a compressed file, give that `content` and how to `pack` it.
    """
    path, generator, messages = Path(path), random.Random(0), []
    content = content or path.read_bytes()
    read()
    for _ in range(rounds):
        path.write_bytes(pack(damaged(content, generator)))
        try:
            with capped(megabytes=1000):
                read()
        except MroiError as error:
            messages.append(str(error))
    assert messages, "the damage was never noticed"
    assert [message for message in messages if "MemoryError" in message] == []
