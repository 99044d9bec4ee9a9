import contextlib
import random

import pytest

from mroi_jax import MroiError
from mroi_jax.comparison.loading import wanted_methods
from mroi_jax.comparison.method_text import Wanted, parse_method

FORMS = {
    "default": Wanted("default", "default"),
    "default,bits=64": Wanted("default,bits=64", "default", {"bits": 64}),
    "a = holistic, layers=conv3,conv4, image_size=224X308": Wanted(
        "a", "holistic", {"layers": ("conv3", "conv4"), "image_size": (224, 308)}
    ),
    "b=mroi-lsh,moments=False,weights=007": Wanted(
        "b", "mroi-lsh", {"moments": False, "weights": "007"}
    ),
    "ours, big=lr=0.1/a,b.NPY, c.h5,bits=32": Wanted(
        "ours, big", ("lr=0.1/a,b.NPY", "c.h5"), {"bits": 32}
    ),
    "=1+1=seqslam": Wanted("=1+1", "seqslam"),
}


@pytest.mark.parametrize("text", FORMS)
def test_each_form(text):
    assert parse_method(text) == FORMS[text]


@pytest.mark.parametrize(
    ("methods", "cause"),
    [
        ([], "nothing to compare"),
        (["defualt"], "no recipe"),
        (["ours=a.npy"], "one file"),
        (["default,bits=64,bits=32"], "twice"),
        (["default,bits="], "no value"),
        (["default", "default=accurate"], "2 methods are named default"),
        (["a\nb=default"], "one line"),
    ],
)
def test_a_mistake_is_named(methods, cause):
    with pytest.raises(MroiError, match=cause):
        wanted_methods(methods)


def test_shuffled_text_is_read_or_refused():
    generator, pieces = random.Random(0), [*"=,, x[", "default", "a.npy", "bits", "9" * 5000]
    read = []
    for _ in range(2000):
        with contextlib.suppress(MroiError):
            read += wanted_methods(["".join(generator.choices(pieces, k=generator.randrange(8)))])
    assert read
