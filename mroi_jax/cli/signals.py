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


def exit_at_once() -> None:
    """From now on a signal ends the process where it is. This suits the start: no file is open."""
    _set_handler(_exit)


@contextlib.contextmanager
def interruptible() -> Iterator[list[int]]:
    """A signal ends the block with KeyboardInterrupt, so that files are closed and drafts deleted.

    Yields the list of the signals that did so. No exception leaves the block after one of them,
    since JAX may turn a KeyboardInterrupt into an error of another type.
    """
    received: list[int] = []
    report = sys.unraisablehook

    def interrupt(number: int, frame: FrameType | None) -> None:
        if received and sys.exception() is not None and number != signal.SIGINT:
            return  # `timeout` sends its signal twice. Only Ctrl-C may cut the cleaning up short.
        if _is_importing(frame):
            # A C extension would turn the exception into an ImportError, which is often ignored.
            _retry(number)
            return
        received.append(number)
        raise KeyboardInterrupt

    def retry_or_report(dropped: "sys.UnraisableHookArgs") -> None:
        """Python drops an exception in a `__del__` or in JAX's callback for garbage collection."""
        if received and isinstance(dropped.exc_value, KeyboardInterrupt):
            _retry(received.pop())
        else:
            report(dropped)

    sys.unraisablehook = retry_or_report
    try:
        with handled_by(interrupt):
            yield received
    except BaseException:
        if not received:
            raise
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


def _is_importing(frame: FrameType | None) -> bool:
    files = (caller.f_code.co_filename for caller, _ in traceback.walk_stack(frame))
    return "<frozen importlib._bootstrap>" in files


def _retry(number: int) -> None:
    threading.Timer(_RETRY_SECONDS, signal.raise_signal, [number]).start()
