import json

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from lobtui import spill
from lobtui.dataset.targets import base
from lobtui.metrics import scores
from lobtui.sessions import pairing
from tests.helpers import SMALL


def leaves(tree, path=""):
    if not isinstance(tree, dict | list | tuple):
        return {path: tree}
    branches = tree.items() if isinstance(tree, dict) else enumerate(tree)
    return {key: leaf for name, branch in branches for key, leaf in leaves(branch, f"{path}.{name}").items()}


@pytest.mark.parametrize(
    ("study", "settings"),
    [
        ("imbalance", {"seeds": 2, "only": "lstm,last_move"}),
        ("order-flow", {"label.horizons": 2, "samples.trim_minutes": 0, "samples.clock": "executions"}),
    ],
)
def test_a_run_in_pieces_on_disk_equals_one_in_memory(lab, week, monkeypatch, study, settings):
    folds = {"split.kind": "expanding", "split.folds": 2, "data.end": "2024-01-05"}
    whole = lab.run(study, SMALL | folds | settings, data=week)
    monkeypatch.setattr(spill, "PIECE_ROWS", 400)
    monkeypatch.setattr(spill, "LEAST_BYTES", 3000)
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
    paired = pairing.pair((cut.run, None), (whole.run, "lstm"))
    monkeypatch.setattr(pairing, "_JOINED_ROWS", 1)
    assert pairing.pair((cut.run, None), (whole.run, "lstm")) == paired
    assert paired.rows == whole.summary["rows"]["test"]
