"""Packs what `experiments.gpu` needs into under 60 MB, for a machine with no network.

python -m experiments.gpu_bundle --bundle FILE.zip --alexnet FILE --bing_model FOLDER

The bundle holds DINOv2 in bfloat16, the given AlexNet as a checkpoint, BING, reduced Gardens Point
frames, and a map and recall figures made from them on this machine's device.
"""

import json
import shutil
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

BUNDLE = flags.DEFINE_string("bundle", None, "The bundle's zip file.", required=True)


def fill(bundle: Path) -> None:
    for file in list_frames(Path(common.DATA.value, "gardens_point")):
        assert file.path is not None
        (bundle / file.name).parent.mkdir(parents=True, exist_ok=True)
        frame = read_picture(file.path, mroi.get_recipe().image_size).pixels_rgb
        Image.fromarray(frame).save(bundle / file.name, quality=78)
    folder = common.WEIGHTS.value
    tensors = load_file(Path(folder, DINOV2_SMALL.filename) if folder else DINOV2_SMALL.fetch())
    halved = {name: tensor.astype(jnp.bfloat16) for name, tensor in tensors.items()}
    save_file(halved, bundle / DINOV2_SMALL.filename)

    mroi.convert_caffe(common.CAFFE_WEIGHTS["alexnet"].value or "", bundle / "alexnet")
    for part in bing.FILES:
        shutil.copyfile(Path(common.BING_MODEL.value or "", part.filename), bundle / part.filename)

    flags.override_value(common.DATA, str(bundle))
    mroi.build_map(bundle / "map.mroi", common.gardens("day_right"), weights=bundle, overwrite=True)
    recalls = recall.gardens_recall(mroi.load_extractor(weights=bundle))
    (bundle / "recall.json").write_text(json.dumps(recalls))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        fill(Path(folder))
        made = Path(shutil.make_archive(BUNDLE.value.removesuffix(".zip"), "zip", folder))
    size = made.stat().st_size / 1e6
    runner.say(f"{made}: {size:.1f} MB; under 60: {runner.verdict(size < 60)}")


if __name__ == "__main__":
    flags.mark_flags_as_required(["alexnet", "bing_model"])
    runner.run(main)
