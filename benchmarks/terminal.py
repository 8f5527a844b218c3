"""The workstation in a pseudo-terminal: first paint, key to paint, and bytes sent."""

import os
import pty
import random
import select
import shutil
import subprocess
import sys
import termios
import time
from pathlib import Path

import numpy as np

from benchmarks.harness import LOBTUI, scratch
from lobtui import api, resources
from lobtui.jobs import process

BARE_APP = """
from textual.app import App
from textual.widgets import Label
class Bare(App):
    def compose(self): yield Label("ctrl+r")
Bare().run()
"""
BARE = [sys.executable, "-c", BARE_APP]
ENDLESS = {"train.patience": 10**6, "train.max_epochs": 10**6, "only": "lstm"}


class Terminal:
    def __init__(self, command: list, size: tuple[int, int] = (24, 80)) -> None:
        self._own, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, size)
        environment = os.environ | {"TERM": "xterm-256color", "COLORTERM": "truecolor"}
        started = time.perf_counter()
        self._process = subprocess.Popen(
            list(map(str, command)), stdin=theirs, stdout=theirs, stderr=theirs, env=environment
        )
        self.wait_for(b"ctrl+r")
        self.first_paint_s = time.perf_counter() - started

    def wait_for(self, text: bytes) -> None:
        seen = b""
        while text not in seen:
            if not select.select([self._own], [], [], 20)[0]:
                raise TimeoutError(text)
            seen += os.read(self._own, 1 << 16)

    def bytes_in(self, seconds: float) -> int:
        count, end = 0, time.perf_counter() + seconds
        while (left := end - time.perf_counter()) > 0:
            count += len(os.read(self._own, 1 << 16)) if select.select([self._own], [], [], left)[0] else 0
        return count

    def key_to_paint_p95_ms(self) -> float:
        """Switching between the welcome and the Train screen, which redraws its plots."""
        seconds = []
        for key, painted in [(b"0", b"Workspace"), (b"5", b"by step")] * 40:
            self.bytes_in(random.uniform(0.1, 0.3))
            started = time.perf_counter()
            self.send(key)
            self.wait_for(painted)
            seconds.append(time.perf_counter() - started)
        return float(np.quantile(seconds[2:], 0.95) * 1e3)

    def send(self, key: bytes) -> None:
        os.write(self._own, key)

    def press(self, key: bytes) -> None:
        self.send(key)
        self.bytes_in(3)

    def close(self) -> None:
        self._process.kill()
        self._process.wait()


def first_paint_s(command: list) -> float:
    terminals = []
    for _ in range(15):
        terminals.append(Terminal(command))
        terminals[-1].close()
    return float(np.median([terminal.first_paint_s for terminal in terminals]))


def fill(workspace: Path, count: int) -> None:
    source = next((resources.bundled("sessions") / "example" / "runs").iterdir())
    for k in range(count):
        shutil.copytree(
            source,
            workspace / "sessions" / f"s{k:03}" / "runs" / f"r{k:03}",
            ignore=shutil.ignore_patterns("*.parquet", "models"),
        )


def main() -> None:
    for count, size in ((1, (24, 80)), (500, (24, 80)), (500, (48, 160))):
        with scratch() as folder:
            fill(folder, count)
            command = [*LOBTUI, "--workspace", folder]
            bare_s, ours_s = first_paint_s(BARE), first_paint_s(command)
            print(f"{count} runs, {size[1]}×{size[0]}:")
            print(f"  first paint {ours_s:.2f} s, a bare app {bare_s:.2f} s: {ours_s / bare_s:.2f}× (goal: 2)")
            terminal = Terminal(command, size)
            terminal.press(b"5")
            idle_bytes, idle_ms = terminal.bytes_in(5), terminal.key_to_paint_p95_ms()
            terminal.close()
            run = api.open(folder).run("imbalance", ENDLESS, wait=False).run
            terminal = Terminal(command, size)
            terminal.wait_for(b"by step")
            terminal.bytes_in(1)
            busy_bytes, busy_ms = terminal.bytes_in(10) / 10, terminal.key_to_paint_p95_ms()
            terminal.close()
            process.stop(run)
            process.follow(run)
            print(
                f"  key to paint, p95: {busy_ms:.0f} ms busy, {idle_ms:.0f} idle: {busy_ms / idle_ms:.2f}× (goal: 1.5)"
            )
            print(
                f"  {idle_bytes} bytes when idle (goal: 0); {busy_bytes / 1e3:.1f} kB/s training (goal: at most 20)",
                flush=True,
            )
