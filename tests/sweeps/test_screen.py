from lobtui.sessions.folders import find_session
from lobtui.tui.session import Replay
from tests.helpers import SMALL
from tests.tui.test_journeys import workstation


async def test_a_sweep_from_its_launch_to_its_winner_and_its_replay(lab, day, threads):
    lab.import_data(day)
    async with workstation(lab) as user:
        await user.does("9", "No sweep is selected")
        assert user.screen.splitlines()[0].rstrip().endswith("9Sweep")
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
        replay.player.seek(replay.player.length_s)
        await user.does(sees="(dev)")
        await user.does("9", "4 finished, 2 failed")
