"""Parity with PyTorch. Needs the `peers` extra; run it as `pytest tests/peers`."""

import jax
import numpy as np
import pytest
import torch
import transformers

import mroi_jax as mroi
from mroi_jax.frames.images import read_picture


@pytest.mark.parametrize("size", [(154, 280), (224, 308), (518, 518)])
def test_every_block_agrees_with_transformers_on_real_photos(data, size):
    paths = ["gardens_point/day_left/Image050.jpg", "gardens_point/night_right/Image120.jpg"]
    photos = np.stack([read_picture(data / path, size).pixels_rgb for path in paths])
    model = transformers.AutoModel.from_pretrained("facebook/dinov2-small").eval()
    pixels = (photos / 255 - transformers.image_utils.IMAGENET_DEFAULT_MEAN) / (
        transformers.image_utils.IMAGENET_DEFAULT_STD
    )
    halfway = []
    for block in model.encoder.layer:
        block.norm2.register_forward_pre_hook(lambda _, inputs: halfway.append(inputs[0]))
    with torch.inference_mode():
        inputs = torch.tensor(pixels, dtype=torch.float32).permute(0, 3, 1, 2)
        outputs = model(inputs, output_hidden_states=True)
        expected = (*outputs.hidden_states, outputs.last_hidden_state, *halfway)

    blocks = [f"block{number}" for number in range(1, 13)] + ["final"]
    blocks += [f"attention{number}" for number in range(1, 13)]
    network = mroi.load_extractor(precision="float32", layers=blocks, image_size=size).network
    layers = jax.jit(lambda network, x: network(x))(network, photos.astype(np.float32))
    for name, tokens in zip(blocks, expected[1:], strict=True):
        np.testing.assert_allclose(
            layers[name].reshape(2, -1, 384), tokens[:, 1:], atol=1e-3, rtol=0
        )
