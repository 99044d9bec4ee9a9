"""The sweep's photos, videos and maps, made from Gardens Point when first needed."""

import functools
import itertools
from collections.abc import Callable, Sequence
from pathlib import Path

import av
import numpy as np
from PIL import Image

import mroi_jax as mroi
from experiments import common
from experiments.synthetic import open_synthetic_map

Size = tuple[int, int]

PHOTO_SIZES = {h * w: (h, w) for h, w in ((120, 160), (400, 600), (1265, 1897), (4000, 6000))}
_MIXED_SIZES = ((120, 160), (540, 960), (960, 540), (480, 640), (720, 720), (376, 1241))
_VIDEO_SIZE = (360, 640)
_FRAMES_A_PHOTO = 5


class Inputs:
    """Keeps its files in `folder`. `scale` multiplies what `counts` gives."""

    def __init__(self, folder: Path, scale: float) -> None:
        self.folder, self._scale = folder, scale

    def counts(self, largest: int, steps: int = 3, least: int = 1) -> list[int]:
        """Sizes that rise tenfold to `largest`, scaled; but at least three, from `least` up."""
        last = round(largest * self._scale)
        counts = [x for step in range(steps) if (x := last // 10**step) >= least][::-1]
        return counts if len(counts) >= 3 else [least, 3 * least, 30 * least]

    @functools.cached_property
    def extractor(self) -> mroi.Extractor:
        return common.load("default")

    @functools.cached_property
    def features(self) -> mroi.Features:
        return common.describe_source(self.extractor, _photos("day_right"))

    @functools.cached_property
    def frame(self) -> np.ndarray:
        return np.asarray(Image.open(_photos("day_left")[0]))

    def walk(self, count: int) -> Path:
        """A folder of 960x540 photos: one traverse, over and over."""
        return self._made(f"walk{count}", lambda path: _link(path, _photos("day_left"), count))

    def photos(self, count: int, sizes: Sequence[Size]) -> Path:
        """A folder of photos that take those sizes in turn."""
        files = [
            self._made(f"{height}x{width}.jpg", functools.partial(_enlarge, (height, width)))
            for height, width in sizes
        ]
        name = "_".join([str(count), *(file.stem for file in files)])
        return self._made(name, lambda path: _link(path, files, count))

    def mixed(self, count: int) -> Path:
        return self.photos(count, _MIXED_SIZES)

    def classes(self, count: int) -> Path:
        """Photos by day and by night, as two classes of scene."""

        def make(path: Path) -> None:
            for traverse in ("day_left", "night_right"):
                _link(path / traverse, _photos(traverse), count // 2)

        return self._made(f"classes{count}", make)

    def video(self, frames: int) -> Path:
        return self._made(f"{frames}.mp4", functools.partial(_film, frames))

    def map(self, places: int) -> Path:
        """A synthetic map of the default recipe."""
        return self._made(
            f"{places}.mroi",
            lambda path: open_synthetic_map(path, self.extractor, self.features, places).close(),
        )

    def _made(self, name: str, make: Callable[[Path], object]) -> Path:
        if not (path := self.folder / name).exists():
            make(path)
        return path


def _photos(traverse: str) -> list[Path]:
    return sorted(common.gardens(traverse).absolute().glob("*.jpg"))


def _link(folder: Path, files: Sequence[Path], count: int) -> None:
    folder.mkdir(parents=True)
    for number, file in enumerate(itertools.islice(itertools.cycle(files), count)):
        (folder / f"{number}.jpg").symlink_to(file)


def _enlarge(size: Size, path: Path) -> None:
    """With a sensor's noise, since a smooth photo would decode too quickly."""
    smooth = np.asarray(Image.open(_photos("day_left")[0]).resize(size[::-1]))
    noise = np.random.default_rng(0).integers(12, size=(*size, 1), dtype=np.uint8)
    Image.fromarray(smooth.clip(max=243) + noise).save(path, quality=92)


def _film(frames: int, path: Path) -> None:
    """Pans across each photo of a traverse in turn, and starts again at its end."""
    height, width = _VIDEO_SIZE
    photos = map(np.asarray, map(Image.open, itertools.cycle(_photos("day_left"))))
    views = (
        photo[90 : 90 + height, 20 * step : 20 * step + width]
        for photo in photos
        for step in range(_FRAMES_A_PHOTO)
    )
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate=30, options={"preset": "ultrafast"})
        stream.height, stream.width = _VIDEO_SIZE
        for view in itertools.islice(views, frames):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(view.copy())))
        container.mux(stream.encode())
