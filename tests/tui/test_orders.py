"""The screens and the report of a run whose orders rest."""

import numpy as np
import polars as pl
import pytest
from rich.console import Console

from lobtui import api
from lobtui.charts import orders, report
from lobtui.charts.backtest import PositionHistory
from lobtui.charts.own_orders import OwnOrders
from lobtui.charts.style import ChartStyle, compact
from lobtui.cli import invoke
from lobtui.jobs import process
from tests.helpers import assert_round_trips_add_up, spawn_inline
from tests.tui.test_journeys import workstation


@pytest.fixture(scope="module")
def quoted(tmp_path_factory, day):
    lab = api.open(tmp_path_factory.mktemp("quoted"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(process, "spawn", spawn_inline)
        lab.import_data(day)
        lab.run("market-making", settings={"only": "logistic", "backtest.signal_weight": 10})
    return lab


def stored(lab, table):
    (path,) = lab.workspace.root.rglob(f"{table}.parquet")
    return pl.read_parquet(path).filter(strategy="logistic")


async def test_from_the_profit_to_an_order_in_the_ladder(quoted):
    final = {name: rungs["net"] for name, rungs in quoted.result().run.finished_result().backtests.items()}
    sent = stored(quoted, "orders")
    async with workstation(quoted) as user:
        await user.does("7", "no_signal")
        await user.does("v v v v v", "Profit by part")
        (profits,) = [line for line in user.screen.splitlines() if line.startswith(" profit")]
        with_model, without = final["logistic"].pnl, final["no_signal"].pnl
        numbers = [word for word in profits.split() if word[0] in "+-"]
        assert numbers == [f"{value:+,.2f}" for value in (with_model, without, with_model - without)]
        assert "optimistic" in user.screen and f"logistic at net  {final['logistic'].total_return:+.2%}" in user.screen
        await user.does("v", "Fill rate by place: no_signal")
        assert f"{final['logistic'].markout_bps:+.3f}" in user.screen
        await user.does("v z left", "no_signal holds")
        await user.does("V V V", "live_s")
        await user.does("e enter", "Wrote")
        assert "order_id" in pl.read_csv(next(quoted.workspace.exports.glob("orders-*.csv"))).columns
        await user.does("enter", "Our orders")
        first = sent.row(0, named=True)
        (line,) = [
            line[:42] for line in user.screen.splitlines() if "<" in line and f"{first['price']:.2f}" in line[:16]
        ]
        assert line.partition("<")[2].split() == [compact(first["quantity"]), compact(first["ahead"])]
        fills = stored(quoted, "fills")["seq"].unique().sort()
        await user.does("n n", f"seq {fills[1]:,} of")
        await user.does("N", f"seq {fills[0]:,} of")
        arrivals = stored(quoted, "queue_places").group_by("order_id").first()["seq"]
        later = arrivals.filter(arrivals > fills[0]).unique().sort()
        await user.does("o o", f"seq {later[1]:,} of")
        await user.does("O", f"seq {later[0]:,} of")
        await user.does("7 m", "no_signal at net")
        await user.does("enter", "no_signal made no prediction")
        assert any(line[:42].split()[-1] == "?" for line in user.screen.splitlines() if "<" in line[:42])
        await user.does("7", "live_s")
        await user.does("m", "last_move only crosses the spread")
        await user.does("v", "Profit by part")


def test_round_trips_of_resting_orders_in_python_sql_and_a_file(quoted, tmp_path):
    assert_round_trips_add_up(result := quoted.result())
    trips = result.round_trips()
    assert trips["fills"].max() > 2
    assert quoted.sql("SELECT sum(pnl) FROM round_trips").item() == pytest.approx(trips["pnl"].sum())
    invoke(["export", "round-trips", "-o", str(path := tmp_path / "trips.csv"), "-w", str(quoted.workspace.root)])
    assert pl.read_csv(path).shape == trips.shape


def test_every_resting_fill_takes_its_size_from_an_order_in_the_ladder(quoted):
    ts = quoted.sql("SELECT epoch_ns(ts) AS ts FROM book ORDER BY seq")["ts"].to_numpy()
    own = OwnOrders(stored(quoted, "orders"), stored(quoted, "queue_places"), ts)
    fills = stored(quoted, "fills")[:-1]  # the last may cross the spread to close
    assert len(fills) > 20
    for seq, quantity, price in fills.select("seq", "quantity", "price")[:200].iter_rows():
        before = {(level.side, level.price): level.size for level in own.resting(seq - 1)}
        assert before[np.sign(quantity), price] >= abs(quantity)


def test_the_report_has_it_all_as_text_and_as_html(quoted):
    run = quoted.result().run
    console = Console(width=80, record=True)
    console.print(report.report(ChartStyle("ascii", colour=False), run))
    for page in (console.export_text(), report.as_html(run)):
        for title in (
            "difference",
            "each queue model",
            "Mark-out",
            "Fill rate by place: no_signal",
            "inventory, in units",
        ):
            assert title in page


def test_the_value_that_was_traded_is_that_of_the_fills(quoted):
    result, fills = quoted.result().run.finished_result(), stored(quoted, "fills")
    traded = result.backtests["logistic"]["net"].traded
    assert traded == pytest.approx((fills["quantity"] * fills["price"]).abs().sum(), rel=1e-3)
    assert result.details.models["logistic"].sensitivity.traded_by_capital[1][1] == pytest.approx(traded)


def test_inventory_shows_a_brief_position_and_nothing_between_fills():
    history = PositionHistory(
        "X", (np.array([0.0, 1e4]), np.ones(2)), (np.array([10, 10.001, 5005]), np.array([9, 1, -2]))
    )
    (plot,) = orders.inventory(ChartStyle(), "UTC", {"m": history})
    (line,) = plot.series
    assert line.y.max() == 9 and line.y[0] == 0
    assert np.interp([100, 4990, 5020, 1e4], line.x, line.y).tolist() == [1, 1, -2, -2]
