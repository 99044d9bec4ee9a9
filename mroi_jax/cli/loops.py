"""Find where a video, a folder of frames or a live source comes back to an earlier place."""

import argparse

from mroi_jax.cli import arguments as shared
from mroi_jax.cli.console import LeftOut
from mroi_jax.cli.descriptors import chosen_extractor
from mroi_jax.cli.found import found_sources
from mroi_jax.cli.live import add_live, live_source
from mroi_jax.cli.output import shows_progress, write_answers
from mroi_jax.cli.source_flags import add_descriptors, add_sources, source_options
from mroi_jax.sequences.loops import EXCLUDE_RECENT, LoopDetector


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_sources(parser, count=1)
    add_descriptors(parser)
    add_live(parser)
    shared.add_extractor(parser)
    parser.add_argument(
        "--exclude_recent",
        metavar="FRAMES",
        type=shared.count,
        default=EXCLUDE_RECENT,
        help=f"a loop cannot lead to the latest frames kept (by default {EXCLUDE_RECENT})",
    )
    shared.add_false_accepts(parser)
    shared.add_output(parser)


def run(arguments: argparse.Namespace) -> int:
    left_out = LeftOut()
    with live_source(arguments, unique_names=True) as live:
        frames = [] if live else found_sources(arguments).frames
        # A live source has given no position yet, so only its JSON lines can have coordinates.
        example = next((frame.position for frame in frames if frame.position), None)
        options = source_options(arguments) if live else {}
        with LoopDetector(
            chosen_extractor(arguments, frames),
            exclude_recent=arguments.exclude_recent,
            false_accepts=arguments.false_accepts,
        ) as detector:
            progress = shows_progress(arguments.output)
            write_answers(
                detector.run(live or frames, on_unreadable=left_out, progress=progress, **options),
                arguments.output,
                example,
                format=arguments.format,
                least_rows=1 if live else 0,
                is_live=bool(live),
            )
    return left_out.exit_status
