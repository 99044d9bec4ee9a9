"""The catalogue of data sets that the experiments can download."""

import re
import zipfile
import zlib
from pathlib import Path

from mroi_jax.errors import MroiError
from mroi_jax.pretrained.downloads import Download, cache_folder, check_disk
from mroi_jax.pretrained.drafts import drafting_in

GARDENS_POINT = Download(
    "https://www.tu-chemnitz.de/etit/proaut/datasets/GardensPoint_Walking.zip",
    "CC BY 4.0, Arren Glover, Queensland University of Technology",
)
GARDENS_POINT_FRAMES = 600

_FRAME = re.compile(r"(?:.*/)?((?:day_left|day_right|night_right)/Image\d{3}\.jpg)")


def fetch_gardens_point() -> Path:
    """The folder that holds the three traverses, downloaded on first use."""
    folder = cache_folder() / "data" / "gardens_point"
    if folder.is_dir():
        return folder
    try:
        with drafting_in(folder.parent) as draft:
            if not folder.is_dir():  # Another process may have been at it meanwhile.
                archive = GARDENS_POINT.fetch("--data")
                _unpack(archive, draft / folder.name)
                (draft / folder.name).rename(folder)
                archive.unlink()
    except (zipfile.BadZipFile, zlib.error) as error:
        archive.unlink()  # No digest is published, so only this shows a bad download.
        raise MroiError(
            f"{GARDENS_POINT.url} did not serve Gardens Point ({error}); get it from "
            "https://zenodo.org/record/4590133 and pass --data"
        ) from error
    except OSError as error:
        check_disk(error, folder.parent)
        raise
    return folder


def _unpack(archive: Path, folder: Path) -> None:
    with zipfile.ZipFile(archive) as members:
        frames = {
            match[1]: name for name in members.namelist() if (match := _FRAME.fullmatch(name))
        }
        if len(frames) != GARDENS_POINT_FRAMES:
            raise zipfile.BadZipFile(f"it holds {len(frames)} of {GARDENS_POINT_FRAMES} frames")
        for frame, name in frames.items():
            (folder / frame).parent.mkdir(parents=True, exist_ok=True)
            (folder / frame).write_bytes(members.read(name))
