"""Finding, tagging, comparing and removing many runs. They are copies of a few real ones."""

import io
import json
import re
import shutil
import sys

import polars as pl
import pytest
from rich.console import Console

from lobtui import api, files
from lobtui.charts.comparison import comparison
from lobtui.charts.runs import RunList
from lobtui.charts.style import ChartStyle
from lobtui.cli import invoke
from lobtui.errors import InputError, Stopped
from lobtui.events.types import Ended, Queued, Won
from lobtui.jobs import process
from lobtui.sessions import lookup, views
from lobtui.sessions.requests import Request
from lobtui.study import toml
from lobtui.tui.session import Replay
from tests.helpers import spawn_inline
from tests.tui.test_journeys import workstation


@pytest.fixture(scope="module")
def made(tmp_path_factory, day):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(process, "spawn", spawn_inline)
        lab = api.open(tmp_path_factory.mktemp("runs"))
        dev = lab.run("quickstart", {"only": "logistic", "label.horizon": 5}, data=day, dev=True)
        lab.reprice(lab.confirm(dev), {"backtest.fee_bps": 2})
    return lab.workspace.root


@pytest.fixture
def three(lab, made):
    """A dev run, its confirmation, and a repricing of that."""
    shutil.copytree(made, lab.workspace.root)
    return [lab.result(row["run"]).run for row in lab.runs()]


def copied(run, name, *settings):
    copy = run.session.run(f"20240102-000000-{name}")
    shutil.copytree(run.folder, copy.folder, ignore=shutil.ignore_patterns("checksums.json"))  # tests alter the copy
    if settings:
        copy.study_file.write_text(toml.dump(toml.parse(run.study_file.read_text(), settings)))
    return copy


def printed(renderable, width=80):
    console = Console(file=io.StringIO(), width=width)
    console.print(renderable)
    return console.file.getvalue()


@pytest.fixture
def cli(lab, capsys):
    def call(*arguments):
        invoke([*arguments, "-w", str(lab.workspace.root)])
        return capsys.readouterr().out

    return call


def ids(rows):
    return [row["run"] for row in rows]


def test_changed_settings_are_the_users_and_not_what_the_data_settled(lab, three):
    chosen = {"only": "logistic", "label.horizon": 5}
    assert [row["changed"] for row in lab.runs()] == [chosen, chosen, chosen | {"backtest.fee_bps": 2}]
    (lab.workspace.cache / "run-settings.json").write_text("[")
    view = lab.sql("FROM runs ORDER BY created")
    assert view.columns[:18] == list(views.COLUMNS["runs"]) and view["label.horizon"].to_list() == [5] * 3
    assert view.filter(pl.col("backtest.fee_bps") > 1)["run"].to_list() == [three[2].id]


def test_a_paper_run_lists_and_compares_beside_its_parent(lab, three, cli):
    parent, paper = three[1], three[1].session.new_run()
    shutil.copy(parent.study_file, paper.study_file)
    paper.save_request(Request([], parent=parent.id))
    paper.log(Queued("quickstart", "SIM 2024-01-03", parent=parent.id, job="paper"))
    paper.log(Ended("finished", headline={"grade": "inconclusive", "model": "logistic", "net": 0.01}))
    assert lab.runs()[-1]["changed"] == lab.runs()[1]["changed"]
    for page in (cli("runs"), cli("compare", parent.id, paper.id)):
        assert re.search(r"quickstart on paper .*inconclusive.*\+1\.00%", page)


def test_runs_are_found_by_sql_and_sorted_by_any_key(lab, three, cli):
    longer = copied(three[1], "aaaa", "label.horizon=20")
    lab.note(longer.id, "label.horizon isn't 5")
    for where in ("label.horizon > 5", '"label.horizon" = 20 -- long', "note LIKE 'label.horizon isn''t%'"):
        assert ids(lab.runs(where)) == [longer.id]
    assert ids(json.loads(cli("runs", "--where", "NOT dev", "--sort", "-label.horizon", "--json")))[0] == longer.id
    for sort in ("backtest.fee_bps", "backtest.fee_bps desc"):  # runs with no value come last either way
        assert ids(lab.runs(sort=sort))[0] == three[2].id
    mistakes = {"label.horizn = 1": "label.horizon", "true; DROP TABLE runs": "one SELECT", "net >": "syntax error"}
    for where, message in mistakes.items():
        with pytest.raises(InputError, match=message):
            lab.runs(where)
    with pytest.raises(InputError, match="daily_sharpe"):
        lab.runs(sort="sharpe")


def test_tags_and_notes(lab, three, cli):
    first, second, third = (run.id for run in three)
    cli("tag", f"{first},{second}", "keep", "h=5")
    cli("tag", "--where", "dev", "keep", "--remove")
    cli("note", second, "two", "words")
    assert [row["tags"] for row in lab.runs()] == [["h=5"], ["h=5", "keep"], []] and cli(
        "note", second
    ) == "two words\n"
    assert "h=5" in cli("sql", "SELECT * FROM runs", "--format", "csv")
    with pytest.raises(InputError, match="cannot be a tag"):
        lab.tag(third, "ok", "[b]")
    later = '{"format": 2, "note": "kept"}'
    (three[1].folder / "annotations.json").write_text(later)
    with pytest.raises(InputError, match="Upgrade lobtui"):
        lab.tag([third, second], "x")
    assert lab.runs()[2]["tags"] == [] and (three[1].folder / "annotations.json").read_text() == later


def test_a_damaged_run_hides_no_other_and_can_be_removed(lab, three, cli):
    names = ("study.toml", "request.json", "annotations.json", "note.txt", "events.jsonl")
    damaged = []
    for name in names:
        for content in (b"\xff\x00", b'{"format": 1, "x": 1}\n'):
            damaged.append(copied(three[0], f"{len(damaged):04}"))
            (damaged[-1].folder / name).write_bytes(content)
    assert len(lab.runs()) == lab.sql("FROM runs").height == cli("runs").count("\n20240102-000000-") + 3 == 13
    assert ids(lab.runs("backtest.fee_bps = 2", "net")) == [three[2].id]
    lab.remove([run.id for run in damaged])
    assert len(lab.runs()) == 3


def test_short_ids_name_one_run():
    found = lookup.short_ids(["20240102-100000-ab12", "20240102-110000-ab12", "20240102-120000-2024", "2024-x-c3d4"])
    assert list(map(found.get, sorted(found))) == ["c3d4", "100000-ab12", "110000-ab12", "120000-2024"]


def test_removing_asks_first(lab, three, cli, monkeypatch):
    with pytest.raises(InputError, match="add --yes"):
        cli("remove", "last")
    for arguments in ([], [""], ["--where", " "], ["--where", "false"], ["last", "nosuch"]):
        with pytest.raises(InputError):
            cli("remove", *arguments, "--yes")
    monkeypatch.setattr(sys, "stdin", answers := io.StringIO("\ny\n"))
    answers.isatty = lambda: True
    with pytest.raises(Stopped):
        cli("remove", "--where", "dev")
    assert len(lab.runs()) == 3
    cli("remove", "--where", "dev")
    assert ids(lab.runs()) == [run.id for run in three[1:]] and not three[0].folder.exists()


def test_a_run_that_is_going_or_needed_stays_and_so_do_the_others(lab, three):
    going, sweep, paper = (three[0].session.new_run() for _ in range(3))
    going.log(Queued("x"))
    for event in (Queued("x", job="sweep"), Won(1, three[1].id), Ended("finished")):
        sweep.log(event)
    for event in (Queued("x", parent=three[2].id, job="paper"), Ended("stopped")):
        paper.log(event)
    with files.hold(going.lock):
        for run, reason in ((going, "Stop it first"), (three[1], "winner of sweep"), (three[2], "uses the models")):
            with pytest.raises(InputError, match=reason):
                lab.remove([three[0].id, run.id])
    assert len(lab.runs()) == 6
    lab.remove([sweep.id, paper.id, three[2].id])
    assert set(ids(lab.runs())) == {three[0].id, three[1].id, going.id}


async def test_removing_keeps_looks_later_runs_exports_and_the_replay(lab, three, cli, tmp_path):
    looks = {path: path.read_bytes() for path in (lab.workspace.store / "looks").rglob("*.json")}
    cli("export", "model", three[1].id, "-o", str(tmp_path / "model"))
    lab.remove(lab.runs("backtest.fee_bps IS NULL"))
    assert looks and all(path.read_bytes() == content for path, content in looks.items())
    assert lab.predict(tmp_path / "model").equals(lab.predict("last"))
    again = lab.reprice("last", {"backtest.fee_bps": 3})
    assert again.verdict["looks"] == lab.result(three[2].id).verdict["looks"] + 1 > 2
    page = cli("replay", three[2].session.id, "--headless")
    assert page.count("has since been removed") == 2 and f"run {three[2].id}, finished" in page
    replay = Replay(lab.workspace, three[2].session)
    replay.player.seek(replay.player.length_s)
    async with workstation(replay) as user:
        await user.until(lambda: user.app.selected == three[2])
        await user.does("8", "1 run")
        await user.until(lambda: "Mark" in user.screen and "Remove" not in user.screen)
        assert not user.app.pane.check_action("remove", ())


def test_24_runs_compare_and_list_at_80_columns(lab, three):
    grid = [(horizon, fee) for horizon in (1, 2, 5, 10, 20, 50) for fee in (0, 1, 2, 3)]
    runs = [copied(three[1], f"{h:03}{fee}", f"label.horizon={h}", f"backtest.fee_bps={fee}") for h, fee in grid]
    for run in runs:  # a few rows are enough for each paired test
        pl.read_parquet(run.table("predictions"), glob=False).tail(300).write_parquet(run.table("predictions"))
    page = printed(comparison(ChartStyle(), [(run, None) for run in runs]))
    assert re.search(r"\nrun +status +horizon +fee_bps +AUC +net\n", page) and "best 5 of 24" in page
    for horizon, fee in grid:
        assert re.search(rf"\n{horizon:03}{fee} +\S+ +{horizon} +{fee} +0\.\d{{3}} +\S+%\n", page)
    rows = list(views.listings(lab.workspace).values())
    for width in (40, 80):
        assert (
            printed(RunList(ChartStyle(), rows, lookup.short_ids(r.run for r in rows)), width).count("fee_bps=3") == 6
        )


def test_runs_of_different_years_each_span_the_chart(three):
    later = copied(three[1], "aaaa")
    equity = pl.read_parquet(later.table("equity"), glob=False)
    equity.with_columns(pl.col("ts").dt.offset_by("5y")).write_parquet(later.table("equity"))

    def plot(*runs):
        return comparison(ChartStyle(), [(run, None) for run in runs]).renderables[-1].items[0]

    apart = plot(three[1], later)
    assert [(series.x[0], series.x[-1]) for series in apart.series] == [(0, 1)] * 2 and "2029-01-02" in printed(apart)
    assert plot(three[1], three[2]).series[0].x[0] > 1e9  # those of one period keep the clock


async def test_a_hundred_runs_are_filtered_tagged_compared_and_removed_from_the_screen(lab, three):
    for number in range(97):
        copied(three[1], f"{number:04}", *([f"label.horizon={number + 10}"] if number > 93 else []))
    async with workstation(lab) as user:
        await user.does("8", "100 runs")
        await user.does(sees="horizon=5 fee_bps=2")
        assert "Compare" not in user.screen
        await user.does("w", "Show the runs where")
        await user.answers("label.horizn > 103", "label.horizon")
        await user.answers("label.horizon > 103", "3 of 100 runs")
        await user.does("v right right right right S", "horizon↓")
        assert [run.id[-4:] for run in user.app.pane.rows.items] == ["0096", "0095", "0094"]
        await user.does("m m t", "Tags on 2 marked runs")
        await user.answers("zz", "2 marked")
        await user.does("c", "label.horizon")
        await user.does("escape v escape escape escape", "Settings  100 runs")
        await user.does("slash z z enter", "2 of 100 rows")
        await user.does("M x", "Remove 2 runs for good")
        await user.does("y", "98 runs")
    assert not lab.runs("label.horizon > 104") and len(lab.runs()) == 98
