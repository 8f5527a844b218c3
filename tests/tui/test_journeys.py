import shutil
import time
from contextlib import asynccontextmanager

import polars as pl
import pytest

from lobtui.events import log
from lobtui.events.types import Queried
from lobtui.sessions.lookup import find_session
from lobtui.tui import query
from lobtui.tui.app import Workstation
from lobtui.tui.session import LiveSession, Replay
from lobtui.tui.widgets.dialogs import Line
from lobtui.tui.widgets.editor import Editor
from tests.helpers import SMALL


class User:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    @property
    def screen(self):
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    async def until(self, condition):
        deadline = time.monotonic() + 90
        while not condition():
            assert time.monotonic() < deadline, self.screen
            await self.pilot.pause(0.02)

    async def does(self, keys="", sees=""):
        for key in keys.split():
            await self.pilot.press(key)
        await self.until(lambda: sees in self.screen)

    async def answers(self, text, sees=""):
        self.app.screen.query(Line).first().value = text
        await self.pilot.pause()
        await self.does("enter", sees)

    async def asks(self, sql, sees):
        self.app.pane.query_one(Editor).load_text(sql)
        await self.does("ctrl+j", sees)

    @property
    def complaints(self):
        return [note.message for note in self.app._notifications if note.severity == "error"]


@asynccontextmanager
async def workstation(source, size=(80, 24), complaints=False):
    app = Workstation(source if isinstance(source, Replay) else LiveSession(source.workspace))
    async with app.run_test(size=size, notifications=True) as pilot:
        user = User(pilot)
        await user.until(lambda: app.selected or not app.live or not source.runs())
        yield user
        assert complaints or not user.complaints


async def test_first_run_from_the_welcome_to_a_trade_in_the_book(detached):
    async with workstation(detached) as user:
        await user.does(sees="It is simulated")
        await user.does(sees="^r Launch")
        await user.does("ctrl+r", "loss by step")
        await user.does(sees="NOT-TRADABLE")
        await user.does("v down right", "[")
        await user.does("enter", "samples that were const, and predicted const")
        await user.does("enter", "lstm said" if user.app.model == "lstm" else " said const")
        await user.does("escape", "samples that were const")
        await user.does("escape 7 z left", "Drawdown")
        await user.does("v", "Total return by rung")
        await user.does("v", "Net by fee")
        await user.does("v", "round trips")
        worst = detached.result().round_trips().filter(strategy=user.app.model).sort("pnl").row(0, named=True)
        await user.does("w enter", f"seq {worst['seq']:,} of")
        await user.does("escape", f"{worst['bps']:+.1f}")
        assert "round trips" in user.screen
        await user.does("right right enter", f"seq {worst['exit_seq']:,} of")


async def test_import_export_and_remove(lab, day):
    async with workstation(lab) as user:
        await user.does("1", "SIMA")
        await user.does("i", "Import market data")
        await user.answers("nowhere", "nowhere does not exist")
        await user.does("escape i", "Import market data")
        await user.answers(str(day), "ask_px_1")
        await user.does("enter", "Imported 1 day, 1 new")
        await user.does(sees="SIM, mid (simulated), 09:30")
        assert "executions" in user.screen and "SIMA" not in user.screen
        await user.does("e enter", "Wrote")
        assert pl.read_parquet(lab.workspace.exports / "SIM_2024-01-02.parquet", glob=False).height > 50_000
        await user.does("x n x", "Remove SIM 2024-01-02")
        await user.does("y", "SIMA")


async def test_an_import_is_corrected_before_it_is_stored(lab, tmp_path):
    (path := tmp_path / "ACME.csv").write_text("date,close,remark\n01/02/2023,50.125,a\n02/02/2023,51.5,b\n")
    async with workstation(lab) as user:
        await user.does("1 i", "Import market data")
        await user.answers(str(path), "could have its day or its month first")
        user.app.screen.query_one("#first", Line).value = "day"
        await user.answers("BOLT", "BOLT 2023-02-01 to 2023-02-02")
        assert "remark" in user.screen
        lines = user.screen.splitlines()
        ends = {line.rindex(text) + len(text) for text in ("50.125", "51.5") for line in lines if text in line}
        assert len(ends) == 1 and "51.5" in user.screen
        assert not (lab.workspace.store / "manifest.json").exists()
        await user.does("enter", "Imported 1 piece, 1 new")
    assert lab.sql("SELECT DISTINCT symbol FROM bars").item() == "BOLT"


async def test_sql(lab, day, monkeypatch):
    lab.import_data(day)
    async with workstation(lab) as user:
        await user.does("2", "Type a query")
        editor = user.app.pane.query_one(Editor)
        await user.until(lambda: editor.words)
        await user.does("f r o m space t r a tab", "from trades")
        await user.asks("SELECT 1,\n nonsense", 'nonsense" not found'[:8])
        await user.until(lambda: editor.cursor_location == (1, 1))
        await user.asks("SELECT '[b]' || chr(27) AS \"[i]\", 11657.075 AS p, min(ts) FROM book", r"[b]\x1b")
        assert "11657.075" in user.screen and "[i]" in user.screen
        await user.asks("SELECT sum(hash(range)) FROM range(1000000000000)", "running")
        await user.does("escape", "cancelled")
        await user.does("ctrl+o", "Saved and bundled")
        await user.answers("microprice")
        await user.does("ctrl+j", "rows in")
        await user.does("p", "micro_edge by seq")
        await user.does("p p", "Histogram")
        await user.does("p i", "rank IC")
        await user.does("escape f", "now has the features micro_edge")
        assert "micro_edge" in user.app.draft.study().features.sql
        first = editor.text
        await user.asks("SELECT symbol, date, seq, size AS traded FROM trades;", "rows in")
        await user.until(lambda: "traded" in user.app.pane.grid.headings)
        await user.does("f")
        await user.until(lambda: "traded" in user.app.draft.text)
        assert lab.sql(user.app.draft.study().features.sql).columns[3:] == ["micro_edge", "traded"]
        await user.does("F", "The study's SQL features")
        await user.does("down x enter")
        assert user.app.draft.study().features.sql == editor.text == first.strip().removesuffix(";")
        await user.does("ctrl+s", "Save the query")
        await user.answers("../mine")
        assert lab.sql("mine").columns[-1] == "micro_edge"
        await user.does("f3", "nonsense")
        await user.does("escape")
        monkeypatch.setattr(query, "PAGE_ROWS", 50_000)
        await user.asks("FROM range(120000)", "rows 1 to 50,000")
        await user.does("greater_than_sign", "rows 50,001 to 100,000")
        await user.does("greater_than_sign", "rows 100,001 to 120,000")
        await user.does("less_than_sign", "rows 50,001")
        recorded = [entry.event for entry in log.read(user.app.session.stored.events)]
    assert max(len(event.rows) for event in recorded if isinstance(event, Queried)) == query.RECORDED_ROWS


async def test_book_steps_plays_and_jumps(lab, day):
    lab.import_data(day)
    async with workstation(lab) as user:
        await user.does("3", "Depth")
        await user.does("g", "Go to a time")
        await user.answers("noon", "Give the venue's time")
        await user.answers("9:45", "09:44:59")
        row = lab.sql("SELECT max(seq) FROM book WHERE local_time <= '09:45'").item()
        await user.does("right right left", f"seq {row + 1:,} of")
        await user.does("p", "playing")
        await user.until(lambda: "09:44:" not in user.screen.splitlines()[1] and "09:45:00." not in user.screen)


async def test_the_form_and_the_toml_stay_in_step(lab, day):
    lab.import_data(day)
    async with workstation(lab, (160, 48)) as user:
        await user.does("4", "Moves that exceed costs")
        await user.does("slash f e a t u r e s full_stop g enter enter", "[ ] spreads")
        await user.does("down down down space enter", "--set features.groups=auto,spreads")
        assert '"spreads"' in user.app.pane.query_one(Editor).text
        await user.does("a", "Add a model")
        await user.answers("gru", "gru parameters")
        user.app.pane.query_one(Editor).insert("seed = 7\n", (0, 0))
        await user.does("d", "--set seed=7")
        assert user.app.draft.command().endswith("--dev")
        await user.does("s enter", "$ lobtui run my-quickstart --dev")
        user.app.pane.query_one(Editor).insert("sed = 1\n", (0, 0))
        await user.does(sees="Did you mean seed?")


async def test_a_new_session_finds_a_live_run_and_stops_and_resumes_it(detached, day):
    endless = SMALL | {"train.max_steps": 10**6, "train.max_epochs": 10**6, "train.patience": 10**6}
    result = detached.run("imbalance", endless, data=day, wait=False)
    try:
        async with workstation(detached) as user:
            await user.does(sees="left, at most")
            assert "✓ leak check  ✓ labels  ▶ fit  · predict" in user.screen and "Resume" not in user.screen
            await user.does("s x", "Stop run")
            await user.does("enter")  # the default is no
            assert not result.run.stop_file.exists()
            await user.does("x y", ": stopped")
            await user.does(sees="r Resume")
            assert "! fit" in user.screen and "x Stop" not in user.screen
            await user.does("r", "left, at most")
    finally:
        result.run.stop_file.touch()


async def test_damage_and_a_tiny_terminal_do_not_bring_it_down(lab, day):
    broken, cut, doomed = (lab.run("imbalance", SMALL, data=day).run for _ in range(3))
    broken.table("equity").write_text("not parquet")
    (broken.folder / "results.json").write_text('{"format": 1, "verdict": 3}')
    cut.events.write_bytes(cut.events.read_bytes()[:-40])
    async with workstation(lab, complaints=True) as user:
        await user.does("6", "lstm")
        await user.pilot.resize_terminal(20, 5)
        await user.does("0 1 2 3 4 v 5 6 v v v v 7 v v v 8 question_mark escape")
        await user.pilot.resize_terminal(80, 24)
        shutil.rmtree(doomed.folder)
        await user.does("7 m 3 6", "No run is selected")
        await user.does("8", "2 runs")
        assert "crashed" in user.screen
        await user.does("down enter", "cannot be shown")
        await user.does("ctrl+p R e p a i r", "Verify every stored")
        await user.does("enter", "equity.parquet is damaged")
        assert not [message for message in user.complaints if "Internal" in message]


@pytest.mark.parametrize(
    "environment", [{"NO_COLOR": "1"}, {"LOBTUI_GLYPHS": "ascii"}, {"LOBTUI_THEME": "textual-ansi"}]
)
async def test_every_screen_draws_in_other_looks_and_has_help(lab, day, monkeypatch, environment):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    lab.run("order-flow", {"only": "ridge,repeat"}, data=day)
    async with workstation(lab) as user:
        for keys, sees in [("3", "Tape"), ("6", "R²"), ("v v", "by horizon"), ("v", "Threshold 0"), ("7", "Drawdown")]:
            await user.does(keys, sees)
        await user.does("question_mark", "Help: Backtest")
        commands = [command.title for command in user.app.get_system_commands(user.app.screen)]
        assert "Re-price" in commands and "Import" not in commands


async def test_the_mouse_switches_screens(lab):
    async with workstation(lab) as user:
        await user.pilot.click(offset=(user.screen.index("Runs"), 0))
        await user.does(sees="No runs here")


async def test_replay_pauses_steps_and_seeks_without_data(lab):
    replay = Replay(lab.workspace, find_session(lab.workspace, "example"))
    replay.playing = False
    async with workstation(replay) as user:
        await user.does(sees="paused")
        while not replay.player.scene.queries:
            await user.does("right_square_bracket")
        await user.does(sees="share_up")
        await user.does("left_square_bracket", "No query has been run yet")
        await user.does("right_curly_bracket " * 10, "NOT-TRADABLE")
        await user.does("5", "loss by step")
        await user.does("plus plus plus plus space", "×16")
        await user.until(lambda: not replay.playing)
    assert not lab.workspace.root.exists()
