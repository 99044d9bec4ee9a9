"""Check a map, and show what it holds and the settings that built it."""

import argparse
import contextlib
import json
from typing import Any

import numpy as np

from mroi_jax.cli import arguments as shared
from mroi_jax.cli.console import SINGLE_IMAGES, count_lines, counted, printable
from mroi_jax.extraction.given import takes_descriptors
from mroi_jax.mapfile.checking import check_database
from mroi_jax.mapfile.store import Store
from mroi_jax.search.index import Index
from mroi_jax.search.lookalikes import Lookalike, find_lookalikes

_LOOKALIKES_LISTED = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_map(parser)
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument("--quick", action="store_true", help="do not check or compare the places")


def run(arguments: argparse.Namespace) -> int:
    with contextlib.closing(Store(arguments.map)) as store:
        if not arguments.quick:
            check_database(store, progress=True)
        lookalikes = [] if arguments.quick else find_lookalikes(Index(store))
        header, finished, traverses = store.header, store.is_finished(), store.traverses()
        scenes, version = store.scene_sizes(), store.format_version()
    places = sum(traverse.places for traverse in traverses)
    size = arguments.map.stat().st_size
    settings, has_network = header.recipe.settings(), not takes_descriptors(header.recipe)
    if not has_network:
        settings = {"name": header.recipe.name} | vars(header.recipe.method)
    scene_weights = header.scene_classifier and header.scene_classifier.weights_location
    if arguments.json:
        facts = {
            "places": places,
            "traverses": [
                {"name": x.label, "places": x.places, "paths": list(map(str, x.folders))}
                for x in traverses
            ],
            "scenes": scenes,
            "lookalikes": _likeness(lookalikes),
            "finished": finished,
            "checked": not arguments.quick,
            "bytes": size,
            "format_version": version,
            "recipe": settings,
            "weights": {"digest": header.weights_digest, "location": header.weights_location},
            "scene_weights": scene_weights,
        }
        print(json.dumps(facts, indent=2))
        return 0
    state = "" if finished else ", unfinished: run its `mroi build` or `merge` again"
    paths = [f"  {x.label or SINGLE_IMAGES}: {folder}" for x in traverses for folder in x.folders]
    weights = f"{header.weights_location or 'no path'}, digest {header.weights_digest[:16]}"
    lines = [
        f"{counted(places, 'place')}, {size / 1e6:.1f} MB, format {version}{state}",
        *count_lines((x.label, x.places) for x in traverses),
        *(["Classes of scene:", *count_lines(scenes.items())] if scenes else []),
        *(["Paths:", *paths] if paths else ["Paths: none"]),
        f"Recipe: {settings.pop('name')}",
        *(f"  {name}: {json.dumps(value)}" for name, value in settings.items()),
        f"Weights: {weights if has_network else 'none, since the descriptors come from elsewhere'}",
        *([f"Scene classifier's weights: {scene_weights}"] if scene_weights else []),
        *_likeness_lines(lookalikes),
        f"Integrity: {'not checked' if arguments.quick else 'ok'}",
    ]
    print(*map(printable, lines), sep="\n")
    return 0


def _likeness(lookalikes: list[Lookalike]) -> dict[str, Any] | None:
    if not lookalikes:
        return None
    median, high = np.percentile([x.score for x in lookalikes], [50, 95]).tolist()
    pairs = {frozenset(x[:2]): x for x in lookalikes}  # Two places often name each other.
    worst = [x._asdict() for x in pairs.values()][:_LOOKALIKES_LISTED]
    return {"asked": len(lookalikes), "median": median, "percentile_95": high, "worst": worst}


def _likeness_lines(lookalikes: list[Lookalike]) -> list[str]:
    if not (facts := _likeness(lookalikes)):
        return []
    return [
        f"Lookalikes: of {counted(facts['asked'], 'place')}, half match another place at "
        f"{facts['median']:.2f} or more, and one in twenty at {facts['percentile_95']:.2f}",
        *(f"  {x['score']:.2f}: {x['place']} and {x['other']}" for x in facts["worst"]),
    ]
