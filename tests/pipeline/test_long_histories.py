import json

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from lobtui import spill
from lobtui.dataset.targets import base
from lobtui.metrics import scores
from tests.helpers import SMALL


def leaves(tree, path=""):
    if not isinstance(tree, dict | list | tuple):
        return {path: tree}
    branches = tree.items() if isinstance(tree, dict) else enumerate(tree)
    return {key: leaf for name, branch in branches for key, leaf in leaves(branch, f"{path}.{name}").items()}


@pytest.mark.parametrize(
    "label", [{"seeds": 2}, {"label.kind": "returns", "label.horizons": 2, "samples.trim_minutes": 0}]
)
def test_a_run_in_pieces_on_disk_equals_one_in_memory(lab, week, monkeypatch, label):
    settings = SMALL | {"split.kind": "expanding", "split.folds": 2, "data.end": "2024-01-05"} | label
    whole = lab.run("order-flow" if "label.kind" in label else "imbalance", settings, data=week)
    monkeypatch.setattr(spill, "PIECE_ROWS", 300)
    monkeypatch.setattr(spill, "LEAST_BYTES", 500)
    monkeypatch.setattr(base, "_RUN_ROWS", 1)
    monkeypatch.setattr(scores, "_CURVE_SCORES", 0)
    cut = lab.reprice(whole, {"backtest.latency_ms": 1})
    assert whole.summary["rows"]["test"] > 2 * spill.PIECE_ROWS
    for key in ("models", "backtests", "break_even", "comparisons", "decay", "details"):
        ours, theirs = (leaves(own.run.result().to_json()[key]) for own in (cut, whole))
        assert ours == pytest.approx(theirs, abs=1e-5)
    assert leaves(json.loads(cut.run.profile.read_text())) == pytest.approx(
        leaves(json.loads(whole.run.profile.read_text())), abs=1e-6
    )
    for name in ("predictions", "fills", "equity", "prices"):
        ours, theirs = (pl.read_parquet(own.run.table(name), glob=False).drop("run") for own in (cut, whole))
        assert_frame_equal(ours, theirs, abs_tol=1e-5)
