"""One piece of work done in several ways: checked, then timed in turns."""

import dataclasses
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from absl import flags

from experiments import common, runner
from experiments.benchmark.limits import Cost, Limits
from experiments.benchmark.memory import host_megabytes

_TURNS = flags.DEFINE_integer("turns", 5, "How many turns each contender gets.")

EQUAL = "equal arithmetic"
SHORTCUTS = "our shortcuts"
_SECONDS_A_TURN = 0.05

Agreement = Callable[[np.ndarray, np.ndarray], bool]


@dataclasses.dataclass(frozen=True)
class Claim:
    """How one of our contenders is judged.

    Attributes:
        target: The least ratio of the quickest peer's time to ours.
        headline: Its name among the main results, if it is one of them.
        recalls: The methods whose recall stands beside the ratio: ours, and the peer's.
        needs_recall: Whether the target also asks for the peer's mean recall or better.
    """

    kind: str = EQUAL
    target: float = 1
    headline: str | None = None
    recalls: tuple[str, str] | None = None
    needs_recall: bool = False


@dataclasses.dataclass(frozen=True)
class Contender:
    """One way to do the work. Ours have a `claim`.

    Attributes:
        call: Does the work, and waits for its result.
        as_array: Puts that result in the form that is checked. It is not timed.
        agreement: In place of the contest's, for one that takes shortcuts.
        megabytes: Gives the peak memory of `call`.
    """

    name: str
    call: Callable[[], Any]
    claim: Claim | None = None
    as_array: Callable[[Any], np.ndarray] = np.asarray
    agreement: Agreement | None = None
    megabytes: Callable[[Callable[[], Any]], float] = host_megabytes


@dataclasses.dataclass(frozen=True)
class Contest:
    """Each call does `items` images or queries. The first peer is as people write it."""

    work: str
    ours: Sequence[Contender]
    peers: Sequence[Contender]
    agreement: Agreement
    items: int = 1
    cost: Cost | None = None
    is_slow: bool = False  # Its calls take seconds, so it gets at most three turns.


def check(contest: Contest) -> dict[str, float]:
    """Raises unless all agree with the first peer. Returns the seconds of each first call."""
    seconds, expected = {}, None
    for contender in (*contest.peers, *contest.ours):
        start = time.perf_counter()
        result = contender.call()
        seconds[contender.name] = time.perf_counter() - start
        found = contender.as_array(result)
        expected = found if expected is None else expected
        agreement = contender.agreement or contest.agreement
        if found.shape != expected.shape or not agreement(found, expected):
            raise RuntimeError(
                f"{contest.work}: {contender.name} gives\n{found}\n"
                f"but {contest.peers[0].name} gives\n{expected}"
            )
    return seconds


def measure(contest: Contest, limits: Limits | None = None) -> dict[str, Any]:
    first_calls, contenders = check(contest), (*contest.ours, *contest.peers)
    # This call is also the second of the warm-up.
    memory = {x.name: x.megabytes(x.call) for x in contenders}
    turns = runner.unless_quick(_TURNS, 1)
    times = common.time_in_turns(
        {x.name: x.call for x in contenders},
        turns=min(turns, 3) if contest.is_slow else turns,
        seconds=_SECONDS_A_TURN,
        per=contest.items,
    )
    bound, least = limits.least_ms(contest.cost) if limits and contest.cost else (None, 0)
    return {
        "work": contest.work,
        "bound": bound,
        "least_ms": least / contest.items,
        "contenders": [
            {
                "name": x.name,
                "claim": x.claim and dataclasses.asdict(x.claim),
                "ms": dataclasses.asdict(times[x.name]),
                "first_call_seconds": first_calls[x.name],
                "megabytes": memory[x.name],
            }
            for x in contenders
        ],
    }
