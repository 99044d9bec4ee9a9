"""Says what the sources hold before the long work, so that a mistake shows at once."""

import argparse
import collections
import contextlib
import dataclasses
import datetime
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from mroi_jax.adding import in_map
from mroi_jax.cli import devices
from mroi_jax.cli.console import counted, say
from mroi_jax.cli.source_flags import source_options
from mroi_jax.frames.coordinates import to_metres
from mroi_jax.frames.frame import Frame, by_traverse
from mroi_jax.frames.names import joined_name, name_in_traverse
from mroi_jax.frames.options import SourceOptions
from mroi_jax.frames.times import parse_time, unix_seconds
from mroi_jax.mapfile.store import Store
from mroi_jax.sources.listing import Listing, PassedOver, Source

_ORIGINS_SHOWN = 3


def found_sources(
    arguments: argparse.Namespace,
    sources: Sequence[Source] | None = None,
    *,
    read_exif: bool = True,
    queried_map: Path | None = None,
) -> Listing:
    """Lists a command's sources and says what they hold. Pass the result on in their place.

    Args:
        sources: In place of `arguments.sources`.
        read_exif: False for a command that has no use for positions, unless a flag asks for them.
        queried_map: The map in which the frames are to be looked up.
    """
    flags = source_options(arguments)
    flags.setdefault("read_exif", read_exif)
    options = SourceOptions(**flags)
    listing = Listing.of(arguments.sources if sources is None else sources, options)
    say_found(listing, queried_map)
    return listing


def say_found(listing: Listing, queried_map: Path | None = None) -> None:
    """Says nothing of one image that was named alone, since that holds no surprise."""
    is_one_image = len(listing.listed) == 1 and listing.listed[0].number is None
    if not is_one_image and not devices.is_silent():
        for line in _lines(listing, queried_map):
            say(line)


def _lines(listing: Listing, queried_map: Path | None) -> Iterator[str]:
    frames, traverses = listing.frames, by_traverse(listing.listed)
    several = f" in {len(traverses):,} traverses" if len(traverses) > 1 else ""
    kept = f", and kept {len(frames):,}" if len(frames) < len(listing.listed) else ""
    yield f"Found {counted(len(listing.listed), 'frame')}{several}{kept}."
    if any(frame.position for frame in frames):
        yield f"Positions: {_origins(frames)}."
        if route := _route(frames):
            yield f"Route: {route}."
    elif listing.options.needs_exif:
        yield "Positions: none."
    if listing.passed_over:
        yield f"Passed over: {_kinds(listing.passed_over)}."
    if queried_map and (copies := _count_in_map(frames, queried_map)):
        yield f"In the map: {copies:,} of these frames, which can match themselves."


def _origins(frames: list[Frame]) -> str:
    origins = collections.Counter(x.placed_by or "their files" for x in frames if x.position)
    shown = origins.most_common(_ORIGINS_SHOWN)
    parts = [f"{count:,} from {origin}" for origin, count in shown]
    if others := origins.total() - sum(count for _, count in shown):
        parts.append(f"{others:,} from {counted(len(origins) - len(shown), 'other file')}")
    if missing := len(frames) - origins.total():
        return f"{', '.join(parts)}; {counted(missing, 'frame')} without a position"
    return ", ".join(parts)


def _route(frames: list[Frame]) -> str:
    """Its length, its span and its duration. A wrong unit or a stray fix shows in the first two."""
    traverses = by_traverse(frame for frame in frames if frame.position)
    points = to_metres([x.position for traverse in traverses for x in traverse if x.position])
    if len(points) < 2:
        return ""
    parts = [f"spans {_distance(_span(points))}"]
    if all(frame.number is not None for frame in frames):  # Other frames are in no order.
        steps = np.linalg.norm(np.diff(points, axis=0), axis=1)
        between_traverses = np.cumsum([len(x) for x in traverses])[:-1] - 1
        parts.insert(0, f"{_distance(np.delete(steps, between_traverses).sum())} long")
        if seconds := round(sum(map(_duration, traverses))):
            parts.append(f"takes {datetime.timedelta(seconds=seconds)}")
    return ", ".join(parts)


def _span(points: np.ndarray) -> float:
    """About the greatest distance between two points, without comparing every pair."""
    edge = points[np.linalg.norm(points - points.mean(axis=0), axis=1).argmax()]
    return float(np.linalg.norm(points - edge, axis=1).max())


def _duration(traverse: list[Frame]) -> float:
    first, last = traverse[0], traverse[-1]
    if first.time and last.time:
        start, end = (unix_seconds(parse_time(str(x.time))) for x in (first, last))
        return abs(end - start)
    return 0 if first.seconds is None or last.seconds is None else abs(last.seconds - first.seconds)


def _distance(metres: float) -> str:
    return f"{metres / 1000:,.1f} km" if metres >= 1000 else f"{metres:.1f} m"


def _kinds(passed_over: PassedOver) -> str:
    by_kind = collections.defaultdict(list)
    for path, kind in passed_over.items():
        by_kind[kind].append(path.name)
    return ", ".join(
        f"{counted(len(names), kind)} ({names[0]}{', ...' * (len(names) > 1)})"
        for kind, names in by_kind.items()
    )


def _count_in_map(frames: list[Frame], path: Path) -> int:
    with contextlib.closing(Store(path)) as store:
        traverses = {folder: x.name for x in store.traverses() for folder in x.folders}
        return len(in_map(store, [_named_as_mapped(frame, traverses) for frame in frames]))


def _named_as_mapped(frame: Frame, traverses: dict[Path, str]) -> Frame:
    """A folder has another name in the map if it came with its parent, or with a prefix."""
    if frame.folder is None or (traverse := traverses.get(frame.folder)) is None:
        return frame
    own = name_in_traverse(frame.name)
    name = traverse + own if frame.is_in_recording else joined_name(traverse, own)
    return dataclasses.replace(frame, name=name)
