"""Saves an extractor as an Orbax checkpoint, which `weights` then loads."""

import dataclasses
import functools
import json
import os
import typing
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mroi_jax.cache import remembered
from mroi_jax.errors import MroiError
from mroi_jax.extraction.extractor import Extractor, check_extractor
from mroi_jax.extraction.given import takes_descriptors
from mroi_jax.extraction.recipes import Recipe
from mroi_jax.methods.method import NetworkFacts, Parameters
from mroi_jax.networks.exported import ExportedModule
from mroi_jax.networks.network import Network, Origin, checksum_of
from mroi_jax.networks.scenes import SceneClassifier
from mroi_jax.pretrained import scenes
from mroi_jax.pretrained.catalogue import NETWORKS
from mroi_jax.pretrained.checkpoints import Checkpoints, Tree


@dataclasses.dataclass(frozen=True)
class SavedExtractor:
    """An extractor's parts, on the host.

    Attributes:
        parameters: The arrays of each of the method's parameters, as a list.
        constants: Those that hold no arrays of their own, such as BING's, as a map stores them.
    """

    recipe: Recipe
    network: Network
    parameters: dict[str, list[np.ndarray]]
    constants: dict[str, np.ndarray]
    scene_classifier: SceneClassifier | None

    def parameters_for(
        self, recipe: Recipe, facts: NetworkFacts, given: dict[str, Any]
    ) -> Parameters:
        """The method's parameters, with the saved values wherever those still apply."""
        parameters = recipe.method.make_parameters(facts, self.constants | given)
        if _meaning_of_parameters(recipe) != _meaning_of_parameters(self.recipe):
            return parameters
        for name in parameters.keys() & self.parameters.keys() - given.keys():
            (fresh, tree), saved = jax.tree.flatten(parameters[name]), self.parameters[name]
            if [x.shape for x in fresh] == [x.shape for x in saved]:
                leaves = [x.astype(like.dtype) for x, like in zip(saved, fresh, strict=True)]
                parameters[name] = jax.tree.unflatten(tree, leaves)
        return parameters


def save_extractor(
    extractor: Extractor, path: str | os.PathLike[str], *, overwrite: bool = False
) -> None:
    """Writes a folder that `load_extractor`, `PlaceMap.open` and `--weights` take as weights.

    It holds the recipe and every array as it is now, so the network keeps its precision. A network
    of your own is stored as `jax.export` programs, and then runs without your code.
    """
    check_extractor(extractor)
    if takes_descriptors(extractor.recipe):
        raise MroiError("an extractor of descriptors has no network to save; leave this out")
    check_save_target(Path(path), overwrite=overwrite)
    extractor = jax.device_get(jax.device_put(extractor))
    recipe, network = extractor.recipe, extractor.network
    if network.has_own_code:
        module = ExportedModule.of(network, recipe.input_sizes)
        network = Network(module, jax.tree.leaves(network.params), network.strides)
    leaves = {name: jax.tree.leaves(value) for name, value in extractor.parameters.items()}
    stored = recipe.method.stored_parameters(extractor.parameters)
    constants = {name: array for name, array in stored.items() if not leaves.get(name)}
    saved = SavedExtractor(recipe, network, leaves, constants, extractor.scene_classifier)
    _CHECKPOINTS.save(_split(saved), Path(path))


def check_save_target(path: Path, *, overwrite: bool) -> None:
    """Raises unless an extractor may be saved there. Call it before long work."""
    _CHECKPOINTS.check_target(path, overwrite=overwrite)


def saved_extractor(weights: str | os.PathLike[str] | None) -> SavedExtractor | None:
    """The extractor in that folder, or None if the weights are of another kind."""
    if weights is None or not os.path.isfile(settings := Path(weights, _CHECKPOINTS.settings_file)):
        return None
    status = settings.stat()
    return _load(Path(os.path.abspath(weights)), (status.st_ino, status.st_mtime_ns))


@functools.lru_cache(1)  # Each step of loading an extractor asks for it.
def _load(path: Path, version: object) -> SavedExtractor:
    settings, arrays = remembered((__name__, path), lambda: _CHECKPOINTS.load(path), reads=[path])
    with _CHECKPOINTS.naming_damage(path):
        return _join(settings, arrays, os.fspath(path))


def _meaning_of_parameters(recipe: Recipe) -> object:
    return recipe.method.name, recipe.method.seed, recipe.layers


def _split(saved: SavedExtractor) -> tuple[Tree, Tree]:
    network, classifier = saved.network, saved.scene_classifier
    settings = {
        "recipe": saved.recipe.settings(),
        "weights_digest": network.digest,
        "strides": dict(network.strides),
    }
    arrays: Tree = {"network": network.params, "parameters": saved.parameters}
    arrays["constants"] = saved.constants
    if isinstance(network.module, ExportedModule):
        arrays["programs"] = [np.frombuffer(x, np.uint8) for x in network.module.programs]
    else:
        settings["module"] = _to_json(network.module)
    if classifier is not None:
        arrays["scene_classifier"] = np.frombuffer(scenes.to_bytes(classifier), np.uint8)
    return settings, arrays


def _join(settings: Tree, arrays: Tree, location: str) -> SavedExtractor:
    recipe, params = Recipe.from_settings(settings["recipe"]), arrays["network"]
    known = None
    if "module" in settings:
        module = known = _from_json(NETWORKS[recipe.network].module, settings["module"])
    else:
        module = ExportedModule(tuple(program.tobytes() for program in arrays["programs"]))
    origin = Origin(settings["weights_digest"], location, checksum_of(params), known)
    network = Network(module, params, settings["strides"], origin)
    classifier = arrays.get("scene_classifier")
    classifier = None if classifier is None else scenes.from_bytes(classifier.tobytes())
    return SavedExtractor(recipe, network, arrays["parameters"], arrays["constants"], classifier)


def _to_json(value: Any) -> Any:
    """A catalogue's module is a dataclass of numbers, text, dtypes, tuples and such dataclasses."""
    if dataclasses.is_dataclass(value):
        fields = (x.name for x in dataclasses.fields(value))
        is_module = hasattr(value, "parent")  # Flax adds two fields of its own.
        skipped = ("parent", "name") if is_module else ()
        return {name: _to_json(getattr(value, name)) for name in fields if name not in skipped}
    if isinstance(value, tuple):
        return list(map(_to_json, value))
    return value.name if isinstance(value, np.dtype) else value


def _from_json(kind: Any, value: Any) -> Any:
    if isinstance(value, dict):
        kinds = {field.name: field.type for field in dataclasses.fields(kind)}
        return kind(**{name: _from_json(kinds[name], x) for name, x in value.items()})
    if isinstance(value, list):
        return tuple(_from_json(typing.get_args(kind)[0], item) for item in value)
    return jnp.dtype(value) if kind is np.dtype else value


_CHECKPOINTS = Checkpoints[tuple[Tree, Tree]](
    noun="saved extractor",
    cure="save it again with save_extractor",
    settings_file="extractor.json",
    split=lambda parts: ({"extractor": parts[0]}, parts[1]),
    join=lambda settings, arrays: (settings["extractor"], arrays),
    digest=lambda parts: checksum_of(
        [np.frombuffer(json.dumps(parts[0]).encode(), np.uint8), parts[1]]
    ),
)
