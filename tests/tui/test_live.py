"""The Live screen, and what else shows a paper run."""

from dataclasses import replace
from unittest import mock

import pytest
from rich.console import Console

from lobtui.charts import live, live_market, report
from lobtui.charts.style import ChartStyle
from lobtui.events.fold import RunState
from lobtui.events.types import Snapshot
from lobtui.monitoring.monitor import Monitor
from lobtui.monitoring.origin import Origin
from lobtui.pipeline.context import RunContext
from lobtui.results.live import Drift
from lobtui.tui.session import Replay
from tests.monitoring.test_monitor import market, watched
from tests.tui.test_journeys import workstation


def text(renderable, width=80):
    console = Console(width=width)
    with console.capture() as captured:
        console.print(renderable)
    return captured.get()


async def test_from_a_finished_run_to_paper_and_its_replay(lab, day, monkeypatch):
    lab.import_data(day)
    run = lab.run("imbalance", {"only": "logistic", "features.window": 5, "backtest.strategy": "long_short"})
    async with workstation(lab) as user:
        await user.does("L", "Press p to trade run")
        await user.does("p down enter", "file or folder to trade")
        await user.answers("nowhere", "nowhere does not exist")
        await user.answers(str(day), "At what speed")
        await user.answers("fast", "must be a number above zero")
        with monkeypatch.context() as patch:
            patch.setattr(RunContext, "should_stop", lambda self: True)
            await user.answers("inf", "STOPPED")
        await user.does("r", "ENDED")
        await user.until(lambda: "bought" in user.screen and "Net profit" in user.screen)  # drawn once laid out
        paper = lab.result().run
        found = paper.result().findings
        assert found.net_profit == pytest.approx(run.summary["backtests"]["logistic"]["net"]["pnl"])
        for row in found.compared:
            assert row.paper == pytest.approx(row.backtest, rel=0.02, abs=1e-3), row.name
        assert found.drift.windows and not found.drift.warned
        for shown in ("SIMULATED", f"net {found.net_profit:+,.2f}", "NOT GRADED", "SIM book", "bought", "Net profit"):
            assert shown in user.screen
        await user.does("v", "Position")
        await user.does("v", "No new evidence")
        await user.does("", "net per round trip")
        assert "Resume" not in user.screen
        await user.pilot.resize_terminal(170, 48)
        await user.until(lambda: all(shown in user.screen for shown in ("SIM book", "Position", "No drift")))
    replay = Replay(lab.workspace, paper.session)
    replay.advance(1e6)
    async with workstation(replay) as user:
        await user.does("", f"net {found.net_profit:+,.2f}")
        assert "Paper trade" not in user.screen
    assert "No new evidence" in text(report.report(ChartStyle(), paper))
    assert "direction accuracy" in report.as_html(paper)
    origin = Origin.of(run.run, "logistic", simulated=True)
    with mock.patch("lobtui.monitoring.origin.load_profile", return_value=None):  # as in a run of 0.2.0
        older = Origin.of(run.run, "logistic", simulated=True)
    assert older.seen_until_ns >= origin.seen_until_ns and older.horizon == origin.horizon
    assert "Drift is not checked" in text(live.against_backtest(ChartStyle(), Monitor(older).findings()))


@pytest.mark.parametrize(
    ("status", "feed", "word"),
    [
        ("running", "waiting", "WAITING"),
        ("running", "disconnected", "DISCONNECTED"),
        ("running", "flowing", "TRADING"),
        ("queued", "flowing", "STARTING"),
        ("crashed", "flowing", "CRASHED"),
    ],
)
def test_the_heading_gives_the_state_and_names_what_drifted(status, feed, word):
    view = watched(market(100, 1)).view(feed).to_json()
    drift = Drift(name="[b]flow", symbol="X", measure="size", value=9, low=1, high=2, excess=3).to_json()
    view["findings"]["drift"] = {"window": 50, "windows": 2, "warned": 1, "drifting": 3, "worst": [drift]}
    state = replace(RunState(), status=status, snapshot=Snapshot(view))
    heading = text(live.progress(ChartStyle(), state, 80))
    assert heading.split()[0] == word
    assert "forward test" in heading and "DRIFT [b]flow +2" in heading
    assert "its size is 9, against 1 to 2" in text(live.against_backtest(ChartStyle(), live.view_of(state).findings))


def test_our_orders_stay_in_a_short_ladder_and_bars_take_its_place():
    view = watched(market(3, 0)).view("flowing")
    bars, style = view.markets[0], ChartStyle("ascii")
    assert f"{bars.bars[-1][4]:.2f}"[:-1] in text(live_market.Quotes(style, view, bars), 36).splitlines()[1]
    levels = {"asks": [(10 + k / 10, 5) for k in range(1, 9)], "bids": [(10 - k / 10, 5) for k in range(9)]}
    book = bars.model_copy(update=levels | {"bars": [], "resting": [(10.8, -2), (10.8, -1), (10.05, 4)]})
    lines = [line.replace("#", "").split() for line in text(live_market.Quotes(style, view, book), 36).splitlines()]
    assert (lines[1], lines[6]) == (["ask", "10.80", "5", "<", "3"], ["bid", "10.05", "<", "4"])
