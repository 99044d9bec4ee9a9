"""Parses the command line, and turns a user's mistake into one line and an exit status."""

import argparse
import contextlib
import gc
import importlib
import os
import re
import shlex
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

from absl import app, flags, logging
from absl.flags import argparse_flags

from mroi_jax.cli import signals
from mroi_jax.cli.console import say
from mroi_jax.errors import MroiError
from mroi_jax.pretrained.downloads import cache_folder
from mroi_jax.sources.addresses import address_of, without_logins

# The module of each command. Only the one that runs is imported.
_COMMANDS = {
    "demo": "demo",
    "build": "build",
    "add": "add",
    "remove": "remove",
    "merge": "merge",
    "repoint": "repoint",
    "query": "query",
    "eval": "evaluate",
    "compare": "compare",
    "loops": "loops",
    "pairs": "pairs",
    "info": "info",
    "adapt": "adapt",
    "train": "train",
    "convert": "convert",
}


class _Parser(argparse_flags.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        words = (x.name if (x := address_of(word)) else word for word in message.split(" "))
        self.exit(2, f"mroi: {without_logins(' '.join(words))}; see `{self.prog} --help`\n")


def parse(argv: Sequence[str]) -> argparse.Namespace:
    """Parses `argv`, whose first item is the program."""
    parser = _Parser(prog="mroi", description="Says which known place an image shows.")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name in [word for word in argv[1:2] if word in _COMMANDS] or _COMMANDS:
        module = importlib.import_module(f"mroi_jax.cli.{_COMMANDS[name]}")
        command = commands.add_parser(
            name, help=module.__doc__, description=module.__doc__, inherited_absl_flags=None
        )
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser.parse_args(_with_negative_values_joined(_with_flagfiles_read(argv[1:])))


def _with_flagfiles_read(typed: Sequence[str]) -> list[str]:
    """A line of a --flagfile is one word, unless it has flags as they are typed in a shell."""
    try:
        words = flags.FLAGS.read_flags_from_files(list(typed))
        as_typed = set(typed)  # A shell may have named many thousands of images.
        return [x for word in words for x in ([word] if word in as_typed else _words_of_line(word))]
    except flags.Error as error:
        _Parser(prog="mroi").error(str(error).removeprefix("ERROR:: "))
    except ValueError as error:
        _Parser(prog="mroi").error(f"the --flagfile is not UTF-8 text with closed quotes ({error})")


def _words_of_line(line: str) -> list[str]:
    line = line.removeprefix("\N{BYTE ORDER MARK}").strip()
    if re.match(r"""--\w+(\s|=["'])""", line):
        return shlex.split(line.removesuffix("\\"))
    return [line] if line and not line.startswith("#") else []


def _with_negative_values_joined(words: Sequence[str]) -> list[str]:
    """argparse takes the value in `--time_zone -08:00` for a flag, unless "=" joins the two."""
    joined: list[str] = []
    for word in words:
        if joined and re.fullmatch(r"--\w+", joined[-1]) and re.match(r"-\.?[0-9]", word):
            joined[-1] += f"={word}"
        else:
            joined.append(word)
    return joined


def run(arguments: argparse.Namespace) -> int:
    """Runs a parsed command and returns its exit status."""
    from mroi_jax.cli import devices
    from mroi_jax.cli.live import check_live
    from mroi_jax.cli.output import check_output

    try:
        check_output(arguments)
        check_live(arguments)
        with devices.in_use(arguments) if "weights" in arguments else contextlib.nullcontext():
            status: int = arguments.run(arguments)
            sys.stdout.flush()
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (MroiError, OSError) as error:
        say(f"mroi: {error}")
        return 1
    return status


def main() -> None:
    gc.disable()  # Imports make no garbage, but the search for it would slow them by a fifth.
    # Each copy of OpenBLAS would keep a core spinning for a tenth of a second after it is loaded.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    # The libraries would log every retry and notice. `mroi -v 0 ...` brings JAX's back.
    flags.override_value(logging.VERBOSITY, logging.ERROR)
    logging.use_absl_handler()  # The backend may start before `app.run` would do this.
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    warnings.filterwarnings("ignore", module="PIL")  # They concern metadata, and name no file.
    sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    words = _with_flagfiles_read(sys.argv[1:])
    _use_caches(words)
    app.run(_run_and_leave, [sys.argv[0], *words], flags_parser=parse)


def _run_and_leave(arguments: argparse.Namespace) -> NoReturn:
    gc.freeze()  # No later collection then visits the modules.
    gc.enable()
    with signals.interruptible() as received:
        status = run(arguments)
    if received:
        status = 128 + received[0]
        with contextlib.suppress(OSError):  # After SIGHUP the terminal is gone.
            say(signals.MESSAGE)
    with contextlib.suppress(OSError):
        sys.stdout.flush()
    # Every file is closed by now. Taking JAX apart object by object would only delay the shell.
    os._exit(status)


def _use_caches(words: Sequence[str]) -> None:
    """Only the command does this: a library leaves `jax.config` to its caller."""
    from mroi_jax import cache, programs

    cache.keep_in(cache_folder() / "prepared")
    programs.keep_compiled_in(cache_folder() / "xla")
    if words and words[0] in _COMMANDS:  # Else `-v` may come first, to see the backend start.
        # The flags set a job with --coordinator apart, in which the backend must not start yet.
        programs.load_ahead([words[0], *(x.partition("=")[0] for x in words if x.startswith("-"))])
