"""One whole training step on windows of 100, on the CPU, against nn.LSTM and nn.GRU."""

import itertools
import os
import statistics
import subprocess
import sys

from benchmarks.harness import median_seconds, ratio
from benchmarks.peers import torch_peer
from benchmarks.steppers import random_task, stepper
from lobtui.training.backends import Backend
from lobtui.training.devices import CPU
from lobtui.training.kernels import simd

ROUNDS = 9  # of each side in turn, so that both meet the same noise
TUNED = {"MALLOC_MMAP_THRESHOLD_": str(2**30), "MALLOC_TRIM_THRESHOLD_": str(2**31)}


def peer_seconds(batch: int = 128, features: int = 2, hidden: int = 64, repeats: int = 21, kind: str = "lstm") -> float:
    task = random_task(features)
    return median_seconds(torch_peer.stepper(task.inputs.x, task.y, batch, hidden, "cpu", kind), repeats, 2)


def our_seconds(
    batch: int = 128, features: int = 2, hidden: int = 64, repeats: int = 21, kind: str = "lstm", members: int = 1
) -> float:
    backend = Backend("fused", CPU)
    with backend.active("benchmark"):
        return median_seconds(stepper(random_task(features), batch, hidden, backend, members, kind), repeats, 2)


def main() -> None:
    rounds = [(peer_seconds(), our_seconds()) for _ in range(ROUNDS)]
    theirs, ours = map(statistics.median, zip(*rounds, strict=True))
    ratio(f"128 × 100 × 2, hidden 64, {simd.LANES} lanes", theirs, ours, 4 if simd.LANES == 16 else 3)
    code = "from benchmarks.step import peer_seconds; print(peer_seconds())"
    ratio(
        "  the peer with malloc tuned",
        float(subprocess.check_output([sys.executable, "-c", code], env=os.environ | TUNED)),
        ours,
        2,
    )
    ratio("  16 models at batch 16, per model", peer_seconds(16), our_seconds(16, members=16) / 16)
    for batch, features, hidden in ((128, 2, 64), (16, 2, 10), (32, 66, 32), (128, 40, 256)):
        gru = (batch, features, hidden, 7, "gru")
        ratio(f"gru, {batch} × 100 × {features}, hidden {hidden}", peer_seconds(*gru), our_seconds(*gru), 1)
    for hidden, features, batch in itertools.product((10, 64, 128, 256), (2, 40), (16, 128, 1024)):
        shape = (batch, features, hidden, {16: 41, 128: 7, 1024: 3}[batch])
        ratio(f"{batch} × 100 × {features}, hidden {hidden}", peer_seconds(*shape), our_seconds(*shape), 1)
