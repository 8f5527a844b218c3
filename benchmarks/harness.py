"""Timing, real data, and the peers' own environments."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import venv
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from lobtui.study.groups import BOOK_GROUPS

HERE = Path(__file__).parent
LOBTUI = [sys.executable, "-m", "lobtui"]
LOBSTER_GROUPS = [group for group in BOOK_GROUPS if group not in ("last_price", "turnover")]  # its files have neither


def real_data() -> Path:
    folder = Path(os.environ.get("LOBTUI_TEST_DATA") or HERE.parents[1] / "shared" / "data")
    if not folder.is_dir():
        print("skipped: it needs real data, in $LOBTUI_TEST_DATA")
        sys.exit(0)
    return folder


def real_days() -> dict[str, Path]:
    return {path.name.split("_")[2]: path for path in sorted((real_data() / "lobster").glob("*.zip"))}


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def median_seconds(work: Callable[[], object], repeats: int = 9, warm_up: int = 1) -> float:
    seconds = []
    for _ in range(warm_up + repeats):
        started = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds[warm_up:])


def ratio(name: str, peer_s: float, ours_s: float, goal: float | None = None) -> None:
    met = "" if goal is None else f"  goal {goal:g}×: {'met' if peer_s / ours_s >= goal else 'MISSED'}"
    print(
        f"{name:<58} peer {peer_s * 1e3:9.2f} ms  lobtui {ours_s * 1e3:8.2f} ms {peer_s / ours_s:6.1f}×{met}",
        flush=True,
    )


def command(workspace: Path, *arguments: object) -> tuple[float, float, str]:
    """A lobtui command: its seconds, the peaks of its process and its worker added together in GB, and its output."""
    words = [sys.executable, HERE / "with_peak.py", *arguments, "--workspace", workspace]
    started = time.perf_counter()
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    output, _, peak_kb = done.stdout.rstrip().rpartition("\n")
    return time.perf_counter() - started, int(peak_kb) / 1e6, output


def measured(workspace: Path, *arguments: object) -> tuple[float, float, Any]:
    """The same, with its JSON."""
    seconds, peak_gb, output = command(workspace, *arguments, "--json")
    return seconds, peak_gb, json.loads(output)


def ask_peer(name: str, **arrays: object) -> dict[str, np.ndarray]:
    """Run peers/<name>_peer.py in its own environment, made on first use, with arrays in and out."""
    python = HERE / ".envs" / name / "bin" / "python"
    if not python.exists():
        venv.create(python.parents[1], with_pip=True)
        subprocess.check_call([python, "-m", "pip", "install", "--quiet", name])
    with scratch() as folder:
        np.savez(folder / "in.npz", **arrays)
        subprocess.check_call([python, HERE / "peers" / f"{name}_peer.py", folder / "in.npz", folder / "out.npz"])
        return dict(np.load(folder / "out.npz"))
