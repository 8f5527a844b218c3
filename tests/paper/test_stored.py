import json
import math
import shutil
from datetime import date

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from lobtui import chunks, cli
from lobtui.charts.figures import why_graded
from lobtui.data import holdout
from lobtui.data.simulate import Market, write_days
from lobtui.dataset import unseen
from lobtui.errors import InputError, Stopped
from lobtui.jobs import runs, verify
from lobtui.monitoring import monitor, verdict
from lobtui.paper import stored, trading
from lobtui.sessions.paper import Checkpoint, PaperRequest
from lobtui.study import toml
from tests.paper.support import assert_same_scores, copied, inline_lab, killed_at_checkpoint, table

SETTINGS = {"only": "logistic", "features.window": 5, "backtest.strategy": "long_short", "split.test": 0.34}
BARS = SETTINGS | {"data.kind": "bars", "label.kind": "direction", "features.groups": "returns", "features.window": 2}
HOURS = pl.datetime_range(date(2024, 1, 1), date(2024, 2, 1), "1h", eager=True)[:600]


@pytest.fixture(scope="module")
def days(tmp_path_factory):
    """Three days of two symbols, and a fourth apart."""
    folder = tmp_path_factory.mktemp("days")
    write_days(folder / "first", Market("planted", minutes=3, levels=3, seed=2), ["AAA", "BBB"], date(2024, 1, 2), 4)
    (folder / "next").mkdir()
    for path in list((folder / "first").rglob("*2024-01-05*")):
        shutil.move(path, folder / "next")
    for path in (folder / "first").iterdir():
        if "2024" not in path.name and path.is_file():  # what labels the folder as simulated
            shutil.copy(path, folder / "next")
    return folder


@pytest.fixture(scope="module")
def made(tmp_path_factory, days):
    with inline_lab(tmp_path_factory.mktemp("made")) as lab:
        lab.run("imbalance", SETTINGS, data=days / "first")
        return lab


@pytest.fixture
def run(lab, made):
    return copied(lab, made)


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(stored, "BLOCK_ROWS", 1)
    monkeypatch.setattr(stored, "_LEAST_BLOCK_ROWS", 400)
    monkeypatch.setattr(trading, "FLUSH_S", 0)
    monkeypatch.setattr(chunks, "FAN_IN", 2)


def test_stored_rows_give_the_backtest_and_commands_take_the_run(lab, run, days, capsys, tmp_path):
    def command(*arguments):
        cli.invoke([*map(str, arguments), "-w", str(lab.workspace.root)])
        return capsys.readouterr().out

    summary = json.loads(command("paper", run.id, "--data", days / "first", "--json"))
    paper = lab.result(summary["run"])
    assert_same_scores(paper, run)
    assert_frame_equal(table(paper, "trades"), table(run, "trades"))
    assert summary["paper"]["fills"] == len(paper.trades()) > 20 and summary["parent"] == run.id
    assert summary["paper"]["net"] == pytest.approx(run.summary["backtests"]["logistic"]["net"]["total_return"])
    assert lab.sql(f"SELECT DISTINCT split FROM predictions WHERE run = '{paper.id}'").item() == "paper"
    assert lab.sql(f"SELECT study, net FROM runs WHERE run = '{paper.id}'").row(0) == (
        "imbalance on paper",
        summary["paper"]["net"],
    )
    command("export", "trades", paper.id, "-o", tmp_path / "trades.parquet")
    assert_frame_equal(pl.read_parquet(tmp_path / "trades.parquet"), paper.trades())
    assert "imbalance on paper" in command("report", paper.id)
    assert paper.id[-4:] in command("compare", run.id, paper.id)
    for refused in (["reprice"], ["predict"], ["export", "features", "-o", "f.csv"], ["export", "model", "-o", "m"]):
        with pytest.raises(InputError, match="is a paper run"):
            command(*refused, paper.id)
    assert list(verify.session(lab.workspace, paper.run.session)) == [(f"run {paper.id}", [])]


def test_later_files_are_traded_as_a_backtest_of_them_is_and_count_as_a_look(lab, run, days):
    paper = lab.paper(run, data=days / "next")
    assert paper.predictions()["date"].unique().to_list() == [date(2024, 1, 5)]
    other = {"features.window": 6, "split.test": 0.25}
    assert lab.run("imbalance", SETTINGS | other, data=days).verdict["looks"] == 2
    confirmed = lab.confirm(run, data=days / "next")
    assert_same_scores(paper, confirmed)
    assert_frame_equal(table(paper, "trades"), table(confirmed, "trades"))
    validation = [table(own, "predictions").filter(split="validation") for own in (run, confirmed)]
    assert_frame_equal(*validation)
    assert confirmed.verdict["looks"] == 2  # itself, on paper or not, and the other study


def test_one_of_two_symbols_has_all_the_capital_as_in_its_backtest(lab, run, days, tmp_path):
    shutil.copytree(days / "next", tmp_path / "one", ignore=shutil.ignore_patterns("BBB*"))
    paper = lab.paper(run, data=tmp_path / "one")
    confirmed = lab.confirm(paper)
    assert paper.trades()["symbol"].unique().to_list() == ["AAA"]
    assert_frame_equal(table(paper, "trades"), table(confirmed, "trades"))
    assert paper.summary["paper"]["net"] == pytest.approx(
        confirmed.summary["backtests"]["logistic"]["net"]["total_return"]
    )


def test_a_later_test_keeps_the_tuning_and_a_reprice_of_it_does_not(lab, run, days):
    def threshold(result):
        return result.run.finished_result().last_tunings["logistic"].threshold

    tuned = lab.reprice(run, {"backtest.strategy": "threshold"})
    stored = tuned.run.stored("results.json")
    stored["details"]["models"]["logistic"]["tuned"][-1]["threshold"] = 0.123  # as other costs might have chosen
    tuned.run.store("results.json", stored)
    confirmed = lab.confirm(tuned, data=days / "next")
    assert threshold(confirmed) == 0.123 != threshold(lab.reprice(confirmed, {"backtest.latency_ms": 2}))


@pytest.fixture
def files(tmp_path):
    """Three files of bars that are not marked as simulated."""
    bars = pl.DataFrame({"time": HOURS, "symbol": "X", "close": 100.0 + pl.int_range(600, eager=True) % 7})
    for k, rows in enumerate(bars.iter_slices(200)):
        rows.write_csv(tmp_path / f"{k}.csv")
    return sorted(tmp_path.glob("*.csv"))


def test_a_piece_that_the_seal_cuts_ends_at_its_last_visible_bar(lab, files):
    lab.import_data(files[0])
    lab.holdout(lab.sql("SELECT min(date) + 3 FROM bars").item())
    (cut,) = holdout.visible(lab.pool()).parts
    assert (cut.rows, cut.last_ts_ns) == lab.sql("SELECT count(*), epoch_ns(max(ts)) FROM bars").row(0)


def test_streaming_the_test_rows_is_a_look(lab, files):
    tried = lab.run("imbalance", BARS, data=files[0], dev=True)
    stream = lab.stream(tried)
    for rows in lab.resample("1h").iter_slices(70):
        stream.push(rows)
    assert lab.run("imbalance", BARS | {"features.window": 3}).verdict["looks"] == 2


def test_a_model_that_is_picked_for_paper_is_not_graded_as_if_validation_chose_it(lab, files):
    run = lab.run("imbalance", BARS | {"only": ["logistic", "last_move"]}, data=files[0])
    (other,) = {"logistic", "last_move"} - {run.verdict["model"]}
    for model, looks in ((run.verdict["model"], 1), (other, 2)):
        confirmed = lab.confirm(lab.paper(f"{run.id}:{model}", speed=math.inf))
        assert (confirmed.verdict["model"], confirmed.verdict["looks"]) == (model, looks)
    assert "picked" in why_graded(confirmed.run.result())


def test_a_forward_test_cannot_be_picked_from_the_files_or_begun_again_for_nothing(lab, files, monkeypatch):
    run = lab.run("imbalance", BARS, data=files[0])
    for module in ("jobs.paper", "paper.looks", "monitoring.origin"):
        monkeypatch.setattr(f"lobtui.{module}.made_ns", lambda run: HOURS.dt.epoch("ns")[200])
    judged = []
    monkeypatch.setattr(monitor, "judge", lambda *given: judged.append(given) or verdict.judge(*given))
    for data, is_picked, tries in ((files[1], False, 1), (files[2], True, 2), (files[1:], False, 2)):
        lab.remove(lab.paper(run, data=data))
        origin, period, _, counted = judged[-1]
        assert (period, any("picked" in doubt for doubt in origin.doubts), counted) == ("forward", is_picked, tries)


def test_a_quoter_is_refused_a_symbol_that_it_was_not_fitted_to_before_it_starts(lab, run, days, monkeypatch):
    quoter = toml.load(str(run.run.study_file), ["backtest.strategy=quote", "data.symbols=AAA"])
    monkeypatch.setattr(runs, "fitted", lambda workspace, run, plugins: unseen.fitted(workspace, run, quoter))
    for start in (lab.paper, lab.confirm):
        with pytest.raises(InputError, match=r"BBB cannot .* the book of AAA"):
            start(run, data=days / "next")
    assert len(lab.runs()) == 1


def test_a_killed_and_a_stopped_run_go_on_to_the_unbroken_result(lab, run, small_blocks, monkeypatch):
    with killed_at_checkpoint(lambda checkpoint: sum(checkpoint.fed.values()) > 1500):
        lab.paper(run, speed=math.inf)
    paper = lab.result("last")
    so_far = lab.sql(f"SELECT count(*) FROM predictions WHERE run = '{paper.id}'").item()
    assert paper.status == "crashed" and so_far > Checkpoint.of(paper.run).written["predictions"] > 0
    with monkeypatch.context() as patch, pytest.raises(Stopped):
        save = Checkpoint.save
        patch.setattr(Checkpoint, "save", lambda own, run: (save(own, run), run.stop_file.touch()))
        runs.resume(lab.workspace, paper.run)
        paper.wait()
    assert paper.summary["status"] == "stopped" and paper.summary["paper"]["fills"] == len(paper.trades())
    assert lab.runs()[-1]["net"] == paper.summary["paper"]["net"] != 0
    checkpoint = paper.run.stored(Checkpoint.file)
    paper.run.store(Checkpoint.file, checkpoint | {"profit": checkpoint["profit"] + 1})
    runs.resume(lab.workspace, paper.run)
    with pytest.raises(InputError, match="no longer give what it stored"):
        paper.wait()
    paper.run.store(Checkpoint.file, checkpoint)
    runs.resume(lab.workspace, paper.run)
    assert_same_scores(paper.wait(), run)
    assert_frame_equal(table(paper, "trades"), table(run, "trades"))
    assert paper.summary["findings"]["fills"] == len(paper.trades()) and not list(paper.run.folder.glob("*.chunks"))


def test_sealed_rows_and_a_dev_runs_test_rows_are_not_traded(lab, run, days, monkeypatch):
    dev = lab.run("imbalance", SETTINGS, data=days / "first", dev=True)
    for data in ((), days / "first"):
        with pytest.raises(InputError, match="would spend its test rows"):
            lab.paper(dev, data=data)
    lab.holdout("2024-01-03")  # which takes nothing back from what the run was fitted on
    with pytest.raises(InputError, match="these begin earlier"):
        lab.confirm(dev, data=days / "first")
    lab.holdout("2024-01-05")
    with pytest.raises(InputError, match="are sealed"):
        lab.paper(run, data=days / "next")
    monkeypatch.setattr("lobtui.jobs.paper.BOOK_SPEED", 2000)
    paper = lab.paper(run)
    assert paper.predictions()["date"].max() == date(2024, 1, 4) and PaperRequest.of(paper.run).speed == 2000
    assert paper.summary["remarks"] == ["Rows from 2024-01-05 on are sealed. They are not traded."]
    with pytest.raises(InputError, match="left out sealed rows"):
        lab.confirm(paper)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"speed": 0}, "above zero"),
        ({"speed": math.nan}, "above zero"),
        ({"live": True, "speed": 2}, "neither"),
        ({"seconds": 5}, "is for --live"),
        ({"live": True}, "AAA is not traded"),
        ({"run": "last:lstm"}, "no model 'lstm'"),
    ],
)
def test_what_cannot_be_traded_is_refused_before_a_run_is_made(made, options, message):
    with pytest.raises(InputError, match=message):
        made.paper(**options)
    assert len(made.runs()) == 1


def test_rows_come_at_their_time_and_a_closed_market_is_skipped(monkeypatch):
    now = [100.0]
    monkeypatch.setattr(stored, "time", type("Clock", (), {"perf_counter": lambda: now[0]}))
    stored.time.sleep = lambda seconds: now.append(now.pop() + seconds)
    rows = pl.DataFrame({"ts": [second * 10**9 for second in (1, 5, 5, 7, 9000, 9004)]})
    arrivals = stored.paced([rows[:4], rows[4:]], 2, 5 * 10**9, 10 * 10**9)
    assert [(len(*own.batches), own.at_s, round(now[0], 6)) for own in arrivals if own.batches] == [
        (1, None, 100),
        (2, 100, 100),
        (1, 101, 101),
        (1, 106, 106),
        (1, 108, 108),
    ]
