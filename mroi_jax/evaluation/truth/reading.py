"""What the readers of binary ground truth share."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from mroi_jax.errors import MroiError

INDEX_ORDER = "images count from 0 in natural order"


@contextlib.contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Names the file in an error. Damage makes NumPy, pickle and Pillow raise many types."""
    try:
        yield
    except MroiError:
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:100]
        raise MroiError(f"cannot read {path} as {kind} ({cause}); check the file") from error


def check_size(path: Path, size: int, limit: int) -> None:
    if size > limit:
        raise MroiError(
            f"{path} holds more than the limit of {limit >> 20:,} MB; split the queries"
        )
