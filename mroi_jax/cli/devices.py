"""Chooses the devices that a command runs on, joins other machines, and says what it chose."""

import argparse
import collections
import contextlib
import os
import signal
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax

from mroi_jax.cli import signals
from mroi_jax.cli.console import say
from mroi_jax.distributed import Job
from mroi_jax.errors import MroiError

_NVIDIA_DRIVER = Path("/dev/nvidiactl")
_HEARTBEAT_SECONDS = 30  # How long a silent process is waited for.


def add_processes(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("several machines, each of which runs the same command")
    group.add_argument("--coordinator", metavar="HOST:PORT", help="where process 0 listens")
    group.add_argument("--processes", metavar="N", type=int, help="how many there are")
    group.add_argument("--process", metavar="I", type=int, help="which this one is, from 0")


def several() -> list[Any] | None:
    """All the devices, if there is more than one."""
    return jax.devices() if jax.device_count() > 1 else None


def is_silent() -> bool:
    """Of several processes, only the first writes results."""
    return jax.process_index() != 0


@contextlib.contextmanager
def in_use(arguments: argparse.Namespace) -> Iterator[None]:
    """Surrounds a command that computes. A mistake still gets its one line, and no other."""
    _join_processes(arguments)
    _warn_of_an_unused_gpu()
    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        if jax.process_count() == 1 or isinstance(error, MroiError):
            raise
        cause = str(error).partition("\n")[0]
        raise MroiError(
            f"the job failed ({cause}); see each process's messages, and run it again"
        ) from error
    if not is_silent():
        say(f"Ran on {_in_words()}.")
    jax.distributed.shutdown()  # It waits for any others, to whom an early exit is a death.


def _join_processes(arguments: argparse.Namespace) -> None:
    """Joins the `jax.distributed` job. Call it before any other use of JAX."""
    given = [getattr(arguments, name, None) for name in ("coordinator", "processes", "process")]
    address, processes, process = given
    if given == [None] * 3:
        return
    if not address or processes is None or process is None or not 0 <= process < processes:
        raise MroiError("give --coordinator, --processes N and --process 0 to N-1 together")
    if not address.rpartition(":")[2].isdecimal():
        raise MroiError(f"--coordinator {address} has no port; write it as in 10.0.0.1:7000")
    # Gloo prints notices to standard output, where they would break into the results.
    sys.stdout = os.fdopen(os.dup(1), "w", encoding=sys.stdout.encoding, errors=sys.stdout.errors)
    os.dup2(2, 1)
    # No Python handler runs while JAX waits, so a signal must end the process by itself. JAX then
    # sets a handler that only takes note of SIGTERM, and the end of the block removes that one.
    with signals.handled_by(signal.SIG_DFL):
        say(f"Waiting for {processes} processes to meet at {address}.")
        jax.distributed.initialize(
            address, processes, process, heartbeat_timeout_seconds=_HEARTBEAT_SECONDS
        )
    Job.on(jax.devices()).connect()


def _warn_of_an_unused_gpu() -> None:
    if (
        _NVIDIA_DRIVER.exists()
        and jax.default_backend() == "cpu"
        and not os.getenv("JAX_PLATFORMS")
    ):
        say(
            'mroi: this machine has an NVIDIA GPU, but JAX cannot use it; install ".[cuda]" and '
            "check `nvidia-smi`, or set JAX_PLATFORMS=cuda to see JAX's own error"
        )


def _in_words() -> str:
    kinds = collections.Counter(device.device_kind for device in jax.devices())
    names = ", ".join(f"{n} x {kind}" if n > 1 else kind for kind, n in kinds.items())
    return names + (f", in {jax.process_count()} processes" if jax.process_count() > 1 else "")
