import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from lobtui import api
from lobtui.errors import InputError, LeakError
from lobtui.jobs import verify
from lobtui.pipeline import exports
from lobtui.results.run import parse
from lobtui.sessions.model_folder import ModelFolder
from lobtui.study import toml
from lobtui.training import loop
from tests.helpers import BASELINES, SMALL, write_pair

KEY = ["model", "symbol", "date", "seq"]
IMBALANCE = "(bid_sz_1 - ask_sz_1) / (bid_sz_1 + ask_sz_1)"


def no_training(monkeypatch):
    monkeypatch.setattr(loop, "train", lambda *_: pytest.fail("it trained again"))


@pytest.mark.parametrize("name", [name for name in toml.named() if toml.load(name).data.kind == "book"])
def test_every_bundled_book_study_runs_and_reports(lab, week, name):
    from lobtui.charts.report import as_html

    study = toml.load(name)
    brief = ({"train.max_steps": 5} if study.networks or study.agents else {}) | (
        {"train.batch": 8} if study.networks else {}
    )
    if name == "lob-models":  # each of its seven models scores again for every column
        brief |= {"features.groups": "raw_book", "features.levels": 1, "data.symbols": "AAA"}
    result = lab.run(name, brief | {"samples.trim_minutes": 0, "data.end": "2024-01-04"}, data=week)
    summary = result.summary
    assert summary["simulated"] and summary["leak_check"] == "no leak found"
    bound = "no_signal" if study.backtest.sends_orders else "ceiling"
    if name == "execution":
        assert {*summary["models"], "no_signal"} <= summary["execution"].keys()
    else:
        assert {*summary["models"], "oracle", "last_move", "buy_and_hold", bound} <= summary["backtests"].keys()
        assert ("stale_mid" in summary["backtests"]["oracle"]) == (name == "imbalance-lstm")
    assert summary["verdict"]["grade"].upper() in as_html(result.run)
    assert str(toml.load(str(result.run.study_file)).data.end) == "2024-01-04"


def test_the_same_seed_gives_the_same_results(lab, day):
    result = lab.run("imbalance", SMALL, data=day)
    assert list(verify.session(lab.workspace, lab.session)) == [(f"run {result.id}", [])]
    assert (
        lab.run("imbalance", SMALL | {"seed": 1}).summary["models"]["lstm"]["test"]
        != result.summary["models"]["lstm"]["test"]
    )
    stored = result.run.result().to_json()
    stored["backtests"]["lstm"]["net"]["trades"] += 1
    result.run.save_result(parse(stored))
    assert dict(verify.session(lab.workspace, lab.session))[f"run {result.id}"][0].startswith(
        "backtests.lstm.net.trades"
    )


def test_test_rows_have_no_say_in_anything_fitted(lab, week, tmp_path):
    other = shutil.copytree(week, tmp_path / "other")
    for path in other.glob("*2024-01-09*orderbook*"):
        (pl.read_csv(path, has_header=False) * 3).write_csv(path, include_header=False)
    settings = SMALL | {"label.kind": "smoothed", "label.horizon": 5, "features.clip": 0.01, "features.groups": "sizes"}
    first, second = (lab.run("imbalance", settings, data=data) for data in (week, other))
    earlier = [r.predictions().filter(pl.col("date") < pl.date(2024, 1, 9)).drop("run") for r in (first, second)]
    assert earlier[0].equals(earlier[1]) and not first.predictions()["score"].equals(second.predictions()["score"])
    assert len({str(r.run.finished_result().details.models["lstm"].tuned) for r in (first, second)}) == 1


def test_dev_leaves_the_test_rows_until_confirm(lab, day, monkeypatch):
    dev = lab.run("imbalance", SMALL, data=day, dev=True)
    assert "test" not in dev.summary["models"]["lstm"] and set(dev.predictions()["split"]) == {"validation"}
    assert "The test rows are untouched" in str(dev.verdict)
    exports.features(lab.workspace, dev.run, Path("features.parquet"))
    assert "test" not in set(pl.read_parquet("features.parquet")["split"])
    direct = lab.run("imbalance", SMALL)
    no_training(monkeypatch)
    confirmed = lab.confirm(dev)
    assert (confirmed.summary["backtests"], confirmed.verdict) == (direct.summary["backtests"], direct.verdict)
    with pytest.raises(InputError, match="already been scored"):
        lab.confirm(confirmed)


def test_repricing_does_not_train_and_is_another_look(lab, day, monkeypatch):
    first = lab.run("imbalance", SMALL | {"backtest.strategy": "long_short"}, data=day)
    no_training(monkeypatch)
    dearer = lab.reprice(first, {"backtest.fee_bps": 2})
    before, after = (result.summary["backtests"]["lstm"] for result in (first, dearer))
    assert after["spread"] == before["spread"] and after["net"]["total_return"] < before["net"]["total_return"]
    assert dearer.verdict["looks"] == 1 + len(first.summary["models"].keys() - {"majority"})
    even = lab.reprice(
        first, {"backtest.fee_per_share": 0, "backtest.fee_bps": first.summary["break_even"]["lstm"]["fee_bps"]}
    )
    assert even.summary["backtests"]["lstm"]["net"]["total_return"] == pytest.approx(0, abs=2e-3)
    assert (
        0 < lab.reprice(first, {"backtest.execution": "passive"}).summary["backtests"]["lstm"]["net"]["fill_rate"] < 1
    )
    with pytest.raises(InputError, match="Only backtest keys"):
        lab.reprice(first, {"seed": 1})


def test_walk_forward_refits_each_fold_and_the_parts_add_up(lab, week):
    result = lab.run("imbalance", BASELINES | {"split.kind": "rolling", "split.folds": 3}, data=week)
    scalers = {path.read_bytes() for path in result.run.models.glob("*/inputs.scaler.safetensors")}
    details, net = (
        result.run.result().to_json()["details"]["models"]["logistic"],
        result.summary["backtests"]["logistic"]["net"],
    )
    assert len(scalers) == len(details["tuned"]) == 3
    for rows in details["by"].values():
        assert sum(row["net"] for row in rows) == pytest.approx(net["total_return"], abs=1e-6)
    trades = result.trades().filter(strategy="logistic")
    assert trades.height == net["trades"]
    assert trades["pnl"].sum() == pytest.approx(net["total_return"] * 10_000)
    assert set(trades.group_by("symbol", "date").last()["position"]) == {0}


def test_a_population_shows_its_mean_spread_and_ensemble(lab, day):
    model = lab.run("imbalance", SMALL | {"seeds": 3, "only": "lstm"}, data=day).summary["models"]["lstm"]
    seeds = model["seeds"]["test"]["direction_auc"]
    assert len(set(seeds["values"])) == 3 and seeds["deviation"] == pytest.approx(np.std(seeds["values"], ddof=1))
    assert model["test"]["direction_auc"] not in seeds["values"]


def test_universal_tables_pooled_against_per_symbol_models(lab, week):
    rows = (
        lab.run("universal", {"train.max_steps": 20}, data=week)
        .run.result()
        .to_json()["details"]["models"]["lstm"]["by"]["symbol"]
    )
    assert [(row["held_out"], row["direction_auc"] == row["direction_auc_alone"]) for row in rows] == [
        (False, True),
        (True, False),
    ]


def test_importance_finds_the_group_that_matters(lab, day):
    losses = lab.run("imbalance", BASELINES, data=day).run.finished_result().details.models["logistic"].importance
    assert losses["imbalance"] > 0.15 > abs(losses["last_move"])


def test_a_signal_needs_a_value_on_some_row_but_not_in_every_run_of_rows(lab, week, monkeypatch):
    monkeypatch.setattr("lobtui.dataset.targets.base._RUN_ROWS", 1)
    query = "CASE WHEN symbol = 'AAA' THEN bid_sz_1 - ask_sz_1 END"
    settings = {"data.end": "2024-01-04", "only": "own", "models.own.kind": "signal"}
    scored = lab.run("imbalance", settings | {"models.own.sql": query}, data=week).predictions()
    assert scored.filter(symbol="AAA")["score"].std() > 0 == scored.filter(symbol="BBB")["score"].abs().max()
    with pytest.raises(InputError, match="no value on any of the rows"):
        lab.run("imbalance", settings | {"models.own.sql": "CASE WHEN date < '2024-01-03' THEN bid_sz_1 END"})


def test_a_signal_from_sql_or_from_a_file(lab, day, tmp_path):
    lab.import_data(day)
    lab.sql(f"SELECT symbol, date, seq, {IMBALANCE} AS x FROM book").write_parquet("outside.parquet")
    sources = {"a.sql": IMBALANCE, "b.file": "outside.parquet", "c.sql": f"-{IMBALANCE}"}
    settings = {f"models.{key}": value for key, value in sources.items()} | {
        f"models.{n}.kind": "signal" for n in "abc"
    }
    summary = lab.run("imbalance", settings | {"only": "a,b,c"}).summary
    a, b, c = (summary["models"][name]["test"]["direction_auc"] for name in "abc")
    assert a == b == pytest.approx(1 - c) and a > 0.8
    assert summary["backtests"]["a"] == summary["backtests"]["b"]
    Path("theirs.toml").write_text(f"[models.signal]\nfile = '{tmp_path / 'outside.parquet'}'")
    with pytest.raises(InputError, match="outside the workspace"):
        lab.run("theirs.toml")


def test_a_leak_stops_the_run_before_training(lab, day):
    with pytest.raises(LeakError):
        lab.run(
            settings={"features.sql": "SELECT symbol, date, seq, lead(mid) OVER (ORDER BY seq) x FROM book"}, data=day
        )
    assert lab.runs()[0]["grade"] == "leak" and not lab.result().run.models.exists()


def test_a_class_absent_from_training_is_named(lab, tmp_path):
    rising = write_pair(
        tmp_path / "up", [(34200 + k, 4, 1, 1, 1, 1) for k in range(400)], [(909 + k, 1, 900, 1) for k in range(400)]
    )
    with pytest.raises(InputError, match="No training row has the class 'loss'"):
        lab.run("imbalance", data=rising)


@pytest.mark.parametrize("study", ["imbalance", "order-flow"])
def test_predict_gives_the_stored_predictions(lab, day, study):
    result = lab.run(study, SMALL | {"seeds": 2}, data=day)
    stored = result.predictions().filter(split="test")
    ModelFolder.of_run(result.run).export(Path("exported"))
    for scored in (lab.predict(result, day), api.open("elsewhere").predict("exported", day)):
        both = stored.join(scored, KEY)
        assert both.height == stored.height and np.allclose(both["score"], both["score_right"], atol=1e-6)


def test_the_documented_plugin(lab, day):
    plugin = Path(__file__).parents[2] / "docs" / "my_plugin.py"
    settings = {
        "models.mine.kind": "plugin",
        "models.mine.network": "conv",
        "features.groups": "pressure",
        "only": "mine",
    }
    with pytest.raises(InputError, match="--plugin"):
        lab.run("imbalance", settings, data=day)
    own = api.open(lab.workspace.root, plugin)
    result = own.run("imbalance", settings | {"train.max_steps": 100, "models.mine.options.channels": 8})
    assert result.summary["models"]["mine"]["test"]["direction_auc"] > 0.7
    with pytest.raises(InputError, match=r"my_plugin\.py\. Pass it again"):
        lab.reprice(result, {"backtest.fee_bps": 1})
    Path("bad.py").write_text("\n1 / 0")
    with pytest.raises(InputError, match=r"bad\.py, line 2: ZeroDivisionError"):
        api.open(lab.workspace.root, "bad.py").run()


def test_crypto_pays_basis_points_and_carries_over_midnight(lab, week):
    lab.import_data(week)
    lab.sql("SELECT * FROM book WHERE symbol = 'AAA'").with_columns(symbol=pl.lit("XUSDT")).write_parquet(
        "coin.parquet"
    )
    fills = lab.run("imbalance", BASELINES, data="coin.parquet").trades().filter(strategy="buy_and_hold")
    assert fills.height == 2 and fills["fee"][0] == pytest.approx(10_000 * (1 - 1 / 1.001))
