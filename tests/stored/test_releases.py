"""Workspaces that earlier releases wrote. scripts/make_stored.py adds one."""

import shutil
import tarfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from benchmarks.flips import flip
from lobtui.audit import ledger
from lobtui.backtest import round_trips
from lobtui.charts.report import as_html
from lobtui.cli import invoke
from lobtui.data import catalog
from lobtui.data.store import Store
from lobtui.errors import InputError
from lobtui.jobs import runs
from lobtui.paper.stored import StoredRows
from lobtui.pipeline.shipping import example
from lobtui.pipeline.shipping.saved import SavedModel
from lobtui.results.run import PaperResult
from lobtui.sessions.model_folder import ModelFolder
from lobtui.study import toml
from tests.streaming.support import played

HERE = Path(__file__).parent


@pytest.fixture(params=sorted(path.name.removesuffix(".tar.xz") for path in HERE.glob("*.tar.xz")))
def stored(request, lab):
    with tarfile.open(HERE / f"{request.param}.tar.xz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)  # Debian 12's Python 3.11.2 has none
        archive.extractall(lab.workspace.root)
    return lab


def finished(lab):
    return {lab.result(row["run"]) for row in lab.runs() if row["status"] == "finished"}  # a sweep is its winner


def trained(lab):
    return {result for result in finished(lab) if not isinstance(result.run.result(), PaperResult)}


def test_the_store_and_sessions_open_whole(stored, capsys):
    for kind in ("book", "bars", "series"):
        rows = sum(part.rows for part in stored.pool().of(kind).parts)
        assert stored.sql(f"SELECT count(*) FROM {kind}").item() == rows
    assert stored.sql("SELECT count(*) FROM predictions").item() == sum(
        r.predictions().height for r in finished(stored)
    )
    invoke(["replay", "last", "--headless", "--workspace", str(stored.workspace.root)])
    replayed = capsys.readouterr().out
    for result in finished(stored):
        assert result.verdict["grade"].upper() in as_html(result.run) and result.id in replayed


def test_damage_is_found_by_a_parts_id(stored):
    pool = stored.pool()
    assert all(map(pool.store.is_intact, pool.parts))
    shutil.rmtree(stored.workspace.cache, ignore_errors=True)
    flip(pool.store.path(next(part for part in pool.of("book").parts if part.symbol == "SIM")), 8 * 20_000)
    with pytest.raises(InputError, match="SIM 2024-01-02 is damaged"):
        stored.sql("SELECT count(*) FROM book")


def test_a_lost_manifest_is_made_again(stored):
    def listed():
        known = "id kind date last_date interval levels rows first_ts_ns last_ts_ns timezone instrument simulated"
        return {tuple(getattr(part, name) for name in known.split()) for part in stored.pool().parts}

    before = listed()
    (stored.workspace.store / "manifest.json").unlink()
    invoke(["repair", "--workspace", str(stored.workspace.root)])
    assert listed() == before and not ledger.damaged(stored.workspace)


def test_round_trips_have_their_prices_and_add_up(stored):
    for result in trained(stored):
        found = result.run.finished_result()
        if found.graded in found.backtests:
            trips = result.round_trips().filter(strategy=found.graded)
            net = found.backtests[found.graded][found.final_rung].total_return
            assert trips["pnl"].sum() == pytest.approx(net * 10_000, rel=1e-3, abs=0.01)
            moves = trips["side"] * (trips["exit_price"] / trips["entry_price"] - 1) * 1e4
            assert ((moves - trips["bps"]).abs().fill_null(np.inf) < 40).all()  # the costs


@pytest.mark.parametrize("stored", ["0.1.0", "0.2.0"], indirect=True)
@pytest.mark.parametrize(("instrument", "expected"), [("shares", 1), ("futures", 50)])
def test_a_multiplier_counts_only_on_futures_as_it_did(stored, monkeypatch, instrument, expected):
    run = next(result.run for result in finished(stored) if result.run.has_table("fills"))
    parts = [replace(part, instrument=instrument) for part in stored.pool().store.versions()]
    monkeypatch.setattr(round_trips.settings, "of_run", lambda run: {"backtest.multiplier": 50})
    monkeypatch.setattr(Store, "versions", lambda store: parts if store.root == stored.workspace.store else [])
    assert round_trips.multiplier(run) == expected


def test_notes_are_kept_when_runs_are_tagged(stored):
    run = stored.result().run
    (run.folder / "note.txt").write_text("From 0.2.0")
    stored.tag(run.id, "old")
    (row,) = stored.runs("'old' IN tags AND label.horizon > 0")
    assert (row["run"], row["note"]) == (run.id, "From 0.2.0")


@pytest.mark.parametrize("stored", ["0.3.0"], indirect=True)
def test_a_seal_a_note_and_a_paper_run_are_kept(stored):
    assert str(stored.holdout().date) == "2100-01-01"
    (row,) = stored.runs("'kept' IN tags")
    (paper,) = finished(stored) - trained(stored)
    assert row["note"] == "A quoter"
    both = paper.predictions().join(stored.paper(row["run"]).predictions(), ["symbol", "date", "seq"])
    assert both.height == paper.predictions().height > 0 and np.allclose(*both["score", "score_right"], atol=1e-4)


def test_models_predict_what_they_did(stored):
    for result in trained(stored):
        before = result.predictions()
        before = before.filter(fold=before["fold"].max())
        before = before.filter(split=before["split"].min())
        both = before.join(stored.predict(result), ["model", "symbol", "date", "seq"])
        agent = both["model"].str.starts_with("ppo")  # its position depends on where it started
        assert both.height == before.height and np.allclose(*both.filter(~agent)["score", "score_right"], atol=1e-4)


def test_runs_stream_what_they_predicted(stored):
    streamed = 0
    for result in trained(stored):
        study = toml.parse(result.run.study_file.read_text())
        if study.is_panel or study.features.sql:
            with pytest.raises(InputError, match="cannot stream"):
                stored.stream(result)
            continue
        before = result.predictions().filter(model=result.verdict["model"], split=result.run.result().split)
        before = before.filter(fold=before["fold"].max())
        stream = stored.stream(result, trade_from_ns=before["ts"].to_physical().min())
        pool = catalog.requested(stored.workspace, result.run.request().parts)
        found = played(stream, StoredRows(pool, study).read({}))["predictions"]
        both, streamed = before.join(found, ["symbol", "date", "seq"]).sort("ts")[:-1], streamed + 1
        assert both.height == before.height - 1 and np.allclose(*both["score", "score_right"], atol=1e-3)
    assert streamed


def test_networks_load_as_torch_modules(stored):
    loaded = 0
    for result in trained(stored):
        for name in toml.parse(result.run.study_file.read_text()).networks:
            model = SavedModel.load(ModelFolder.of_run(result.run), name)
            rows = example.rows(stored.workspace, result.run, model)
            with torch.no_grad():
                scores = stored.torch_module(result, name).through(rows.select(model.features).to_torch())[1].numpy()
            known, loaded = rows["score"].is_not_null().to_numpy(), loaded + 1
            assert np.allclose(scores[known], rows["score"].drop_nulls(), atol=1e-4)
    assert loaded


def test_runs_go_on_from_where_they_were(stored):
    dev = next(row["run"] for row in stored.runs() if row["dev"])
    assert stored.confirm(dev).verdict["looks"] >= 2
    stopped = stored.result(next(row["run"] for row in stored.runs() if row["status"] == "stopped"))
    runs.resume(stored.workspace, stopped.run)
    assert stopped.wait().summary["models"]["lstm"]["steps"] == 600
