import hashlib
import json
import os
import shutil
from datetime import date

import numpy as np
import polars as pl
import pytest

from lobtui import files
from lobtui.audit import ledger
from lobtui.errors import InputError
from lobtui.jobs import verify
from lobtui.sessions.model_folder import ModelFolder
from tests.helpers import SMALL, study, write_bars

FLIPS = 6
ONE = {"only": "s1"}


@pytest.fixture
def flips(lab):
    """A study of several coin flips on a martingale."""
    root, random = lab.workspace.root, np.random.default_rng(2)
    root.mkdir()
    days = pl.date_range(date(2014, 1, 1), date(2015, 12, 31), eager=True)
    lab.import_data(write_bars(root / "COIN.csv", days, 50 * np.cumprod(1 + random.normal(0, 0.03, len(days)))))
    text = '[data]\nkind="bars"\n[features]\ngroups=["last_return"]\n[label]\nkind="direction"\n'
    text += '[backtest]\nstrategy="long_short"\n'
    for k in range(FLIPS):
        text += f'[models.s{k}]\nkind="signal"\nfile="s{k}.parquet"\n'
        signal = random.choice([-1.0, 1.0], len(days))
        rows = pl.DataFrame({"symbol": "COIN", "date": days, "seq": days.cast(pl.Int64), "signal": signal})
        rows.write_parquet(root / f"s{k}.parquet")
    (root / "flips.toml").write_text(text)
    return root / "flips.toml"


def looks(result):
    return result.verdict["looks"]


def test_a_runs_models_are_one_look_and_each_counts_for_later_runs(lab, flips):
    every = lab.run(flips)
    assert [looks(every), looks(lab.run(flips, {"name": "renamed", "train.device": "cpu"}))] == [1, 1]
    assert not any(found for _, found in verify.session(lab.workspace, lab.session))
    lab.remove(every)
    assert [looks(lab.run(flips, settings)) for settings in (ONE, ONE, {})] == [FLIPS, FLIPS, 1]
    assert looks(lab.reprice(lab.result(), {"backtest.fee_bps": 3})) == FLIPS + 1


def test_a_study_that_grows_by_a_model_has_a_look_for_each_size(lab, flips):
    assert [looks(lab.run(flips, {"only": only})) for only in ("s0", "s0,s1", "s0,s1,s2", "s0,s1,s2")] == [1, 2, 3, 3]


@pytest.mark.parametrize("dev", [True, False])
def test_validation_scores_count_once_a_test_period_covers_them(lab, flips, dev):
    lab.run(flips, {"split.test": 0.05, "split.validation": 0.3, "data.end": "2015-10-01"}, dev=dev)
    earlier = ONE | {"split.test_start": "2015-03-01", "data.end": "2015-07-01"}
    explored = lab.run(flips, earlier, dev=True)
    assert f"test rows have already had {FLIPS} looks" in str(explored.verdict) and "untouched" not in str(
        explored.verdict
    )
    assert looks(lab.confirm(explored)) == FLIPS + 1


@pytest.mark.parametrize("split", [{}, {"split.kind": "rolling", "split.folds": 3}])
def test_exploring_and_then_confirming_is_one_look(lab, flips, split):
    lab.run(flips, split, dev=True)
    explored = lab.run(flips, ONE | split, dev=True)
    assert "The test rows are untouched" in str(explored.verdict) and looks(lab.confirm(explored)) == 1


def test_each_seed_of_an_ensemble_is_a_look_for_later_runs(lab, day):
    settings = SMALL | {"only": "lstm", "backtest.enabled": False}
    assert looks(lab.run("imbalance", settings | {"seeds": 3}, data=day)) == 1
    assert looks(lab.run("imbalance", settings | {"seed": 2})) == 4  # the ensemble, and its three seeds


def test_the_same_time_as_a_book_and_as_bars_is_two_looks_on_real_names(lab, day, tmp_path):
    for path in day.glob("*.csv"):
        shutil.copy(path, tmp_path / path.name.replace("SIM", "REAL"))
    settings = {"only": "logistic", "features.window": 5}
    lab.run("imbalance", settings, data=list(tmp_path.glob("*.csv")), dev=True)
    as_bars = {"data.kind": "bars", "features.groups": "returns", "split.test": 0.7}
    assert looks(lab.run("imbalance", settings | as_bars)) == 2


def test_predicting_later_rows_is_a_look_by_the_run_and_by_its_folder_alike(lab, coins, tmp_path):
    settings = {"only": "logistic,majority", "data.kind": "bars", "features.groups": "returns", "features.window": 2}
    lab.import_data(coins)
    later = {part.token: [part.last_ts_ns - 1, part.last_ts_ns] for part in lab.pool().parts}
    lab.holdout(max(part.last_date for part in lab.pool().parts))
    run = lab.run("imbalance", settings | {"label.kind": "direction", "backtest.enabled": False}, dev=True)
    ModelFolder.of_run(run.run).export(tmp_path / "exported")
    lab.holdout(clear=True)
    last = dict([max(later.items(), key=lambda pair: pair[1])])
    lab.predict(run, only=["majority"])
    assert ledger.seen(lab.workspace, last) == 0
    lab.predict(tmp_path / "exported")
    assert ledger.seen(lab.workspace, last) == 1
    lab.predict(run)
    assert ledger.seen(lab.workspace, last) == ledger.seen(lab.workspace, {key: [0, 2**62] for key in later}) == 1


def test_no_scores_come_from_a_workspace_that_cannot_count_them(lab, flips, monkeypatch):
    run = lab.run(flips, ONE)
    monkeypatch.setattr(os, "access", lambda path, mode: False)  # permissions would not hold root back
    for show in (lab.predict, lab.stream, lambda run: lab.predict(run, pl.DataFrame())):
        with pytest.raises(InputError, match="cannot be written"):
            show(run)


def look(workspace, model, spans):
    shown = ledger.Shown(model, frozenset([model]))
    ledger.record(workspace, shown, spans)
    return ledger.count(workspace, shown, spans)


def test_only_overlapping_times_of_the_same_symbol_count(lab):
    days = {"X 2024-01-02": [10, 20], "X 2024-01-04": [50, 60]}
    others = [{"X ": [21, 49]}, {"Y 2024-01-02": [10, 60]}, {"X ": [60, 70]}, {"X ": [0, 100]}]
    assert look(lab.workspace, "first", days) == 1
    assert [look(lab.workspace, str(k), spans) for k, spans in enumerate(others)] == [1, 1, 2, 4]


def test_a_ledger_of_format_1_counts(lab):
    spans, folder, same = {"X 2024-01-02": [10, 20]}, lab.workspace.store / "looks", ledger.configuration(study())
    for name in (same, "another"):
        digest = hashlib.sha256(json.dumps([name, spans]).encode()).hexdigest()[:20]
        files.write_json(folder / f"{digest}.json", {"format": 1, "configuration": name, "spans": spans})
    assert look(lab.workspace, same, spans) == 2 and look(lab.workspace, "new", spans) == 3
    files.write_json(folder / "later.json", {"format": ledger.FORMAT + 1})
    with pytest.raises(InputError, match="Upgrade"):
        ledger.seen(lab.workspace, spans)
