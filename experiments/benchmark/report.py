"""Turns the parts' measurements into tables and a plot."""

import dataclasses
import statistics
from collections.abc import Iterable, Iterator
from typing import Any

from matplotlib.patches import Patch

from experiments import runner
from experiments.benchmark.contest import EQUAL, Claim
from experiments.common import GARDENS_PAIRS, Timing

_MET, _MISSED = "#1b7f79", "#d1603d"
_PALE = 0.5
_TICKS = (0.2, 0.5, 1, 2, 5, 10, 20, 50)


@dataclasses.dataclass(frozen=True)
class Result:
    """One of our contenders against the quickest peer of its contest."""

    work: str
    claim: Claim
    ours: Timing
    usual: Timing
    best: Timing
    recalls: list[list[float] | None]

    @property
    def ratio(self) -> float:
        return self.best.median / self.ours.median

    @property
    def verdict(self) -> str:
        is_quick = self.ratio >= self.claim.target
        if not (self.claim.needs_recall and is_quick):
            return runner.verdict(is_quick)
        ours, theirs = self.recalls
        if ours is None or theirs is None:
            return "recall not run"
        return runner.verdict(statistics.mean(ours) >= statistics.mean(theirs))


def write(parts: dict[str, dict[str, Any]]) -> None:
    recalls = {name: x for part in parts.values() for name, x in part["recalls"].items()}
    contests = [contest for part in parts.values() for contest in part["contests"]]
    results = [result for contest in contests for result in _results(contest, recalls)]
    if len(machines := {part["machine"] for part in parts.values()}) > 1:
        runner.say(f"These parts come from different set-ups: {'; '.join(sorted(machines))}.")
    headlines = [result for result in results if result.claim.headline]
    _ratios("## Headline ratios", headlines)
    _ratios("## Every other recipe and stage", [x for x in results if not x.claim.headline])
    _table(
        ["Method", *(" / ".join(pair) for pair in GARDENS_PAIRS)],
        ([name, *values] for name, values in recalls.items()),
        "## Recall@1",
    )
    _contenders("## Every contender", contests)
    _table(
        ["Part", "bfloat16 GFLOP/s", "Bits counted, 10⁹ words/s", "GB/s read"],
        (
            [name, *(limit / 1e9 for limit in part["limits"].values())]
            for name, part in parts.items()
            if "limits" in part
        ),
        "## Limits",
    )
    if headlines:
        _plot(headlines)


def write_ratios(contests: list[dict[str, Any]]) -> None:
    _ratios("", [result for contest in contests for result in _results(contest, {})])
    _contenders("", contests)


def _contenders(title: str, contests: list[dict[str, Any]]) -> None:
    _table(
        ["Work", "Contender", "ms", "A second", "First call, s", "Peak MB", "Share of the limit"],
        (row for contest in contests for row in _details(contest)),
        title,
    )


def _results(contest: dict[str, Any], recalls: dict[str, list[float]]) -> Iterator[Result]:
    peers = [Timing(**x["ms"]) for x in contest["contenders"] if not x["claim"]]
    best = min(peers, key=lambda timing: timing.median)
    for contender in (x for x in contest["contenders"] if x["claim"]):
        claim = Claim(**contender["claim"])
        beside = [recalls.get(method) for method in claim.recalls or ()]
        work = claim.headline or contest["work"]
        yield Result(work, claim, Timing(**contender["ms"]), peers[0], best, beside)


def _ratios(title: str, results: list[Result]) -> None:
    header = ["Work", "Comparison", "Ours, ms", "Peer as usual", "Peer at its best"]
    header += ["Ratio", "Target"]
    rows: list[list[object]] = [
        [
            *(x.work, x.claim.kind, x.ours, x.usual.median, x.best),
            f"{x.ratio:.2f}",
            f"{x.claim.target:g}: {x.verdict}",
        ]
        for x in results
    ]
    if any(x.recalls for x in results):
        header.append("Mean Recall@1, ours / peer")
        for row, result in zip(rows, results, strict=True):
            means = (f"{statistics.mean(x):.1f}" if x else "not run" for x in result.recalls)
            row.append(" / ".join(means))
    _table(header, rows, title)


def _table(header: list[str], rows: Iterable[list[Any]], title: str) -> None:
    if rows := list(rows):
        runner.table(header, rows, title)


def _details(contest: dict[str, Any]) -> Iterator[list[object]]:
    for index, contender in enumerate(contest["contenders"]):
        time = Timing(**contender["ms"])
        yield [
            "" if index else contest["work"],
            contender["name"],
            time,
            1000 / time.median,
            f"{contender['first_call_seconds']:.1f}",
            f"{contender['megabytes']:.0f}",
            contest["bound"] and f"{contest['least_ms'] / time.median:.0%} of {contest['bound']}",
        ]


def _plot(results: list[Result]) -> None:
    drawn, (axes,) = runner.figure()
    drawn.set_size_inches(10, 1.4 + 0.33 * len(results))
    rows, ratios = range(len(results)), [result.ratio for result in results]
    targets = [result.claim.target for result in results]
    for row, result in enumerate(results):
        colour = _MET if result.verdict == "met" else _MISSED
        alpha = 1 if result.claim.kind == EQUAL else _PALE
        axes.barh(row, result.ratio - 1, left=1, height=0.62, color=colour, alpha=alpha)
        end = max(result.ratio, result.claim.target)
        axes.text(end * 1.06, row, f"{result.ratio:.2f}x", va="center", weight="bold")
    marks = axes.scatter(targets, rows, marker="|", s=260, color="black", zorder=3)
    axes.set_xscale("log")
    axes.set_xticks(_TICKS, [f"{tick:g}x" for tick in _TICKS])
    axes.set_xlim(0.9 * min(1, *ratios), 1.6 * max(*ratios, *targets))
    axes.minorticks_off()
    axes.set_yticks(rows, [result.work.replace("`", "") for result in results])
    axes.tick_params(axis="y", length=0)
    axes.set_ylim(len(results) - 0.4, -0.6)
    axes.axvline(1, color="grey", linewidth=0.8)
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.set_xlabel("Times the speed of PyTorch and faiss at their best")
    keys = {
        "Equal arithmetic": Patch(color=_MET),
        "Our shortcuts, or another method": Patch(color=_MET, alpha=_PALE),
        "Target missed": Patch(color=_MISSED),
        "Target": marks,
    }
    drawn.legend(keys.values(), keys, loc="outside upper center", ncols=len(keys), frameon=False)
    runner.save(drawn)
