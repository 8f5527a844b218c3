import shlex
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from lobtui import api, plugins
from lobtui.backtest.orders.interface import Program
from lobtui.cli import invoke
from lobtui.data.simulate import Market, write_days
from lobtui.errors import InputError
from lobtui.strategies.plugin import compile_strategy
from tests.backtest.orders.markets import day_of, snapshots, traded
from tests.test_docs import blocks


def strategy_from(body, signature="now, orders, parameters, state", declared=""):
    text = f"from lobtui import api\n@api.strategy('mine'{declared})\ndef mine({signature}):\n    {body}\n"
    Path("mine.py").write_text(text)
    plugins.load([Path("mine.py")])
    return compile_strategy(plugins.STRATEGIES["mine"])


def test_the_commands_and_strategies_in_the_docs_run(lab, day, monkeypatch):
    lab.import_data(day)
    monkeypatch.chdir(lab.workspace.root)
    Path("mine.py").write_text(blocks("orders.md", "python")[0])
    lines = "".join(blocks("orders.md", "sh")).splitlines()
    for line in [*lines, lines[-1].replace("=quoter", "=stop_loss")]:
        assert not invoke(shlex.split(line)[1:]), line
    assert pl.read_csv("orders.csv")["filled"].sum() > 0
    kinds = lab.sql("SELECT mode(kind) FROM orders WHERE strategy = 'logistic' AND filled > 0 GROUP BY run")
    assert sorted(kinds.to_series()) == ["crossing", "post_only", "post_only", "post_only"]
    stopped = lab.result().run.finished_result()
    assert stopped.details.models["logistic"].tuned[0].to_json()["ticks"] in (1, 3)
    assert stopped.backtests["logistic"]["net"].round_trips > 10 and not stopped.backtests["no_signal"]["net"].trades


@pytest.mark.parametrize(
    ("written", "message"),
    [
        (
            {"body": "orders.post(1, now.bidd, 1)"},
            r"mine.py, line \d: numba cannot compile .* no field 'bidd'. `now` has bid,",
        ),
        (
            {"body": "orders.buy(now.bid, 1)"},
            r"mine.py, line 4: numba cannot compile .*Unknown attribute 'buy' of orders",
        ),
        ({"body": "open('notes.txt')"}, r"mine.py, line 4: numba cannot compile .*open"),
        (
            {"body": "orders.post(now.bid, 1)"},
            r"mine.py, line 4: numba cannot compile .*post takes .side, price, quantity",
        ),
        ({"body": "pass", "signature": "now, orders"}, r"takes \(now, orders, parameters, state\)"),
        ({"body": "pass", "declared": ", parameters={'width': []}"}, r"mine.py, line 2: .*between 1 and 1,000"),
    ],
)
def test_a_mistake_is_named_before_anything_runs(written, message):
    with pytest.raises(InputError, match=message):
        strategy_from(**written)


def test_a_bad_order_or_an_exception_stops_the_run_with_its_time():
    strategy = strategy_from(
        "for _ in range(int(parameters.times)):\n"
        "        orders.post(int(parameters.side), now.bids[int(parameters.level)], parameters.size)",
        declared=", parameters=dict.fromkeys(['times', 'side', 'level', 'size'], 1)",
    )
    faults = {"side": (0, "side"), "level": (5, "price"), "size": (-1, "quantity"), "times": (300, "more than 256")}
    for name, (value, message) in [*faults.items(), ("level", (99, "past the end"))]:
        program = Program.of(strategy, np.zeros(3), **dict.fromkeys(faults, 1) | {name: value})
        with pytest.raises(InputError, match=f"mine .*{message}.* at 1970-01-01T00:00:00"):
            traded(day_of(snapshots([100] * 3)), program)


def test_a_timer_wakes_it_and_a_replacement_is_a_new_order():
    strategy = strategy_from(
        "orders.wake_at(now.ts_ns + 300_000_000)\n"
        "    for order in orders.open:\n"
        "        orders.replace(order, order.price - 1.5, 2.7)\n"
        "    if not len(orders.open):\n"
        "        orders.post(1, now.bid, 1)"
    )
    orders = traded(day_of(snapshots([100] * 2, kind=2)), Program.of(strategy, np.zeros(2))).orders
    assert orders[["sent_ns", "price", "quantity"]].tolist() == [(k * 3e8, 100 - 2 * k, 1 + (k > 0)) for k in range(4)]


def test_it_sees_the_depth_of_the_moment():
    strategy = strategy_from("orders.post(1, now.bids[2], now.ask_sizes[1] / 10)")
    orders = traded(day_of(snapshots([100, 101, 103, 103], kind=2)), Program.of(strategy, np.zeros(4))).orders
    assert orders[["price", "quantity"]].tolist() == [(98, 1), (99, 1), (101, 1)]


def test_the_plugin_strategy_needs_a_plugin(lab, day):
    with pytest.raises(InputError, match="needs a --plugin file"):
        lab.run("imbalance", {"only": "logistic", "backtest.strategy": "plugin"}, data=day)


def test_neither_noise_that_trades_less_nor_an_outsized_quote_is_believed(lab, tmp_path, monkeypatch):
    monkeypatch.setattr("lobtui.backtest.assumptions.MOST_OF_VOLUME", 0.05)  # its queues are too long to get a tenth
    write_days(tmp_path / "day", Market("none", minutes=30, levels=2, seed=1), ["SIM"], date(2024, 1, 2), 1)
    size = "now.quantity * (now.score > -0.5)"
    strategy_from(f"orders.quote(1, now.bid, {size}); orders.quote(-1, now.ask, {size})")
    noise = {"models.n.kind": "signal", "models.n.sql": "sin(floor(epoch(ts) / 10) * 1234.567)", "only": "n"}
    losing = {"strategy": "plugin", "maker_fee_bps": 50, "quantity": 1, "max_position": 5000}
    lab = api.open(lab.workspace.root, plugins="mine.py")
    small = lab.run("market-making", noise | {f"backtest.{key}": losing[key] for key in losing}, data=tmp_path / "day")
    found = small.summary["quoting"]
    assert found["gain"]["low"] > 0 > found["gain_over_placebo"]["low"] and not found["model_adds"]
    large = lab.reprice(small, {"backtest.quantity": 1e6, "backtest.max_position": 1e7, "backtest.capital": 1e10})
    assert ["would have reacted" in str(each.verdict["assumptions"]) for each in (small, large)] == [False, True]
