"""`Recipe`: a name for a network, a method and their settings."""

import dataclasses
import json
import math
from collections.abc import Mapping
from typing import Any, Literal, Self, get_args

from mroi_jax.errors import MroiError
from mroi_jax.kernels.resize import Size
from mroi_jax.kernels.windows import WINDOW
from mroi_jax.methods.catalogue import METHODS
from mroi_jax.methods.method import Method, check_choice, check_count
from mroi_jax.networks.network import MAX_INPUT_PIXELS
from mroi_jax.pretrained.catalogue import CUSTOM, NETWORKS

SceneSearch = Literal["likely", "top"]

_SMALLEST_SIDE = 16
_MAX_SIZES = 16


class UnknownMethodError(MroiError):
    """A map or a saved extractor names a method whose class has not been imported."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Recipe:
    """Everything that decides a map's codes and answers. Hashable, so `jit` takes it as static.

    The method's settings can be read here too: `recipe.bits` is `recipe.method.bits`.

    Attributes:
        name: The preset that these settings started from.
        network: A name in the catalogue, or "custom" for a `Network` of the user's own.
        image_size: The (height, width) that frames are resized to.
        other_sizes: The sizes for frames of other shapes. Each frame takes the nearest in shape.
        layers: The network's layers that the method gets, in order.
        method: Describes an image from those layers, and scores two descriptions.
        scene_threshold: With a scene classifier, the probability above which an image belongs to
            a class. A place always belongs to its likeliest.
        scene_search: Whether a query searches all its classes, or only the likeliest.
    """

    name: str
    network: str
    image_size: Size
    other_sizes: tuple[Size, ...] = ()
    layers: tuple[str, ...]
    method: Method
    scene_threshold: float = 0.1
    scene_search: SceneSearch = "likely"

    def __post_init__(self) -> None:
        for field in ("image_size", "other_sizes", "layers"):
            if isinstance(value := getattr(self, field), str):
                raise MroiError(f"{field} must be a tuple, not the text {value!r}")
            object.__setattr__(self, field, as_tuples(value))
        if not isinstance(self.method, Method):
            raise MroiError(f"method must be an instance of a Method, not {self.method!r}")
        check_choice("network", self.network, (*NETWORKS, CUSTOM))
        check_choice("scene_search", self.scene_search, get_args(SceneSearch))
        if not all(isinstance(text, str) for text in (self.name, *self.layers)):
            raise MroiError("a recipe's name and layers must be text")
        if not self.layers or len(set(self.layers)) < len(self.layers):
            raise MroiError(f"layers must name one or more layers, each once: {self.layers}")
        if not 0 <= self.scene_threshold < 1:
            raise MroiError(f"scene_threshold must be from 0 to below 1: {self.scene_threshold}")
        self._check_sizes()
        if cell := self.cell_pixels:
            grids = tuple((height // cell, width // cell) for height, width in self.sizes)
            object.__setattr__(self, "method", self.method.with_grids(grids))

    def _check_sizes(self) -> None:
        if self.other_sizes and not self.method.follows_frame_shape:
            raise MroiError(f"{self.name} describes frames at one size; leave out other_sizes")
        check_count("the number of image sizes", len(self.sizes), _MAX_SIZES)
        cell = self.cell_pixels
        for height, width in self.sizes:
            for side in (height, width):
                check_count("a side of image_size", side, MAX_INPUT_PIXELS, lowest=_SMALLEST_SIDE)
            if height * width > MAX_INPUT_PIXELS:
                raise MroiError(
                    f"image_size must have at most {MAX_INPUT_PIXELS:,} pixels: {height}x{width}"
                )
            if cell and (height % cell or width % cell or min(height, width) < WINDOW * cell):
                raise MroiError(
                    f"image_size {height}x{width} does not suit {self.network}; use multiples of "
                    f"{cell} from {WINDOW * cell}, such as {16 * cell}x{22 * cell}"
                )

    def __getattr__(self, setting: str) -> Any:
        method = vars(self).get("method")  # Unpickling asks before there is one.
        if method is None or setting not in vars(method):
            raise AttributeError(f"this recipe has no setting {setting}")
        return getattr(method, setting)

    @property
    def cell_pixels(self) -> int | None:
        """The side of the network's cells, if they must tile the image exactly."""
        return NETWORKS[self.network].cell_pixels if self.network in NETWORKS else None

    @property
    def sizes(self) -> tuple[Size, ...]:
        return self.image_size, *self.other_sizes

    @property
    def input_sizes(self) -> tuple[Size, ...]:
        """The sizes of what the network sees."""
        return tuple(map(self.method.input_size, self.sizes))

    def size_for(self, frame_size: Size) -> Size:
        """What a frame of that (height, width) is resized to: the size nearest in shape."""
        height, width = frame_size
        return min(self.sizes, key=lambda size: abs(math.log(size[0] / size[1] * width / height)))

    def settings(self) -> dict[str, Any]:
        """The recipe's and the method's settings in one flat dict, with the method by name."""
        own = dataclasses.asdict(self)
        return own | {"method": self.method.name} | own["method"]

    def to_json(self) -> str:
        return json.dumps(self.settings())

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Self:
        """Reads what `settings` gave, also by way of JSON."""
        rest = {name: as_tuples(value) for name, value in dict(settings).items()}
        own = {name: rest.pop(name) for name in RECIPE_FIELDS & set(rest)}
        if isinstance(name := own.get("method"), str) and name not in METHODS:
            raise UnknownMethodError(
                f"the method {name[:40]} is not one of {', '.join(METHODS)}; "
                "import the module that defines it first, or upgrade mroi_jax"
            )
        rest.pop("calibration", None)  # Some stored maps have one, which nothing reads.
        own["method"] = METHODS[own["method"]](**rest)
        return cls(**own)


RECIPE_FIELDS = frozenset(field.name for field in dataclasses.fields(Recipe))


def as_tuples(value: Any) -> Any:
    """Lists become tuples at any depth, since settings must be hashable."""
    return tuple(map(as_tuples, value)) if isinstance(value, list | tuple) else value
