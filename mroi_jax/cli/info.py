"""Show what a map holds, and the settings that built it."""

import argparse
import contextlib
import dataclasses
import json

from mroi_jax.cli import arguments as shared
from mroi_jax.cli.console import counted, traverse_lines
from mroi_jax.mapping.layout import FORMAT_VERSION
from mroi_jax.mapping.store import Store


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_map(parser)
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(arguments: argparse.Namespace) -> int:
    with contextlib.closing(Store(arguments.map)) as store:
        header, finished, traverses = store.header, store.is_finished(), store.traverses()
        scenes = store.scene_sizes()
    places = sum(count for _, count in traverses)
    size = arguments.map.stat().st_size
    settings = dataclasses.asdict(header.recipe)
    if arguments.json:
        facts = {
            "places": places,
            "traverses": [{"name": name, "places": count} for name, count in traverses],
            "scenes": scenes,
            "finished": finished,
            "bytes": size,
            "format_version": FORMAT_VERSION,
            "recipe": settings,
            "weights": {"digest": header.weights_digest, "location": header.weights_location},
        }
        print(json.dumps(facts, indent=2))
        return 0
    state = "" if finished else ", unfinished: run its `mroi build` again"
    print(f"{counted(places, 'place')}, {size / 1e6:.1f} MB, format {FORMAT_VERSION}{state}")
    print(*traverse_lines(traverses), sep="\n")
    if scenes:
        print("Classes of scene:", *traverse_lines(scenes.items()), sep="\n")
    print(f"Recipe: {settings.pop('name')}")
    print(*(f"  {name}: {json.dumps(value)}" for name, value in settings.items()), sep="\n")
    print(f"Weights: {header.weights_location or 'published'}, digest {header.weights_digest[:16]}")
    return 0
