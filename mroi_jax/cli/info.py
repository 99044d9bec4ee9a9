"""Check a map, and show what it holds and the settings that built it."""

import argparse
import contextlib
import dataclasses
import json

from mroi_jax.cli import arguments as shared
from mroi_jax.cli.console import counted, printable, traverse_lines
from mroi_jax.mapping.checking import check_database
from mroi_jax.mapping.layout import FORMAT_VERSION
from mroi_jax.mapping.store import Store


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_map(parser)
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument("--quick", action="store_true", help="do not check the places")


def run(arguments: argparse.Namespace) -> int:
    with contextlib.closing(Store(arguments.map)) as store:
        if not arguments.quick:
            check_database(store, progress=True)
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
            "checked": not arguments.quick,
            "bytes": size,
            "format_version": FORMAT_VERSION,
            "recipe": settings,
            "weights": {"digest": header.weights_digest, "location": header.weights_location},
        }
        print(json.dumps(facts, indent=2))
        return 0
    state = "" if finished else ", unfinished: run its `mroi build` or `merge` again"
    lines = [
        f"{counted(places, 'place')}, {size / 1e6:.1f} MB, format {FORMAT_VERSION}{state}",
        *traverse_lines(traverses),
        *(["Classes of scene:", *traverse_lines(scenes.items())] if scenes else []),
        f"Recipe: {settings.pop('name')}",
        *(f"  {name}: {json.dumps(value)}" for name, value in settings.items()),
        f"Weights: {header.weights_location or 'published'}, digest {header.weights_digest[:16]}",
        f"Integrity: {'not checked' if arguments.quick else 'ok'}",
    ]
    print(*map(printable, lines), sep="\n")
    return 0
