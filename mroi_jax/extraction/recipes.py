"""A recipe: the settings of the one pipeline that every method runs through."""

import dataclasses
import json
import math
from numbers import Integral
from typing import Literal, Self, get_args

from mroi_jax.errors import MroiError
from mroi_jax.extraction.calibration import Calibration
from mroi_jax.kernels.hashing import WORD_BITS
from mroi_jax.kernels.windows import WINDOW
from mroi_jax.networks.network import MAX_INPUT_PIXELS
from mroi_jax.pretrained.catalogue import NETWORKS

Size = tuple[int, int]
Regions = Literal["cells", "bing", "grid", "whole"]
Hyperplanes = Literal["dense", "structured"]
SceneSearch = Literal["likely", "top"]

# Matching takes memory that grows with the square of the regions.
MAX_REGIONS = 1600
MAX_DIMENSIONS = 8192
_GLOBAL_BITS_A_CELL = 256
# A map may come from a stranger, so every setting that sizes an array has a limit.
_COUNTS = {
    "shortlist": 4096,
    "crop_side": 1024,
    "crops_at_once": MAX_REGIONS,
    "seqslam_frames": 1000,
}
_MOST_SIZES = 16
_MOST_GLOBAL_CELLS = 256


@dataclasses.dataclass(frozen=True, kw_only=True)
class Recipe:
    """Everything that decides a map's codes and answers. Hashable, so `jit` takes it as static.

    Attributes:
        name: The preset that these settings started from.
        network: A key of `pretrained.catalogue.NETWORKS`.
        image_size: The (height, width) that frames are resized to.
        other_sizes: With cells, the sizes for frames of other shapes. Each takes the nearest.
        layers: The network's layers to fuse, in order.
        regions: What is described: the network's cells, BING's boxes, a fixed grid of boxes, or
            the whole of each layer.
        landmarks: With boxes, how many.
        crop_side: If set, each box is cut out at this size and run through the network.
            Otherwise the network runs once, and the boxes are RoI-pooled.
        crops_at_once: How many crops go through the network together. A CPU takes at most 4.
        bits: The length of a region's hashed code.
        floats: The length of a region's descriptor, if it is not hashed. Whole layers are not
            projected, so `load_extractor` fills in their length.
        hyperplanes: What projects a box or a whole layer: a Gaussian matrix of all its values, or
            a structured projection, which is much smaller and quicker.
        seed: Draws the random projection.
        global_grids: The (rows, columns) of the grids that the global code averages cells on.
        shortlist: How many places the global code passes on to landmark matching. With None
            there is no global code, and every place is matched.
        repeat_share: Places whose global codes differ in fewer bits count as one place.
        lag_penalty: With cells, how hard a window is pushed to find a partner of its own.
        seqslam_frames: If set, SeqSLAM matches sequences that reach this far, half on each side.
        scene_threshold: With a scene classifier, the probability above which an image belongs to
            a class. A place always belongs to its likeliest.
        scene_search: Whether a query searches all its classes, or only the likeliest.
        calibration: Turns a score into a confidence.
    """

    name: str
    network: str
    image_size: Size
    other_sizes: tuple[Size, ...] = ()
    layers: tuple[str, ...]
    regions: Regions
    landmarks: int = 100
    crop_side: int | None = None
    crops_at_once: int = 100
    bits: int | None = None
    floats: int | None = None
    hyperplanes: Hyperplanes = "dense"
    seed: int = 0
    global_grids: tuple[Size, ...] = ((4, 4),)
    shortlist: int | None = None
    repeat_share: float = 0.25
    lag_penalty: int = 3
    seqslam_frames: int | None = None
    scene_threshold: float = 0.1
    scene_search: SceneSearch = "likely"
    calibration: Calibration

    def __post_init__(self) -> None:
        for field in ("image_size", "layers"):
            if isinstance(getattr(self, field), str):
                raise MroiError(f"{field} must be a tuple, not the text {getattr(self, field)!r}")
            object.__setattr__(self, field, tuple(getattr(self, field)))
        for field in ("other_sizes", "global_grids"):
            object.__setattr__(self, field, tuple(map(tuple, getattr(self, field))))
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
        self._check_numbers()
        if not 0 <= self.scene_threshold < 1:
            raise MroiError(f"scene_threshold must be from 0 to below 1: {self.scene_threshold}")
        self._check_code()
        self._check_regions()

    def _check_numbers(self) -> None:
        sides = [side for size in (*self.sizes, *self.global_grids) for side in size]
        optional = (self.bits, self.floats, self.shortlist, self.crop_side, self.seqslam_frames)
        whole = [*sides, self.landmarks, self.crops_at_once, self.seed, self.lag_penalty]
        whole += [number for number in optional if number is not None]
        if not all(isinstance(number, Integral) and 0 <= number < 2**32 for number in whole):
            raise MroiError("sizes, counts and the seed must be whole numbers from 0 to 2**32 - 1")
        if not all(isinstance(text, str) for text in (self.name, *self.layers)):
            raise MroiError("a recipe's name and layers must be text")
        for field, most in _COUNTS.items():
            if (count := getattr(self, field)) is not None and not 1 <= count <= most:
                raise MroiError(f"{field} must be at least 1 and at most {most}, not {count}")
        cells = [rows * columns for rows, columns in self.global_grids]
        if not min(cells, default=0) or sum(cells) > _MOST_GLOBAL_CELLS:
            raise MroiError(
                f"global_grids must be at least 1 by 1, with at most {_MOST_GLOBAL_CELLS} cells"
            )
        if len(self.sizes) > _MOST_SIZES:
            raise MroiError(f"a recipe has at most {_MOST_SIZES} sizes, not {len(self.sizes)}")
        if not 0 <= self.repeat_share <= 1:
            raise MroiError(f"repeat_share must be from 0 to 1: {self.repeat_share}")

    def _check_code(self) -> None:
        is_whole = self.regions == "whole"
        if self.bits is not None and (self.floats is not None or self.seqslam_frames):
            raise MroiError(f"{self.name} is not hashed; --bits suits default and the lsh recipes")
        if self.shortlist and (self.crop_side or not self.bits):
            raise MroiError("a shortlist needs bits, and a network that sees the whole image")
        if self.hyperplanes == "structured" and self.regions == "cells":
            raise MroiError("cells are too short for structured hyperplanes; choose dense ones")
        if is_whole and self.bits is None:
            return
        if not 1 <= self.dimensions <= MAX_DIMENSIONS:
            raise MroiError(f"a code's length, in bits or floats, must be 1 to {MAX_DIMENSIONS}")
        if self.bits and self.bits % WORD_BITS and not is_whole:
            raise MroiError(f"bits must be a multiple of {WORD_BITS}, not {self.bits}")

    def _check_regions(self) -> None:
        cell = NETWORKS[self.network].cell_pixels
        if self.regions == "cells" and (not cell or not self.bits or self.crop_side):
            raise MroiError(f"{self.name} describes boxes; choose the regions bing or grid")
        if self.other_sizes and self.regions != "cells":
            raise MroiError("only a recipe of cells follows a frame's shape; leave out other_sizes")
        if not 1 <= self.landmarks <= MAX_REGIONS:
            raise MroiError(f"landmarks must be from 1 to {MAX_REGIONS}, not {self.landmarks}")
        for height, width in self.sizes:
            if min(height, width) < 16 or height * width > MAX_INPUT_PIXELS:
                raise MroiError(
                    f"image_size must be from 16x16 to {MAX_INPUT_PIXELS} pixels: {height}x{width}"
                )
            if cell and (
                height % cell
                or width % cell
                or min(height, width) < WINDOW * cell
                or self.region_count > MAX_REGIONS
            ):
                raise MroiError(
                    f"image_size {height}x{width} does not suit {self.network}; use multiples of "
                    f"{cell} from {WINDOW * cell}, such as 224x308, with at most "
                    f"{MAX_REGIONS * cell**2} pixels"
                )

    @property
    def sizes(self) -> tuple[Size, ...]:
        return self.image_size, *self.other_sizes

    def size_for(self, frame_size: Size) -> Size:
        """What a frame of that (height, width) is resized to: the size nearest in shape."""
        height, width = frame_size
        return min(self.sizes, key=lambda size: abs(math.log(size[0] / size[1] * width / height)))

    @property
    def has_boxes(self) -> bool:
        return self.regions in ("bing", "grid")

    @property
    def grids(self) -> tuple[Size, ...]:
        """The (rows, columns) of cells at each size, for a network whose cells tile the image."""
        cell = NETWORKS[self.network].cell_pixels
        assert cell is not None
        return tuple((height // cell, width // cell) for height, width in self.sizes)

    @property
    def region_count(self) -> int:
        """The number of codes or descriptors that a map keeps room for, besides the global one."""
        if self.regions == "cells":
            return max(map(math.prod, self.grids))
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
        return sum(map(math.prod, self.global_grids)) * self.global_bits_a_cell // WORD_BITS

    def to_json(self) -> str:
        return json.dumps(dataclasses.asdict(self))

    @classmethod
    def from_json(cls, text: str) -> Self:
        fields = dict(json.loads(text))
        constants = {name: float(x) for name, x in dict(fields.pop("calibration", {})).items()}
        return cls(calibration=Calibration(**constants), **fields)
