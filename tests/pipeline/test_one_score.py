"""A row has one score, wherever it is computed, and `quickstart` settles its own keys from the data."""

from datetime import date

import numpy as np
import polars as pl
import pytest

from lobtui import api
from lobtui.data.simulate import Market, write_days
from lobtui.dataset import automatic
from lobtui.errors import InputError
from lobtui.jobs import process
from lobtui.study import fields, toml
from tests.helpers import spawn_inline, write_bars

KEY = ["model", "symbol", "date", "seq"]
NO_TRADING = {"backtest.enabled": False}


def agreement(first, second):
    """The rows that both score, and the largest difference between their scores."""
    both = first.join(second, ["model", "symbol", "ts"])
    return both.height, (both["score"] - both["score_right"]).abs().max()


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A workspace, simulated snapshots with a last price and turnover, and `quickstart` on them beside a GRU."""
    folder = tmp_path_factory.mktemp("snapshots")
    write_days(folder / "day", Market("planted", minutes=5, levels=3, seed=4), ["SIM"], date(2024, 1, 2), 1)
    (source := api.open(folder / "source")).import_data(folder / "day")
    rows = source.sql(
        "SELECT 'SNAP' AS symbol, ts, COLUMNS('^(ask|bid)_'), "
        "last_value(CASE WHEN type = 4 THEN price END IGNORE NULLS) OVER (ORDER BY seq) AS last_price, "
        "CASE WHEN type = 4 THEN size * price ELSE 0 END AS turnover FROM book ORDER BY seq"
    ).unique("ts", keep="last", maintain_order=True)
    rows.write_parquet(folder / "snapshots.parquet")
    lab, gru = api.open(folder / "workspace"), {"models.gru.hidden": 4, "models.gru.skip": True, "train.max_steps": 30}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(process, "spawn", spawn_inline)
        return lab, rows, lab.run("quickstart", gru | NO_TRADING, data=folder / "snapshots.parquet")


def test_quickstart_takes_what_the_data_has_and_stores_and_says_it(trained):
    _, _, result = trained
    stored = toml.load(str(result.run.study_file))
    assert (stored.auto, stored.samples.clock, stored.label.horizon, stored.train.max_steps) == ([], "events", 10, 30)
    assert {"last_price", "turnover"} <= set(stored.features.groups) and "trades" not in stored.features.groups
    [said] = [remark for remark in result.summary["remarks"] if remark.startswith("Chosen for this data")]
    assert "samples.clock=events" in said and "models.lstm.hidden=32" in said and "max_steps" not in said


def test_a_data_frame_gets_the_scores_of_validation_and_test_and_is_not_kept(trained):
    lab, rows, result = trained
    before, parts = result.predictions(), lab.pool().parts
    assert set(before["split"]) == {"validation", "test"}
    count, difference = agreement(before, lab.predict(result, rows))
    assert count == before.height and difference < 1e-5 and lab.pool().parts == parts


def test_scores_do_not_depend_on_where_the_data_starts(trained):
    lab, rows, result = trained
    late = lab.predict(result, rows.slice(333)).filter(pl.col("seq") >= 500)
    count, difference = agreement(result.predictions(), late)
    assert count > 2000 and difference < 0.01 and late.filter(model="lstm")["score"].std() > 0.05


def test_the_mirrored_book_gets_the_opposite_score(trained):
    lab, rows, result = trained
    other = {name: name.replace("ask", "bid") if "ask" in name else name.replace("bid", "ask") for name in rows.columns}
    axis = round(2 * rows["ask_px_1"][100])
    image = rows.rename(other).with_columns((-pl.col("^.*_px_.*|last_price$") + axis).round(4))
    opposite = lab.predict(result, image, only=["lstm", "logistic"]).with_columns(-pl.col("score"))
    count, difference = agreement(result.predictions(), opposite)
    assert count > 1000 and difference < 0.01


def test_predict_refuses_data_without_an_input(trained):
    lab, rows, result = trained
    with pytest.raises(InputError, match="SNAP 2024-01-02 holds no last price"):
        lab.predict(result, rows.drop("last_price"))
    with pytest.raises(InputError, match="SNAP 2024-01-02 holds no turnover"):
        lab.predict(result, rows.with_columns(turnover=0.0))


def test_new_data_takes_its_venue_from_the_workspace_and_its_time_from_a_pandas_index(trained, lab):
    rows = trained[1].head(900).with_columns(pl.col("ts") - pl.duration(hours=5, time_unit="ns"))
    rows.write_parquet("local.parquet")
    lab.import_data("local.parquet", venue="XSHG")
    result = lab.run("imbalance", {"only": "logistic", "samples.clock": "events", "features.window": 5} | NO_TRADING)
    indexed = rows.to_pandas().set_index("ts")
    for frame in (indexed, indexed.rename_axis(None)):
        count, difference = agreement(result.predictions(), lab.predict(result, frame))
        assert count == result.predictions().height and difference < 1e-5
    rows.with_columns(pl.col("ts") + pl.duration(days=1, time_unit="ns")).write_parquet("next.parquet")
    next_day = lab.predict(result, "next.parquet").with_columns(pl.col("ts") - pl.duration(days=1, time_unit="ns"))
    assert agreement(result.predictions(), next_day)[0] == result.predictions().height


@pytest.mark.parametrize(
    ("other", "message"),
    [("= 'BBB'", "reads BBB, which this data lacks"), ("> 'AAA'", "lacks BBB"), ("IS NOT NULL", "lacks BBB")],
)
def test_predict_refuses_data_without_a_symbol_that_sql_joins(lab, week, other, message):
    query = (
        f"SELECT b.symbol, b.date, b.seq, o.spread AS other FROM book b ASOF LEFT JOIN (SELECT date, ts, "
        f"max(spread) AS spread FROM book WHERE symbol {other} GROUP BY ALL) o ON b.date = o.date AND b.ts > o.ts"
    )
    files = sorted(week.glob("*2024-01-02*"))
    settings = {"features.sql": query, "data.symbols": "AAA", "only": "logistic", "features.window": 5} | NO_TRADING
    result = lab.run("imbalance", settings, data=files, dev=True)
    with pytest.raises(InputError, match=message):
        lab.predict(result, [file for file in files if file.name.startswith("AAA")])


def test_predict_takes_one_symbol_where_no_feature_reads_another(lab, week):
    query = "SELECT symbol, date, seq, max(spread) OVER (PARTITION BY symbol, date ORDER BY seq) AS widest FROM book"
    files = sorted(week.glob("*2024-01-02*"))
    settings = {"features.sql": query, "only": "logistic", "features.window": 5} | NO_TRADING
    result = lab.run("imbalance", settings, data=files, dev=True)
    count, difference = agreement(result.predictions(), lab.predict(result, files[:2]))
    assert count and difference < 1e-6


def test_a_universe_that_features_compare_may_lose_a_few_symbols_but_not_many(lab, tmp_path):
    days, rng = pl.date_range(date(2024, 1, 1), date(2024, 4, 30), eager=True), np.random.default_rng(0)
    files = [write_bars(tmp_path / f"C{k}USDT.csv", days, 100 + rng.normal(size=121).cumsum()) for k in range(10)]
    settings = {"data.kind": "bars", "features.groups": "cross_return", "features.window": 2, "label.kind": "direction"}
    result = lab.run("imbalance", settings | {"only": "logistic"} | NO_TRADING, data=files)
    assert lab.predict(result, files[1:])["symbol"].n_unique() == 9
    with pytest.raises(InputError, match="across 10 symbols, of which this data lacks C0USDT, C1USDT"):
        lab.predict(result, files[2:])


def test_more_data_gets_more_steps_and_less_regularisation(lab, week):
    pool = lab.pool(week)
    small, large = (
        automatic.resolved(toml.load("quickstart", [f"samples.clock={c}"]), pool) for c in ("auto", "events")
    )
    assert (small.samples.clock, small.label.horizon, large.label.horizon) == ("executions", 1, 1)
    assert large.train.max_steps > small.train.max_steps and large.train.l2 < small.train.l2
    assert large.models["lstm"].dropout < small.models["lstm"].dropout
    assert automatic.resolved(toml.load("quickstart", ["train.optimiser=adam"]), pool).train.l2 == 0


def test_many_rows_get_a_second_seed_unless_seeds_are_set(lab, week, monkeypatch):
    def seeds(*settings):
        return automatic.resolved(toml.load("quickstart", settings), lab.pool(week)).seeds

    assert seeds() == 1
    monkeypatch.setattr(automatic, "_MANY_SAMPLES", 10)
    assert (seeds(), seeds("seeds=1"), seeds("seeds=5")) == (2, 1, 5)


def test_each_trial_of_a_sweep_is_settled_as_a_run_of_it_would_be(lab, day):
    settings = {"only": "logistic", "features.groups": "path", "features.window": 5} | NO_TRADING
    sweep = lab.sweep("quickstart", settings | {"sweep.samples.clock": ["auto", "mid_changes"]}, data=day, dev=True)
    [automatic_clock] = [trial for trial in sweep.summary["sweep"]["trials"] if "auto" in trial["values"].values()]
    alone = lab.run("quickstart", settings, data=day, dev=True).summary["models"]["logistic"]["validation"]
    assert automatic_clock["value"] == pytest.approx(alone["direction_auc"])
    assert not toml.load(str(lab.result(sweep).run.study_file)).auto


def test_quickstart_scores_quotes_with_no_sizes_and_does_not_trade_them(trained, lab):
    quotes = trained[1].select("ts", bid="bid_px_1", ask="ask_px_1")
    quotes.write_csv("EURUSD.csv")
    summary = lab.run("quickstart", {"only": "logistic"}, data="EURUSD.csv").summary
    assert "features.groups=quotes,path" in summary["remarks"][0] and "no sizes" in " ".join(summary["remarks"])
    assert not summary["backtests"]


def test_auto_survives_writing_and_gives_way_to_a_value():
    study = toml.load("quickstart")
    assert toml.parse(toml.dump(study)) == toml.parse(toml.dump_changes(study)) == study
    fixed = toml.load("quickstart", ["label.horizon=1"])
    assert toml.settings_between(study, fixed) == ["label.horizon=1"] and "label.horizon" not in fixed.auto
    assert next(key for key in fields.keys_of(study) if key.name == "samples.clock").value == "auto"
    with pytest.raises(InputError, match=r"models\.logistic\.hidden: no such key"):
        toml.load("quickstart", ["models.logistic.hidden=auto"])


def test_real_scores_do_not_depend_on_where_the_data_starts(lab, real_data):
    settings = {"only": "lstm"} | NO_TRADING
    result = lab.run("quickstart", settings, data=next((real_data / "lobster").glob("*AMZN*.zip")), dev=True)
    late = lab.predict(result, lab.sql("SELECT * FROM book WHERE seq >= 40000 ORDER BY seq"))
    count, difference = agreement(result.predictions(), late.slice(500))
    assert count > 500 and difference < 0.01
    assert result.summary["models"]["lstm"]["validation"]["direction_auc"] > 0.79
