import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from rich.console import Console
from scipy.signal import lfilter
from sklearn.metrics import roc_auc_score

from lobtui.charts import understanding
from lobtui.charts.style import PRINTED
from lobtui.cli import invoke
from lobtui.dataset.sources.book.source import BookSource
from lobtui.errors import InputError
from lobtui.metrics import bootstrap
from lobtui.pipeline import explaining, importance
from lobtui.pipeline.artifacts import FittedModel
from tests.helpers import SMALL, write_bars
from tests.tui.test_journeys import workstation

STUDY = """
[features]
groups = ["imbalance", "last_move"]
window = 5
[models.logistic]
[models.last_move]
[models.majority]
[backtest]
enabled = false
"""
BARS = {"data.kind": "bars", "features.groups": "returns", "label.kind": "direction", "only": "logistic"}


@pytest.fixture
def run(lab, tmp_path):
    (path := tmp_path / "own.toml").write_text(STUDY)
    return lambda settings=(), **options: lab.run(path, settings, **options)


def scored(result, model="logistic"):
    return result.predictions().filter(model=model, split="test")


def assert_point(point, score, start, end, mid):
    move = (end - start).to_numpy()
    known, score = np.isfinite(move), score.to_numpy()
    gains = (np.sign(score) * move / mid.to_numpy() * 1e4)[known]
    moved = known & (move != 0)
    assert point["direction_auc"] == pytest.approx(roc_auc_score(move[moved] > 0, score[moved]))
    assert point["bps"] == pytest.approx(gains.mean())


def test_decay_on_a_book_matches_joins_in_time(lab, run, day):
    result = run({"label.horizon_ms": 2000}, data=day)
    decay, rows, book = result.summary["decay"], scored(result), lab.sql("SELECT ts, mid FROM book ORDER BY seq")

    def mid(ms):
        later = rows.select(pl.col("ts") + pl.duration(milliseconds=ms, time_unit="ns")).join_asof(book, on="ts")
        return later.select(pl.when(pl.col("ts") <= rows["ts"].max()).then("mid")).to_series()

    curves = decay["models"]["logistic"]
    assert decay["unit"] == "ms" and list(decay["models"]) == ["logistic", "last_move"]
    assert [point["at"] for point in curves["by_delay"]] == [0, 1, 10, 100, 1000, 10_000]
    for point in curves["by_delay"]:
        assert_point(point, rows["score"], mid(int(point["at"])), mid(int(point["at"]) + 2000), mid(0))
    for point in curves["by_horizon"][1:]:
        assert_point(point, rows["score"], mid(0), mid(int(point["at"])), mid(0))
    assert 1 / 27 * 100 < decay["spread_bps"] < 2 / 27 * 100  # between one tick and two

    def has_green(found):
        cheap = found.model_copy(update={"decay": found.decay.model_copy(update={"spread_bps": 0})})
        lines = Console().render_lines(understanding.decay(PRINTED, cheap, "logistic")[0])
        return any(PRINTED.good in str(piece.style) for line in lines for piece in line)

    found = result.run.finished_result()
    unskilled = found.model_copy(update={"verdict": found.verdict.model_copy(update={"grade": "no-skill"})})
    assert has_green(found) and not has_green(unskilled)


def test_decay_on_bars_counts_bars(lab, run, coins):
    result = run(
        BARS | {"data.symbols": "SIMAUSDT", "label.kind": "move", "label.horizon": 3, "only": "last_move"}, data=coins
    )
    rows = (
        scored(result, "last_move").join(lab.sql("SELECT symbol, seq, close FROM bars"), ["symbol", "seq"]).sort("seq")
    )
    decay, close = result.summary["decay"], rows["close"]
    assert decay["unit"] == "bars"
    for point in decay["models"]["last_move"]["by_delay"]:
        assert_point(point, rows["score"], close.shift(-int(point["at"])), close.shift(-int(point["at"]) - 3), close)
    for point in decay["models"]["last_move"]["by_horizon"]:
        assert_point(point, rows["score"], close, close.shift(-int(point["at"])), close)


def test_a_dev_runs_decay_starts_at_its_score_and_reads_nothing_later(run, day, monkeypatch):
    first, mids = run(data=day, dev=True), BookSource.mids
    last_ns = first.predictions()["ts"].cast(pl.Int64).max()

    def with_another_future(source, *arguments):
        ts, mid = mids(source, *arguments)
        return ts, np.where(ts > last_ns, 1e6, mid)

    monkeypatch.setattr(BookSource, "mids", with_another_future)
    summary = run(data=day, dev=True).summary
    assert summary["decay"] == first.summary["decay"]
    at_once = summary["decay"]["models"]["logistic"]["by_delay"][0]["direction_auc"]
    assert at_once == pytest.approx(summary["models"]["logistic"]["validation"]["direction_auc"], abs=0.01)


def test_each_model_is_paired_with_the_best_other_baseline(run, day):
    summary = run({"models.trees.kind": "boosting", "models.trees.trees": 5}, data=day).summary
    aucs = {
        name: {split: own[split]["direction_auc"] for split in ("validation", "test")}
        for name, own in summary["models"].items()
    }
    assert summary["comparisons"].keys() == {"trees", "logistic", "last_move"}
    for name, own in summary["comparisons"].items():
        others = {"logistic", "last_move", "majority"} - {name}
        assert own["against"] == max(others, key=lambda other: aucs[other]["validation"])
        lead, difference = aucs[name]["test"] - aucs[own["against"]]["test"], own["difference"]
        assert difference["value"] == pytest.approx(lead, abs=0.003) and difference["low"] < lead < difference["high"]


def test_the_paired_test_keeps_its_size_and_sees_what_separate_intervals_miss():
    """Both scores see the same slow signal through their own slow noise, and labels overlap."""
    random, blocks = np.random.default_rng(0), np.arange(4000) // 200

    def slow():
        return lfilter([0.44], [1, -0.9], random.normal(size=4000))

    def market():
        signal = slow()
        return signal, np.sign(np.convolve(random.normal(size=4009), np.ones(10), "valid") + 2 * signal)

    wrong = 0
    for _ in range(100):
        signal, moves = market()
        found = bootstrap.direction_auc(moves, signal + slow() / 3, blocks, signal + slow() / 3)
        wrong += not found.low <= 0 <= found.high
    assert 1 <= wrong <= 10
    worse = signal + slow() / 3
    apart = [bootstrap.direction_auc(moves, score, blocks) for score in (signal, worse)]
    assert apart[0].low < apart[1].high and bootstrap.direction_auc(moves, signal, blocks, worse).low > 0


def test_runs_are_compared_on_the_rows_that_they_share(lab, run, day, capsys):
    first = run({"only": "logistic,last_move"}, data=day)
    same = lab.compare(f"{first.id}:last_move", f"{first.id}:logistic")
    assert not same["notes"] and same["rows"] == first.summary["rows"]["test"]
    assert same["tests"][0]["difference"] == first.summary["comparisons"]["logistic"]["difference"]

    other = run({"only": "last_move", "label.horizon": 3, "split.test": 0.4}, data=day)
    found = lab.compare(f"{first.id}:logistic", other)
    assert found["rows"] == other.summary["rows"]["test"] < same["rows"]
    assert "rows differ" in found["notes"][0] and "labels differ" in found["notes"][1]
    assert [test["labels_of"] for test in found["tests"]] == [first.id, other.id]
    assert found["tests"][1]["auc"] == other.summary["models"]["last_move"]["test"]["direction_auc"]

    dev = run({"only": "last_move", "split.test": 0.2}, data=day, dev=True)
    assert lab.compare(first, dev)["notes"] == [
        "They share no validation row, so they cannot be tested against each other."
    ]
    invoke(["compare", f"{first.id}:logistic", other.id, "--json", "-w", str(lab.workspace.root)])
    assert [each.get("paired") for each in json.loads(capsys.readouterr().out)] == [None, found]
    with pytest.raises(InputError, match="Choose from: last_move"):
        lab.compare(first, f"{other.id}:lstm")


def test_importance_finds_one_column_of_many_in_the_last_symbol_at_a_bounded_cost(run, tmp_path, monkeypatch):
    """Only the second symbol's volume tells its next move."""
    random, times = (
        np.random.default_rng(0),
        pl.datetime_range(pl.datetime(2020, 1, 1), pl.datetime(2020, 4, 1), "1h", eager=True),
    )
    for symbol in "AB":
        signs = random.choice([-1, 1], len(times))
        volume = 10 + np.roll(signs, -1) * (symbol == "B")
        write_bars(tmp_path / f"{symbol}.csv", times, 100 * np.exp(np.cumsum(signs) / 1e3), volume=volume)
    noise = ", ".join(f"sin(seq * {k}.37) AS noise_{k}" for k in range(1, 101))
    settings = BARS | {
        "features.sql": f"SELECT symbol, date, seq, volume AS telling, {noise} FROM bars",
        "split.validation": 0.5,
    }
    monkeypatch.setattr(importance, "BUDGET_ROWS", 60_000)
    counts, predict = [], FittedModel.predict
    monkeypatch.setattr(FittedModel, "predict", lambda *given: counts.append(len(given[2])) or predict(*given))
    result = run(settings, data=[tmp_path / "A.csv", tmp_path / "B.csv"], dev=True)
    details = result.run.finished_result().details.models["logistic"]
    best, second = sorted(details.column_importance.items(), key=lambda item: -item[1])[:2]
    assert best[0] == "telling" and best[1] > 0.15 > 0.04 > second[1] and len(details.column_importance) > 101
    assert details.importance["sql"] > 0.15 and sum(counts[1:]) < 1.02 * importance.BUDGET_ROWS


def test_importance_samples_runs_from_all_over():
    places = importance.spread_runs(1_000_000, 2000, 50)
    assert len(places) == 2000 and np.all(np.diff(places) > 0) and np.sum(np.diff(places) > 1) < 40
    assert set(places // 50_000) == set(range(20))


@pytest.mark.parametrize("model", ["logistic", "blend"])
def test_an_effect_is_the_score_less_the_score_without_that_column(lab, run, day, monkeypatch, model):
    blend = {"models.lagged.kind": "logistic", "models.lagged.lags": 3, "models.blend.models": "logistic,lagged"}
    result = run({"only": model, "split.kind": "rolling", "split.folds": 2} | blend, data=day)
    row = result.predictions().filter(model=model, split="test").row(-20, named=True)
    found = lab.explain(result, "SIM", "2024-01-02", row["seq"] + 1, model)
    assert (found["seq"], found["score"], row["fold"]) == (row["seq"], row["score"], 2)
    effects, first = [abs(column["effect"]) for column in found["columns"]], found["columns"][0]
    assert effects == sorted(effects, reverse=True) and effects[0] > 0

    invoke(["export", "features", result.id, "-o", "features.parquet", "-w", str(lab.workspace.root)])
    assert first["value"] == pl.read_parquet("features.parquet").filter(seq=row["seq"])[first["name"]].item()
    inputs_for = explaining.Preparation.inputs_for

    def without_it(preparation, target, name):
        inputs = inputs_for(preparation, target, name)
        x = inputs.x[0 : inputs.x.shape[0]]
        x[:, preparation.features.index(first["name"])] = 0
        return replace(inputs, x=x)

    monkeypatch.setattr(explaining.Preparation, "inputs_for", without_it)
    without = lab.predict(result, only=[model]).filter(seq=row["seq"])["score"].item()
    assert first["effect"] == pytest.approx(row["score"] - without, abs=1e-6)


def test_what_cannot_be_explained_says_why(lab, run, week):
    result = run(data=week)
    last = scored(result).row(-1, named=True)
    place = last["symbol"], last["date"], last["seq"]
    with pytest.raises(InputError, match=r"last_move does not predict from feature columns.*Choose logistic"):
        lab.explain(result, *place, "last_move")
    with pytest.raises(InputError, match="no prediction for AAA on 2024-01-02"):
        lab.explain(result, "AAA", "2024-01-02", 100)
    lab.holdout(last["date"])
    with pytest.raises(InputError, match="sealed"):
        lab.explain(result, *place, "logistic")


async def test_the_screens_show_decay_inputs_drivers_and_paired_runs(lab, run, day):
    run({"only": "logistic"}, data=day)
    lab.run("imbalance", SMALL | {"only": "lstm", "backtest.enabled": False}, data=day)
    async with workstation(lab) as user:
        await user.does("6 V", "dir. AUC lost")
        await user.does("V", "lstm by delay")
        await user.does("3", "no prediction yet")
        await user.does("n", "lstm said")
        await user.does("w", "lstm scored")
        await user.does("escape 8", "2 runs")
        await user.does("m down c", "paired on")
