"""Parses the command line, and turns a user's mistake into one line and an exit status."""

import argparse
import os
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

import jax
from absl import app, flags, logging
from absl.flags import argparse_flags

from mroi_jax.cli import add, build, convert, demo, evaluate, info, loops, pairs, query, train
from mroi_jax.cli.console import say
from mroi_jax.cli.output import check_output
from mroi_jax.errors import MroiError
from mroi_jax.pretrained.downloads import cache_folder

_COMMANDS = {
    "demo": demo,
    "build": build,
    "add": add,
    "query": query,
    "eval": evaluate,
    "loops": loops,
    "pairs": pairs,
    "info": info,
    "train": train,
    "convert": convert,
}


class _Parser(argparse_flags.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"mroi: {message}; see `{self.prog} --help`\n")


def parse(argv: Sequence[str]) -> argparse.Namespace:
    """Parses `argv`, whose first item is the program."""
    parser = _Parser(prog="mroi", description="Says which known place an image shows.")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, module in _COMMANDS.items():
        command = commands.add_parser(
            name, help=module.__doc__, description=module.__doc__, inherited_absl_flags=None
        )
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser.parse_args(argv[1:])


def run(arguments: argparse.Namespace) -> int:
    """Runs a parsed command and returns its exit status."""
    try:
        check_output(arguments)
        status: int = arguments.run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (MroiError, OSError) as error:
        say(f"mroi: {error}")
        return 1
    except KeyboardInterrupt:
        say("mroi: interrupted")
        return 130
    return status


def main() -> None:
    _keep_compiled_programs()
    # The libraries would log every retry and notice. `mroi -v 0 ...` brings JAX's back.
    flags.override_value(logging.VERBOSITY, logging.ERROR)
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    warnings.filterwarnings("ignore", module="PIL")  # They concern metadata, and name no file.
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    app.run(run, flags_parser=parse)


def _keep_compiled_programs() -> None:
    """Only the command does this: a library leaves `jax.config` to its caller."""
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        jax.config.update("jax_compilation_cache_dir", str(cache_folder() / "xla"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
