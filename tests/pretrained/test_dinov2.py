import jax.numpy as jnp
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import mroi_jax as mroi
from mroi_jax.pretrained.dinov2 import DINOV2_SMALL_DIGEST

FILE = "model.safetensors"


@pytest.fixture
def tensors(weights_folder):
    return load_file(weights_folder / FILE)


def test_the_hub_a_folder_and_a_bfloat16_copy_are_the_same_weights(extractor, tensors, tmp_path):
    save_file({name: x.astype(jnp.bfloat16) for name, x in tensors.items()}, tmp_path / FILE)
    assert extractor.network.digest == DINOV2_SMALL_DIGEST
    assert mroi.load_extractor(weights=tmp_path).network.digest == DINOV2_SMALL_DIGEST


def test_a_map_refuses_other_weights_and_finds_its_own_after_a_move(tensors, street, tmp_path):
    tensors["encoder.layer.3.mlp.fc1.bias"] += 0.01
    (tmp_path / "tuned").mkdir()
    save_file(tensors, tmp_path / "tuned" / FILE)
    path = tmp_path / "map.mroi"
    mroi.build_map(path, street / "day", weights=tmp_path / "tuned")
    with mroi.PlaceMap.open(path, precision="int8") as places:  # Its ranges are unknown.
        assert places.extractor.network.params["block1"]["fc1"]["kernel"].dtype != np.int8

    moved = (tmp_path / "tuned").rename(tmp_path / "moved")
    with pytest.raises(mroi.MroiError, match=r"no weights at .*tuned; pass --weights"):
        mroi.PlaceMap.open(path)
    with mroi.PlaceMap.open(path, weights=moved) as places:
        assert places.localize(street / "night" / "4.jpg")[0].place == "day/4.jpg"

    mroi.build_map(path, street / "day", overwrite=True)
    with pytest.raises(mroi.MroiError, match="differ from those that built"):
        mroi.PlaceMap.open(path, weights=moved)


def test_a_map_of_published_weights_opens_once_their_folder_is_gone(weights_folder, tmp_path):
    (tmp_path / "link").symlink_to(weights_folder)
    extractor = mroi.load_extractor(weights=tmp_path / "link")
    mroi.PlaceMap.create(tmp_path / "map.mroi", extractor).close()
    (tmp_path / "link").unlink()
    with mroi.PlaceMap.open(tmp_path / "map.mroi") as places:
        assert places.extractor.network.location is None


def test_foreign_and_damaged_weights_are_refused(tensors, tmp_path):
    def refused(message):
        with pytest.raises(mroi.MroiError, match=message):
            mroi.load_extractor(weights=tmp_path)

    refused("no weights at")
    save_file(tensors | {"embeddings.register_tokens": np.ones(3)}, tmp_path / FILE)
    refused("not DINOv2-small: see tensor embeddings.register_tokens")
    tensors["layernorm.bias"][0] = np.nan
    save_file(tensors, tmp_path / FILE)
    refused("not finite")
    (tmp_path / FILE).write_bytes((tmp_path / FILE).read_bytes()[:100_000])
    refused("cannot read the weights")
