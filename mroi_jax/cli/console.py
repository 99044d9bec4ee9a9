"""Messages for the user, which go to standard error so that results can be piped."""

import sys
from collections.abc import Iterable

from tqdm import tqdm

from mroi_jax.errors import UnreadableImageError
from mroi_jax.sources.addresses import without_logins

SINGLE_IMAGES = "(single images)"


def say(message: str) -> None:
    """Prints one line, above any progress bar, whatever characters a file name holds."""
    tqdm.write(printable(without_logins(message)), file=sys.stderr)


def printable(text: str) -> str:
    """Spells out the characters that would break a line or command a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def count_lines(groups: Iterable[tuple[str, int]]) -> list[str]:
    """One line for each traverse or class, with its number of places."""
    return [f"  {name or SINGLE_IMAGES}: {counted(n, 'place')}" for name, n in groups]


class LeftOut:
    """Names each unreadable image while the others go on, and gives the exit status."""

    def __init__(self) -> None:
        self.exit_status = 0

    def __call__(self, error: UnreadableImageError) -> None:
        say(f"mroi: left out: {error}")
        self.exit_status = 1
