"""Saves and loads scene classifiers: as Orbax checkpoints, and as bytes inside a map."""

import dataclasses
import json
import os
from pathlib import Path

import numpy as np

from mroi_jax.networks.scenes import SceneClassifier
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
    except (SafetensorError, KeyError) as error:
        raise ValueError("its scene classifier cannot be read") from error


def _split(classifier: SceneClassifier) -> tuple[Tree, Tree]:
    settings = {name: getattr(classifier, name) for name in _SETTINGS}
    return settings, {name: np.ascontiguousarray(getattr(classifier, name)) for name in _ARRAYS}


def _join(settings: Tree, arrays: Tree) -> SceneClassifier:
    fields = {name: settings[name] for name in _SETTINGS}
    tuples: Tree = {name: tuple(fields[name]) for name in ("classes", "image_size")}
    return SceneClassifier(**fields | tuples | arrays)


CHECKPOINTS = Checkpoints[SceneClassifier](
    noun="scene classifier",
    cure="make one with `mroi train`",
    settings_file="classifier.json",
    split=_split,
    join=_join,
    digest=classifier_digest,
)
