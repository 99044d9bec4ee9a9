"""The named recipes."""

import dataclasses
from typing import Any

from mroi_jax.errors import MroiError
from mroi_jax.extraction.recipes import RECIPE_FIELDS, Recipe, as_tuples
from mroi_jax.kernels.windows import WINDOW
from mroi_jax.methods.boxes import Boxes
from mroi_jax.methods.cells import Cells
from mroi_jax.methods.method import Method
from mroi_jax.methods.seqslam import SeqSlam
from mroi_jax.methods.vectors import Vectors
from mroi_jax.methods.weighted_cells import WeightedCells
from mroi_jax.methods.whole import WholeLayers
from mroi_jax.pretrained.catalogue import NETWORKS

_DINOV2_CELLS = Recipe(
    name="dinov2-cells",
    network="dinov2-small",
    image_size=(154, 280),
    # For 4:3, 3:4 and 9:16. The scale of the second lies between that of a crop from a landscape
    # frame and that of the same camera turned on its side.
    other_sizes=((182, 238), (196, 140), (280, 154)),
    layers=("attention8",),
    method=Cells(),
)
_DEFAULT = dataclasses.replace(
    _DINOV2_CELLS,
    name="dinov2-weighted",
    # Also for square frames, and for panoramas.
    other_sizes=(*_DINOV2_CELLS.other_sizes, (196, 210), (126, 336), (98, 434)),
    layers=("attention8", "attention11"),
    method=WeightedCells(),
)
_ACCURATE = Recipe(
    name="accurate",
    network="dinov2-small",
    image_size=(196, 350),
    other_sizes=((224, 294), (238, 182), (350, 196), (252, 266), (154, 434), (112, 602)),
    layers=("block8", "attention11", "final"),
    method=WeightedCells(bits=384, lag_penalty=7, shortlist=64),
)


def _box_recipes(network: str, crop_side: int) -> list[Recipe]:
    """Hou's method, its hashed form, and the paper's baselines."""

    def recipe(family: str, layers: tuple[str, ...], method: Boxes) -> Recipe:
        return Recipe(
            name=f"{family}-{network}",
            network=network,
            image_size=(360, 640),
            layers=layers,
            method=method,
        )

    fused = ("conv3", "conv4", "conv5")
    return [
        recipe("mroi", fused, Boxes(floats=1024)),
        recipe(
            "mroi-lsh",
            fused,
            Boxes(bits=1024, shortlist=64, hyperplanes="structured", moments=True),
        ),
        recipe("fast-rcnn", ("conv5",), Boxes(floats=1024)),
        recipe("crops", ("pool5",), Boxes(floats=1024, crop_side=crop_side)),
        recipe(
            "crops-single", ("pool5",), Boxes(floats=1024, crop_side=crop_side, crops_at_once=1)
        ),
    ]


_HOLISTIC = Recipe(
    name="holistic-conv3",
    network="alexnet",
    image_size=(227, 227),
    layers=("conv3",),
    # These codes are not centred, so even unrelated ones share 70% of their bits.
    method=WholeLayers(repeat_share=0.12),
)
_LSH = dataclasses.replace(
    _HOLISTIC,
    name="lsh-conv3",
    method=_HOLISTIC.method.changed(bits=8192),
)
_SEQSLAM = Recipe(
    name="seqslam",
    network="patches",
    image_size=(32, 64),
    layers=("patches",),
    method=SeqSlam(),
)
_MEGALOC = Recipe(
    name="megaloc",
    network="megaloc",
    image_size=(322, 322),
    layers=("descriptor",),
    method=Vectors(),
)
_ON_ALEXNET = _box_recipes("alexnet", 227)

_PRESETS = [
    _DEFAULT,
    _DINOV2_CELLS,
    _ACCURATE,
    _MEGALOC,
    *_ON_ALEXNET,
    *_box_recipes("vggm", 224),
    _HOLISTIC,
    _LSH,
    _SEQSLAM,
]
_SHORT_NAMES = {"default": _DEFAULT, "holistic": _HOLISTIC} | {
    recipe.name.removesuffix("-alexnet"): recipe for recipe in _ON_ALEXNET
}
RECIPES = _SHORT_NAMES | {recipe.name: recipe for recipe in _PRESETS}

# What is said of a recipe whose method lacks one of these settings.
_LACKS = {
    "bits": "is not hashed",
    "landmarks": "has no boxes to count",
    "regions": "describes whole layers",
}


def get_recipe(recipe: str | Recipe = "default", **settings: Any) -> Recipe:
    """Returns a preset, or a given recipe, with settings of its own or of its method changed."""
    if isinstance(recipe, str):
        if recipe not in RECIPES:
            raise MroiError(f"unknown recipe {recipe}; choose from {', '.join(RECIPES)}")
        recipe = RECIPES[recipe]
    elif not isinstance(recipe, Recipe):
        raise MroiError(
            f"recipe must be a name or a Recipe, not {type(recipe).__name__}; "
            "pass a network as `network=` and an extractor as `extractor=`"
        )
    if (network := settings.pop("network", None)) is not None:
        settings = _following_network(recipe, network, settings) | settings | {"network": network}
    own = {name: settings.pop(name) for name in RECIPE_FIELDS & set(settings)}
    method = own.get("method", recipe.method)
    if not isinstance(method, Method):
        raise MroiError(f"method must be an instance of a Method, such as Cells(), not {method!r}")
    if isinstance(method, Cells) and "regions" in settings:  # Boxes, with the cells' kind of code.
        shared = vars(method).keys() & {field.name for field in dataclasses.fields(Boxes)}
        method = Boxes(**{name: getattr(method, name) for name in shared})
    for name in settings.keys() - vars(method).keys():
        lack = _LACKS.get(name, f"has no setting {name}")
        raise MroiError(f"{recipe.name} {lack}; leave out --{name}")
    if "image_size" in own or not method.follows_frame_shape:
        own.setdefault("other_sizes", ())
    own["method"] = method.changed(**{name: as_tuples(x) for name, x in settings.items()})
    return dataclasses.replace(recipe, **own)


def _following_network(recipe: Recipe, network: str, settings: dict[str, Any]) -> dict[str, Any]:
    """The preset's layers and sizes, moved to another network. Those that were chosen stay."""
    preset = RECIPES.get(recipe.name)
    if preset is None or not isinstance(network, str):
        return {}
    before, after = (_preset_on(preset, name) for name in (recipe.network, network))
    if "method" in settings:
        after.pop("crop_side", None)
    return {
        name: value
        for name, value in after.items()
        if value != before[name] == getattr(recipe, name, None)
    }


def _preset_on(preset: Recipe, network: str) -> dict[str, Any]:
    """The settings that depend on the network: equivalent layers, and sizes in whole cells."""
    entry = NETWORKS.get(network)
    equivalents, cell = (entry.equivalents, entry.cell_pixels or 1) if entry else ({}, 1)

    def in_cells(side: int) -> int:
        return max(round(side / cell), WINDOW) * cell

    crop_side = getattr(preset, "crop_side", None)
    return {
        "layers": tuple(equivalents.get(layer, layer) for layer in preset.layers),
        "image_size": tuple(map(in_cells, preset.image_size)),
        "crop_side": crop_side and in_cells(crop_side),
    }
