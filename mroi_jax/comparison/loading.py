"""Loads the methods of a comparison, and gives each the weights that suit it."""

import collections
import contextlib
import dataclasses
import inspect
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mroi_jax.comparison.method_text import Wanted, parse_definition, parse_method
from mroi_jax.errors import MroiError
from mroi_jax.extraction.extractor import Extractor
from mroi_jax.extraction.given import descriptor_extractor, takes_descriptors
from mroi_jax.extraction.loading import load_extractor, load_network
from mroi_jax.extraction.presets import get_recipe
from mroi_jax.extraction.recipes import Recipe
from mroi_jax.extraction.saving import saved_extractor
from mroi_jax.frames.frame import Frame
from mroi_jax.frames.images import file_digest
from mroi_jax.sources.listing import Listing

PathLike = str | os.PathLike[str]
Methods = str | Iterable[str] | Mapping[str, str | Recipe | Extractor | tuple[Any, Any]]

# The other settings belong to the recipe, and decide which weights can serve it.
_LOADING_KEYWORDS = inspect.signature(load_extractor).parameters.keys() - {"network"}


class Contender(NamedTuple):
    """A method that is ready to run. Its frames carry its descriptors, if it takes any."""

    extractor: Extractor
    places: list[Frame]
    queries: list[Frame]
    settings: dict[str, Any]


def wanted_methods(methods: Methods) -> list[Wanted]:
    """Reads the methods and checks their names. It loads nothing."""
    if isinstance(methods, Mapping):
        wanted = [
            parse_definition(name, x) if isinstance(x, str) else Wanted(name, x)
            for name, x in methods.items()
        ]
    else:
        texts = [methods] if isinstance(methods, str) else list(methods)
        if not all(isinstance(text, str) for text in texts):
            raise MroiError("a method that is not text needs a name; pass a dict by name")
        wanted = list(map(parse_method, texts))
    if not wanted:
        raise MroiError("there is nothing to compare; add a --method")
    for name, uses in collections.Counter(method.name for method in wanted).items():
        if not (isinstance(name, str) and name.strip() and name.isprintable()):
            raise MroiError(f"{name!r} cannot name a method; choose one line of text")
        if uses > 1:
            raise MroiError(f"{uses} methods are named {name}; give each its own, as NAME=RECIPE")
    return wanted


def with_shared_weights(methods: Sequence[Wanted], shared: Sequence[PathLike]) -> list[Wanted]:
    """Hands each of the weights to the recipes that they suit, unless those have their own."""
    recipes = {}
    for method in methods:
        if isinstance(method.what, str | Recipe) and "weights" not in method.settings:
            own = {x: y for x, y in method.settings.items() if x not in _LOADING_KEYWORDS}
            with naming(method):
                recipes[method.name] = get_recipe(method.what, **own)
    given: dict[str, PathLike] = {}
    for weights in shared:
        for name in _suited_by(weights, recipes):
            if given.setdefault(name, weights) != weights:
                raise MroiError(
                    f"both {given[name]} and {weights} suit the method {name}; give each method "
                    "its own, as in --method NAME=RECIPE,weights=PATH"
                )
    return [
        dataclasses.replace(x, settings=x.settings | {"weights": given[x.name]})
        if x.name in given
        else x
        for x in methods
    ]


def load_method(
    method: Wanted, places: Listing, queries: Listing, bing_model: PathLike | None
) -> Contender:
    """Loads a method's weights or its descriptors."""
    facts: dict[str, Any] = {}
    if isinstance(method.what, tuple | list):
        if len(method.what) != 2:
            raise MroiError("descriptors come as a pair; give the map's and then the queries'")
        places, queries = map(_with_descriptors, (places, queries), method.what)
        extractor = descriptor_extractor(np.size(places.frames[0].vector), **method.settings)
        facts["descriptors"] = list(map(_facts_of_descriptors, method.what))
    elif isinstance(method.what, Extractor):
        extractor = method.what
    else:
        settings: dict[str, Any] = {"bing_model": bing_model} | method.settings
        extractor = load_extractor(method.what, **settings)
        if "bing_model" in extractor.parameters:
            facts["bing_model"] = settings["bing_model"]
    recipe, network = extractor.recipe, extractor.network
    if not takes_descriptors(recipe):
        facts |= {"weights": network.location, "weights_digest": network.digest}
    facts = {"recipe": recipe.settings(), "changed": method.settings, **facts}
    return Contender(extractor, places.frames, queries.frames, facts)


def _with_descriptors(listing: Listing, descriptors: Any) -> Listing:
    if descriptors is None:
        raise MroiError("one side has no descriptors; give the map's and then the queries'")
    return Listing.of(listing, dataclasses.replace(listing.options, descriptors=descriptors))


def _facts_of_descriptors(given: Any) -> dict[str, str] | None:
    if not isinstance(given, str | os.PathLike):
        return None
    return {"file": os.path.abspath(given), "sha256": file_digest(Path(given)).hex()}


@contextlib.contextmanager
def naming(method: Wanted) -> Iterator[None]:
    """Says which method an error is about. A typed setting of the wrong kind is such an error."""
    try:
        yield
    except MroiError as error:
        raise MroiError(f"the method {method.name}: {error}") from error
    except (TypeError, ValueError) as error:
        if not method.settings:
            raise
        raise MroiError(
            f"the method {method.name} has a setting that it cannot take ({error}); "
            "see docs/compare.md for their forms"
        ) from error


def _suited_by(weights: PathLike, recipes: Mapping[str, Recipe]) -> list[str]:
    """A saved extractor suits its own recipe. Other weights suit the network that loads them."""
    cure = "give them to one method, as in --method NAME=RECIPE,weights=PATH"
    if saved := saved_extractor(weights):
        own = saved.recipe.name, saved.recipe.network
        if not (names := [name for name, x in recipes.items() if (x.name, x.network) == own]):
            raise MroiError(f"{weights} holds an extractor of none of these recipes; {cure}")
        return names
    networks, refusals = {}, []
    for recipe in recipes.values():
        if recipe.network not in networks:
            try:
                load_network(recipe.network, weights, recipe.input_sizes, "auto", recipe.layers)
                networks[recipe.network] = True
            except MroiError as error:
                networks[recipe.network] = False
                refusals.append(f"for {recipe.network}, {str(error).partition(';')[0]}")
    suited = [network for network, loads in networks.items() if loads]
    if not suited:
        causes = ". And ".join(refusals) or "no recipe is left without weights"
        raise MroiError(f"--weights {weights} suit no method ({causes}); correct or drop that flag")
    if len(suited) > 1:
        raise MroiError(f"--weights {weights} could be for {' or '.join(suited)}; {cure}")
    return [name for name, recipe in recipes.items() if recipe.network in suited]
