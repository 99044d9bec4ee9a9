"""The catalogue of published Caffe weights. weights/README.md lists it for users."""

from pathlib import Path
from typing import NamedTuple

from mroi_jax.pretrained.downloads import Download, file_digest

IMAGENET_MEAN_BGR = (104.007, 116.669, 122.679)

_BVLC = "http://dl.caffe.berkeleyvision.org"
_MIT = "http://places.csail.mit.edu/model"
_MIT_TERMS = "see places.csail.mit.edu"


class Published(NamedTuple):
    """A network. One that has no download is only recognised, by its digest, for its mean."""

    title: str
    download: Download | None
    mean_bgr: tuple[float, ...] | None


PUBLISHED = {
    "alexnet": Published(
        "BVLC AlexNet",
        Download(
            f"{_BVLC}/bvlc_alexnet.caffemodel",
            "unrestricted use",
            sha1="9116a64c0fbe4459d18f4bb6b56d647b63920377",
        ),
        IMAGENET_MEAN_BGR,
    ),
    "caffenet": Published(
        "BVLC CaffeNet",
        Download(
            f"{_BVLC}/bvlc_reference_caffenet.caffemodel",
            "unrestricted use",
            sha1="4c8d77deb20ea792f84eb5e6d0a11ca0a8660a46",
        ),
        IMAGENET_MEAN_BGR,
    ),
    "vggm": Published(
        "VGG_CNN_M_1024",
        Download(
            "http://www.robots.ox.ac.uk/~vgg/software/deep_eval/releases/bvlc/"
            "VGG_CNN_M_1024.caffemodel",
            "NON-COMMERCIAL USE ONLY",
        ),
        mean_bgr=None,
    ),
    "places205": Published(
        "Places205-CNN",
        Download(
            f"{_MIT}/placesCNN_upgraded.tar.gz",
            _MIT_TERMS,
            member="places205CNN_iter_300000_upgraded.caffemodel",
        ),
        (104.930, 113.255, 116.210),
    ),
    "hybrid": Published(
        "Hybrid-CNN",
        Download(
            f"{_MIT}/hybridCNN_upgraded.tar.gz",
            _MIT_TERMS,
            member="hybridCNN_iter_700000_upgraded.caffemodel",
        ),
        (104.917, 114.780, 118.355),
    ),
}

_GUELPH_SHA1 = "10256d6b3737e0e6942fe761ab8ab51f483ad80c"
_GUELPH = Published("the Guelph AlexNet", None, (103.57, 116.21, 122.23))


def identify(caffemodel: Path) -> Published | None:
    """Finds a file in the catalogue: by its digest where that is known, and else by its name."""
    sha1 = file_digest(caffemodel, "sha1")
    for entry in PUBLISHED.values():
        known = entry.download
        if known and (known.sha1 == sha1 if known.sha1 else known.filename == caffemodel.name):
            return entry
    return _GUELPH if sha1 == _GUELPH_SHA1 else None
