"""Studies on two idle cores, and on the same two beside two busy processes. Linux only."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from benchmarks.harness import measured, scratch

MOST_SLOWDOWN = 2.5
THREAD_VARIABLES = (
    "OMP_WAIT_POLICY",
    "GOMP_SPINCOUNT",
    "OMP_NUM_THREADS",
    "POLARS_MAX_THREADS",
    "OPENBLAS_THREAD_TIMEOUT",
)
STUDIES = {
    "quickstart": [],
    "deeplob": ["train.max_steps=60", "train.validate_every=60"],
    "market-making": [],
    "ltsf": [],
    "ppo": [],
}


@contextmanager
def busy_loops(count: int) -> Iterator[None]:
    loops = [subprocess.Popen([sys.executable, "-c", "while True: pass"], start_new_session=True) for _ in range(count)]
    try:
        yield
    finally:
        for loop in loops:
            loop.kill()
            loop.wait()


def main() -> None:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    for name in THREAD_VARIABLES:
        os.environ.pop(name, None)  # lobtui must choose them
    for study, settings in STUDIES.items():
        words = ["run", study, *(word for setting in settings for word in ("--set", setting))]
        with scratch() as folder:
            measured(folder, *words)  # fills the caches
            idle_s, _, idle = measured(folder, *words)
            with busy_loops(2):
                busy_s, _, busy = measured(folder, *words)
        fits = [sum(model["train_seconds"] for model in found["models"].values()) for found in (idle, busy)]
        met = "met" if busy_s <= MOST_SLOWDOWN * idle_s else "MISSED"
        print(
            f"{study:<14} idle {idle_s:5.1f} s, busy {busy_s:5.1f} s: {busy_s / idle_s:.2f}×, "
            f"goal {MOST_SLOWDOWN}×: {met}. Fitting alone: {fits[0]:.1f} s and {fits[1]:.1f} s",
            flush=True,
        )
