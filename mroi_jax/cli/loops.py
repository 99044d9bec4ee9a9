"""Find where a video, or a folder of frames, comes back to an earlier place."""

import argparse

from mroi_jax.cli import arguments as shared
from mroi_jax.cli.console import LeftOut
from mroi_jax.cli.output import shows_progress, write_answers
from mroi_jax.cli.source_flags import add_sources, source_options
from mroi_jax.frames.options import SourceOptions
from mroi_jax.sequences.loops import EXCLUDE_RECENT, LoopDetector
from mroi_jax.sources.listing import list_frames


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_sources(parser, count=1)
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
    frames = list_frames(arguments.sources, options=SourceOptions(**source_options(arguments)))
    with LoopDetector(
        shared.extractor(arguments),
        exclude_recent=arguments.exclude_recent,
        false_accepts=arguments.false_accepts,
    ) as detector:
        answers = detector.run(
            frames, on_unreadable=left_out, progress=shows_progress(arguments.output)
        )
        example = next((frame.position for frame in frames if frame.position), None)
        write_answers(answers, arguments.output, example)
    return left_out.exit_status
