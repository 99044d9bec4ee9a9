"""Say which place each image shows, as CSV or JSON."""

import argparse
import collections

from mroi_jax.cli import arguments as shared
from mroi_jax.cli import devices
from mroi_jax.cli.console import LeftOut
from mroi_jax.cli.found import found_sources
from mroi_jax.cli.live import add_live, live_source
from mroi_jax.cli.output import shows_progress, write_answers
from mroi_jax.cli.report import add_report, requested_report
from mroi_jax.cli.source_flags import add_descriptors, add_sources
from mroi_jax.errors import MroiError
from mroi_jax.extraction.given import takes_descriptors


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_map(parser)
    add_sources(parser)
    add_descriptors(parser)
    add_live(parser)
    shared.add_moved_weights(parser)
    parser.add_argument(
        "--top_k", metavar="K", type=shared.positive, default=1, help="places to list for a query"
    )
    shared.add_answering(parser)
    shared.add_output(parser)
    add_report(parser)
    devices.add_processes(parser)


def run(arguments: argparse.Namespace) -> int:
    left_out = LeftOut()
    if arguments.report and arguments.coordinator:
        raise MroiError("--report needs one process; leave out --coordinator")
    with (
        live_source(arguments) as live,
        shared.open_map(arguments) as places,
        requested_report(arguments, places) as report,
    ):
        shared.require_places(places, arguments.map)
        if live and takes_descriptors(places.extractor.recipe):
            raise MroiError(
                f"{arguments.map} holds descriptors, and a live source brings none; name files "
                "with their --descriptors, or give each vector to localize in Python"
            )
        # A report gives each answer's distance from its query.
        read_exif = arguments.within is not None or bool(report and places.any_position())
        answers = (report or places).query(
            live or found_sources(arguments, read_exif=read_exif, queried_map=arguments.map),
            arguments.top_k,
            on_unreadable=left_out,
            progress=shows_progress(arguments.output),
            **shared.answering(arguments),
        )
        if devices.is_silent():
            collections.deque(answers, maxlen=0)  # Its devices still have their part in each.
        else:
            write_answers(
                answers,
                arguments.output,
                places.any_position(),
                format=arguments.format,
                least_rows=arguments.top_k if live else 1,
                is_live=bool(live),
                with_traverse=places.has_namesakes(),
            )
    return left_out.exit_status
