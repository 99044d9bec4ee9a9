"""The named recipes. Every prior and threshold comes from experiments/threshold.py."""

import dataclasses
from typing import Any

from mroi_jax.errors import MroiError
from mroi_jax.extraction.recipes import Recipe

_DINOV2_CELLS = Recipe(
    name="dinov2-cells",
    network="dinov2-small",
    image_size=(140, 224),
    layers=("block9", "block11", "block12"),
    regions="cells",
    bits=256,
    shortlist=64,
    background_prior=0.057,
    threshold=0.065,
)


def _box_recipes(network: str, crop_side: int) -> list[Recipe]:
    """Hou's method, its hashed form, and the paper's baselines. The constants are AlexNet's."""

    def recipe(family: str, prior: float, threshold: float, **settings: Any) -> Recipe:
        return Recipe(
            name=f"{family}-{network}",
            network=network,
            image_size=(360, 640),
            regions="bing",
            background_prior=prior,
            threshold=threshold,
            **settings,
        )

    fused = ("conv3", "conv4", "conv5")
    crops = {"layers": ("pool5",), "floats": 1024, "crop_side": crop_side}
    return [
        recipe("mroi", 0.052, 0.087, layers=fused, floats=1024),
        recipe("mroi-lsh", 0.05, 0.056, layers=fused, bits=1024, shortlist=64),
        recipe("fast-rcnn", 0.033, 0.072, layers=("conv5",), floats=1024),
        recipe("crops", 0.068, 0.077, **crops),
        recipe("crops-single", 0.068, 0.077, **crops, crops_at_once=1),
    ]


_HOLISTIC = Recipe(
    name="holistic-conv3",
    network="alexnet",
    image_size=(227, 227),
    layers=("conv3",),
    regions="whole",
    hyperplanes="structured",
    background_prior=0.3,
    threshold=0.1,
)
_LSH = dataclasses.replace(_HOLISTIC, name="lsh-conv3", bits=8192, shortlist=32)
_SEQSLAM = Recipe(
    name="seqslam",
    network="none",
    image_size=(32, 64),
    layers=("patches",),
    regions="whole",
    seqslam_frames=10,
    background_prior=0,
    threshold=0.1,  # OpenSeqSLAM's demo accepts a ratio of costs up to 0.9.
)

_PRESETS = [
    _DINOV2_CELLS,
    *_box_recipes("alexnet", 227),
    *_box_recipes("vggm", 224),
    _HOLISTIC,
    _LSH,
    _SEQSLAM,
]
RECIPES = {"default": _DINOV2_CELLS, "holistic": _HOLISTIC} | {x.name: x for x in _PRESETS}


def get_recipe(recipe: str | Recipe = "default", **settings: Any) -> Recipe:
    """Returns a preset, or a given recipe, with the named settings changed."""
    if isinstance(recipe, str):
        if recipe not in RECIPES:
            raise MroiError(f"unknown recipe {recipe}; choose from {', '.join(RECIPES)}")
        recipe = RECIPES[recipe]
    regions = settings.get("regions", recipe.regions)
    if "landmarks" in settings and regions in ("cells", "whole"):
        raise MroiError(f"{recipe.name} has no boxes to count; leave out --landmarks")
    if regions != recipe.regions == "whole":
        raise MroiError(f"{recipe.name} describes whole layers; leave out --regions")
    if regions == "whole" and "bits" in settings:
        shortlist = _LSH.shortlist if settings["bits"] else None
        settings = {"floats": None, "shortlist": shortlist} | settings
    return dataclasses.replace(recipe, **settings)
