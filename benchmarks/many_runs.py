"""Listing 500 runs and comparing 24, in processor time. The runs are copies of one, each with other settings."""

import asyncio
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial

from lobtui import api
from lobtui.study import toml
from lobtui.tui.app import Workstation
from lobtui.tui.session import LiveSession

RUNS, COMPARED = 500, 24


def copy_runs(lab: api.Lab) -> None:
    run = lab.result().run
    text = run.study_file.read_text()
    for number in range(RUNS - len(lab.runs())):
        copy = run.session.run(f"20240102-000000-{number:04x}")
        shutil.copytree(
            run.folder, copy.folder, ignore=None if number < COMPARED else shutil.ignore_patterns("*.parquet")
        )
        copy.study_file.write_text(toml.dump(toml.parse(text, [f"seed={number}", f"backtest.fee_bps={number % 5}"])))


def command_s(lab: api.Lab, *arguments: str) -> float:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    command = [sys.executable, "-m", "lobtui", *arguments, "-w", str(lab.workspace.root)]
    subprocess.run(command, check=True, capture_output=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def call_s(work: Callable[[], object]) -> float:
    before = time.process_time()
    work()
    return time.process_time() - before


async def screen_s(lab: api.Lab) -> dict[str, float]:
    app, found = Workstation(LiveSession(lab.workspace)), {}
    async with app.run_test(size=(80, 24)) as pilot:
        while not app.selected:
            await pilot.pause(0.05)
        for name, key in {"open": "8", "move": "down", "mark": "m", "sort": "s", "Settings": "v"}.items():
            before = time.process_time()
            await pilot.press(key)
            await app.workers.wait_for_complete()
            found[f"Runs screen: {name}"] = time.process_time() - before
    return found


def measure(lab: api.Lab) -> None:
    copy_runs(lab)
    command = partial(command_s, lab)
    seconds = {
        "lobtui runs, the first time": command("runs"),
        "lobtui runs": command("runs"),
        "lobtui runs --where": command("runs", "--where", "backtest.fee_bps = 1", "--sort", "-net"),
        f"lobtui compare, {COMPARED} runs": command("compare", *(f"000000-{n:04x}" for n in range(COMPARED))),
        "lab.runs()": call_s(lab.runs),
    }
    for name, value in (seconds | asyncio.run(screen_s(lab))).items():
        print(f"{name:32} {value:.2f} s")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        lab = api.open(folder)
        lab.run("quickstart", {"only": "logistic"})
        measure(lab)
