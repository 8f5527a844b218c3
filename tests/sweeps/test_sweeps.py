import errno
import json
from collections import Counter
from dataclasses import replace

import polars as pl
import pytest

from lobtui import cli, files, memory
from lobtui.charts.style import ChartStyle
from lobtui.charts.sweep import Board
from lobtui.errors import InputError, LeakError, Stopped
from lobtui.events import log
from lobtui.events.types import Tried
from lobtui.jobs import runs
from lobtui.models.linear import Logistic
from lobtui.pipeline import fitting
from lobtui.sessions.trials import Trial
from lobtui.study import footprint
from lobtui.sweeps import group, ranking
from lobtui.sweeps.workers import room_for
from tests.helpers import SMALL

pytestmark = pytest.mark.usefixtures("threads")
QUICK = SMALL | {"backtest.enabled": False}
GRID = QUICK | {"sweep.train.rate": [0.003, 0.03], "sweep.models.lstm.hidden": [4, 8]}


def scores(sweep):
    return {number: (tried.values, tried.status, tried.score) for number, tried in sweep.state().trials.items()}


def endings(sweep):
    events = (entry.event for entry in log.read(sweep.events))
    return Counter(event.number for event in events if isinstance(event, Tried) and event.status != "running")


def test_a_trial_scores_as_its_own_run_and_only_the_winner_is_tested(lab, day):
    sweep = lab.sweep("imbalance", GRID | {"sweep.train.rate": [0.003, 0.03, 1e9]}, data=day)
    trials, winner = sweep.summary["sweep"]["trials"], lab.result(sweep.id)
    assert Counter(trial["status"] for trial in trials) == {"finished": 4, "failed": 2}
    assert "diverged" in trials[-1]["message"] and sweep.summary["sweep"]["winner"]["run"] == winner.id
    assert trials[0]["score"] == max(trial["score"] or 0 for trial in trials) > trials[3]["score"]
    assert (winner.verdict["tried"], winner.verdict["looks"]) == (6, 1) and "6 trials" in str(winner.verdict)
    assert not winner.run.state().fits

    alone = lab.run("imbalance", QUICK | trials[0]["values"], data=day)
    assert alone.summary["models"]["lstm"]["validation"]["direction_auc"] == pytest.approx(trials[0]["score"], 1e-12)
    assert alone.predictions().drop("run").equals(sweep.predictions().drop("run")) and alone.verdict["looks"] == 1


def test_rows_that_a_trial_validated_on_do_not_test_the_winner(lab, day, monkeypatch):
    best = ranking.best

    def favouring_the_earliest(fitter, *arguments):
        return (fitter.study.split.test, 0), best(fitter, *arguments)[1]

    monkeypatch.setattr(ranking, "best", favouring_the_earliest)
    settings = QUICK | {"only": "logistic", "split.validation": 0.3}
    sweep = lab.sweep("imbalance", settings | {"sweep.split.test": [0.3, 0.5]}, data=day, dev=True)
    assert "test" not in set(sweep.predictions()["split"])
    confirmed, other = lab.confirm(sweep), lab.run("imbalance", settings | {"split.test": 0.3}, data=day, dev=True)
    tested = confirmed.predictions().filter(pl.col("split") == "test")
    assert tested["ts"].min() > other.predictions()["ts"].max() and "left out" in str(confirmed.verdict)
    assert confirmed.summary["rows"]["test"] == pytest.approx(other.summary["rows"]["test"], abs=2)


def test_symbols_and_days_can_be_swept(lab, week):
    table = {"sweep.data.symbols": ["AAA", "BBB"], "sweep.data.start": ["2024-01-02", "2024-01-04"], "only": "logistic"}
    sweep = lab.sweep("imbalance", QUICK | table, data=week)
    best = sweep.summary["sweep"]["trials"][0]
    assert sweep.summary["data"].startswith(" ".join(best["values"].values()))
    assert all(0 < trial["score"] < trial["value"] for trial in sweep.summary["sweep"]["trials"])
    with pytest.raises(InputError, match="no symbol 'ZZZ'"):
        lab.sweep("imbalance", {"sweep.data.symbols": ["AAA", "ZZZ"]}, data=week)
    assert len(lab.runs()) == 2


def test_the_verdict_is_about_the_model_that_was_swept(lab, day):
    settings = QUICK | {"sweep.train.rate": [1e-9, 2e-9], "train.max_steps": 1}
    summary = lab.sweep("imbalance", settings, data=day, dev=True).summary
    merits = {name: model["validation"]["direction_auc"] for name, model in summary["models"].items()}
    assert merits["logistic"] > merits["lstm"] and summary["verdict"]["model"] == "lstm"


def test_backtest_keys_are_ranked_by_net_return(lab, week):
    settings = SMALL | {"only": "logistic", "backtest.strategy": "long_short"}
    best, worst = (
        lab.sweep("imbalance", settings | {"sweep.backtest.fee_bps": [5, 0]}, data=week).run.state().leaderboard()
    )
    alone = lab.run("imbalance", settings | {"backtest.fee_bps": 5}, data=week, dev=True)
    assert best.values == {"backtest.fee_bps": 0}
    assert worst.days == alone.predictions()["date"].n_unique() == 1
    assert worst.score == pytest.approx(alone.summary["backtests"]["logistic"]["net"]["total_return"])


def test_a_leak_or_a_clash_fails_its_own_trials(lab, day):
    query = "SELECT symbol, date, seq, {}(mid) OVER (ORDER BY seq) AS m FROM book"
    table = {"sweep.features.sql": json.dumps([query.format("lead"), query.format("lag")]), "only": "logistic"}
    sound, leaky = lab.sweep("imbalance", QUICK | table, data=day, dev=True).run.state().leaderboard()
    assert "Look-ahead" in leaky.message and sound.status == "finished"
    table = {"sweep.features.window": [2, 20], "sweep.models.logistic.lags": [1, 3], "only": "logistic"}
    trials = lab.sweep("imbalance", QUICK | table, data=day, dev=True).run.state().trials
    assert [number for number, tried in trials.items() if "more rows" in tried.message] == [2]
    with pytest.raises(LeakError, match="No trial finished"):
        lab.sweep("imbalance", QUICK | {"features.sql": query.format("lead"), "sweep.seed": [1, 2]}, data=day)


def test_optuna_prunes_and_comes_out_the_same_however_it_is_run(lab, day, threads, monkeypatch):
    settings = QUICK | {"sweep.train.rate": "{low = 1e-5, high = 0.1, log = true}", "sweep.trials": 12}
    settings |= {"sweep.round": 4, "train.validate_every": 4, "only": "lstm"}
    whole = lab.sweep("imbalance", settings, data=day, dev=True).run
    pruned = [tried for tried in whole.state().trials.values() if tried.status == "pruned"]
    assert pruned and all(Trial.of(whole, t.number).state().fits["lstm"].step < 20 and t.number > 4 for t in pruned[:1])

    log_event = group._Watched.log

    def stopping(trial, event):
        if trial.id == "7" and getattr(event, "step", 0) == 8:
            trial.sweep.stop_file.touch()
        log_event(trial, event)

    monkeypatch.setattr(threads, "size", 1)
    with monkeypatch.context() as patched:
        patched.setattr(group._Watched, "log", stopping)
        stopped = lab.sweep("imbalance", settings, data=day, dev=True, wait=False)
    with pytest.raises(Stopped):
        stopped.wait()
    done = Trial.of(stopped.run, 1).events.read_bytes()
    runs.resume(lab.workspace, stopped.run)
    assert scores(stopped.wait().run) == scores(whole) and set(endings(stopped.run).values()) == {1}
    assert Trial.of(stopped.run, 1).events.read_bytes() == done


def test_a_trial_that_kills_its_worker_fails_alone(lab, day, threads, monkeypatch):
    attempt = group.attempt

    def fatal_for_two(root, folder, wanted, plugins, device):
        if any(tried.number == 2 for tried, _ in wanted):
            raise threads.lost
        attempt(root, folder, wanted, plugins, device)

    monkeypatch.setattr(group, "attempt", fatal_for_two)
    monkeypatch.setattr(threads, "size", 1)
    trials = lab.sweep("imbalance", GRID, data=day, dev=True).run.state().trials
    assert [trials[n].status for n in range(1, 5)] == ["finished", "failed", "finished", "finished"]


def test_a_long_book_leaves_room_for_more_workers_than_as_many_bars(monkeypatch):
    monkeypatch.setenv(memory.VARIABLE, "16")
    assert [room_for(0), room_for(20_000_000), room_for(0, 20_000_000), room_for(0, 10**9)] == [14, 6, 3, 1]


def test_trials_that_lack_memory_fail_alone_and_a_large_one_goes_alone(lab, day, threads, monkeypatch):
    fit, alone = Logistic.fit, {}

    def short_of_memory(model, task):
        [lock] = lab.workspace.sessions.glob("*/runs/*/memory.lock")
        alone[model.settings.lags] = files.is_held(lock)  # which sees only an exclusive lock
        if model.settings.lags == 2:
            raise OSError(errno.ENOMEM, "mmap")
        return fit(model, task)

    def shares(study, model, sizes):
        return [footprint.Share(memory.limit() * {3: 0.9, 4: 1.1}.get(getattr(model, "lags", 0), 0.1), "{}.lags")]

    monkeypatch.setattr(Logistic, "fit", short_of_memory)
    monkeypatch.setattr(footprint, "shares", shares)
    monkeypatch.setattr(threads, "size", 4)
    monkeypatch.setenv(memory.SHARERS, "4")
    table = {"sweep.models.logistic.lags": [1, 2, 3, 4], "only": "logistic"}
    trials = lab.sweep("imbalance", QUICK | table, data=day, dev=True).run.state().trials
    assert [trials[n].status for n in range(1, 5)] == ["finished", "failed", "finished", "failed"]
    assert "Out of memory" in trials[2].message and "Lower models.logistic.lags" in trials[4].message
    assert alone == {1: False, 2: False, 3: True}


def test_the_commands_work_on_a_sweep(lab, day, capsys):
    def command(*arguments):
        cli.invoke([*map(str, arguments), "--workspace", str(lab.workspace.root)])
        return capsys.readouterr().out

    options = [word for key, value in GRID.items() for word in ("--set", f"{key}={str(value).lower()}")]
    printed = json.loads(command("sweep", "--data", day, "--json", *options))
    sweep, winner = printed["run"], printed["sweep"]["winner"]["run"]
    assert {row["run"]: row["status"] for row in json.loads(command("runs", "--json"))} == dict.fromkeys(
        [sweep, winner], "finished"
    )
    assert (
        json.loads(command("attach", "--json"))
        == json.loads(command("report", printed["session"], "--json"))
        == printed
    )
    for text in (command("report", sweep), command("replay", printed["session"], "--headless")):
        assert all(words in text for words in ("4 trials by grid", "winner", "by train.rate", "one of 4 trials"))
    assert command("replay", printed["session"], "--verify") == f"run {winner}: the same\n"
    assert json.loads(command("compare", sweep, winner, "--json"))[0]["run"] == winner


@pytest.mark.parametrize(
    ("study", "settings", "rank"),
    [
        ("rates-lstm", {"sweep.train.rate": [0.001, 0.01], "train.max_steps": 10}, "r2"),
        ("long-short", {"sweep.backtest.k": [2, 5], "only": "logistic"}, "net"),
        ("ppo", {"sweep.train.max_steps": [8, 16]}, "net"),
    ],
)
def test_every_kind_of_study_can_be_swept(lab, study, settings, rank):
    found = lab.sweep(study, settings, dev=True).summary["sweep"]
    assert found["rank"] == rank and len({trial["score"] for trial in found["trials"]} - {None}) == 2


def test_a_sweep_of_backtest_keys_trains_once(lab, day, monkeypatch):
    saved, save = [], fitting._save
    monkeypatch.setattr(fitting, "_save", lambda path, *rest: (saved.append(path.stem), save(path, *rest)))
    settings = SMALL | {"only": "lstm,logistic", "backtest.strategy": "long_short"}
    sweep = lab.sweep("imbalance", settings | {"sweep.backtest.fee_bps": [0, 1, 5]}, data=day, dev=True)
    assert sorted(saved) == ["logistic", "lstm"]
    worst = sweep.summary["sweep"]["trials"][-1]
    alone = lab.run("imbalance", settings | {"backtest.fee_bps": 5}, data=day, dev=True)
    total, times = alone.summary["backtests"][worst["model"]]["net"]["total_return"], alone.predictions()["ts"]
    hours = (times.max() - times.min()).total_seconds() / 3600  # of a day that lasts one
    assert hours < 0.2 and worst["score"] == pytest.approx(total / hours, rel=0.03)
    board = Board(ChartStyle(), sweep.run.state())
    shown = dict(zip(board.headings(), board.cells(board.state.leaderboard()[-1]), strict=True))
    assert (shown["total"].plain, shown["net a day"].plain) == (f"{total:+.3%}", f"{worst['score']:+.3%}")

    # 0.2.0 counted part of a day as a whole one. A sweep that it left unfinished must not mix the two scales.
    outcome = (trial := Trial.of(sweep.run, worst["number"])).outcome()
    trial.save_outcome(replace(outcome, tried=replace(outcome.tried, score=total, value=total, days=None)))
    sweep.run.events.write_text(sweep.run.events.read_text().splitlines(keepends=True)[0])
    sweep.run.log(trial.outcome().tried)
    runs.resume(lab.workspace, sweep.run)
    assert sweep.summary["sweep"]["trials"][-1]["score"] == worst["score"] and len(saved) == 4
