"""`Method`: all that the rest of the package knows about a way to recognise places."""

import abc
import dataclasses
import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from numbers import Integral
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, Real

from mroi_jax.errors import MroiError
from mroi_jax.kernels.resize import Size
from mroi_jax.methods.features import Features
from mroi_jax.networks.network import Network

Parameters = dict[str, Any]  # A method's own arrays by name, such as its projection.
Scores = TypeVar("Scores", jax.Array, np.ndarray)
StoredFields = dict[str, tuple[DTypeLike, tuple[int, ...]]]

METHODS: dict[str, type["Method"]] = {}  # By name. A subclass enters itself when it is defined.

# A map may come from a stranger, so every setting that sizes an array has a limit.
MAX_REGIONS = 1600  # Matching takes memory that grows with their square.
MAX_DIMENSIONS = 8192
MAX_VALUES = 2**20  # Of one vector for a whole image.
_MAX_SHORTLIST = 4096
_LINEAR_CANDIDATES = 48


class NetworkFacts(NamedTuple):
    """What a method is told about its network when an extractor is loaded.

    Attributes:
        shapes: Each layer's shape for one image of the method's `input_size`, by name.
        strides: Each layer's pixels from one cell to the next, or None if it is not a map.
        dtype: The quickest float for products on this device.
        position_bias: What the joined layers hold merely for being where they are, if that has
            been measured for this network.
        heads: The arrays that were fitted to read its last layer, if any were.
    """

    shapes: dict[str, tuple[int, ...]]
    strides: dict[str, float | None]
    dtype: np.dtype
    position_bias: Float[np.ndarray, "rows columns channels"] | None
    heads: dict[str, np.ndarray] | None = None

    @property
    def length(self) -> int:
        """The number of values in all the layers together, for one image."""
        return sum(map(math.prod, self.shapes.values()))

    def channels_of_maps(self) -> int:
        """The channels of all the layers together. Refuses a layer that has no cells."""
        for name, stride in self.strides.items():
            if stride is None:
                raise MroiError(
                    f"layer {name} is not a map of the image; choose convolutional --layers, "
                    "or a crops or holistic recipe"
                )
        return sum(shape[-1] for shape in self.shapes.values())


@dataclasses.dataclass
class Batch:
    """The images that a method is to describe, with the network to run on them.

    Attributes:
        pixels: Resized to the recipe's size, in RGB from 0 to 255.
        frame_size: The height and width of the caller's frames.
        boxes_xyxy: The caller's own boxes, in the pixels of those frames.
        outputs: All that the network last returned, which a scene classifier may read too.
    """

    pixels: Float[Array, "batch height width 3"]
    frame_size: Size
    boxes_xyxy: Real[Array, "batch boxes 4"] | None
    network: Network
    layer_names: tuple[str, ...]
    outputs: dict[str, jax.Array] = dataclasses.field(default_factory=dict)

    def layers(self, pixels: jax.Array | None = None) -> list[jax.Array]:
        """Runs the network on the images, or on other pixels, and returns the recipe's layers."""
        self.outputs = self.network(self.pixels if pixels is None else pixels)
        return [self.outputs[name] for name in self.layer_names]


class BoxPairs(NamedTuple):
    """Each landmark of a query beside its partner in a place. Boxes are shares of the image."""

    query_boxes: Float[Array, "landmarks 4"]
    place_boxes: Float[Array, "landmarks 4"]
    distance: Real[Array, " landmarks"]
    is_mutual: Bool[Array, " landmarks"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Method(abc.ABC):
    """A frozen dataclass whose fields are its settings. docs/extending.md builds one.

    A subclass needs a `name`, `describe`, `stored_fields` and `compare`. The rest have defaults.

    Attributes:
        name: By which a map records the method.
        shortlist: How many places the global code passes on to `compare`. With None there is no
            global code, and every place is compared.
        repeat_share: Places whose global codes differ in less than this share of their bits count
            as one place.
        seed: Draws any random projection.
    """

    name: ClassVar[str]
    follows_frame_shape: ClassVar[bool] = False  # Whether a recipe may have `other_sizes`.
    takes_boxes: ClassVar[bool] = False  # Whether a caller may pass `boxes_xyxy`.
    has_landmarks: ClassVar[bool] = False  # Whether it implements `pair_landmarks`.
    ranks_sequences: ClassVar[bool] = False  # Whether it implements `rank_sequence`.
    fewest_places_a_scan: ClassVar[int] = 1  # For one call of `score_all` to be worth its start.
    words_to_tell_repeats: ClassVar[int] = 40  # About so many of a global code's are compared.

    shortlist: int | None = None
    repeat_share: float = 0.25
    seed: int = 0

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            METHODS[cls.name] = cls

    def __post_init__(self) -> None:
        check_count("shortlist", self.shortlist, _MAX_SHORTLIST, optional=True)
        check_count("seed", self.seed, 2**32 - 1, lowest=0)
        if not 0 <= self.repeat_share <= 1:
            raise MroiError(f"repeat_share must be from 0 to 1: {self.repeat_share}")

    # Loading.

    def changed(self, **settings: Any) -> Self:
        """A copy with other settings."""
        return dataclasses.replace(self, **settings)

    def input_size(self, image_size: Size) -> Size:
        """The size of what the network sees. It is the image's, unless the method cuts crops."""
        return image_size

    def with_grids(self, grids: tuple[Size, ...]) -> Self:
        """A copy that knows the rows and columns of the network's cells at each image size."""
        return self

    def fitted_to(self, network: NetworkFacts) -> Self:
        """A copy with the settings that follow from the network. Refuses one that cannot serve."""
        return self

    def make_parameters(self, network: NetworkFacts, given: Mapping[str, Any]) -> Parameters:
        """The arrays that `describe` will get. `given` has the caller's, or those from a map."""
        return {}

    def stored_parameters(self, parameters: Parameters) -> dict[str, np.ndarray]:
        """The parameters that a map keeps. `make_parameters` must redraw the others exactly."""
        return {}

    # Describing and storing.

    def batch_size(self) -> int:
        """How many images one device describes at once. A CPU gains nothing past 8."""
        return 8 if jax.default_backend() == "cpu" else 64

    @abc.abstractmethod
    def describe(self, parameters: Parameters, batch: Batch) -> Features:
        """Describes each image on its own, as a pure function. `descriptors` must be set."""

    @abc.abstractmethod
    def stored_fields(self) -> StoredFields:
        """The dtype and shape, for one place, of each field that `compare` reads, and of `mask`."""

    def stored_landmarks(self, features: Features) -> Features:
        """The stored fields of a batch, as a map keeps them."""
        fields = self.stored_fields().items()
        return Features(**{x: getattr(features, x).astype(dtype) for x, (dtype, _) in fields})

    @property
    def global_words(self) -> int:
        """The length of the global code in 32-bit words, for a method that has a shortlist."""
        return 0

    @property
    def code_parts(self) -> tuple[int, ...]:
        """The words in each part of the global code. Each part fills a share of the shortlist.

        `score_candidates` gets the distances of the first.
        """
        return (self.global_words,)

    # Scoring.

    @abc.abstractmethod
    def compare(self, query: Features, places: Features) -> Float[Array, " places"]:
        """1 for equal images, and less for others. `query` has no batch axis."""

    def score(self, query: Features, places: Features) -> Float[Array, " places"]:
        """What `compare` gives, or 0 where either image is blank."""
        assert query.mask is not None
        assert places.mask is not None
        both_show_something = query.mask.any() & places.mask.any(axis=-1)
        return jnp.where(both_show_something, self.compare(query, places), 0)

    def score_all(self, queries: Features, places: Features) -> Float[Array, "batch places"]:
        """Every query against every place."""
        return jax.lax.map(lambda query: self.score(query, places), queries)

    @property
    def candidate_count(self) -> int:
        """How many places a query's answer is chosen from, and its confidence measured against."""
        return self.shortlist or _LINEAR_CANDIDATES

    def score_candidates(
        self, queries: Features, candidates: Features, distances: Float[Array, "batch ranks"]
    ) -> Float[Array, "batch ranks"]:
        """Each query against its own candidates. `distances` are those of their global codes.

        It takes `candidate_count` places at a time, so that memory is bounded at any `top_k`.
        """
        (batch, ranks), step = distances.shape, self.candidate_count
        steps = (
            jax.tree.map(lambda field: field.repeat(ranks // step, axis=0), queries),
            jax.tree.map(lambda field: field.reshape(-1, step, *field.shape[2:]), candidates),
        )

        def score(step: tuple[Features, Features]) -> jax.Array:
            return self.score(*step)

        # A CPU is quickest on what fits in its cache; a GPU needs many steps at once to be busy.
        scores = jax.lax.platform_dependent(
            steps,
            cpu=functools.partial(jax.lax.map, score),
            default=functools.partial(jax.lax.map, score, batch_size=64),
        )
        return scores.reshape(batch, ranks)

    def strength(self, scores: Scores) -> Scores:
        """Scores on a scale whose ratios say how far one match leads another. It must rise."""
        return scores

    def repeat_limit(self, usual_share: Any) -> Any:
        """`repeat_share`, in view of the share of bits in which different places usually differ."""
        return self.repeat_share

    def scans_roughly(self, places: int) -> bool:
        """Whether a linear search of so many places should read their `rough` landmarks.

        The best are then scored again from the map file.
        """
        return False

    def rough(self, places: Features) -> Features:
        """A smaller form of the landmarks, which `compare` also takes."""
        return places

    def pair_landmarks(self, query: Features, place: Features) -> BoxPairs:
        """The matches behind a score, for a picture. `place` is a batch of one."""
        raise NotImplementedError

    def rank_sequence(
        self, frame_scores: Iterator[np.ndarray], traverses: jax.Array, count: int
    ) -> Iterator[tuple[jax.Array, jax.Array, jax.Array]]:
        """Ranks the places for each frame of a camera, from its scores and those of its neighbours.

        Args:
            frame_scores: For each frame, its `score` at each stop of the map's route, or -inf.
            traverses: A label for each stop's traverse, or -1 past the end of the route.

        Yields:
            The `count` best stops, their scores, and how many times better than its best rival
            each is, or 0 if there is none.
        """
        raise NotImplementedError


def check_count(
    name: str, value: object, highest: int, *, lowest: int = 1, optional: bool = False
) -> None:
    """Refuses a setting that is not a whole number within its limits."""
    is_valid = isinstance(value, Integral) and lowest <= int(value) <= highest
    if not (is_valid or (optional and value is None)):
        raise MroiError(f"{name} must be from {lowest} to {highest}, and whole, not {value}")


def check_choice(name: str, value: object, choices: Sequence[str]) -> None:
    if value not in choices:
        raise MroiError(f"{name} must be one of {', '.join(choices)}")
