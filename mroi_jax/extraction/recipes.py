"""Recipes: the settings of the one pipeline that every method runs through."""

import dataclasses
import json
from typing import Any, Self

from mroi_jax.errors import MroiError
from mroi_jax.kernels.hashing import WORD_BITS
from mroi_jax.pretrained.catalogue import NETWORKS

MAX_CELLS = 1600  # Matching takes memory that grows with the square of this.


@dataclasses.dataclass(frozen=True)
class Recipe:
    """Everything that decides a map's codes and answers. Hashable, so `jit` takes it as static.

    Attributes:
        name: The preset that these settings started from.
        network: A key of `pretrained.catalogue.NETWORKS`.
        image_size: The (height, width) that frames are resized to.
        layers: The network's layers to fuse, in order.
        bits: The length of each region's code.
        seed: Draws the random projection.
        global_grid: The (rows, columns) that regions are averaged on for the global code.
        shortlist: How many places the global code passes on to landmark matching.
        window: A landmark is this many cells high and wide.
        background_prior: The least that a wrong place is assumed to score.
        threshold: The confidence from which the best match is accepted.
    """

    name: str
    network: str
    image_size: tuple[int, int]
    layers: tuple[str, ...]
    bits: int
    seed: int
    global_grid: tuple[int, int]
    shortlist: int
    window: int
    background_prior: float
    threshold: float

    def __post_init__(self) -> None:
        for field in ("image_size", "layers", "global_grid"):
            if isinstance(getattr(self, field), str):
                raise MroiError(f"{field} must be a tuple, not the text {getattr(self, field)!r}")
            object.__setattr__(self, field, tuple(getattr(self, field)))
        if self.network not in NETWORKS:
            raise MroiError(f"unknown network {self.network}; choose from {', '.join(NETWORKS)}")
        if not self.layers or len(set(self.layers)) < len(self.layers):
            raise MroiError(f"layers must name one or more layers, each once: {self.layers}")
        if self.bits < 1 or self.bits % WORD_BITS:
            raise MroiError(f"bits must be a positive multiple of {WORD_BITS}, not {self.bits}")
        if min(self.shortlist, self.window, *self.global_grid) < 1:
            raise MroiError("shortlist, window and global_grid must be at least 1")
        stride = NETWORKS[self.network].stride
        if (
            any(side % stride for side in self.image_size)
            or min(self.grid) < self.window
            or self.regions > MAX_CELLS
        ):
            raise MroiError(
                f"image_size {'x'.join(map(str, self.image_size))} does not suit {self.network}; "
                f"use multiples of {stride} from {self.window * stride}, such as 224x308, "
                f"with at most {MAX_CELLS * stride**2} pixels"
            )

    @property
    def grid(self) -> tuple[int, int]:
        """The (rows, columns) of cells."""
        stride = NETWORKS[self.network].stride
        return self.image_size[0] // stride, self.image_size[1] // stride

    @property
    def regions(self) -> int:
        """The number of codes that describe one image, besides the global one."""
        return self.grid[0] * self.grid[1]

    @property
    def words(self) -> int:
        """The length of a region's code, in words."""
        return self.bits // WORD_BITS

    @property
    def global_words(self) -> int:
        """The length of the global code, in words."""
        return self.global_grid[0] * self.global_grid[1] * self.words

    def to_json(self) -> str:
        return json.dumps(dataclasses.asdict(self))

    @classmethod
    def from_json(cls, text: str) -> Self:
        return cls(**json.loads(text))


_DINOV2_CELLS = Recipe(
    name="dinov2-cells",
    network="dinov2-small",
    image_size=(140, 224),
    layers=("block9", "block11", "block12"),
    bits=256,
    seed=0,
    global_grid=(4, 4),
    shortlist=64,
    window=3,
    # Both come from experiments/threshold.py.
    background_prior=0.057,
    threshold=0.065,
)

RECIPES = {"default": _DINOV2_CELLS, _DINOV2_CELLS.name: _DINOV2_CELLS}


def get_recipe(recipe: str | Recipe = "default", **settings: Any) -> Recipe:
    """Returns a preset, or a given recipe, with the named settings changed."""
    if isinstance(recipe, str):
        if recipe not in RECIPES:
            raise MroiError(f"unknown recipe {recipe}; choose from {', '.join(RECIPES)}")
        recipe = RECIPES[recipe]
    return dataclasses.replace(recipe, **settings)
