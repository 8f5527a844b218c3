"""The estimate of each kind of model's memory, against the measured growth of the process while it is fitted."""

import ctypes
import gc
from pathlib import Path
from typing import Any

import numpy as np

from lobtui.models.base import Inputs, Task
from lobtui.study import footprint
from lobtui.study.schema import Study
from lobtui.training import factory
from lobtui.training.kernels import cpu

FEATURES, ROWS = 40, 30_000
# The model, the window and the batch. Each kind has a case in which weights count most, or activations, or both.
CASES: list[tuple[dict[str, Any], int, int]] = [
    ({"kind": "lstm", "hidden": 1024, "layers": 2}, 4, 4),
    ({"kind": "lstm", "hidden": 64, "layers": 2}, 200, 256),
    ({"kind": "gru", "hidden": 64, "layers": 2}, 200, 256),
    ({"kind": "mlp", "hidden": 3000}, 10, 16),
    ({"kind": "deeplob", "channels": 16}, 100, 128),
    ({"kind": "causal_deeplob"}, 100, 256),
    ({"kind": "binctabl"}, 10, 8000),
    ({"kind": "mlplob", "lags": 256, "hidden": 256, "layers": 1}, 256, 4),
    ({"kind": "mlplob"}, 16, 2000),
    ({"kind": "tlob", "heads": 2}, 16, 1000),
    ({"kind": "transformer", "layers": 2}, 100, 600),
    ({"kind": "transformer", "heads": 4, "head_size": 2}, 2500, 1),
    ({"kind": "logistic", "lags": 25}, 25, 1),
    ({"kind": "ridge", "lags": 25}, 25, 1),
    ({"kind": "boosting", "lags": 25, "trees": 2}, 25, 1),
    ({"kind": "dlinear"}, 1500, 1),
]


def _status(key: str) -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(key)) * 1024


def compare(model: dict[str, Any], window: int, batch: int, rows: int = ROWS) -> tuple[float, float]:
    """The estimate and the measured peak, in bytes, on random numbers."""
    label = {"dlinear": {"kind": "values"}, "ridge": {"kind": "returns"}}.get(model["kind"], {})
    train = {"batch": batch, "max_steps": 2, "device": "cpu"}
    study = Study.model_validate(
        {"models": {"model": model}, "features": {"window": window}, "train": train, "label": label}
    )
    rng, count = np.random.default_rng(0), window + rows + 20
    x = rng.standard_normal((count, FEATURES), np.float32)
    y = x[:, :3].copy() if label else rng.integers(0, 3, count)
    inputs = Inputs(x, np.array([0]), window, 3, not label, {"level": x[:, 0].astype(float)}, book=(0, FEATURES))
    task = Task(inputs, y, window + np.arange(rows), window + rows + np.arange(8), 0)
    fitter = factory.create(study, "model", market=NotImplemented)
    cpu._spare.clear()
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # or the pages of the last fit would serve this one
    Path("/proc/self/clear_refs").write_text("5")  # the peak starts again
    before = _status("VmRSS")
    fitter.fit(task)
    shares = footprint.shares(study, study.models["model"], footprint.Sizes(FEATURES, 3, rows))
    return footprint.total(shares), _status("VmHWM") - before


def main() -> None:
    for kind in ("lstm", "gru", "logistic", "ridge", "boosting"):  # which loads the libraries
        compare({"kind": kind}, 10, 4, rows=200)
    for model, window, batch in CASES:
        estimate, peak = compare(model, window, batch)
        print(f"{estimate / 1e6:6.0f} MB for {peak / 1e6:4.0f}, {estimate / peak:.2f}×  {model}, {window} × {batch}")
