"""What a map records of its extractor, so that it can only be used with one that is alike."""

import dataclasses
import json
import os
import sqlite3
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np

from mroi_jax.extraction.extractor import Extractor, check_extractor
from mroi_jax.extraction.recipes import Recipe
from mroi_jax.mapfile.schema import Damage, checksum_of_columns
from mroi_jax.networks.scenes import SceneClassifier
from mroi_jax.pretrained import scenes

# Machines round differently. These are shares of an array's largest value.
_ROUNDING_IN_BFLOAT16 = 0.01
_ROUNDING_IN_A_NETWORK = 0.03

_PROBED_VALUES = 256  # Of each layer.
_PARAMETER_DTYPES = (
    "bfloat16",
    "float16",
    "float32",
    "float64",
    "int8",
    "uint8",
    "int32",
    "uint32",
)


@dataclasses.dataclass(frozen=True, eq=False)
class Header:
    """What a map needs in order to describe later images as it described its own.

    Attributes:
        parameters: The method's arrays that cannot be made again exactly, by name.
        drawn_digest: Of the method's other arrays, which are drawn again from its seed.
        probe: For a user's own network, some of its outputs for a fixed image. The digest of the
            weights cannot show a change in its code, but these do.
    """

    recipe: Recipe
    weights_digest: str
    weights_location: str | None
    parameters: dict[str, np.ndarray]
    drawn_digest: str
    probe: np.ndarray | None
    scene_classifier: SceneClassifier | None

    @classmethod
    def of(cls, extractor: Extractor) -> Self:
        check_extractor(extractor)
        network = extractor.network
        return cls(
            extractor.recipe,
            network.digest,
            network.location,
            extractor.recipe.method.stored_parameters(extractor.parameters),
            extractor.drawn_digest(),
            _probe(extractor) if network.has_own_code else None,
            extractor.scene_classifier,
        )

    @classmethod
    def read(cls, database: sqlite3.Connection) -> Self:
        *row, expected = database.execute("SELECT * FROM header").fetchone()
        arrays = database.execute("SELECT * FROM parameters ORDER BY name").fetchall()
        if checksum_of_columns(sum(arrays, tuple(row))) != expected:
            raise Damage("its header fails its checksum")
        settings, weights, location, drawn, probe, classifier = row
        return cls(
            Recipe.from_settings(json.loads(settings)),
            str(weights),
            location and os.fsdecode(location),
            {str(name): _array(*rest) for name, *rest in arrays},
            drawn,
            probe and np.frombuffer(probe, "<f4"),
            classifier and scenes.from_bytes(classifier),
        )

    def write(self, database: sqlite3.Connection) -> None:
        row = (
            self.recipe.to_json(),
            self.weights_digest,
            self.weights_location and os.fsencode(self.weights_location),
            self.drawn_digest,
            None if self.probe is None else self.probe.astype("<f4").tobytes(),
            self.scene_classifier and scenes.to_bytes(self.scene_classifier),
        )
        arrays = [
            (name, array.dtype.name, json.dumps(array.shape), array.tobytes())
            for name, array in sorted(self.parameters.items())
        ]
        checksum = checksum_of_columns(sum(arrays, row))
        database.execute("INSERT INTO header VALUES (?, ?, ?, ?, ?, ?, ?)", (*row, checksum))
        database.executemany("INSERT INTO parameters VALUES (?, ?, ?, ?)", arrays)

    def differences(self, other: Self) -> list[str]:
        """The names of the settings and models that would give an image other codes or answers."""
        ours, theirs = self._identity(), other._identity()
        found = [name for name in ours | theirs if ours.get(name) != theirs.get(name)]
        for name in self.parameters | other.parameters:
            arrays = self.parameters.get(name), other.parameters.get(name)
            is_rounded = arrays[0] is not None and arrays[0].dtype == jnp.bfloat16
            if not _are_alike(*arrays, _ROUNDING_IN_BFLOAT16 if is_rounded else 0):
                found.append(name.replace("_", " "))
        if not _are_alike(self.probe, other.probe, _ROUNDING_IN_A_NETWORK):
            found.append("what the network computes")
        return found

    def without_paths(self) -> Self:
        """A copy that does not say where the weights lie. A name from the catalogue stays."""

        def kept(location: str | None) -> str | None:
            return location if location and location.isidentifier() else None

        classifier = self.scene_classifier
        if classifier is not None:
            location = kept(classifier.weights_location)
            classifier = dataclasses.replace(classifier, weights_location=location)
        location = kept(self.weights_location)
        return dataclasses.replace(self, weights_location=location, scene_classifier=classifier)

    def _identity(self) -> dict[str, object]:
        settings, classifier = self.recipe.settings(), self.scene_classifier
        models = {
            "weights": self.weights_digest,
            "projection": self.drawn_digest,
            "scene classifier": classifier and scenes.classifier_digest(classifier),
        }
        length = {"the length of their descriptors": settings.pop("floats", None)}
        return {"recipe": settings.pop("name")} | settings | length | models


def _probe(extractor: Extractor) -> np.ndarray:
    """Evenly spaced outputs for an image of coloured squares, each layer scaled to at most 1."""
    height, width = extractor.recipe.input_sizes[0]
    squares = np.random.RandomState(0).uniform(0, 255, (1, height // 4 + 1, width // 4 + 1, 3))
    image = squares.repeat(4, axis=1).repeat(4, axis=2)[:, :height, :width].astype(np.float32)
    layers = jax.device_get(extractor.network(image))
    samples = []
    for name in extractor.recipe.layers:
        values = np.nan_to_num(layers[name].astype(np.float32).ravel())
        chosen = values[np.linspace(0, len(values) - 1, _PROBED_VALUES).astype(int)]
        samples.append(chosen / max(abs(chosen).max(), 1e-30))
    return np.concatenate(samples)


def _are_alike(ours: np.ndarray | None, theirs: np.ndarray | None, tolerance: float) -> bool:
    if ours is None or theirs is None or ours.shape != theirs.shape:
        return ours is theirs
    ours, theirs = ours.astype(float), theirs.astype(float)
    return bool(abs(ours - theirs).max(initial=0) <= tolerance * abs(ours).max(initial=0))


def _array(dtype: str, shape: str, content: bytes) -> np.ndarray:
    if dtype not in _PARAMETER_DTYPES:
        raise Damage("a parameter of its method is not an array of numbers")
    return np.frombuffer(content, jnp.dtype(dtype)).reshape(json.loads(shape))
