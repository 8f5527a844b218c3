import shutil
from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from lobtui.charts.report import as_html
from lobtui.cli import invoke
from lobtui.data.simulate import timed
from lobtui.errors import InputError
from lobtui.pipeline import grading
from tests.helpers import SHORT_PANEL, assert_round_trips_add_up, write_bars

ALL_FOUR = SHORT_PANEL | {"only": "", "train.max_steps": 10, "models.forest.trees": 3, "models.dense.batch": 64}
GUESS = {"only": "majority", "models.majority.kind": "majority", "features.groups": "last_return"}


def test_reversal_gives_the_known_answers(lab, real_data):
    result = lab.run("long-short", GUESS, data=real_data / "sp500" / "survivors_2000_2020.parquet")
    assert_round_trips_add_up(result)
    reversal = result.summary["backtests"]["reversal"]
    assert reversal["mid"]["average_return"] == pytest.approx(0.0006266, abs=5e-8)
    assert reversal["latency"]["average_return"] == pytest.approx(0.000785, abs=5e-7)
    assert (
        "survivorship-biased" in str(result.verdict["reasons"])
        and not result.summary["backtests"]["majority"]["net"]["trades"]
    )


def test_planted_reversal_is_found_and_explained(lab, panel):
    result = lab.run("long-short", SHORT_PANEL, data=panel)
    answers, page = result.summary["questions"], as_html(result.run)
    assert result.verdict["grade"] == "tradable" and "survivorship-biased" not in page
    assert list(answers["factors"]["logistic"]["terms"]) == ["alpha", "market", "size", "value", "momentum", "reversal"]
    assert answers["factors"]["logistic"]["terms"]["reversal"]["t"] > 5 and answers["pairs"][0]["shared"] > 0.4
    paths = answers["profiles"]["logistic"]
    assert paths["long"][-1] - paths["long"][-6] < -0.02 and paths["short"][-1] - paths["short"][-6] > 0.02
    assert answers["by_k"]["reversal"][0]["mid"] > answers["by_k"]["reversal"][-1]["mid"]
    best = result.summary["rank_ic"][0]
    assert best["feature"] in ("momentum_4", "momentum_5", "momentum_6") and best["test"]["t"] < -3
    assert all(heading in page for heading in ("When is it traded?", "Does the edge decay?", "What if k changes?"))


def test_independent_random_walks_have_no_skill(lab, tmp_path):
    timed.write_panel(tmp_path / "walks", 30, days=500)
    result = lab.run("long-short", ALL_FOUR, data=tmp_path / "walks")
    assert result.verdict["grade"] == "no-skill" and list(result.summary["models"])[:4] == [
        "lstm",
        "forest",
        "dense",
        "logistic",
    ]


def test_no_later_membership_delisting_or_price_affects_an_earlier_pick(lab, panel, tmp_path):
    other, cut = shutil.copytree(panel, tmp_path / "other"), date(2019, 4, 17)  # in the middle of the second period
    later, doomed = pl.col("date") > cut, pl.col("symbol").is_in(["SIM01", "SIM02", "SIM11", "SIM12"])
    prices = pl.read_csv(other / "SIM_prices.csv", try_parse_dates=True).filter(~(later & doomed))
    shock = pl.when(later).then(pl.Series(np.random.default_rng(0).uniform(0.7, 1.4, prices.height))).otherwise(1)
    newcomer = prices.filter(later, symbol="SIM03").with_columns(symbol=pl.lit("AAA"))
    pl.concat([newcomer, prices.with_columns(pl.col("open", "high", "low", "close") * shock)]).write_csv(
        other / "SIM_prices.csv"
    )
    members = pl.read_csv(other / "SIM_members.csv", try_parse_dates=True)
    leaves = (doomed | (pl.col("symbol") == "SIM21")) & pl.col("end_date").is_null()
    members = members.with_columns(end_date=pl.when(leaves).then(cut + timedelta(1)).otherwise("end_date"))
    members.vstack(pl.DataFrame([("AAA", cut + timedelta(1), None)], members.schema, orient="row")).write_csv(
        other / "SIM_members.csv"
    )
    settings = ALL_FOUR | {
        "features.groups": "last_return,momentum,cross_return,alphas",
        "features.alphas": "33,101",
    }
    runs = [lab.run("long-short", settings, data=data) for data in (panel, other)]
    scores = [run.predictions().filter(~later, split="test").select("model", "symbol", "date", "score") for run in runs]
    assert scores[0].height > 10_000
    assert_frame_equal(*scores, abs_tol=1e-6)  # a product rounds by its batch
    trades = [run.trades().filter(pl.col("date") < cut).select("strategy", "symbol", "ts", "quantity") for run in runs]
    assert trades[0].height > 1000 and trades[0].equals(trades[1])
    assert (
        runs[1].summary["backtests"]["buy_and_hold"]["mid"]["cut_short"]
        > runs[0].summary["backtests"]["buy_and_hold"]["mid"]["cut_short"]
    )


def test_a_long_only_panel_must_beat_the_stocks_that_it_could_have_held(lab, tmp_path, monkeypatch):
    rng, days, stocks = np.random.default_rng(0), np.busday_offset("2015-01-05", np.arange(900)), []
    for number, first in enumerate(range(-140, 890, 10)):
        own = days[max(first, 0) : first + 150]
        close = 50 * np.exp(rng.normal(0.003, 0.01, len(own)).cumsum())
        stocks.append(pl.DataFrame({"date": own, "symbol": f"S{number}", "open": close, "close": close}))
    pl.concat(stocks).write_csv(tmp_path / "ragged.csv")
    seen, judge = [], grading.judge
    monkeypatch.setattr(grading, "judge", lambda evidence: seen.append(evidence.trading) or judge(evidence))
    lab.run(
        "long-short",
        SHORT_PANEL | {"backtest.shorts": False, "backtest.delisting_return": 0},
        data=tmp_path / "ragged.csv",
    )
    assert seen[0].after_costs.total.p < 1e-6 and seen[0].after_costs.excess.p > 0.5


def test_membership_does_not_excuse_prices_of_survivors_alone(lab, panel):
    survivors = [f"SIM{number:02}" for number in range(1, 31) if number % 10]
    verdict = lab.run("long-short", SHORT_PANEL | {"data.symbols": survivors}, data=panel).verdict
    assert "prices for only 27 of the 30 stocks that were in the index, so" in str(verdict["reasons"])


def test_the_universe_is_the_index_on_the_last_training_day(lab, panel):
    tested = lab.run("long-short", SHORT_PANEL, data=panel).predictions().filter(split="test")
    spells = pl.read_csv(panel / "SIM_members.csv", try_parse_dates=True)
    for _, rows in tested.group_by("fold"):
        first = rows["date"].min()
        members = spells.filter(pl.col("start_date") <= first, pl.col("end_date").fill_null(date.max) > first)
        assert set(rows["symbol"]) == set(members["symbol"])
    assert tested.filter(fold=1)["symbol"].n_unique() < tested["symbol"].n_unique()


@pytest.mark.parametrize("turnover", ["real", "flat"])
def test_the_basket_matches_a_plain_loop(lab, panel, turnover):
    free = {f"backtest.{key}": 0 for key in ("slippage_bps", "borrow_bps", "impact", "delisting_return")}
    free |= {"backtest.turnover": turnover, "backtest.capital": 1}
    result = lab.run("long-short", SHORT_PANEL | GUESS | free, data=panel / "SIM_prices.csv")
    prices = pl.read_csv(panel / "SIM_prices.csv")
    close, opens = (
        prices.pivot("symbol", index="date", values=name).sort("date").drop("date").to_numpy()
        for name in ("close", "open")
    )
    mid, net, held = [], [], np.zeros(30)
    for day in range(199, 499):
        past = close[day] / close[day - 5]
        order, weights = np.argsort(past)[: np.isfinite(past).sum()], np.zeros(30)
        weights[order[:3]], weights[order[-3:]] = 1 / 3, -1 / 3
        mid.append(weights @ np.nan_to_num(close[day + 1] / close[day] - 1))
        if day < 498:
            weights[np.isnan(opens[day + 1])] = 0
            moves = np.nan_to_num(
                np.where(np.isnan(opens[day + 2]), close[day + 1], opens[day + 2]) / opens[day + 1] - 1
            )
            traded = np.abs(weights) @ (2 + moves) if turnover == "flat" else np.abs(weights - held).sum()
            net.append(weights @ moves - 5e-4 * traded)
            held = weights * (1 + moves) / (1 + weights @ moves)
    ours = result.summary["backtests"]["reversal"]
    assert ours["mid"]["total_return"] == pytest.approx(np.prod(np.add(1, mid)) - 1)
    assert ours["net"]["average_return"] == pytest.approx(
        np.mean(net), abs=1e-9 if turnover == "flat" else 1.5e-5
    )  # the loop pays for an exit a day later


def test_with_intraday_bars_it_decides_early_and_trades_at_the_close(lab, tmp_path):
    (folder := tmp_path / "intraday").mkdir()
    days = np.busday_offset("2024-01-02", np.arange(80)).tolist()
    times = [datetime(day.year, day.month, day.day, hour) for day in days for hour in range(10, 18)]
    closes = 100 * np.exp(np.random.default_rng(0).normal(0, 0.005, (4, 640)).cumsum(axis=1))
    for name, close in zip("ABCD", closes, strict=True):
        write_bars(folder / f"{name}.csv", times, close)
    settings = GUESS | {"data.decide_at": "15:00", "split.train_days": 40, "features.window": 6, "backtest.k": 1}
    reversal = lab.run("long-short", settings, data=folder).summary["backtests"]["reversal"]
    seen, final = closes[:, 4::8].T, closes[:, 5::8].T
    past = seen[39:79] / seen[34:74]
    moves = final[40:] / final[39:79] - 1
    expected = moves[range(40), past.argmin(axis=1)] - moves[range(40), past.argmax(axis=1)]
    assert reversal["latency"]["average_return"] == pytest.approx(expected[:-1].mean())


def test_a_mostly_empty_alpha_is_left_out_and_drops_no_row(lab, panel):
    settings = SHORT_PANEL | {"features.groups": "alphas", "features.alphas": "19,33"}
    summary = lab.run("long-short", settings, data=panel).summary
    assert "Left out as mostly empty on training rows: alpha19." in summary["remarks"]
    assert summary["rows"] == lab.run("long-short", SHORT_PANEL, data=panel).summary["rows"]


def test_runs_combine_with_weights_from_earlier_days_only(lab, panel, capsys):
    run = lab.run("long-short", SHORT_PANEL, data=panel)
    names = [run.id, f"{run.id}:last_move", f"{run.id}:buy_and_hold"]
    fixed = lab.combine(names, [2, 0, 0]).summary()
    assert fixed["combined"]["total_return"] == pytest.approx(
        run.summary["backtests"]["logistic"]["net"]["total_return"]
    )
    for method in ("inverse-volatility", "min-variance", "max-sharpe"):
        found = lab.combine(names, fit=method)
        assert np.allclose(found.weights[:22], 1 / 3) and np.allclose(found.weights.sum(axis=1), 1)
    assert found.weights[-1, 0] > 0.5 and found.summary()["correlations"][0][1] < 0
    inverse = 1 / found.returns[:100].std(axis=0)
    assert np.allclose(lab.combine(names, fit="inverse-volatility").weights[102:122], inverse / inverse.sum())
    invoke(["combine", *names, "--fit", "min-variance", "-w", str(lab.workspace.root)])
    assert "Correlations of daily returns" in capsys.readouterr().out
    with pytest.raises(InputError, match="3 weights"):
        lab.combine(names, [1, 2])


def test_top_k_pays_the_fee_on_each_contract(lab, panel):
    lab.import_data(panel / "SIM_prices.csv", instrument="futures")

    def run(fee, multiplier=50):
        terms = {"backtest.multiplier": multiplier, "backtest.fee_per_contract": fee, "backtest.slippage_bps": 0}
        terms |= {"backtest.impact": 0, "backtest.capital": 1e7, "backtest.volume_share": 1}
        return lab.run("long-short", SHORT_PANEL | terms)

    free, dear, large = run(0), run(2), run(2, 500)
    nets = [each.summary["backtests"]["logistic"]["net"]["total_return"] for each in (free, large, dear)]
    assert nets[0] == pytest.approx(free.summary["backtests"]["logistic"]["latency"]["total_return"], rel=1e-2)
    assert nets[0] > nets[1] > nets[2]
    assert_round_trips_add_up(large)
    trips = free.round_trips().filter(strategy="logistic")
    assert np.allclose(trips["bps"], trips["side"] * (trips["exit_price"] / trips["entry_price"] - 1) * 1e4)
    stored = free.run.stored("results.json")
    free.run.store("results.json", stored | {"verdict": stored["verdict"] | {"assumptions": []}})  # as of 0.2.0
    assert np.allclose(free.round_trips().filter(strategy="logistic")["bps"], trips["bps"])
    fills = dear.trades().filter(strategy="logistic")
    assert np.allclose(fills["fee"], 2 * fills["quantity"].abs()) and run(1000).verdict["grade"] == "not-tradable"


def test_the_panels_sortino_ratio_is_of_the_return_over_the_risk_free_rate(lab, panel):
    plain = lab.run("long-short", SHORT_PANEL, data=panel)
    before, after = (
        run.summary["questions"]["timing"]["logistic"]
        for run in (plain, lab.reprice(plain, {"backtest.risk_free": 0.2}))
    )
    assert after["sortino"] / before["sortino"] == pytest.approx((before["annual"] - 0.2) / before["annual"])


def test_a_model_named_last_move_is_graded_on_its_own_trades(lab, panel):
    def backtests(name):
        model = {"only": name, f"models.{name}.kind": "logistic"}
        return lab.run("long-short", SHORT_PANEL | model, data=panel).summary["backtests"]

    other = backtests("other")
    assert backtests("last_move")["last_move"] == other["other"] != other["last_move"]
