"""Assembles an extractor from a recipe and its weights."""

import contextlib
import dataclasses
import functools
import os
from pathlib import Path
from typing import Any

import jax
import numpy as np

from mroi_jax.cache import remembered
from mroi_jax.errors import MroiError
from mroi_jax.extraction.extractor import Extractor
from mroi_jax.extraction.presets import get_recipe
from mroi_jax.extraction.recipes import Recipe
from mroi_jax.extraction.saving import saved_extractor
from mroi_jax.kernels.resize import Size
from mroi_jax.methods.method import NetworkFacts
from mroi_jax.networks.network import Network
from mroi_jax.networks.precision import Precision, network_dtype, operand_dtype
from mroi_jax.networks.scenes import SceneClassifier
from mroi_jax.pretrained.bing import Bing
from mroi_jax.pretrained.catalogue import CUSTOM, NETWORKS
from mroi_jax.pretrained.downloads import downloads_folder
from mroi_jax.pretrained.scenes import load_scene_classifier

Weights = str | os.PathLike[str] | None


def load_extractor(
    recipe: str | Recipe = "default",
    *,
    weights: Weights = None,
    network: str | Network | None = None,
    bing_model: str | os.PathLike[str] | Bing | None = None,
    scene_classifier: str | os.PathLike[str] | SceneClassifier | None = None,
    precision: Precision = "auto",
    projection: np.ndarray | None = None,
    position_bias: np.ndarray | None = None,
    **settings: Any,
) -> Extractor:
    """Loads a recipe's network, and makes the arrays that its method needs.

    Args:
        recipe: A preset's name, or a `Recipe`.
        weights: Where the weights are, or a folder from `save_extractor`, which brings its own
            recipe. By default they are downloaded on first use.
        network: In place of the recipe's: a name in the catalogue, or a `Network` of your own.
            One of the catalogue takes the equivalents of the preset's layers and sizes. If yours
            lacks the recipe's layers and you name no others, all that it returns are used.
        bing_model: The folder of BING's model, for a recipe that needs it. By default a download.
        scene_classifier: One from `train_scene_classifier`, or its folder. A map made with this
            extractor then searches only the kinds of scene that a query shows.
        precision: Of the matrix products. Codes made at any precision match each other.
        projection: For a recipe of cells, a matrix in place of the one that its seed draws.
        position_bias: Likewise, in place of the shipped one times that matrix.
        **settings: Those of the recipe or its method to change, such as `bits=128`.
    """
    recipe = choose_recipe(recipe, weights, network=network, **settings)
    own = None if isinstance(network, str | None) else jax.device_put(network)
    if own is not None and "layers" not in settings:
        recipe = _with_layers_of(own, recipe)
    if scene_classifier is not None and not isinstance(scene_classifier, SceneClassifier):
        scene_classifier = load_scene_classifier(scene_classifier)
    arrays = {"projection": projection, "position_bias": position_bias}
    given = {name: array for name, array in arrays.items() if array is not None}
    extractor = assemble(
        recipe, own or weights, given | {"bing_model": bing_model}, scene_classifier, precision
    )
    for name in (
        given.keys() - extractor.recipe.method.stored_parameters(extractor.parameters).keys()
    ):
        raise MroiError(f"a {name} of shape {given[name].shape} does not suit these settings")
    return extractor


def choose_recipe(recipe: str | Recipe, weights: Weights, **settings: Any) -> Recipe:
    """The recipe with its settings changed. A saved extractor's replaces the default one."""
    if (network := settings.get("network")) is not None and not isinstance(network, str):
        _check_own(network, weights)
        settings["network"] = CUSTOM
    if (saved := saved_extractor(weights)) is None:
        return get_recipe(recipe, **settings)
    if isinstance(recipe, str) and (
        recipe == "default" or get_recipe(recipe).name == saved.recipe.name
    ):
        recipe = saved.recipe
    if settings.get("network") not in (None, saved.recipe.network):
        raise MroiError(
            f"the extractor saved at {weights} brings its own network, {saved.recipe.network}; "
            "leave out --network"
        )
    chosen = get_recipe(recipe, **settings | {"network": saved.recipe.network})
    if chosen.network == CUSTOM and "layers" not in settings:
        return _with_layers_of(saved.network, chosen)
    return chosen


def assemble(
    recipe: Recipe,
    weights: Weights | Network,
    given: dict[str, Any],
    classifier: SceneClassifier | None,
    precision: Precision,
) -> Extractor:
    """`given` goes to the method's `make_parameters`: a caller's arrays, or those from a map."""
    given = {name: value for name, value in given.items() if value is not None}
    saved = None if isinstance(weights, Network) else saved_extractor(weights)
    classifier = classifier or (saved.scene_classifier if saved else None)
    network, scene_network = _load_networks(recipe, weights, classifier, precision)
    facts = _facts_of(network, recipe, operand_dtype(precision))
    method = recipe.method.fitted_to(facts)
    if not recipe.cell_pixels:  # Otherwise the recipe has worked them out already.
        shapes = (_layer_shapes(network, size)[recipe.layers[0]] for size in recipe.input_sizes)
        method = method.with_grids(tuple(shape[:2] for shape in shapes))  # type: ignore[misc]
    recipe = dataclasses.replace(recipe, method=method)
    if saved:
        parameters = saved.parameters_for(recipe, facts, given)
    else:
        parameters = recipe.method.make_parameters(facts, given)
    return jax.device_put(Extractor(recipe, network, parameters, classifier, scene_network))


def load_network(
    name: str,
    weights: Weights | Network,
    sizes: tuple[Size, ...],
    precision: Precision,
    layers: tuple[str, ...],
) -> Network:
    """A network that returns at least `layers`, for images of the given sizes."""
    saved = None if isinstance(weights, Network) else saved_extractor(weights)
    if saved or isinstance(weights, Network):
        network: Any = saved.network if saved else weights
        for size in sizes:
            if missing := [x for x in layers if x not in (shapes := _layer_shapes(network, size))]:
                raise MroiError(
                    f"this network has no layer {missing[0]}; choose from {', '.join(shapes)}"
                )
        return network
    if name == CUSTOM:
        raise MroiError(
            "this recipe runs a network of your own; pass it as `network`, or pass --weights "
            "with a folder from save_extractor"
        )
    dtype = network_dtype(precision)
    load = functools.partial(
        NETWORKS[name].load, weights, layers=layers, image_sizes=sizes, dtype=dtype
    )
    # The hub's copy needs no watching, since a checksum fixes its content.
    is_local = weights is not None and os.path.exists(weights)
    source = Path(weights or "").absolute() if is_local else downloads_folder()
    key = (name, weights, source, sizes, dtype, operand_dtype(precision), layers)
    return remembered(key, load, reads=[source])


def _load_networks(
    recipe: Recipe,
    weights: Weights | Network,
    classifier: SceneClassifier | None,
    precision: Precision,
) -> tuple[Network, Network | None]:
    """The recipe's network, and a second one if the classifier cannot read a layer of the first."""
    load = functools.partial(load_network, recipe.network, weights, recipe.input_sizes, precision)
    if classifier is None:
        return load(recipe.layers), None
    if recipe.image_size == recipe.input_sizes[0] == classifier.image_size:
        with contextlib.suppress(MroiError):  # Weights that are not its own may lack its layer.
            shared = load(tuple(dict.fromkeys((*recipe.layers, classifier.layer))))
            if shared.digest == classifier.weights_digest:
                return shared, None
    network = load(recipe.layers)
    if network.digest != classifier.weights_digest or saved_extractor(network.location):
        weights = classifier.weights_location
    cure = "put them back, or for a map pass --scene_weights"
    try:
        second = load_network(
            classifier.network, weights, (classifier.image_size,), precision, (classifier.layer,)
        )
    except MroiError as error:
        cause = str(error).partition(";")[0]
        raise MroiError(f"the scene classifier's weights fail ({cause}); {cure}") from error
    if second.digest != classifier.weights_digest:
        raise MroiError(f"the scene classifier's weights, {weights}, have changed; {cure}")
    return network, second


def _check_own(network: object, weights: Weights) -> None:
    if not isinstance(network, Network):
        raise MroiError(
            f"network must be a name or a Network, not {type(network).__name__}; "
            "wrap yours as Network(module, params)"
        )
    if weights is not None:
        raise MroiError("a Network brings its own weights; leave out `weights`")
    try:
        hash(network.module)
    except TypeError as error:
        raise MroiError(
            f"jit needs a hashable module ({error}); give it tuples in place of lists"
        ) from error


def _with_layers_of(network: Network, recipe: Recipe) -> Recipe:
    """The recipe's own layers if the network has them, and else all that the network returns."""
    names = _layer_shapes(network, recipe.input_sizes[0])
    return recipe if set(recipe.layers) <= set(names) else get_recipe(recipe, layers=tuple(names))


def _facts_of(network: Network, recipe: Recipe, dtype: np.dtype) -> NetworkFacts:
    size = recipe.input_sizes[0]
    every_shape = _layer_shapes(network, size)
    shapes = {name: every_shape[name] for name in recipe.layers}
    strides = {name: network.stride(name, size, shape) for name, shape in shapes.items()}
    entry = NETWORKS.get(recipe.network)
    bias = entry.position_bias(recipe.layers) if entry and entry.position_bias else None
    heads = entry.heads(recipe.layers[-1]) if entry and entry.heads else None
    return NetworkFacts(shapes, strides, dtype, bias, heads)


def _layer_shapes(network: Network, size: Size) -> dict[str, tuple[int, ...]]:
    """Traces the network, which also finds an image size that it cannot take."""

    def trace() -> dict[str, tuple[int, ...]]:
        image = jax.ShapeDtypeStruct((1, *size, 3), np.float32)
        try:
            layers = jax.eval_shape(Network.__call__, network, image)
        except MroiError:
            raise
        except Exception as error:  # A user's own code may fail in any way.
            cause = str(error).partition("\n")[0][:200]
            raise MroiError(
                f"the network fails on images of {size[0]}x{size[1]} ({cause}); "
                "check it, or choose an image_size that it takes"
            ) from error
        return {name: layer.shape[1:] for name, layer in layers.items()}

    shapes = [np.shape(leaf) for leaf in jax.tree.leaves(network)]
    return remembered((jax.tree.structure(network), shapes, size), trace)
