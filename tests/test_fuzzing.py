"""Damaged files give a result or our own error. Ground truth's turn is in test_truth_files.py."""

import gzip
import json

import numpy as np
import pytest
from PIL import ExifTags, Image
from safetensors.numpy import load, save

import mroi_jax as mroi
from experiments.random_caffe import Net, encode, message
from mroi_jax.frames.images import read_picture, read_tags
from mroi_jax.frames.options import SourceOptions
from mroi_jax.networks.scenes import SceneClassifier
from mroi_jax.pretrained import bing, scenes
from mroi_jax.pretrained.conversion import read_caffe
from mroi_jax.sources.listing import list_frames
from mroi_jax.sources.reading import read_batches
from tests.damage import ROUNDS, fuzz
from tests.sources.clips import write_clip
from tests.sources.photos import save_photo
from tests.sources.test_placing import TRACK, photo

pytestmark = pytest.mark.filterwarnings("ignore")  # NumPy and Pillow remark on some damage.

POSITIONS = {
    "track.gpx": TRACK,
    "times.csv": "time;lat;lon\n2024-05-01 10:00:00Z;1,5;2\n1 May 2024 10:00:07 +0000;1,6;2\n",
    "names.csv": 'Title\nname,x,y\n"0.jpg",1e3,2\nwalk\\1.jpg,,\n',
    "frames.csv": "frame\teasting\tnorthing\tzone\n0\t502801.2\t6960712.5\t56J\n1\t5e5\t7e6\t55J\n",
    "tum.txt": "# timestamp tx ty tz qx qy qz qw\n1714557600.0 1 2 3 0 0 0 1\n",
    "kitti.txt": "1 0 0 1.5 0 1 0 2.5 0 0 1 3.5\n" * 2,
    "lucia.txt": "27.47,153.02\n27.48,153.03\n",
}
PROTOTXT = """input: "data" input_shape { dim: [1, 3, 9, 9] }
layer { name: "conv" type: "Convolution" bottom: "data" top: "conv" param { lr_mult: 1 }
  convolution_param { num_output: 2 kernel_size: 3 stride: 1 pad: 1 group: 1 } }
layers { name: "pool" type: POOLING bottom: "conv" top: "pool"
  pooling_param { pool: MAX kernel_size: 9 } }
layers { bottom: "pool" top: "fc" layer { name: "fc" type: "innerproduct" num_output: 2 } }
"""


@pytest.mark.parametrize("name", POSITIONS)
def test_positions(tmp_path, name):
    (tmp_path / "walk").mkdir()
    for number in range(2):
        photo(tmp_path / "walk" / f"{number}.jpg", time=f"2024:05:01 10:00:0{number}")
    (tmp_path / name).write_text(POSITIONS[name])
    options = SourceOptions(positions=tmp_path / name, time_zone="UTC", every_metres=1)
    fuzz(tmp_path / name, lambda: list_frames(tmp_path / "walk", options=options))


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "heic"])
def test_images_and_their_tags(tmp_path, suffix):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    exif[ExifTags.IFD.GPSInfo] = {1: "S", 2: (27.0, 28.0, 1.5), 3: "E", 4: (153.0, 1.0, 2.0)}
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.DateTimeOriginal: "2024:05:01 10:00:00"}
    path = save_photo(Image.new("RGB", (16, 8)), tmp_path / f"a.{suffix}", exif=exif)
    fuzz(path, lambda: (read_tags(path), read_picture(path, (8, 8))))


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi", "a.ts"])
def test_videos(tmp_path, name):
    tags = {"creation_time": "2024-05-01T10:00:00Z"}
    path = write_clip(tmp_path / name, stamps=range(4), tags=tags)

    def read():
        files = list_frames(path, options=SourceOptions(every_seconds=0.01))
        return list(read_batches(files, (8, 8), 4))

    fuzz(path, read, rounds=ROUNDS // 4)


def tiny_model(tmp_path, version=2):
    net = Net()
    net.conv("conv", 2, 3, pad=1)
    net.add("norm", "lrn")
    net.add("pool", "max_pool", window=9, stride=1)
    net.dense("fc", 2)
    (tmp_path / "net.caffemodel").write_bytes(encode(net, version))
    return tmp_path / "net.caffemodel"


@pytest.mark.parametrize("version", range(3))
def test_caffemodels(tmp_path, version):
    model = tiny_model(tmp_path, version)
    fuzz(model, lambda: read_caffe(model).digest)


def test_a_prototxt_and_a_mean(tmp_path):
    model, text, mean = tiny_model(tmp_path), tmp_path / "net.prototxt", tmp_path / "mean"
    text.write_text(PROTOTXT)
    fuzz(text, lambda: read_caffe(model, text).digest)
    mean.write_bytes(message((1, 1), (2, 3), (3, 1), (4, 1), (5, np.ones(3, "f4").tobytes())))
    fuzz(mean, lambda: read_caffe(model, mean=mean).digest)


@pytest.mark.parametrize("part", range(3))
def test_a_bing_model(tmp_path, part):
    paths = [tmp_path / file.filename for file in bing.FILES]
    contents = [
        f"%YAML:1.0\nm: !!opencv-matrix\n   dt: {kind}\n   data: {values}\n".encode()
        for kind, values in (("f", [0.5] * 64), ("i", [7, 35]), ("f", [1.5, -1.0] * 2))
    ]
    for path, content in zip(paths, contents, strict=True):
        path.write_bytes(gzip.compress(content, mtime=0))
    whole = paths[part].read_bytes()
    fuzz(paths[part], lambda: mroi.Bing.load(tmp_path), pack=gzip.compress, content=contents[part])
    paths[part].write_bytes(whole)
    fuzz(paths[part], lambda: mroi.Bing.load(tmp_path))


@pytest.fixture
def classifier_bytes():
    arrays = (np.ones(shape, np.float32) for shape in ((1, 3), (4, 3), (4, 2)))
    settings = (("a", "b"), "alexnet", "conv3", (227, 227), "0" * 64, None)
    return scenes.to_bytes(SceneClassifier(*settings, *arrays))


def test_a_scene_classifier(tmp_path, classifier_bytes):
    path = tmp_path / "classifier"
    path.write_bytes(classifier_bytes)
    fuzz(path, lambda: scenes.classifier_digest(scenes.from_bytes(path.read_bytes())))


@pytest.mark.parametrize(
    "change",
    [
        {"classes": ["a"]},
        {"classes": 2},
        {"classes": [[], []]},
        {"network": "other"},
        {"image_size": [10**5, 10**5]},
        {"image_size": [227.0, "227"]},
        {"weights_location": 3},
    ],
)
def test_a_classifier_whose_parts_do_not_fit_is_refused(classifier_bytes, change):
    arrays = load(classifier_bytes)
    settings = json.loads(arrays["settings"].tobytes()) | change
    arrays["settings"] = np.frombuffer(json.dumps(settings).encode(), np.uint8)
    with pytest.raises(mroi.MroiError, match="classifier in the map is damaged"):
        scenes.from_bytes(save(arrays))
