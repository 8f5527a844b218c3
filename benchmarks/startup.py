"""Start-up: `quickstart` against importing torch and scikit-learn, and the first run after an install."""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.harness import LOBTUI, median_seconds, ratio, scratch
from benchmarks.terminal import Terminal
from lobtui import api

REPEATS = 5
SETTLE_S = 5  # for the workstation's ready worker to load
CTRL_R = b"\x12"
OTHERS = {
    "run, with no network": ["run", "quickstart", "--set", "only=logistic,last_move,majority"],
    "reprice": ["reprice", "FIRST", "--set", "backtest.latency_ms=2"],
    "predict": ["predict", "FIRST"],
    "sweep of two seeds": ["sweep", "quickstart", "--set", "sweep.seed=0,1"],
}


def seconds(workspace: Path, *arguments: str, **environment: str) -> float:
    started = time.perf_counter()
    words = [*LOBTUI, *arguments, "--workspace", str(workspace)]
    subprocess.run(words, check=True, capture_output=True, env=os.environ | environment)
    return time.perf_counter() - started


def key_to_verdict_s(workspace: Path, grade: str) -> float:
    """From ctrl+r until the status line shows the grade."""
    terminal = Terminal([*LOBTUI, "--workspace", workspace])
    terminal.bytes_in(SETTLE_S)
    started = time.perf_counter()
    terminal.send(CTRL_R)
    terminal.wait_for(b"running")  # the grade of the run before is gone
    terminal.wait_for(grade.encode())
    elapsed = time.perf_counter() - started
    terminal.close()
    return elapsed


def first_run_s(study: str) -> float:
    """In a new workspace, with no kernel compiled."""
    with scratch() as folder:
        caches = {"NUMBA_CACHE_DIR": str(folder / "numba"), "XDG_CACHE_HOME": str(folder / "cache")}
        first = seconds(folder / "workspace", "run", study, **caches)
        deadline = time.monotonic() + 30  # the order simulator is compiled in the background
        while not any((folder / "numba").glob("*_orders")) and time.monotonic() < deadline:
            time.sleep(0.2)
        return first


def main() -> None:
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an install has its bytecode
    peer_s = median_seconds(lambda: subprocess.check_call([sys.executable, "-c", "import torch, sklearn.metrics"]), 3)
    with scratch() as folder:
        second_s = {"quickstart": median_seconds(lambda: seconds(folder, "run", "quickstart"), REPEATS)}
        ratio("a second `lobtui run quickstart`", peer_s, second_s["quickstart"], 1)
        first = api.open(folder).result()
        waits = [key_to_verdict_s(folder, first.verdict["grade"]) for _ in range(3)]
        ratio("from ctrl+r to the verdict", peer_s, statistics.median(waits), 2)
        for name, words in OTHERS.items():
            ratio(name, peer_s, seconds(folder, *(first.id if word == "FIRST" else word for word in words)))
        second_s["market-making"] = min(seconds(folder, "run", "market-making") for _ in range(2))
    for study, later_s in second_s.items():
        first_s = first_run_s(study)
        print(
            f"{study}: the first run {first_s:.1f} s, later ones {later_s:.1f} s: {first_s / later_s:.1f}×", flush=True
        )
