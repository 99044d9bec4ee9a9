"""Ends a command on Ctrl-C, SIGTERM or SIGHUP with one line and the status 128 + the signal.

It is loaded before any library, so it must import nothing that takes time.
"""

import contextlib
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from types import FrameType

MESSAGE = "mroi: interrupted"

_NAMES = ("SIGINT", "SIGTERM", "SIGHUP")  # Windows has no SIGHUP.
_RETRY_SECONDS = 0.02

Handler = Callable[[int, FrameType | None], object] | int | None


class Interrupted(KeyboardInterrupt):
    """Libraries clean up after it as they do after Ctrl-C, and `except Exception` lets it pass."""

    def __init__(self, signal_number: int) -> None:
        self.signal_number = signal_number


def exit_at_once() -> None:
    """From now on a signal ends the process where it is. This suits the start: no file is open."""
    _set_handler(_exit)


@contextlib.contextmanager
def raising() -> Iterator[None]:
    """In the block a signal raises `Interrupted`, so that files are closed and drafts deleted."""
    report = sys.unraisablehook

    def retry_or_report(ignored: "sys.UnraisableHookArgs") -> None:
        """Python drops an exception in a `__del__` or in JAX's callback for garbage collection."""
        if isinstance(ignored.exc_value, Interrupted):
            _retry(ignored.exc_value.signal_number)
        else:
            report(ignored)

    sys.unraisablehook = retry_or_report
    try:
        with handled_by(_raise):
            yield
    finally:
        sys.unraisablehook = report


@contextlib.contextmanager
def handled_by(handler: Handler) -> Iterator[None]:
    """Afterwards the earlier handlers are back, even if a library has set its own in the block."""
    earlier = _set_handler(handler)
    try:
        yield
    finally:
        for number, previous in earlier.items():
            signal.signal(number, previous)


def _set_handler(handler: Handler) -> dict[int, Handler]:
    """Returns the handlers that it replaced. An ignored signal stays so, as `nohup` expects."""
    numbers = [getattr(signal, name) for name in _NAMES if hasattr(signal, name)]
    return {x: signal.signal(x, handler) for x in numbers if signal.getsignal(x) != signal.SIG_IGN}


def _exit(number: int, frame: FrameType | None) -> None:
    with contextlib.suppress(OSError):  # After SIGHUP the terminal is gone.
        os.write(2, f"{MESSAGE}\n".encode())
    os._exit(128 + number)


def _raise(number: int, frame: FrameType | None) -> None:
    if number != signal.SIGINT and isinstance(sys.exception(), Interrupted):
        return  # `timeout` sends its signal twice. Only Ctrl-C may cut the cleaning up short.
    files = (caller.f_code.co_filename for caller, _ in traceback.walk_stack(frame))
    if "<frozen importlib._bootstrap>" in files:
        # A C extension that is being imported would turn the exception into an ImportError,
        # which its importer may then report as a broken installation, or pass over.
        _retry(number)
    else:
        raise Interrupted(number)


def _retry(number: int) -> None:
    threading.Timer(_RETRY_SECONDS, signal.raise_signal, [number]).start()
