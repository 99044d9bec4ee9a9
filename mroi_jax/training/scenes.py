"""Trains a scene classifier from folders named by class."""

import dataclasses
import os
from pathlib import Path
from typing import Any

import cv2
import jax
import numpy as np

from mroi_jax.errors import MroiError
from mroi_jax.extraction.loading import choose_recipe, load_network
from mroi_jax.extraction.recipes import Recipe
from mroi_jax.frames.frame import Frame
from mroi_jax.networks.network import Network
from mroi_jax.networks.precision import operand_dtype
from mroi_jax.networks.scenes import SceneClassifier, scene_vectors
from mroi_jax.pretrained.catalogue import NETWORKS
from mroi_jax.pretrained.scenes import CHECKPOINTS
from mroi_jax.sources.listing import list_frames
from mroi_jax.sources.reading import OnUnreadable, read_batches

MAX_CLASSES = 1000
_FEWEST_IMAGES = 4  # One for each fold of the cross-validation.
_VARIED_VIEWS = 3


@dataclasses.dataclass(frozen=True)
class Trained:
    """A classifier, the images of each class, and its cross-validated accuracy from 0 to 1."""

    classifier: SceneClassifier
    images: dict[str, int]
    accuracy: float


def train_scene_classifier(
    output: str | os.PathLike[str],
    folder: str | os.PathLike[str],
    recipe: str | Recipe = "default",
    *,
    network: str | None = None,
    layer: str | None = None,
    weights: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    on_unreadable: OnUnreadable | None = None,
    progress: bool = False,
) -> Trained:
    """Trains on `folder`, whose subfolders are the classes, and saves an Orbax checkpoint.

    The classifier reads `layer` of the recipe's network, or of the one that `network` names: by
    default pool5, block8, or DINOv2-large's block16. With that recipe and network it costs no
    second pass; with any other, it brings its own network.
    """
    from mroi_jax.training.kernel_machine import fit_kernel_machine  # optax is slow to import.

    recipe = choose_recipe(recipe, weights, network=network)
    if not (usual_layer := recipe.network in NETWORKS and NETWORKS[recipe.network].scene_layer):
        raise MroiError(f"{recipe.name} has no network to train on; train with another --recipe")
    CHECKPOINTS.check_target(Path(output), overwrite=overwrite)
    frames = list_frames(folder)
    _classes([_class_of(frame) for frame in frames], folder)
    layer = layer or usual_layer
    size = recipe.input_sizes[0]
    precision: Any = operand_dtype(
        "auto"
    ).name  # Never int8, whose rounding the classes would learn.
    loaded = load_network(recipe.network, weights, (size,), precision, (layer,))

    random, vectors, names = np.random.RandomState(0), [], []
    for ((frame, picture),) in read_batches(
        frames, size, 1, on_unreadable=on_unreadable, progress=progress
    ):
        varied = [_vary(picture.pixels_rgb, random) for _ in range(_VARIED_VIEWS)]
        vectors.append(np.asarray(_vectors(loaded, layer, np.stack([picture.pixels_rgb, *varied]))))
        names.append(_class_of(frame))
    images = _classes(names, folder)
    *arrays, accuracy = fit_kernel_machine(np.stack(vectors), np.searchsorted(list(images), names))
    classifier = SceneClassifier(
        tuple(images), recipe.network, layer, size, loaded.digest, loaded.location, *arrays
    )
    CHECKPOINTS.save(classifier, Path(output))
    return Trained(classifier, images, accuracy)


def _class_of(frame: Frame) -> str:
    parts = frame.name.split("/")
    if len(parts) < 3:
        raise MroiError(
            f"{frame.path or frame.name} is in no class; put each image in a folder named by class"
        )
    return parts[1]


def _classes(names: list[str], folder: str | os.PathLike[str]) -> dict[str, int]:
    classes, counts = np.unique(names, return_counts=True)
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise MroiError(f"{folder} needs 2 to {MAX_CLASSES:,} folders of images, one a class")
    if counts.min() < _FEWEST_IMAGES:
        raise MroiError(
            f"the class {classes[counts.argmin()]} has only {counts.min()} readable images; "
            f"give each at least {_FEWEST_IMAGES}"
        )
    return dict(zip(classes.tolist(), counts.tolist(), strict=True))


def _vary(pixels: np.ndarray, random: np.random.RandomState) -> np.ndarray:
    """A mirrored, cropped or dimmed view: a place must keep its classes when it is seen again."""
    size = np.array(pixels.shape[:2])
    height, width = kept = (size * random.uniform(0.7, 1, 2)).astype(int)
    top, left = random.randint(size - kept + 1)
    view = pixels[top : top + height, left : left + width][:, :: random.choice((1, -1))]
    view = cv2.resize(view, size[::-1].tolist()) / 255
    return (255 * random.uniform(0.3, 1) * view ** random.uniform(0.7, 1.6)).astype(np.uint8)


@jax.jit(static_argnames="layer")
def _vectors(network: Network, layer: str, frames: jax.Array) -> jax.Array:
    return scene_vectors(network(frames.astype(np.float32))[layer])
