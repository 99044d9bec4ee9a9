import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from experiments.benchmark import report
from experiments.benchmark.agreement import same_answers
from experiments.benchmark.contest import Claim, Contender, Contest, check
from experiments.benchmark.memory import host_megabytes
from experiments.common import Timing


def test_a_quick_run_reports_its_part_with_those_of_earlier_runs(tmp_path):
    earlier = {"machine": "", "contests": [], "recalls": {"an earlier method": [1, 2, 3]}}
    (tmp_path / "benchmark_quick").mkdir()
    (tmp_path / "benchmark_quick" / "recall-mroi.json").write_text(json.dumps(earlier))
    flags = ["--quick", "--parts=hamming", f"--output={tmp_path}"]
    result = subprocess.run(
        [sys.executable, "-m", "experiments.benchmark", *flags], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    part = json.loads((tmp_path / "benchmark_quick" / "hamming.json").read_text())
    ours, *peers = (x["ms"]["median"] for x in part["contests"][0]["contenders"])
    text = (tmp_path / "benchmark.md").read_text(encoding="utf-8")
    assert f"| {min(peers) / ours:.2f} | 2: " in text
    assert "| an earlier method | 1 | 2 | 3 |" in text
    assert Image.open(tmp_path / "benchmark.png").width > 300


@pytest.mark.parametrize("wrong", [[[50, 0.5]], [[107, 0.4]], [[7, 0.5], [7, 0.5]]])
def test_a_contender_that_disagrees_is_not_timed(wrong):
    def contest(answers):
        ours, peer = Contender("ours", lambda: answers), Contender("peer", lambda: [[7, 0.5]])
        return Contest("work", [ours], [peer], same_answers(originals=100))

    check(contest([[107, 0.51]]))
    with pytest.raises(RuntimeError, match="ours gives"):
        check(contest(wrong))


@pytest.mark.parametrize(
    ("peer_ms", "our_recall", "verdict"),
    [(8, [90], "met"), (7, [90], "MISSED"), (8, [89], "MISSED"), (8, None, "recall not run")],
)
def test_a_target_with_recall_needs_both(peer_ms, our_recall, verdict):
    ours, peer = Timing(1, 1, 1), Timing(peer_ms, peer_ms, peer_ms)
    claim = Claim(target=8, needs_recall=True)
    assert report.Result("work", claim, ours, peer, peer, [our_recall, [90]]).verdict == verdict


def test_memory_that_a_call_frees_again_is_counted():
    assert host_megabytes(lambda: np.ones(80_000_000, np.uint8).sum()) == pytest.approx(80, abs=20)
