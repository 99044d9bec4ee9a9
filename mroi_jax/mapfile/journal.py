"""Tells whether the journal beside a map is that map's own.

SQLite knows a journal only by its name. It would roll a killed writer's journal back into a backup
that has been restored since, and so damage that backup for good. Therefore every commit stores a
random token in `state.writing`, beside the token before it. The journal holds the row as it was
before the commit, so the journal's token is one of the two in its own map, and in no other.
"""

import os
import struct
from collections.abc import Callable
from pathlib import Path

_TOKEN_BYTES = 8
_BEFORE_TOKEN = b"commit:"
_MAGIC = bytes.fromhex("d9d505f920a163d7")  # SQLite writes it just before it changes the map.
_HEADER = struct.Struct(">16xIII")  # The map's pages, and the bytes of this header and of a page.
_STATE_PAGE = (3).to_bytes(4)  # The schema's second table.
_START_BYTES = 2**17  # The state's page is saved first, after a header of up to 64 kB.


def next_tokens(tokens: object = None) -> bytes:
    """What `state.writing` becomes in the next commit: its last token, and a new one."""
    last = tokens[-_TOKEN_BYTES:] if isinstance(tokens, bytes) else b""
    return last + _BEFORE_TOKEN + os.urandom(_TOKEN_BYTES)


def journal_of(path: Path) -> Path:
    return Path(f"{path.resolve()}-journal")


def is_foreign(path: Path, read_tokens: Callable[[], object]) -> bool:
    """Whether a journal waits to undo a commit that was made to another state of the map.

    `read_tokens` reads `state.writing` from the file as it lies, and gives False if it cannot.
    """
    start = _start_of(journal_of(path))
    if not start.startswith(_MAGIC) or len(start) < _HEADER.size:
        return False
    pages, header_bytes, page_bytes = _HEADER.unpack_from(start)
    if not start.startswith(_STATE_PAGE, header_bytes):  # Another program's, which has no token.
        return False
    size, tokens = path.stat().st_size, read_tokens()
    if _start_of(journal_of(path)) != start:  # Its writer is alive.
        return False
    state_page = start[header_bytes + len(_STATE_PAGE) :][:page_bytes]
    _, has_token, token = state_page.rpartition(_BEFORE_TOKEN)
    if not has_token or tokens is False:  # Format 1 has none. A commit never shrinks the file.
        return size < pages * page_bytes
    return not isinstance(tokens, bytes) or token[:_TOKEN_BYTES] not in tokens


def _start_of(journal: Path) -> bytes:
    try:
        with journal.open("rb") as file:
            return file.read(_START_BYTES)
    except OSError:  # Mostly there is none. SQLite reports one that it cannot read.
        return b""
