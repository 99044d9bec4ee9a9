"""Packs what `experiments.gpu` needs into under 60 MB, for a machine with no network.

python -m experiments.gpu.bundle --bundle FILE.zip --alexnet FILE --bing_model FOLDER

The bundle holds DINOv2 in bfloat16, AlexNet, BING, reduced Gardens Point frames, a map and recall
figures made from them on this machine's device, and wheels. It is laid out as the tests' data is.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import jax.numpy as jnp
from absl import flags
from PIL import Image
from safetensors.numpy import load_file, save_file

import mroi_jax as mroi
from experiments import common, recall, runner
from mroi_jax.frames.images import read_picture
from mroi_jax.pretrained import bing
from mroi_jax.pretrained.dinov2 import DINOV2_SMALL
from mroi_jax.sources.listing import list_frames

_BUNDLE = flags.DEFINE_string("bundle", None, "The bundle's zip file.")
_WHEELS = flags.DEFINE_list(
    "wheels",
    ["defusedxml", "fitdecode", "pillow-heif", "platformdirs", "pooch", "pynmea2", "utm"],
    "The packages that the other machine lacks. By default, those that images for GPUs tend to.",
)
_PYTHON = flags.DEFINE_string("wheels_python", "3.12", "The other machine's version of Python.")

RECALLED = ("default", "mroi-alexnet", "mroi-lsh-alexnet")
DINOV2 = "models/dinov2-small"
_ALEXNET = "models/caffemodels/alexnet_guelph.caffemodel"
_BING = "models/bing"


def use(bundle: Path) -> None:
    """Points the flags for data and weights into an unpacked bundle."""
    for flag, part in (
        (common.DATA, "data"),
        (common.WEIGHTS, DINOV2),
        (common.CAFFE_WEIGHTS["alexnet"], _ALEXNET),
        (common.BING_MODEL, _BING),
    ):
        flags.override_value(flag, str(bundle / part))


def _room_for(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _add_photos(bundle: Path) -> None:
    for file in list_frames(Path(common.DATA.value, "gardens_point")):
        assert file.path is not None
        frame = read_picture(file.path, mroi.get_recipe().image_size).pixels_rgb
        Image.fromarray(frame).save(_room_for(bundle / "data" / file.name), quality=78)


def _add_models(bundle: Path) -> None:
    folder = common.WEIGHTS.value
    tensors = load_file(Path(folder, DINOV2_SMALL.filename) if folder else DINOV2_SMALL.fetch())
    halved = {name: tensor.astype(jnp.bfloat16) for name, tensor in tensors.items()}
    save_file(halved, _room_for(bundle / DINOV2 / DINOV2_SMALL.filename))
    alexnet = Path(common.CAFFE_WEIGHTS["alexnet"].value or "")
    for file in alexnet.parent.glob(f"{alexnet.stem}.*"):  # With its prototxt.
        shutil.copyfile(file, _room_for(bundle / _ALEXNET).with_suffix(file.suffix))
    for part in bing.FILES:
        source = Path(common.BING_MODEL.value or "", part.filename)
        shutil.copyfile(source, _room_for(bundle / _BING / part.filename))


def _add_wheels(bundle: Path) -> None:
    wanted = ["--only-binary=:all:", f"--python-version={_PYTHON.value}", *_WHEELS.value]
    pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps"]
    subprocess.run([*pip, "--dest", bundle / "wheels", *wanted], check=True)


def _add_answers(bundle: Path) -> None:
    use(bundle)
    mroi.build_map(bundle / "map.mroi", common.gardens("day_right"), weights=bundle / DINOV2)
    recalls = {name: recall.gardens_recall(common.load(name)) for name in RECALLED}
    (bundle / "recall.json").write_text(json.dumps(recalls))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for add in (_add_photos, _add_models, _add_wheels, _add_answers):
            add(Path(folder))
        made = Path(shutil.make_archive(str(_BUNDLE.value).removesuffix(".zip"), "zip", folder))
    size = made.stat().st_size / 1e6
    runner.say(f"{made}: {size:.1f} MB; under 60: {runner.verdict(size < 60)}")


if __name__ == "__main__":
    flags.mark_flags_as_required(["bundle", "alexnet", "bing_model"])
    runner.run(main, obeys=lambda: [common.DATA, *common.flags_for("default", "mroi-alexnet")])
