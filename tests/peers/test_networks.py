"""The other networks beside PyTorch, with random weights, so that nothing large is downloaded."""

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file

from experiments.peers.megaloc import MegaLoc
from experiments.peers.style import Style
from mroi_jax.pretrained.catalogue import NETWORKS


@pytest.mark.parametrize(("name", "width"), [("dinov2-base", 768), ("dinov2-large", 1024)])
def test_each_width_of_dinov2_agrees_with_transformers(name, width, tmp_path):
    torch.manual_seed(0)
    config = transformers.Dinov2Config(
        hidden_size=width, num_attention_heads=width // 64, num_hidden_layers=2, image_size=518
    )
    model = transformers.Dinov2Model(config).eval().requires_grad_(False)
    for tensor in model.parameters():  # Biases and scales start out all alike.
        tensor += 0.02 * torch.randn_like(tensor)
    model.save_pretrained(tmp_path)
    images = np.random.RandomState(0).uniform(0, 255, (2, 56, 98, 3)).astype(np.float32)
    pixels = (images / 255 - transformers.image_utils.IMAGENET_DEFAULT_MEAN) / (
        transformers.image_utils.IMAGENET_DEFAULT_STD
    )
    outputs = model(torch.tensor(pixels).float().permute(0, 3, 1, 2), output_hidden_states=True)
    expected = {
        "block1": outputs.hidden_states[1][:, 1:],
        "block2": outputs.hidden_states[2][:, 1:],
        "final": outputs.last_hidden_state[:, 1:],
        "class_token": outputs.pooler_output,
    }

    options = {"layers": tuple(expected), "image_sizes": [(56, 98)], "dtype": np.dtype("float32")}
    found = NETWORKS[name].load(tmp_path, **options)(images)
    for layer, theirs in expected.items():
        np.testing.assert_allclose(found[layer].reshape(theirs.shape), theirs, atol=1e-3, rtol=0)


@pytest.mark.parametrize("shape", ["square", "wide"])
def test_the_benchmarks_megaloc_agrees_with_the_authors_model(models, shape):
    expected = np.load(models / "megaloc" / "tiny_outputs.npz")
    frames = torch.from_numpy(expected[f"{shape}_pixels"])
    tensors = load_file(models / "megaloc" / "tiny.safetensors")
    found = MegaLoc(tensors, frames.shape[1:3], Style(torch.float32))(frames)
    np.testing.assert_allclose(found, expected[f"{shape}_descriptor"], atol=1e-4, rtol=0)
