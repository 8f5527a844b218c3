"""Peak memory and time by stage, on the `events` clock with every feature group. Linux only.

`python -m benchmarks.memory [MILLIONS...] [--symbols N] [--minutes M] [--set KEY=VALUE]...` takes other sizes than 10
million simulated rows. Each million needs about 1 GB of disk.
"""

import argparse
import json
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

import numpy as np
import psutil

from benchmarks.harness import LOBSTER_GROUPS, LOBTUI, command, scratch
from lobtui.data.simulate import Market, simulate_day, write_days
from lobtui.events import log
from lobtui.events.types import Stage

SETTINGS = ["samples.clock=events", f"features.groups={json.dumps(LOBSTER_GROUPS)}", "train.max_steps=20"]
_DAYS_AT_ONCE, _POLL_S = 8, 0.05


@dataclass
class Use:
    seconds: float = 0.0
    processor_s: float = 0.0
    peak: int = 0  # resident bytes
    own_peak: int = 0  # without mapped files, which the system can take back


def fill(workspace: Path, rows: float, symbols: int, minutes: float) -> int:
    """Import about so many rows, a few days at a time, so that their text never takes much of the disk."""
    market, names, total = Market(minutes=minutes), [f"SIM{k}" for k in range(symbols)], 0
    days = max(round(rows / symbols / simulate_day(market)[0].height), 1)
    for first in range(0, days, _DAYS_AT_ONCE):
        start, count = np.busday_offset(date(2024, 1, 2), first).item(), min(_DAYS_AT_ONCE, days - first)
        total += sum(n for _, n in write_days(workspace / "days", replace(market, seed=first), names, start, count))
        command(workspace, "import", workspace / "days")
        shutil.rmtree(workspace / "days")
    return total


def watch(workspace: Path, settings: Sequence[str]) -> dict[str, Use]:
    """Run the study, and add up its command and its worker in each stage."""
    words = [*LOBTUI, "run", "imbalance", *(f"--set={each}" for each in settings), "--workspace", str(workspace)]
    stages, stage, tail = dict[str, Use](), "starting", None
    processor_s, last = dict[int, float](), time.perf_counter()
    with (
        (workspace / "output").open("w") as output,
        psutil.Popen(words, stdout=output, stderr=subprocess.STDOUT) as run,
    ):
        while run.poll() is None:
            time.sleep(_POLL_S)
            tail = tail or next(map(log.Tail, workspace.glob("sessions/*/runs/*/events.jsonl")), None)
            for _, event in tail.read() if tail else ():
                stage = event.name if isinstance(event, Stage) else stage
            use, before = stages.setdefault(stage, Use()), sum(processor_s.values())
            with suppress(psutil.Error):
                processes = [run, *run.children(recursive=True)]
                held = [each.memory_info() for each in processes]
                processor_s |= {each.pid: sum(each.cpu_times()[:2]) for each in processes}
                use.peak = max(use.peak, sum(each.rss for each in held))
                use.own_peak = max(use.own_peak, sum(each.rss - each.shared for each in held))
            use.processor_s += sum(processor_s.values()) - before
            use.seconds, last = use.seconds + time.perf_counter() - last, time.perf_counter()
    if run.returncode:
        sys.exit((workspace / "output").read_text())
    return stages


def gigabytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e9


def report(workspace: Path, rows: int, stages: dict[str, Use]) -> None:
    print(f"{'stage':<24}{'s':>8}{'processor s':>13}{'µs a row':>10}{'peak GB':>9}{'not mapped':>12}")
    for name, use in stages.items():
        times = f"{use.seconds:8.1f}{use.processor_s:13.1f}{use.processor_s / rows * 1e6:10.2f}"
        print(f"{name:<24}{times}{use.peak / 1e9:9.2f}{use.own_peak / 1e9:12.2f}")
    seconds, peak = sum(use.seconds for use in stages.values()), max(use.peak for use in stages.values())
    print(
        f"{rows:,} rows: {seconds:.0f} s, peak {peak / 1e9:.2f} GB, cache {gigabytes(workspace / 'store/cache'):.2f} "
        f"GB, run's files {gigabytes(workspace / 'sessions'):.2f} GB (goal: 2 GB for 10 million, 4 GB for 50)",
        flush=True,
    )


def main(arguments: Sequence[str] = ()) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("millions", type=float, nargs="*", default=[10])
    parser.add_argument("--symbols", type=int, default=1)
    parser.add_argument("--minutes", type=float, default=390, help="of each day")
    parser.add_argument("--set", action="append", default=[], help="a key of the study")
    asked = parser.parse_args(arguments)
    for millions in asked.millions:
        with scratch() as workspace:
            rows = fill(workspace, millions * 1e6, asked.symbols, asked.minutes)
            report(workspace, rows, watch(workspace, SETTINGS + asked.set))


if __name__ == "__main__":
    main(sys.argv[1:])
