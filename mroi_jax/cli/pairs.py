"""List the pairs of images that hloc or COLMAP should match."""

import argparse
import contextlib
import dataclasses
import functools
import os
from pathlib import Path

from mroi_jax.cli import arguments as shared
from mroi_jax.cli.console import LeftOut, counted, say
from mroi_jax.cli.output import opened, shows_progress
from mroi_jax.errors import MroiError
from mroi_jax.formats.image_file import ImageFile
from mroi_jax.formats.names import split_frame_name
from mroi_jax.formats.options import SourceOptions
from mroi_jax.formats.pairs import check_pair_names, write_frames, write_pairs
from mroi_jax.formats.sources import list_images
from mroi_jax.mapping.database import looks_like_map
from mroi_jax.mapping.pairing import image_pairs, neighbours_in_time
from mroi_jax.mapping.place_map import PlaceMap
from mroi_jax.mapping.rows import Place

_VIDEO_NEIGHBOURS = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "If the first SOURCE is a map, the others are paired with its places."
    shared.add_sources(parser)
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
    if map_path and (arguments.recipe != "default" or arguments.bing_model or arguments.neighbours):
        raise MroiError(
            "--recipe, --bing_model and --neighbours suit sources paired with each other, not a map"
        )
    options = dataclasses.replace(
        SourceOptions(**shared.source_options(arguments)), read_exif=False
    )
    files = list_images(sources[bool(map_path) :], options=options)
    progress = shows_progress(arguments.output)
    with contextlib.ExitStack() as stack:
        stream = stack.enter_context(opened(arguments.output))
        if map_path:
            places = stack.enter_context(shared.open_map(arguments, map_path))
            shared.require_places(places, map_path)
        root, names = _names(files, places.places() if map_path else [], arguments.root)
        neighbours = {}
        if not map_path:
            places = stack.enter_context(PlaceMap.temporary(shared.extractor(arguments)))
            places.add(files, on_unreadable=left_out, progress=progress)
            if not (readable := {place.name for place in places.places()}):
                raise MroiError("none of the images could be read; check the sources")
            files = [file for file in files if file.name in readable]
            timed = [x for x in files if x.video_frame or arguments.neighbours is not None]
            reach = _VIDEO_NEIGHBOURS if arguments.neighbours is None else arguments.neighbours
            neighbours = neighbours_in_time(timed, reach)
        write_frames(files, root, on_unreadable=left_out, progress=progress)
        query = functools.partial(places.query, files, on_unreadable=left_out)
        answer = functools.partial(query if map_path else places.query_own, progress=progress)
        pairs = image_pairs(answer, arguments.top_k, neighbours)
        written = write_pairs(((names[first], names[second]) for first, second in pairs), stream)
    say(f"Wrote {counted(written, 'pair')}, with names relative to {root}")
    return left_out.exit_status


def _names(
    files: list[ImageFile], places: list[Place], root: Path | None
) -> tuple[Path, dict[str, str]]:
    """The image root, and each image's path from it. A video frame keeps its name."""
    if root is None and any(file.video_frame for file in files):
        raise MroiError("hloc and COLMAP read only images; pass --root DIR to save the frames in")
    paths: dict[str, Path] = {}
    for place in places:
        if place.folder is None or split_frame_name(place.name):
            raise MroiError(f"the place {place.name} has no image file; pair with a map of images")
        paths[place.name] = place.folder / place.name.rpartition("/")[2]
        if not paths[place.name].is_file():
            raise MroiError(f"{paths[place.name]} is gone; put it back, or build the map again")
    for file in files:
        if not file.video_frame and paths.setdefault(file.name, file.path) != file.path:
            raise MroiError(f"two images are named {file.name}; rename the folder of one")
    root = (root or Path(os.path.commonpath([path.parent for path in paths.values()]))).absolute()
    names = {name: Path(os.path.relpath(path, root)).as_posix() for name, path in paths.items()}
    if outside := [paths[name] for name, path in names.items() if path.startswith("../")]:
        raise MroiError(f"{outside[0]} is not under --root {root}; choose a folder that holds all")
    names |= {file.name: file.name for file in files if file.video_frame}
    check_pair_names(names.values(), frames_as_images=True)
    return root, names
