"""Small Caffe networks, and a way to run a converted one on Caffe's own input."""

import jax
import numpy as np

from experiments.random_caffe import Net


def small_net():
    """AlexNet's outline with a few channels, so that box recipes can be tested without data."""
    net = Net()
    net.conv("conv1", 8, 11, stride=4)
    net.add("norm1", "lrn", alpha=1e-2, k=2.0)
    net.add("pool1", "max_pool", window=3, stride=2)
    net.conv("conv2", 8, 5, groups=2, pad=2)
    net.add("pool2", "max_pool", window=3, stride=2)
    for name in ("conv3", "conv4", "conv5"):
        net.conv(name, 16, 3, pad=1)
    net.add("pool5", "max_pool", window=3, stride=2)
    return net


def run(model, layers, inputs_nchw):
    """Float32 outputs as NCHW, for BGR inputs whose mean has been subtracted."""
    network = model.network(tuple(layers), np.dtype(np.float32))
    images = (inputs_nchw.transpose(0, 2, 3, 1) + model.mean_bgr)[..., ::-1]
    outputs = jax.jit(lambda network, images: network(images))(network, images)
    return {name: np.asarray(values).transpose(0, 3, 1, 2) for name, values in outputs.items()}
