"""The pairs of traverses that an experiment runs on, and their ground truth, all set by flags."""

import dataclasses
import itertools
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from absl import flags

import mroi_jax as mroi
from experiments import common, runner
from mroi_jax.frames.frame import Frame
from mroi_jax.sources.listing import list_frames

_MAPS = flags.DEFINE_multi_string("map", [], "A folder or video of known places. Repeat for pairs.")
_QUERIES = flags.DEFINE_multi_string("queries", [], "One for each --map. Default: Gardens Point.")
_MAP_POSITIONS = flags.DEFINE_multi_string("map_positions", [], "A file for each --map.")
_QUERY_POSITIONS = flags.DEFINE_multi_string("query_positions", [], "A file for each --queries.")
TOLERANCE = flags.DEFINE_integer("tolerance", 3, "In frames kept, unless another rule is given.")
_RADIUS = flags.DEFINE_float("radius", None, "Ground truth by positions, in metres.")
_GROUND_TRUTH = flags.DEFINE_multi_string("ground_truth", [], "A file for each pair.")
_EVERY_NTH = flags.DEFINE_integer("every_nth", None, "Keep one frame in this many.")
_SKIP = flags.DEFINE_list(
    "skip", [], "Spans of frame numbers to leave out, such as 90-120,300-310."
)
_SAMPLE = flags.DEFINE_integer("sample", None, "Then keep this many frames, evenly spaced.")

THINNING = (_EVERY_NTH, _SKIP, _SAMPLE, runner.QUICK)  # What `frames` obeys.

_QUICK_FRAMES = 16


@dataclasses.dataclass(frozen=True)
class Pair:
    """A map, its queries, and the arguments of `mroi.evaluate` that say which answers are right."""

    name: str
    places: list[Frame]
    queries: list[Frame]
    rule: dict[str, Any]

    @property
    def rule_in_words(self) -> str:
        return " ".join(
            f"--{name} {value}" for name, value in self.rule.items() if value is not None
        )

    def compare(self, extractors: Mapping[str, mroi.Extractor]) -> dict[str, mroi.Evaluation]:
        """Each one's evaluation by `mroi.compare`, whose cache describes a traverse only once."""
        found = mroi.compare(self.places, self.queries, extractors, timed=False, **self.rule)
        return {name: method.evaluation for name, method in found.methods.items()}

    def evaluate(self, extractor: mroi.Extractor) -> mroi.Evaluation:
        return self.compare({"only": extractor})["only"]

    def verdicts(self) -> np.ndarray:
        """The `Verdict` on each query and place, for an experiment that searches by itself."""
        truth = mroi.choose_ground_truth(queries=self.queries, places=self.places, **self.rule)
        return np.array([[truth.judge(q.name, p.name) for p in self.places] for q in self.queries])


def are_given() -> bool:
    """Whether the flags name the user's own routes."""
    return bool(_MAPS.value or _QUERIES.value)


def obeyed() -> list[flags.FlagHolder[Any]]:
    """The flags that take effect in `pairs`."""
    found: list[flags.FlagHolder[Any]] = [_MAPS, _QUERIES, _RADIUS, _GROUND_TRUTH, *THINNING]
    if _RADIUS.value is not None:
        found += [_MAP_POSITIONS, _QUERY_POSITIONS]
    elif not _GROUND_TRUTH.value:
        found.append(TOLERANCE)
    return found if are_given() else [*found, common.DATA]


def pairs(default: Sequence[tuple[str, str]] = common.GARDENS_PAIRS) -> list[Pair]:
    """Those that the flags name, or else Gardens Point's, of which quick mode takes the first."""
    if len(_MAPS.value) != len(_QUERIES.value):
        raise mroi.MroiError("--map and --queries come in pairs; give as many of each")
    sources = list(zip(_MAPS.value, _QUERIES.value, strict=True)) or [
        (str(common.gardens(first)), str(common.gardens(second)))
        for first, second in default[: 1 if runner.QUICK.value else None]
    ]
    files = [_MAP_POSITIONS, _QUERY_POSITIONS, _GROUND_TRUTH]
    for flag in files:
        if len(flag.value) not in (0, len(sources)):
            raise mroi.MroiError(f"--{flag.name} comes once for each pair, or not at all")
    found: Any = itertools.zip_longest(sources, *(flag.value for flag in files))
    return [_pair(*x) for x in found]


def frames(source: str | Path, positions: str | None = None) -> list[Frame]:
    """The frames that the flags keep."""
    options = mroi.SourceOptions(positions=positions, every_nth=_EVERY_NTH.value)
    spans = [_span(text) for text in _SKIP.value]
    files = list_frames(source, options=options)
    files = [file for file in files if not any(file.number in span for span in spans)]
    count = min(_SAMPLE.value or len(files), len(files))
    files = [files[index * len(files) // count] for index in range(count)]
    return files[: _QUICK_FRAMES if runner.QUICK.value else None]


def as_frames(traverse: str, images: Iterable[np.ndarray]) -> list[Frame]:
    return [Frame(f"{traverse}/{number}", image) for number, image in enumerate(images)]


def draw_curve(axes: Any, curve: mroi.Curve, label: str, title: str) -> None:
    axes.plot(curve.recall, curve.precision, label=label)
    axes.set(xlabel="Recall", ylabel="Precision", xlim=(0, 1), ylim=(0, 1.02))
    axes.set_title(title, parse_math=False)
    axes.legend(loc="lower left", fontsize="small")


def _pair(
    sources: Sequence[str], map_positions: str | None, positions: str | None, truth: str | None
) -> Pair:
    places, queries = frames(sources[0], map_positions), frames(sources[1], positions)
    rule: dict[str, Any] = {"tolerance": TOLERANCE.value * _stride(places)}
    if truth or _RADIUS.value is not None:
        rule = {"ground_truth": truth, "radius": _RADIUS.value}
    return Pair(" / ".join(map(_label, sources)), places, queries, rule)


def _stride(files: list[Frame]) -> int:
    """The usual step between the numbers of the frames kept, since the rule counts by number."""
    if not (_EVERY_NTH.value or _SAMPLE.value):
        return 1
    steps = sorted((b.number or 0) - (a.number or 0) for a, b in itertools.pairwise(files))
    return max(steps[len(steps) // 2], 1) if steps else 1


def _label(source: str) -> str:
    """St Lucia's videos all have one name, so a video goes with its folder."""
    path = Path(source).absolute()
    return path.name if path.is_dir() else f"{path.parent.name}/{path.name}"


def _span(text: str) -> range:
    first, _, last = text.partition("-")
    if not (first.strip().isdecimal() and last.strip().isdecimal()):
        raise mroi.MroiError(f"--skip {text} is not a span; write the first and last frame: 90-120")
    return range(int(first), int(last) + 1)
