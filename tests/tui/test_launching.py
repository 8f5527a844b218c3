import pytest

from lobtui.charts.training import best_step
from lobtui.errors import InputError
from lobtui.events.fold import FitProgress
from lobtui.events.types import Fitting, Step
from lobtui.study import toml
from lobtui.tui.paths import completions
from lobtui.tui.widgets.dialogs import Line
from lobtui.tui.widgets.editor import Editor
from tests.tui.test_journeys import workstation

QUICK = (
    "only=last_move",
    "features.groups=last_move",
    "samples.clock=mid_changes",
    "label.kind=direction",
    "backtest.enabled=false",
)


def write_quotes(path):
    """Snapshots with no zone or venue, which count as real data."""
    rows = (f"2024-01-02 10:{k // 60:02}:{k % 60:02},{10 + k % 3},{11 + k % 3},5,7\n" for k in range(600))
    path.write_text("time,bid,ask,bid_size,ask_size\n" + "".join(rows))
    return path


@pytest.fixture
def mixed(lab, day, tmp_path):
    lab.import_data(day)
    lab.import_data(write_quotes(tmp_path / "REAL.csv"))
    return lab


def test_markets_are_pooled_only_by_name(lab, tmp_path):
    for symbol, facts in {"NYS": {"venue": "XNYS"}, "NAS": {"venue": "XNAS"}, "GUESS": {}}.items():
        lab.import_data(write_quotes(tmp_path / f"{symbol}.csv"), **facts)
    message = r"GUESS: XNYS, UTC, a guess\n  NAS, NYS: XNAS/XNYS, America/New_York\n.*--set data.symbols=GUESS"
    with pytest.raises(InputError, match=message):
        lab.run("imbalance", QUICK)
    with pytest.raises(InputError, match="different markets"):
        lab.sweep("imbalance", [*QUICK, "sweep.label.horizon=1,2"])
    assert not lab.runs()
    lab.run("imbalance", [*QUICK, "data.symbols=GUESS,NAS"])
    assert lab.runs()[0]["data"].startswith("GUESS, NAS")


async def test_the_card_chooses_symbols_and_dev_and_the_status_line_follows_the_screen(mixed):
    async with workstation(mixed) as user:

        async def labels(keys, sees, label):
            await user.does(keys, sees)
            await user.until(lambda: user.screen.splitlines()[-2].partition("SIMULATED")[0].strip() == label)

        await labels("1", "REAL", "PARTLY")
        user.app.draft.change(*QUICK)
        await user.does("ctrl+r", "[ ] SIM")
        assert "[x] REAL" in user.screen and "Will be scored" in user.screen and "a guess" in user.screen
        await user.does("a", "Pools 2 markets")
        await user.does("a enter", "Tick at least one symbol")
        await user.does("down space d", "Left untouched")
        await user.does("escape")
        assert not user.app.draft.dev and not user.app.draft.study().data.symbols
        await user.does("ctrl+r space down space d", "SIM: books SIMULATED")
        await user.does("enter", "(dev), SIM 2024-01-02: finished")
        assert "✓ predict  ✓ verdict" in user.screen and not user.app.draft.edited
        await labels("", "SIMULATED", "")
        await user.app.open_book("REAL", "2024-01-02", 0)
        await user.until(lambda: "REAL" in user.screen and not user.screen.splitlines()[-2].strip())
        await user.does("0", "confirm it on test rows")
        assert "quickstart (dev)" in user.screen and "simulated SIM" in user.screen
        await user.does("enter", "Confirm on test rows")


async def test_the_form_folds_hides_searches_and_sweeps(lab, day):
    lab.import_data(day)
    async with workstation(lab) as user:
        await user.does("4", "backtest.fee_bps")
        assert all(name in user.screen for name in ("- Data", "- Horizon", "- Models", "- Costs", "+ Features"))
        assert "slippage_bps" not in user.screen and "w Sweep" not in user.screen
        await user.does("enter", "+ Data")
        await user.does("down down enter", "How many samples ahead")
        await user.answers("0", "must be greater")
        await user.answers("7", "--set label.horizon=7")
        await user.does("w enter", "sweep 1,2,5,7,10,20")
        await user.does("x x", "--set label.horizon=1")
        await user.does("slash s l i p enter enter", "On bars that have no bid")
        await user.answers("2", "2.0 (does not apply)")
        await user.does("ctrl+r enter", "backtest.slippage_bps is only for bars")
        await user.does("escape escape", "- Costs")
        await user.does(sees="x unsets it")
        await user.does("x")
        await user.until(lambda: "slippage_bps" not in user.screen)
        await user.does("o", "Open a study")
        assert "20+ symbols       too few symbols here" in user.screen and "only from order books" in user.screen


async def test_edits_are_never_dropped_unasked(lab, day):
    lab.import_data(day)
    workspace = lab.workspace
    async with workstation(lab) as user:
        await user.does("4 v v", "[features]")
        user.app.pane.query_one(Editor).insert("seed = 7  # lucky\n", (0, 0))
        await user.does("question_mark backspace f1", "Help: Study")
        assert "escape  Form" in user.screen and "Save" not in user.screen and "Switch screens" not in user.screen
        await user.does("escape escape o", "Open a study")
        await user.answers("imbalance", "not saved: seed=7")
        await user.does("n ctrl+q", "not saved: seed=7")
        await user.until(workspace.unsaved_studies)
    async with workstation(lab) as user:  # as after a dropped terminal
        await user.does(sees="Recover your edits")
        await user.does("4 o", "Open a study")
        await user.answers("unsaved", "quickstart (edited)")
        user.app.draft.change("label.horizon=3")
        await user.does("0 e", "q leaves")
        await user.does("q 4 o", "Open a study")
        await user.answers("imbalance", "Drop them?")
        await user.does("s enter", "$ lobtui run imbalance ")
    saved = workspace.studies / "my-quickstart.toml"
    assert "# lucky\nseed = 7" in saved.read_text() and toml.load(str(saved)).label.horizon == 3
    assert not workspace.unsaved_studies()


async def test_tab_completes_a_path(lab, day, tmp_path):
    lab.import_data(day)
    for name in ("market data/june.csv", "market data/july.csv", "market data/.hidden"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert (
        completions("nowhere/", tmp_path)
        == completions("~nobody here/", tmp_path)
        == completions("\0/", tmp_path)
        == []
    )
    async with workstation(lab) as user:
        await user.does("i", "Import market data")
        for expected in ("", "ju", "july.csv", "june.csv", "july.csv"):
            await user.does("tab" if expected else "M a tab")
            assert user.app.screen.query_one(Line).value == f"market data/{expected}"
        await user.does(sees="2 matches: july.csv june.csv")


def test_the_best_step_is_that_of_the_least_validation_loss():
    steps = [Step("m", k, 0, 1 / k, None, 1, 1, validation_loss=loss) for k, loss in enumerate([3, None, 2, 4], 1)]
    assert best_step(FitProgress(Fitting("m", "plain", 1, 9), tuple(steps))).step == 3
