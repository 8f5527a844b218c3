from lobtui.sessions.lookup import find_session
from lobtui.tui.session import Replay
from tests.helpers import SMALL
from tests.tui.test_journeys import workstation


async def test_a_sweep_from_its_launch_to_its_winner_and_its_replay(lab, day, threads):
    lab.import_data(day)
    async with workstation(lab) as user:
        await user.does("9", "No sweep is selected")
        assert user.screen.splitlines()[0].rstrip().endswith("9Sweep Live")
        swept = {"sweep.train.rate": "0.01,0.03,1e9", "sweep.seed": "1,2", "only": "lstm", "backtest.enabled": "false"}
        user.app.draft.change(*(f"{key}={value}" for key, value in (SMALL | swept).items()))
        assert user.app.draft.command().startswith("lobtui sweep quickstart --set")
        await user.does("ctrl+r", "6 trials of train.rate, seed")
        await user.does("ctrl+r", "6 trials by grid: 4 finished, 2 failed")
        await user.does(sees="winner ")
        sweep, best = user.app.selected, user.app.state.leaderboard()[0]
        await user.does("enter", f"--set train.rate={best.values['train.rate']} --set seed={best.values['seed']}")
        await user.does(sees="loss by step")
        await user.does("escape down down down down", "diverged")
        await user.does("v", "dir. AUC by seed")
        await user.does("v", f"*{best.score:.4f}")
        await user.does("p", "seed down, train.rate across")
        await user.does("w", "one of 6 trials")
        await user.does("9 v up up up d", "(dev)")
        await user.until(lambda: user.app.state.status == "finished")
        assert user.app.state.about.parent == sweep.id and not user.app.state.fits

    replay = Replay(lab.workspace, find_session(lab.workspace, sweep.id))
    replay.playing = False
    async with workstation(replay) as user:
        await user.app.action_seek(1)
        assert user.app.state.about.dev
        await user.does("9", "4 finished, 2 failed")


async def test_from_an_import_through_a_sweep_to_a_confirmed_run(lab, day, threads):
    async with workstation(lab) as user:
        await user.does("i", "Import market data")
        await user.answers(str(day), "ask_px_1")
        await user.does("enter", "Imported 1 day, 1 new")
        user.app.replace_draft(user.app.opened("imbalance"))
        user.app.draft.change("only=logistic", "features.window=5")
        await user.does("ctrl+r", "Press d for a dev run")
        await user.does("d enter", "imbalance (dev), SIM 2024-01-02: finished")
        await user.does("6 v v v", "Threshold 0.000, validation rows")
        await user.does("right")
        await user.until(lambda: "Threshold 0.000" not in user.screen)
        await user.does("v question_mark", "Help: Evaluate")
        assert "Sort" in user.screen and "Left" not in user.screen

        await user.does("escape 4 slash l a b e l full_stop h o r i z o n enter enter", "How many samples ahead")
        await user.answers("3", "label.horizon=3")
        await user.does("w", "Sweep label.horizon")
        await user.answers("2, 5", "sweep 2,5")
        await user.does("ctrl+r", "horizon swept")
        await user.does("enter", "winner ")
        await user.does("8", "horizon=swept")
        assert "logistic" in user.screen.partition("─Run ")[0]
        await user.does("M c", "label.horizon")
        assert "2 runs, best first" in user.screen

        await user.does("escape escape home enter", "c Confirm on test rows")
        await user.does("c", "on its test rows?")
        await user.does("enter")  # the default is no
        assert all(row["dev"] for row in lab.runs())
        await user.does("c y", "This run trained no network")
        assert [row["dev"] for row in lab.runs()] == [True, True, True, False]
        await user.does("7 p", "Re-price")
        await user.answers("fee_bp=1", "Did you mean fee_bps?")
        await user.answers("fee_bps=1", "This run trained no network")
        await user.does("8", "5 runs")
        await user.does("home a", "Note on run")
        await user.answers("[b]dear", "[b]dear")
        await user.does("m m c", "backtest.fee_bps")
        await user.does("escape slash d e a r enter", "1 of 5 rows")
        await user.does("x y", "0 of 4 rows")
