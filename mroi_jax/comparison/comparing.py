"""`compare`: several methods on one map and its queries."""

import importlib.metadata
import os
import platform
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax

from mroi_jax.comparison import loading
from mroi_jax.comparison.loading import Methods, PathLike
from mroi_jax.comparison.results import Comparison
from mroi_jax.comparison.running import Search, Trial
from mroi_jax.comparison.saving import check_folder, save
from mroi_jax.extraction.describing import require_all_suitable
from mroi_jax.extraction.given import takes_descriptors
from mroi_jax.frames.options import SourceOptions
from mroi_jax.pretrained.downloads import cache_folder
from mroi_jax.sources.listing import Listing, Sources
from mroi_jax.sources.reading import OnUnreadable

_PACKAGES = ("mroi-jax", "jax", "jaxlib", "flax", "numpy")


def compare(
    map_source: Sources,
    query_source: Sources,
    methods: Methods,
    *,
    tolerance: int | None = None,
    radius: float | None = None,
    angle: float | None = None,
    ground_truth: PathLike | None = None,
    sequence: bool = False,
    rotations: int = 1,
    within: float | None = None,
    weights: PathLike | Sequence[PathLike] | None = None,
    bing_model: PathLike | None = None,
    map_options: Mapping[str, Any] | None = None,
    query_options: Mapping[str, Any] | None = None,
    output: PathLike | None = None,
    cache: bool = True,
    timed: bool = True,
    devices: Sequence[Any] | None = None,
    on_listed: Callable[[Listing, Listing], object] | None = None,
    on_method: Callable[[str], object] | None = None,
    on_unreadable: OnUnreadable | None = None,
    progress: bool = False,
) -> Comparison:
    """Maps one source with each method, and judges its answers to the other, as `evaluate` does.

    Every method and the ground truth are checked before any image is described.

    Args:
        methods: A list of texts as `--method` takes them. Or a dict from each name to such a text,
            a `Recipe`, an `Extractor`, or the map's and the queries' descriptors as a tuple of
            arrays or files. The others are tested against the first.
        weights: One path or several. Each goes to the recipes that it suits.
        map_options: Those of `SourceOptions` for the map, such as its `positions`.
        query_options: Those for the queries.
        output: A folder for the table, the plots, the differing queries and the settings.
        cache: Whether features are kept on disk, and taken from there.
        timed: False spares the timing, which describes some queries anew.
        devices: They share each batch and the map.
        on_listed: Gets the frames of the map and of the queries, once they are listed.
        on_method: Gets each method's name as its work starts.
    """
    wanted = loading.wanted_methods(methods)
    rule = {"tolerance": tolerance, "radius": radius, "angle": angle, "ground_truth": ground_truth}
    options = [SourceOptions(**given or {}) for given in (map_options, query_options)]
    if output is not None:
        inputs = [map_source, query_source, ground_truth, *(x.positions for x in options)]
        check_folder(Path(output), inputs)
    places, queries = map(Listing.of, (map_source, query_source), options)
    if on_listed:
        on_listed(places, queries)
    folder = cache_folder() / "features" if cache else None
    search = Search(sequence, rotations, within)
    trial = Trial(places, queries, rule, search, folder, timed, on_unreadable, progress)
    rule_in_words = trial.check()

    shared = [weights] if isinstance(weights, str | os.PathLike) else weights or []
    contenders = {}
    for method in loading.with_shared_weights(wanted, shared):
        with loading.naming(method):
            loaded = contenders[method.name] = loading.load_method(
                method, places, queries, bing_model
            )
            require_all_suitable(loaded.extractor.recipe, loaded.places)
            require_all_suitable(loaded.extractor.recipe, loaded.queries, search.turns)

    results = {}
    # Recipes go first, since only they find the images that cannot be decoded.
    for name in sorted(contenders, key=lambda x: takes_descriptors(contenders[x].extractor.recipe)):
        if on_method:
            on_method(name)
        results[name] = trial.run(contenders[name], devices)
    settings = {
        "map": _facts_of(map_source, places),
        "queries": _facts_of(query_source, queries),
        "rule": rule_in_words,
        **rule,
        **search._asdict(),
        "device": jax.devices()[0].device_kind,
        "versions": _versions(),
    }
    in_order = {name: results[name] for name in contenders}
    comparison = Comparison(in_order, len(places.frames) - len(trial.unreadable_places), settings)
    if output is not None:
        save(comparison, Path(output))
    return comparison


def _facts_of(source: Sources, listing: Listing) -> dict[str, Any]:
    options, usual = vars(listing.options), vars(SourceOptions())
    return {
        "source": os.path.abspath(source) if isinstance(source, str | os.PathLike) else None,
        "frames": len(listing.frames),
        **{name: value for name, value in options.items() if value != usual[name]},
    }


def _versions() -> dict[str, str]:
    installed = importlib.metadata.distributions
    found = {name: x.version for name in _PACKAGES for x in installed(name=name)}
    return {"python": platform.python_version()} | found
