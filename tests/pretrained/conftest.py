import pytest

from experiments.random_caffe import encode
from tests.caffe_nets import small_net


@pytest.fixture
def small_model(tmp_path):
    path = tmp_path / "small.caffemodel"
    path.write_bytes(encode(small_net()))
    return path
