"""Replaces a file only once its successor is whole, and lets one program at a time do so."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from mroi_jax.errors import MroiError

_WAIT_SECONDS = 60


@contextlib.contextmanager
def replacing(path: Path, *, sync: bool = True) -> Iterator[Path]:
    """Yields a new file to write, which takes the place of `path` unless the block fails.

    The draft always has the same name, so the next run clears away what a killed one left.
    Without `sync` nothing waits for the disk, which suits a file that its reader verifies.
    """
    draft = _hidden(path, "draft")
    with locked(path, "lock", _WAIT_SECONDS):
        try:
            draft.unlink(missing_ok=True)
            draft.touch(exist_ok=False)
            yield draft
            if sync:
                sync_file(draft)
            replace_file(draft, path)
        finally:
            draft.unlink(missing_ok=True)


@contextlib.contextmanager
def locked(path: Path, ending: str, wait_seconds: float = 0) -> Iterator[None]:
    """Holds a lock on a hidden file beside `path`. It ends with the block, or with the process."""
    from filelock import FileLock, Timeout

    lock = _hidden(path, ending)
    try:
        lock.parent.stat()  # FileLock would make a folder that is missing.
        held = FileLock(lock).acquire(wait_seconds)
    except Timeout as error:
        raise MroiError(f"another program is writing {path}; wait until it has finished") from error
    except OSError as error:
        raise MroiError(
            f"cannot write {path} ({error.strerror}); choose a folder that exists and is writable"
        ) from error
    with held:
        try:
            yield
        finally:
            with contextlib.suppress(OSError):  # A waiting FileLock notices, and makes another.
                lock.unlink()


def replace_file(new: Path, old: Path) -> None:
    """Moves `new` over `old`, or over the file that it links to, keeping the permissions."""
    if old.exists():
        shutil.copymode(old, new)
    new.replace(old.resolve())


def sync_file(path: Path) -> None:
    """Waits until the content is on the disk. A rename could get there first, and name nothing."""
    with path.open("rb+") as file:  # Windows syncs only what is open for writing.
        os.fsync(file)


def _hidden(path: Path, ending: str) -> Path:
    target = path.resolve()
    return target.with_name(f".{target.name}.{ending}")
