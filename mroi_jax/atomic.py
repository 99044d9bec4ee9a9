"""Replaces a file only once its successor is whole."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from mroi_jax.errors import MroiError


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a new file to write, which takes the place of `path` unless the block fails."""
    target = path.resolve()
    draft = target.with_name(f".{target.name}.{os.getpid()}")
    try:
        draft.write_bytes(b"")
    except OSError as error:
        raise MroiError(
            f"cannot write {path} ({error.strerror}); choose a folder that exists and is writable"
        ) from error
    try:
        yield draft
        replace_file(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def replace_file(new: Path, old: Path) -> None:
    """Moves `new` over `old`, or over the file that it links to, keeping the permissions."""
    if old.exists():
        shutil.copymode(old, new)
    new.replace(old.resolve())
