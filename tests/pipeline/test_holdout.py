from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from lobtui.cli import invoke
from lobtui.data import holdout
from lobtui.data.simulate import Market, write_days
from lobtui.dataset import preview
from lobtui.errors import InputError
from lobtui.jobs import verify
from tests.helpers import SHORT_PANEL, as_settings, study, write_bars

BOOK = {"only": "logistic", "features.window": 5}
BARS = BOOK | {"data.kind": "bars", "features.groups": "returns", "label.kind": "direction"}
WALK = {"split.kind": "rolling", "split.folds": 2}
DAY = date(2024, 1, 8)  # the fifth of the `week`


@pytest.fixture(scope="module")
def week(tmp_path_factory):
    """The usual days and symbols, but shorter, since only dates matter here."""
    folder = tmp_path_factory.mktemp("week")
    write_days(folder, Market("planted", minutes=2, levels=1, seed=2), ["AAA", "BBB"], date(2024, 1, 2), 6)
    return folder


def command(lab, *words):
    invoke([*map(str, words), "--workspace", str(lab.workspace.root)])


def late_day(lab, view):
    days = lab.sql(f"SELECT DISTINCT date FROM {view} ORDER BY date")["date"]
    return days[int(0.8 * len(days))]


def test_sealing_moving_and_clearing_are_recorded(lab, capsys):
    assert lab.holdout().date is None and lab.holdout(clear=True).changes == ()
    for words in (["2024-01-08"], ["2024-01-08"], ["2024-01-09"], ["--clear"]):
        command(lab, "holdout", *words)
    capsys.readouterr()
    command(lab, "holdout")
    listed = [line.split("UTC  ")[-1] for line in capsys.readouterr().out.splitlines()]
    assert listed == [
        "No rows are sealed.",
        "sealed from 2024-01-08",
        "moved from 2024-01-08 to 2024-01-09",
        "cleared from 2024-01-09",
    ]
    for wrong, message in (({"date": "soon"}, "not a date"), ({"date": DAY, "clear": True}, "not both")):
        with pytest.raises(InputError, match=message):
            lab.holdout(**wrong)
    held, main, spare = lab.holdout(DAY), *sorted(lab.workspace.store.glob("holdout*.json"))
    main.write_text("[]")
    assert lab.holdout() == held
    main.unlink()
    assert lab.holdout() == held and not lab.repair().damaged
    spare.unlink()
    assert lab.holdout() == held
    for text, message in (('{"format": 2}', "Upgrade"), ("[]", "damaged")):
        (lab.workspace.store / "holdout.json").write_text(text)
        with pytest.raises(InputError, match=message):
            lab.sql("FROM book")


def test_queries_see_no_sealed_row_by_any_view_or_file(lab, panel, week, caplog):
    lab.import_data(panel)
    day, views = late_day(lab, "bars"), ("bars", "stored_bars", "series", "stored_series")
    before = {view: lab.sql(f"FROM {view} WHERE date < '{day}' ORDER BY ALL") for view in views}
    lab.holdout(day)
    assert all(lab.sql(f"FROM {view} ORDER BY ALL").equals(rows) for view, rows in before.items())
    assert lab.sql("SELECT max(greatest(start_date, end_date)) FROM members").item() < day
    assert holdout.notice(str(day)) in caplog.text
    lab.holdout(DAY)
    lab.import_data(week)
    for view in ("book", "stored_book", "trades"):
        assert lab.sql(f"SELECT max(date) FROM {view}").item() == date(2024, 1, 5)
    lab.holdout(min(day, DAY))
    pool = lab.pool()
    for part in (pool.of("book").parts[-1], max(pool.of("bars").parts, key=lambda part: part.last_date)):
        with pytest.raises(InputError, match="only the workspace's views"):
            lab.sql(f"FROM read_parquet('{pool.path(part)}'), bars, book LIMIT 1")


def test_a_monthly_bar_that_reaches_into_the_seal_is_sealed(lab):
    months = pl.date_range(date(2020, 1, 1), date(2021, 12, 1), "1mo", eager=True)
    lab.import_data(write_bars(Path("M.csv"), months, np.arange(24) + 50.0))
    for day, last in (("2021-12-31", date(2021, 11, 1)), ("2021-07-01", date(2021, 6, 1))):
        lab.holdout(day)
        assert lab.sql("SELECT max(date) FROM bars").item() == last


def test_commands_leave_sealed_rows_out_and_say_so(lab, capsys):
    days = pl.date_range(date(2020, 1, 1), date(2021, 12, 31), eager=True)
    close = (
        50 * np.cumprod(1 + np.random.default_rng(0).normal(0, 0.01, len(days))) * np.where(days.dt.year() > 2020, 3, 1)
    )
    run = lab.run(settings=BARS, data=write_bars(Path("X.csv"), days, close))
    command(lab, "data")
    assert "largest jumps: X 2021-01-01" in capsys.readouterr().out
    lab.holdout("2021-01-01")
    for words in (["data", "--json"], ["import", "X.csv"]):
        command(lab, *words)
        said = capsys.readouterr()
        assert "2021-01-01" not in said.out and "sealed" in said.err
    writers = [["sql", "FROM bars"], ["resample", "1w"], ["predict", run.id], ["export", "dataset"]]
    for k, words in enumerate([*writers, ["export", "dataset", run.id], ["export", "features", run.id]]):
        command(lab, *words, "-o", f"{k}.parquet")
        assert date(2020, 12, 20) < pl.read_parquet(f"{k}.parquet")["date"].max() < date(2021, 1, 1), words
        assert "sealed" in capsys.readouterr().err, words


@pytest.mark.parametrize(
    ("data", "name", "settings"),
    [
        ("week", "quickstart", BOOK),
        ("week", "quickstart", BOOK | WALK | {"split.test_start": "2024-01-04"}),
        ("week", "quickstart", BARS | {"data.interval": "5s"}),
        ("coins", "quickstart", BARS | WALK),
        ("coins", "quickstart", BARS | {"split.rows": "500,100,100"}),
        ("coins", "quickstart", BARS | {"data.interval": "1d"}),
        ("panel", "long-short", SHORT_PANEL | {"split.test_days": 60}),
    ],
)
def test_confirm_tests_a_dev_runs_models_on_the_sealed_rows(lab, request, data, name, settings):
    lab.import_data(request.getfixturevalue(data))
    day = DAY if data == "week" else late_day(lab, "bars")
    lab.holdout(day)
    dev = lab.run(name, settings, dev=True)
    assert dev.summary["rows"]["test"] == 0 and dev.summary["data"][-10:] < str(day)
    assert "are sealed" in str(dev.summary["remarks"]) and "untouched" in str(dev.verdict)
    previewed = preview.preview(lab.workspace, lab.pool(), study(*as_settings(settings), name=name))
    assert (previewed.rows, previewed.sealed_from) == (dev.summary["rows"], str(day))
    confirmed, direct = lab.confirm(dev), lab.run(name, settings)
    assert confirmed.predictions().drop("run").equals(direct.predictions().drop("run"))
    assert confirmed.predictions().filter(split="validation").drop("run").equals(dev.predictions().drop("run"))
    dates = confirmed.predictions().filter(split="test")["date"].unique().sort()
    # On bars, the first decision is on the last bar before the seal.
    assert dates[0] <= day <= dates[1] and confirmed.verdict["looks"] == 1
    assert "untouched" not in str(lab.run(name, settings, dev=True).verdict)


def test_rows_that_arrive_after_the_seal_confirm_an_earlier_dev_run(lab, week):
    files = sorted(week.glob("*.csv"))
    lab.import_data([path for path in files if path.name[4:14] < str(DAY)])
    lab.holdout(DAY)
    dev = lab.run(settings=BOOK, dev=True)
    for attempt in (
        lambda: lab.confirm(dev),
        lambda: lab.run(settings=BOOK),
        lambda: lab.sweep("quickstart", BOOK | {"sweep.seed": [1, 2]}),
    ):
        with pytest.raises(InputError, match="no rows from that date"):
            attempt()
    lab.import_data(files)
    assert lab.confirm(dev).predictions().filter(split="test")["date"].min() == DAY
    lab.holdout("2020-01-01")
    with pytest.raises(InputError, match="too few before that date"):
        lab.run(settings=BOOK, dev=True)


def test_a_symbol_that_has_only_sealed_rows_is_said_to_be_sealed(lab, week, coins):
    lab.import_data([week, coins])
    lab.holdout("2024-01-01")
    with pytest.raises(InputError, match=r"needs an order book.* are sealed"):
        preview.preview(lab.workspace, lab.pool(), study("data.kind=book"))


def test_one_day_before_the_seal_is_cut_into_training_and_validation(lab, week):
    lab.holdout("2024-01-03")
    dev = lab.run(settings=BOOK, data=week, dev=True)
    confirmed = lab.confirm(dev)
    assert confirmed.summary["rows"] | {"test": 0} == dev.summary["rows"]
    assert confirmed.predictions().filter(split="test")["date"].min() == date(2024, 1, 3)


def test_a_run_keeps_the_seal_that_it_was_made_under(lab, week):
    before = lab.run(settings=BOOK, data=week)
    lab.holdout(DAY)
    under = lab.run(settings=BOOK)
    lab.holdout("2024-01-04")
    assert not any(found for _, found in verify.session(lab.workspace, lab.session))
    for run in (before, under):
        again = lab.reprice(run, {"backtest.fee_bps": 1})
        assert again.summary["rows"] == run.summary["rows"] and "set up before" in str(again.summary["remarks"])
    lab.holdout(clear=True)
    assert "cleared from 2024-01-04" in str(lab.run(settings=BOOK).summary["remarks"])
    assert "holdout" not in str(lab.run(settings=BOOK | {"data.end": "2024-01-03"}).summary["remarks"])


def test_a_sweeps_trials_stay_before_the_seal_and_count_when_it_is_moved_over_them(lab, week):
    lab.holdout(DAY)
    sweep = lab.sweep("quickstart", BOOK | {"sweep.features.window": [3, 5, 8]}, data=week, dev=True)
    assert "are sealed" in str(sweep.run.state().remarks)
    confirmed = lab.confirm(sweep)
    assert confirmed.verdict["looks"] == 1 and confirmed.predictions().filter(split="test")["date"].min() == DAY
    lab.holdout("2024-01-05")
    assert lab.run(settings=BOOK).verdict["looks"] == 4


def test_the_gymnasium_environment_ends_before_the_seal(lab, week):
    pytest.importorskip("gymnasium")
    lab.holdout("2024-01-04")
    environment = lab.environment(data=week, split="validation")
    times = [environment.reset(seed=seed)[1]["ts_ns"] for seed in range(10)]
    assert {str(np.datetime64(ts, "ns"))[:10] for ts in times} == {"2024-01-03"}
