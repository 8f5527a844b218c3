from datetime import date

import numpy as np
import polars as pl
import pytest

from lobtui.backtest.accounts import TrackedAccounts
from lobtui.backtest.orders import quoting_models, tables
from lobtui.backtest.orders.interface import Program
from lobtui.backtest.orders.quoter import QUOTER
from lobtui.backtest.orders.quoting_models import MarketFit
from lobtui.data.simulate import Market, write_days
from lobtui.errors import InputError
from tests.backtest.orders.markets import day_of, net, random_book, snapshots, traded

PLAIN = {"half_spread": 1, "levels": 1, "grid_ticks": 1, "requote_ticks": 1, "improve_ticks": 1}


def test_avellaneda_stoikov_in_its_own_model_gives_mbt_gyms_figures():
    random, paths, steps, market = (
        np.random.default_rng(0),
        20_000,
        200,
        MarketFit(0, volatility=2, rate=140, decay=1.5),
    )
    mid, cash, position, spreads = np.full(paths, 100.0), np.zeros(paths), np.zeros(paths), []
    for step in range(steps):
        half_spread, skew = quoting_models.avellaneda_stoikov(market, 0.1, 1 - step / steps)
        fair = mid - skew * position
        spreads.append(2 * half_spread)
        for side in (1, -1):
            price = fair - side * half_spread
            filled = random.random(paths) < market.rate / steps * np.exp(-market.decay * side * (mid - price)).clip(
                max=1
            )
            cash, position = cash - side * filled * price, position + side * filled
        mid = mid + random.normal(0, market.volatility / np.sqrt(steps), paths)
    profit = cash + position * mid
    assert round(np.mean(spreads), 2) == 1.49
    # Within two standard errors of its 1,000 paths.
    assert profit.mean() == pytest.approx(64.9, abs=0.42) and profit.std() == pytest.approx(6.7, abs=0.3)
    assert position.std() == pytest.approx(2.9, abs=0.13)


def test_the_glft_formula_is_close_to_the_exact_solution_of_its_model():
    market, gamma, positions = MarketFit(0, volatility=0.3, rate=0.9, decay=0.3), 0.01, np.arange(-40, 41)
    inflow = market.rate * (1 + gamma / market.decay) ** -(1 + market.decay / gamma)
    matrix = np.diag(market.decay * gamma * market.volatility**2 / 2 * positions**2) - inflow * np.eye(81, k=-1)
    values = np.abs(np.linalg.eigh(matrix)[1][:, 0])
    exact = np.log1p(gamma / market.decay) / gamma + np.log(values[35:46] / values[36:47]) / market.decay
    half_spread, skew = quoting_models.gueant_lehalle_fernandez_tapia(market, gamma)
    assert half_spread + skew * np.arange(-5, 6) == pytest.approx(exact, abs=0.005)


def test_arrival_rates_are_recovered_from_a_book():
    random, count = np.random.default_rng(0), 40_000
    price = 101 + random.choice([-1, 1], count) * random.exponential(1 / 4, count)
    book = snapshots([100] * count).with_columns(type=np.where(random.random(count) < 0.6, 5, 0), price=price)
    assert quoting_models.fit([book.lazy()]) == pytest.approx((1, 0, 0.3, 4), rel=0.03)
    assert quoting_models.fit([snapshots([100] * 9).lazy()]) is None


def quotes(bids, expected_bps=0.0, quantity=2, settings=None, **parameters):
    """(second, side, price, quantity) of each order, on a book with a tick of 1 and a spread of 2."""
    program = Program.of(QUOTER, np.full(len(bids), expected_bps), **PLAIN | parameters)
    orders = traded(day_of(snapshots(bids, kind=2), closes=False), program, quantity=quantity, **settings or {}).orders
    return tables.orders_frame(orders).select(pl.col("sent_ts").dt.second(), "side", "price", "quantity").rows()


def test_the_quoter_leans_with_the_signal_and_against_its_position():
    assert quotes([100] * 3) == [(0, 1, 100, 2), (0, -1, 102, 2)]
    assert quotes([100] * 3, 100.0, signal_weight=0.5) == [(0, 1, 100, 2), (0, -1, 103, 2)]
    assert quotes([100] * 3, 100.0, signal_weight=5) == [(0, 1, 101, 2), (0, -1, 108, 2)]  # never through the ask
    assert quotes([100, 97, 97], skew=1)[-2:] == [(1, 1, 96, 2), (1, -1, 98, 2)]


def test_a_grid_keeps_the_orders_that_still_fit_and_small_moves_keep_their_place():
    grid = quotes([100, 101, 101], levels=3, settings={"max_position": 99})
    assert [(side, price) for second, side, price, _ in grid if second] == [(1, 101), (-1, 105)]
    assert [second for second, *_ in quotes([100, 101, 100, 98, 98], half_spread=5, requote_ticks=2)] == [0, 0, 3, 3]


@pytest.mark.parametrize("shorts", [True, False])
def test_the_position_stays_within_its_limits_however_late_the_news(shorts):
    day = day_of(random_book(3, rows=1500), closes=False)
    program = Program.of(QUOTER, np.zeros(len(day.ts)), **PLAIN | {"levels": 4, "half_spread": 0.1})
    late = {"cancel_latency_ms": 20, "report_latency_ms": 30, "latency_jitter": 1}
    held = traded(day, program, quantity=2, max_position=5, shorts=shorts, **late).fills[:, 5]
    assert held.min() == -5 * shorts and np.abs(held).max() == 5


def test_market_making_finds_a_planted_edge_and_keeps_its_orders(lab, tmp_path):
    write_days(tmp_path / "day", Market("planted", minutes=40, levels=2, seed=1), ["SIM"], date(2024, 1, 2), 1)
    result = lab.run("market-making", {"only": "logistic", "backtest.inventory_skew": 0.1}, data=tmp_path / "day")
    found, reasons = result.run.finished_result(), " ".join(result.verdict["reasons"])
    own, plain = (found.backtests[name]["net"] for name in ("logistic", "no_signal"))
    assert found.quoting.model_adds and "The model adds to" in reasons and "rebate" in reasons
    assert found.quoting.gain.value == pytest.approx(own.total_return - plain.total_return, rel=1e-4)
    touch = found.quoting.at_touch
    assert touch.markout_gain_bps.value == pytest.approx(touch.model.markout_bps - touch.no_signal.markout_bps)
    assert 30 < touch.model.fills < touch.no_signal.fills and "At the best quotes" in reasons
    assert sum(own.pnl_parts.to_json().values()) == pytest.approx(own.pnl)
    by_queue = found.details.models["logistic"].by_queue
    assert by_queue["exact"] == pytest.approx(own.total_return) != by_queue["cautious"] and "optimistic" in by_queue
    assert [ms for ms, _ in own.orders.markouts_bps] == [1, 10, 100, 1000, 10_000, 60_000]
    assert own.orders.by_place[0].fill_rate > own.orders.by_place[-1].fill_rate

    sent = lab.sql("SELECT count(*), sum(filled) FROM orders WHERE strategy = 'logistic'").row(0)
    assert sent == (own.orders.sent, result.trades().filter(strategy="logistic")["quantity"].abs().sum())
    places = (
        pl.read_parquet(result.run.table("queue_places"), glob=False).group_by("order_id").agg(pl.col("ahead").first())
    )
    both = result.orders().filter(strategy="logistic").join(places, on="order_id")
    assert both.height > 100 and both["ahead"].equals(both["ahead_right"])


def test_a_stray_price_does_not_make_the_tick_finer():
    book = snapshots([100] * 500 + [100.5] + [101] * 500)
    assert day_of(book).order_flow.traits.tick == 1


def test_a_stub_quote_does_not_ruin_a_short():
    stub = pl.col("ts") == 2 * 10**9
    book = snapshots([100, 103, 103, 103, 103], kind=2).with_columns(
        pl.when(stub).then(pl.col("^ask_px_.$") + 2e6).otherwise(pl.col("^ask_px_.$")).name.keep(),
        mid=pl.col("mid") + stub * 1e6,
        spread=pl.col("spread") + stub * 2e6,
    )
    day = traded(day_of(book), Program.of(QUOTER, np.zeros(5), **PLAIN), quantity=2)
    assert day.fills[0, 2] == -2 and np.ptp(day.equity) < 10


def test_markouts_read_no_row_after_the_last_decision():
    def markouts(later):
        day = day_of(snapshots([100, 97, 97, 97, *[later] * 70], kind=2), np.arange(3) * 10**9)
        accounts = TrackedAccounts(Program.of(QUOTER, np.zeros(3), **PLAIN), net(quantity=2), 1e6, "X", in_full=True)
        accounts.trade(day, slice(0, 3))
        return accounts.orders.stats().markouts_bps

    assert markouts(97) == markouts(150) != []


def test_bars_cannot_be_quoted_on(lab, coins):
    with pytest.raises(InputError, match="sends orders to a book"):
        lab.run("crypto-forecast", {"only": "ridge", "backtest.strategy": "quote"}, data=coins)
