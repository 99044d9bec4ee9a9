"""Measure Recall@N on images whose right places are known."""

import argparse
import dataclasses
import json

from mroi_jax.cli import arguments as shared
from mroi_jax.cli.console import LeftOut
from mroi_jax.errors import MroiError
from mroi_jax.evaluation.judging import Evaluation, evaluate_by_frame
from mroi_jax.mapping.place_map import PlaceMap


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_map(parser)
    shared.add_sources(parser, count=1)
    shared.add_weights(parser)
    parser.add_argument(
        "--tolerance",
        metavar="FRAMES",
        type=int,
        help="a place is right if the number in its name is this close to the query's",
    )
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(arguments: argparse.Namespace) -> int:
    if arguments.tolerance is None:
        raise MroiError(
            "eval needs ground truth; pass --tolerance FRAMES to pair frames by the number in "
            "their names"
        )
    left_out = LeftOut()
    with PlaceMap.open(arguments.map, weights=arguments.weights) as places:
        result = evaluate_by_frame(
            places, arguments.sources[0], arguments.tolerance, on_unreadable=left_out, progress=True
        )
    print(json.dumps(dataclasses.asdict(result), indent=2) if arguments.json else describe(result))
    return left_out.exit_status


def describe(result: Evaluation) -> str:
    lines = [f"Queries: {result.queries:,} ({result.rule})"]
    mapped = result.queries - result.unmapped_queries
    for rank, recall in result.recall_percent.items():
        lines.append(f"{f'Recall@{rank}:':<10} {recall:5.1f}%")
        if result.unmapped_queries and mapped:
            lines[-1] += f" ({recall * result.queries / mapped:.1f}% of those in the map)"
    if result.unmapped_queries:
        lines.append(f"Not in the map, and counted as misses: {result.unmapped_queries:,}")
    lines.append(f"Accepted: {result.accepted_right:,} right, {result.accepted_wrong:,} wrong")
    return "\n".join(lines)
