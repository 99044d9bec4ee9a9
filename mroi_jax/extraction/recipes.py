"""A recipe: the settings of the one pipeline that every method runs through."""

import dataclasses
import json
from typing import Literal, Self, get_args

from mroi_jax.errors import MroiError
from mroi_jax.kernels.hashing import WORD_BITS
from mroi_jax.pretrained.catalogue import NETWORKS

Regions = Literal["cells", "bing", "grid", "whole"]
Hyperplanes = Literal["dense", "structured"]
SceneSearch = Literal["likely", "top"]

# Matching takes memory that grows with the square of the regions.
MAX_REGIONS = 1600
MAX_DIMENSIONS = 8192
MAX_PIXELS = 2048 * 2048
_GLOBAL_BITS_A_CELL = 256


@dataclasses.dataclass(frozen=True, kw_only=True)
class Recipe:
    """Everything that decides a map's codes and answers. Hashable, so `jit` takes it as static.

    Attributes:
        name: The preset that these settings started from.
        network: A key of `pretrained.catalogue.NETWORKS`.
        image_size: The (height, width) that frames are resized to.
        layers: The network's layers to fuse, in order.
        regions: What is described: the network's cells, BING's boxes, a fixed grid of boxes, or
            the whole of each layer.
        window: With cells, a landmark is this many of them high and wide.
        landmarks: With boxes, how many.
        crop_side: If set, each box is cut out at this size and run through the network.
            Otherwise the network runs once, and the boxes are RoI-pooled.
        crops_at_once: How many crops go through the network together.
        bits: The length of a region's hashed code.
        floats: The length of a region's descriptor, if it is not hashed. Whole layers are not
            projected, so `load_extractor` fills in their length.
        hyperplanes: What hashes a whole layer: a structured projection, or a Gaussian matrix.
        seed: Draws the random projection.
        global_grid: The (rows, columns) that cells are averaged on for the global code.
        shortlist: How many places the global code passes on to landmark matching. With None
            there is no global code, and every place is matched.
        seqslam_frames: If set, SeqSLAM matches sequences that reach this far, half on each side.
        scene_threshold: With a scene classifier, the probability above which an image belongs to
            a class. A place always belongs to its likeliest.
        scene_search: Whether a query searches all its classes, or only the likeliest.
        background_prior: The least that a wrong place is assumed to score.
        threshold: The confidence from which the best match is accepted.
    """

    name: str
    network: str
    image_size: tuple[int, int]
    layers: tuple[str, ...]
    regions: Regions
    window: int = 3
    landmarks: int = 100
    crop_side: int | None = None
    crops_at_once: int = 100
    bits: int | None = None
    floats: int | None = None
    hyperplanes: Hyperplanes = "dense"
    seed: int = 0
    global_grid: tuple[int, int] = (4, 4)
    shortlist: int | None = None
    seqslam_frames: int | None = None
    scene_threshold: float = 0.1
    scene_search: SceneSearch = "likely"
    background_prior: float
    threshold: float

    def __post_init__(self) -> None:
        for field in ("image_size", "layers", "global_grid"):
            if isinstance(getattr(self, field), str):
                raise MroiError(f"{field} must be a tuple, not the text {getattr(self, field)!r}")
            object.__setattr__(self, field, tuple(getattr(self, field)))
        for field, choices in (
            ("network", NETWORKS),
            ("regions", get_args(Regions)),
            ("hyperplanes", get_args(Hyperplanes)),
            ("scene_search", get_args(SceneSearch)),
        ):
            if getattr(self, field) not in choices:
                raise MroiError(f"{field} must be one of {', '.join(choices)}")
        if not self.layers or len(set(self.layers)) < len(self.layers):
            raise MroiError(f"layers must name one or more layers, each once: {self.layers}")
        counts = (
            self.shortlist,
            self.crop_side,
            self.window,
            self.crops_at_once,
            self.seqslam_frames,
            *self.global_grid,
        )
        if any(count is not None and count < 1 for count in counts):
            raise MroiError("shortlist, window, global_grid and other counts must be at least 1")
        if not 0 <= self.scene_threshold < 1:
            raise MroiError(f"scene_threshold must be from 0 to below 1: {self.scene_threshold}")
        self._check_code()
        self._check_regions()

    def _check_code(self) -> None:
        is_whole = self.regions == "whole"
        if self.bits is not None and (self.floats is not None or self.seqslam_frames):
            raise MroiError(f"{self.name} is not hashed; --bits suits default and the lsh recipes")
        if self.shortlist and (self.crop_side or not self.bits):
            raise MroiError("a shortlist needs bits, and a network that sees the whole image")
        if self.hyperplanes == "structured" and not is_whole:
            raise MroiError("structured hyperplanes suit whole layers only; see lsh-conv3")
        if is_whole and self.bits is None:
            return
        if not 1 <= self.dimensions <= MAX_DIMENSIONS:
            raise MroiError(f"a code's length, in bits or floats, must be 1 to {MAX_DIMENSIONS}")
        if self.bits and self.bits % WORD_BITS and not is_whole:
            raise MroiError(f"bits must be a multiple of {WORD_BITS}, not {self.bits}")

    def _check_regions(self) -> None:
        height, width = self.image_size
        if min(height, width) < 16 or height * width > MAX_PIXELS:
            raise MroiError(
                f"image_size must be from 16x16 to {MAX_PIXELS} pixels: {height}x{width}"
            )
        cell = NETWORKS[self.network].cell_pixels
        if self.regions == "cells" and (not cell or not self.bits or self.crop_side):
            raise MroiError(f"{self.name} describes boxes; choose the regions bing or grid")
        if not 1 <= self.landmarks <= MAX_REGIONS:
            raise MroiError(f"landmarks must be from 1 to {MAX_REGIONS}, not {self.landmarks}")
        if cell and (
            height % cell
            or width % cell
            or min(self.grid) < self.window
            or self.region_count > MAX_REGIONS
        ):
            raise MroiError(
                f"image_size {height}x{width} does not suit {self.network}; use multiples of "
                f"{cell} from {self.window * cell}, such as 224x308, with at most "
                f"{MAX_REGIONS * cell**2} pixels"
            )

    @property
    def has_boxes(self) -> bool:
        return self.regions in ("bing", "grid")

    @property
    def grid(self) -> tuple[int, int]:
        """The (rows, columns) of cells, for a network whose cells tile the image."""
        cell = NETWORKS[self.network].cell_pixels
        assert cell is not None
        return self.image_size[0] // cell, self.image_size[1] // cell

    @property
    def region_count(self) -> int:
        """The number of codes or descriptors of one image, besides the global one."""
        if self.regions == "cells":
            return self.grid[0] * self.grid[1]
        return self.landmarks if self.has_boxes else 1

    @property
    def dimensions(self) -> int:
        """The number of values that the projection gives."""
        return self.bits or self.floats or 0

    @property
    def words(self) -> int:
        """The length of a region's code, in words."""
        return -(-self.dimensions // WORD_BITS)

    @property
    def global_bits_a_cell(self) -> int:
        return min(self.dimensions, _GLOBAL_BITS_A_CELL)

    @property
    def global_words(self) -> int:
        """The length of the global code, in words."""
        if self.regions == "whole":
            return self.words
        return self.global_grid[0] * self.global_grid[1] * self.global_bits_a_cell // WORD_BITS

    def to_json(self) -> str:
        return json.dumps(dataclasses.asdict(self))

    @classmethod
    def from_json(cls, text: str) -> Self:
        return cls(**json.loads(text))
