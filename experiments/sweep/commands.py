"""The commands, each run as a process of its own with warm caches."""

import itertools
from collections.abc import Callable, Iterator, Sequence

from experiments import common
from experiments.sweep.inputs import PHOTO_SIZES, Inputs
from experiments.sweep.measuring import Case, command

_BOX_RECIPE = "mroi-lsh-alexnet"


def _case(
    name: str,
    unit: str,
    sizes: Sequence[int],
    words: Callable[[int], Sequence[object]],
    *,
    time_power: int = 1,
    memory_power: int = 0,
) -> Case:
    """`name` starts with the command and its switches, and `words` gives the rest."""
    verb, *switches = name.partition(",")[0].split()
    if weights := common.WEIGHTS.value:
        switches += [] if verb in ("info", "convert") else ["--weights", weights]
    return Case(
        f"mroi {name}",
        unit,
        sizes,
        lambda size: command(lambda: [verb, *switches, *words(size)]),
        time_power,
        memory_power,
    )


def photos(inputs: Inputs) -> Iterator[Case]:
    new = (inputs.folder / "new.mroi", "--overwrite")
    yield _case(
        "build, 16 photos",
        "pixels",
        list(PHOTO_SIZES),
        lambda pixels: [*new, inputs.photos(16, [PHOTO_SIZES[pixels]])],
        memory_power=1,
    )
    counts = inputs.counts(1000, least=2)
    yield _case("build, mixed sizes", "images", counts, lambda n: [*new, inputs.mixed(n)])
    yield _case("build", "images", counts, lambda n: [*new, inputs.walk(n)])
    yield _case("pairs", "images", counts, lambda n: [inputs.walk(n)])
    classifier = (inputs.folder / "classifier", "--overwrite")
    yield _case(
        "train",
        "images",
        [8, 24, 240],
        lambda n: [*classifier, inputs.classes(n)],
        memory_power=1,
    )
    yield _case("demo", "places", [40], lambda _: ["--output", inputs.folder / "demo.png"])


def queries(inputs: Inputs) -> Iterator[Case]:
    places = inputs.map(inputs.counts(10_000)[-1])
    many, counts = inputs.counts(10_000, least=2), inputs.counts(1000, least=2)
    yield _case("query", "queries", many, lambda n: [places, inputs.walk(n)])
    report = ("--report", inputs.folder / "report.html")
    yield _case(
        "eval --tolerance=2, with a report",
        "queries",
        counts,
        lambda n: [places, inputs.walk(n), *report],
    )


def video(inputs: Inputs) -> Iterator[Case]:
    new = (inputs.folder / "new.mroi", "--overwrite")
    long, counts = inputs.counts(10_000, least=10), inputs.counts(1000, least=2)
    yield _case("build --every_nth=10", "frames", long, lambda n: [*new, inputs.video(n)])
    yield _case("query --sequence", "frames", counts, lambda n: [inputs.map(200), inputs.video(n)])
    yield _case("loops --exclude_recent=1", "frames", counts, lambda n: [inputs.video(n)])


def maps(inputs: Inputs) -> Iterator[Case]:
    """A process reads the global codes, or the names, of the whole map once."""
    sizes, one, few = inputs.counts(1_000_000, steps=5, least=100), inputs.walk(1), inputs.walk(16)
    unit, prefixes = "synthetic places", itertools.count()
    yield _case("info", unit, sizes, lambda n: [inputs.map(n)])
    yield _case("query, 1 image", unit, sizes, lambda n: [inputs.map(n), one], memory_power=1)
    yield _case(
        "eval --tolerance=2, 16 images",
        unit,
        sizes[-3:],
        lambda n: [inputs.map(n), few],
        memory_power=1,
    )
    yield _case(
        "add, 1 image",
        unit,
        sizes,
        lambda n: [inputs.map(n), one, f"--prefix={next(prefixes)}"],
        time_power=0,
    )


def boxes(inputs: Inputs) -> Iterator[Case]:
    model = common.weights_for(_BOX_RECIPE) or "alexnet"
    bing = [f"--bing_model={folder}"] if (folder := common.BING_MODEL.value) else []
    build = (inputs.walk(16), "--overwrite", f"--recipe={_BOX_RECIPE}", *bing)
    counts, weights = [10, 100, 1000], f"--weights={model}"

    def map_of(count: int) -> object:
        return inputs.folder / f"boxes{count}.mroi"

    yield _case(
        f"build, {_BOX_RECIPE}, 16 images",
        "boxes",
        counts,
        lambda n: [map_of(n), *build, f"--landmarks={n}", weights],
        memory_power=1,
    )
    yield _case(
        f"query, {_BOX_RECIPE}, 16 images",
        "boxes",
        counts,
        lambda n: [map_of(n), inputs.walk(16), weights],
        time_power=2,
        memory_power=2,
    )
    checkpoint = inputs.folder / "checkpoint"
    yield _case("convert --overwrite, AlexNet", "networks", [1], lambda _: [model, checkpoint])
