"""Measure Recall@N and precision on images whose right places are known."""

import argparse
import contextlib
import functools
import json
from pathlib import Path

from mroi_jax.cli import arguments as shared
from mroi_jax.cli.console import LeftOut
from mroi_jax.cli.found import found_sources
from mroi_jax.cli.output import format_for, opened
from mroi_jax.cli.report import add_report, requested_report
from mroi_jax.cli.source_flags import add_descriptors, add_sources
from mroi_jax.errors import MroiError
from mroi_jax.evaluation.judging import evaluate, uses_positions
from mroi_jax.evaluation.outcome_rows import FORMATS, write_outcomes
from mroi_jax.evaluation.summary import to_json, to_text
from mroi_jax.evaluation.truth.radius import DEFAULT_RADIUS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_map(parser)
    add_sources(parser, count=1)
    add_descriptors(parser)
    shared.add_moved_weights(parser)
    add_ground_truth(parser)
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument(
        "--output",
        metavar="FILE",
        type=Path,
        help="also write each query's verdict and error in metres, to a .csv or a .jsonl",
    )
    shared.add_answering(parser)
    add_report(parser)


def add_ground_truth(parser: argparse.ArgumentParser) -> None:
    rule = parser.add_mutually_exclusive_group()
    rule.add_argument(
        "--tolerance",
        metavar="FRAMES",
        type=int,
        help="a place is right if the number in its name is this close to the query's",
    )
    rule.add_argument(
        "--radius",
        metavar="METRES",
        type=float,
        help=f"a place is right if it is this near (with positions, {DEFAULT_RADIUS:g} by default)",
    )
    rule.add_argument(
        "--ground_truth",
        metavar="FILE",
        type=Path,
        help="a .csv of query,place, VPR-Bench's .npy, an .npz with GThard, or RTAB-Map's .bmp",
    )
    parser.add_argument(
        "--angle",
        metavar="DEGREES",
        type=float,
        help="besides the radius, the headings may differ by this much (MSLS's rule has 40)",
    )


def run(arguments: argparse.Namespace) -> int:
    left_out, output, truth = LeftOut(), arguments.output, arguments.ground_truth
    format = format_for(output, formats=FORMATS)
    if output and truth and output.exists() and truth.exists() and output.samefile(truth):
        raise MroiError(f"--output would replace the ground truth in {output}; name a new file")
    with (
        shared.open_map(arguments) as places,
        requested_report(arguments, places) as report,
        opened(output) if output else contextlib.nullcontext() as rows,
    ):
        read_exif = uses_positions(places, arguments.tolerance, truth)
        judge = report.evaluate if report else functools.partial(evaluate, places)
        result = judge(
            found_sources(arguments, read_exif=read_exif, queried_map=arguments.map),
            tolerance=arguments.tolerance,
            radius=arguments.radius,
            angle=arguments.angle,
            ground_truth=truth,
            on_unreadable=left_out,
            progress=True,
            **shared.answering(arguments),
        )
        print(json.dumps(to_json(result), indent=2) if arguments.json else to_text(result))
        if rows:
            write_outcomes(result, rows, format)
    return left_out.exit_status
