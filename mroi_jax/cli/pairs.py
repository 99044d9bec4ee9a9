"""List the pairs of images that hloc or COLMAP should match."""

import argparse
import contextlib
import functools
import os
from pathlib import Path

from mroi_jax.cli import arguments as shared
from mroi_jax.cli.console import LeftOut, counted, say
from mroi_jax.cli.descriptors import chosen_extractor
from mroi_jax.cli.found import found_sources
from mroi_jax.cli.output import format_for, opened, shows_progress
from mroi_jax.cli.source_flags import add_descriptors, add_sources
from mroi_jax.errors import MroiError
from mroi_jax.extraction.describing import require_all_suitable
from mroi_jax.frames.frame import Frame
from mroi_jax.frames.names import split_frame_name
from mroi_jax.mapfile.database import looks_like_map
from mroi_jax.mapfile.finding import find_frames
from mroi_jax.mapfile.folders import image_path
from mroi_jax.mapfile.places import Place
from mroi_jax.place_map import PlaceMap
from mroi_jax.results.pair_lists import (
    check_pair_images,
    check_pair_names,
    write_frames,
    write_pairs,
)
from mroi_jax.results.pairing import image_pairs, neighbours_in_time

_VIDEO_NEIGHBOURS = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "If the first SOURCE is a map, the others are paired with its places."
    add_sources(parser)
    add_descriptors(parser)
    shared.add_extractor(parser)
    shared.add_scene_weights(parser)
    parser.add_argument(
        "--top_k", metavar="K", type=shared.positive, default=20, help="alike images for each"
    )
    parser.add_argument(
        "--neighbours",
        metavar="N",
        type=shared.count,
        help=f"also pair the N frames on each side (for video, {_VIDEO_NEIGHBOURS} by default)",
    )
    parser.add_argument(
        "--root", metavar="DIR", type=Path, help="names start here, and video frames are saved here"
    )
    parser.add_argument("--output", metavar="FILE", type=Path, help="instead of the screen")


def run(arguments: argparse.Namespace) -> int:
    sources, left_out = arguments.sources, LeftOut()
    map_path = sources[0] if looks_like_map(Path(sources[0])) else None
    names_a_recipe = arguments.recipe != "default" or arguments.network or arguments.bing_model
    if map_path and (names_a_recipe or arguments.neighbours):
        raise MroiError(
            "--recipe, --network, --bing_model and --neighbours suit sources paired with each "
            "other, not a map"
        )
    frames = found_sources(arguments, sources[bool(map_path) :], read_exif=False).frames
    progress = shows_progress(arguments.output)
    with contextlib.ExitStack() as stack:
        format_for(arguments.output, formats=["txt"])
        stream = stack.enter_context(opened(arguments.output))
        if map_path:
            places = stack.enter_context(shared.open_map(arguments, map_path))
            shared.require_places(places, map_path)
            require_all_suitable(places.extractor.recipe, frames)  # Before frames are saved.
        root, names = _names(frames, places.places() if map_path else [], arguments.root)
        neighbours = {}
        if not map_path:
            places = stack.enter_context(PlaceMap.temporary(chosen_extractor(arguments, frames)))
            places.add(frames, on_unreadable=left_out, progress=progress)
            if not (readable := {place.name for place in places.places()}):
                raise MroiError("none of the images could be read; check the sources")
            frames = [frame for frame in frames if frame.name in readable]
            timed = [x for x in frames if x.is_in_recording or arguments.neighbours is not None]
            reach = _VIDEO_NEIGHBOURS if arguments.neighbours is None else arguments.neighbours
            neighbours = neighbours_in_time(timed, reach)
        write_frames(frames, root, on_unreadable=left_out, progress=progress)
        query = functools.partial(places.query, frames, on_unreadable=left_out)
        answer = functools.partial(query if map_path else places.query_own, progress=progress)
        pairs = image_pairs(answer, arguments.top_k, neighbours)
        written = write_pairs(((names[first], names[second]) for first, second in pairs), stream)
    say(f"Wrote {counted(written, 'pair')}, with names relative to {root}")
    return left_out.exit_status


def _names(
    frames: list[Frame], places: list[Place], root: Path | None
) -> tuple[Path, dict[str, str]]:
    """The image root, and each image's path from it. A video frame keeps its name."""
    if root is None and any(frame.is_in_recording for frame in frames):
        raise MroiError("hloc and COLMAP read only images; pass --root DIR to save the frames in")
    paths = _image_paths(places)
    for frame in frames:
        if frame.path and paths.setdefault(frame.name, frame.path) != frame.path:
            raise MroiError(f"two images are named {frame.name}; rename the folder of one")
    root = (root or Path(os.path.commonpath([path.parent for path in paths.values()]))).absolute()
    names = {name: Path(os.path.relpath(path, root)).as_posix() for name, path in paths.items()}
    if outside := [paths[name] for name, path in names.items() if path.startswith("../")]:
        raise MroiError(f"{outside[0]} is not under --root {root}; choose a folder that holds all")
    names |= {frame.name: frame.name for frame in frames if frame.is_in_recording}
    check_pair_names(names.values(), frames_as_images=True)
    check_pair_images(paths.values())
    return root, names


def _image_paths(places: list[Place]) -> dict[str, Path]:
    """Where several folders may hold a place's image, its digest decides."""
    checked = find_frames(x for x in places if len(x.folders) > 1 and not split_frame_name(x.name))
    paths = {}
    for place in places:
        if split_frame_name(place.name) or (place.source and not place.source.origin):
            raise MroiError(f"the place {place.name} has no image file; pair with a map of images")
        path = checked[place.name].path if place.name in checked else None
        if len(place.folders) == 1:
            path = image_path(place.folders[0], place.name)
        if path is None or not path.is_file():
            raise MroiError(f"{path or place.name} is gone; say where it is with `mroi repoint`")
        paths[place.name] = path
    return paths
