"""Opens the file of a track, which may be compressed with gzip, as Strava exports them."""

import gzip
import io
import zlib
from pathlib import Path

from mroi_jax.errors import MroiError
from mroi_jax.positions.tables import read_bytes

MAX_TRACK_BYTES = 128 * 2**20

_GZIP = b"\x1f\x8b"


def track_bytes(path: Path, limit: int = MAX_TRACK_BYTES) -> bytes:
    """The content, up to a limit that holds once it is unpacked."""
    content = read_bytes(path)
    if content.startswith(_GZIP):
        content = _unpacked(path, io.BytesIO(content), limit + 1)
    if len(content) > limit:
        raise MroiError(f"{path} is larger than the limit of {limit >> 20} MB; split it")
    return content


def first_bytes(path: Path, count: int) -> bytes:
    """The start of the content. It is empty for a folder, and for a pipe, which it would use up."""
    try:
        if not path.is_file():
            return b""
        with path.open("rb") as file:
            is_packed = file.peek(len(_GZIP)).startswith(_GZIP)
            return _unpacked(path, file, count) if is_packed else file.read(count)
    except OSError:  # Whichever reader is then chosen reports it.
        return b""


def _unpacked(path: Path, file: io.BufferedIOBase, count: int) -> bytes:
    try:
        with gzip.GzipFile(fileobj=file) as unpacking:
            return unpacking.read(count)
    except (OSError, EOFError, zlib.error) as error:
        raise MroiError(f"{path} is not a whole gzip file ({error}); copy it again") from error
