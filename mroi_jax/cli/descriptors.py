"""Chooses a new map's extractor: one for --descriptors, or else that of the recipe."""

import argparse
from collections.abc import Sequence

from mroi_jax.cli import arguments as shared
from mroi_jax.cli import devices
from mroi_jax.errors import MroiError
from mroi_jax.extraction.extractor import Extractor
from mroi_jax.extraction.given import extractor_for_frames
from mroi_jax.frames.frame import Frame

_FLAGS_OF_A_NETWORK = ("network", "weights", "bing_model", "scene_classifier", "scene_weights")


def refuse_network_flags(arguments: argparse.Namespace, others: Sequence[str] = ()) -> None:
    """With --descriptors, they would have no effect."""
    given = [name for name in (*_FLAGS_OF_A_NETWORK, *others) if getattr(arguments, name, None)]
    given += ["recipe"] * (arguments.recipe != "default")
    if arguments.descriptors is not None and given:
        raise MroiError(f"--descriptors take the place of a network; leave out --{given[0]}")


def chosen_extractor(arguments: argparse.Namespace, frames: Sequence[Frame]) -> Extractor:
    refuse_network_flags(arguments)
    if (extractor := extractor_for_frames(frames)) is None:
        return shared.extractor(arguments)
    return extractor.on(several) if (several := devices.several()) else extractor
