"""Saves and loads scene classifiers: as Orbax checkpoints, and as bytes inside a map."""

import dataclasses
import json
import os
from pathlib import Path

import numpy as np

from mroi_jax.errors import MroiError
from mroi_jax.networks.network import MAX_INPUT_PIXELS
from mroi_jax.networks.scenes import SceneClassifier
from mroi_jax.pretrained.catalogue import NETWORKS
from mroi_jax.pretrained.checkpoints import Checkpoints, Tree
from mroi_jax.pretrained.digest import weights_digest

_ARRAYS = ("centre", "anchors", "coefficients")
_SETTINGS = [x.name for x in dataclasses.fields(SceneClassifier) if x.name not in _ARRAYS]


def load_scene_classifier(path: str | os.PathLike[str]) -> SceneClassifier:
    """Reads the folder that `train_scene_classifier` wrote."""
    return CHECKPOINTS.load(Path(path))


def classifier_digest(classifier: SceneClassifier) -> str:
    settings, arrays = _split(classifier)
    return weights_digest(arrays, json.dumps(settings | {"weights_location": None}))


def to_bytes(classifier: SceneClassifier) -> bytes:
    from safetensors.numpy import save

    settings, arrays = _split(classifier)
    return save(arrays | {"settings": np.frombuffer(json.dumps(settings).encode(), np.uint8)})


def from_bytes(content: bytes) -> SceneClassifier:
    from safetensors import SafetensorError
    from safetensors.numpy import load

    try:
        arrays = load(content)
        return _join(json.loads(arrays.pop("settings").tobytes()), arrays)
    except (SafetensorError, LookupError, TypeError, ValueError, RecursionError) as error:
        raise MroiError("the scene classifier in the map is damaged; build it again") from error


def _split(classifier: SceneClassifier) -> tuple[Tree, Tree]:
    settings = {name: getattr(classifier, name) for name in _SETTINGS}
    return settings, {name: np.ascontiguousarray(getattr(classifier, name)) for name in _ARRAYS}


def _join(settings: Tree, arrays: Tree) -> SceneClassifier:
    fields = {name: settings[name] for name in _SETTINGS}
    tuples: Tree = {name: tuple(fields[name]) for name in ("classes", "image_size")}
    classifier = SceneClassifier(**fields | tuples | arrays)
    if not _is_sound(classifier):
        raise ValueError("its parts do not fit together")
    return classifier


def _is_sound(classifier: SceneClassifier) -> bool:
    arrays = [getattr(classifier, name) for name in _ARRAYS]
    anchors, channels = classifier.anchors.shape
    shapes = [(1, channels), (anchors, channels), (anchors, len(classifier.classes))]
    texts = (*classifier.classes, classifier.layer, classifier.weights_digest)
    height, width = classifier.image_size
    return (
        [array.shape for array in arrays] == shapes
        and all(x.size and x.dtype == np.float32 and np.isfinite(x).all() for x in arrays)
        and all(isinstance(text, str) for text in texts)
        and isinstance(classifier.weights_location, str | None)
        and classifier.network in NETWORKS
        and all(type(side) is int and side >= 16 for side in (height, width))
        and height * width <= MAX_INPUT_PIXELS
    )


CHECKPOINTS = Checkpoints[SceneClassifier](
    noun="scene classifier",
    cure="make one with `mroi train`",
    settings_file="classifier.json",
    split=_split,
    join=_join,
    digest=classifier_digest,
)
