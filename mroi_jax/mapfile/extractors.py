"""Loads the extractor that a map was built with, and refuses any that would describe otherwise."""

import dataclasses
import os

from mroi_jax.errors import MroiError
from mroi_jax.extraction.extractor import Extractor
from mroi_jax.extraction.given import takes_descriptors, without_network
from mroi_jax.extraction.loading import Weights, assemble
from mroi_jax.mapfile.format_1 import directly_rounded_digest
from mroi_jax.mapfile.header import Header
from mroi_jax.mapfile.store import Store
from mroi_jax.networks.network import OWN_WEIGHTS
from mroi_jax.networks.precision import Precision
from mroi_jax.pretrained.catalogue import NETWORKS

_OWN_EXTRACTOR = (
    "pass its extractor to PlaceMap.open, or save that with save_extractor and pass --weights"
)


def extractor_for(
    store: Store, weights: Weights, scene_weights: Weights, precision: Precision
) -> Extractor:
    header, classifier = store.header, store.header.scene_classifier
    if scene_weights is not None:
        if classifier is None:
            raise MroiError(f"{store.path} has no scene classifier; leave out --scene_weights")
        classifier = dataclasses.replace(classifier, weights_location=os.fspath(scene_weights))
    if takes_descriptors(header.recipe):
        if weights is not None:
            raise MroiError(
                f"{store.path} holds descriptors and has no network; leave out --weights"
            )
        require_own_extractor(store, extractor := without_network(header.recipe))
        return extractor
    weights = weights or _recorded_weights(header)
    if weights is None and header.weights_digest.startswith(OWN_WEIGHTS):
        raise MroiError(
            f"{store.path} was built with weights that were changed or made in memory; "
            + _OWN_EXTRACTOR
        )
    extractor = assemble(header.recipe, weights, header.parameters, classifier, precision)
    loaded = Header.of(extractor)
    if loaded.weights_digest != header.weights_digest:
        raise MroiError(
            f"the weights {f'at {weights}' if weights else 'as published'} differ from those that "
            f"built {store.path}; pass --weights with the map's own, or build the map again"
        )
    if differences := _differences(header, loaded, extractor):
        raise MroiError(
            f"the codes of {store.path} cannot be made again, since it differs in "
            f"{differences[0]}; {_OWN_EXTRACTOR}"
        )
    return extractor


def require_own_extractor(store: Store, extractor: Extractor) -> None:
    if differences := _differences(store.header, Header.of(extractor), extractor):
        raise MroiError(
            f"this extractor and {store.path} differ in {', '.join(differences[:3])}, so their "
            "codes cannot be compared; pass the one that built the map"
        )


def _differences(stored: Header, loaded: Header, extractor: Extractor) -> list[str]:
    found = stored.differences(loaded)
    if found == ["projection"] and stored.drawn_digest == directly_rounded_digest(extractor):
        return []
    return found


def _recorded_weights(header: Header) -> str | None:
    """Published weights that are no longer where the map has them are downloaded."""
    location, entry = header.weights_location, NETWORKS.get(header.recipe.network)
    is_published = entry is not None and header.weights_digest == entry.published_digest
    return location if location and (os.path.exists(location) or not is_published) else None
