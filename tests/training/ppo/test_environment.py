import numpy as np
import pytest

from lobtui.backtest import environment, matching
from lobtui.backtest.accounts import trade
from lobtui.backtest.environment import BUY, HOLD, SELL, AgentMarket, Environment, Shard, Shards
from lobtui.backtest.market import Market, MarketDay
from lobtui.errors import InputError
from lobtui.study.backtest import Backtest
from tests.helpers import ladder
from tests.training.ppo.markets import bar_venue

X = np.arange(400, dtype=np.float32)[:, None]


def book_venue(seed, closes=True, shorts=True, **settings):
    """Four simulated days of 100 decisions, with thin levels, halts, and orders that outlast the next decision."""
    random, markets = np.random.default_rng(seed), []
    for levels in (3, 3, 2, 3):
        mid = 100 + 0.01 * random.integers(-3, 4, 300).cumsum()
        price = mid + 0.01 * np.outer([1, -1], np.arange(1, levels + 1))[..., None]
        tradable, ts = random.random(300) > 0.1, np.arange(300) * 10**9
        tradable[0], tradable[-5:] = True, levels == 3
        size = random.integers(10, 90, price.shape).astype(float)
        markets.append(Market(ts, mid, tradable, price, size))

    def days(rows):
        for k in np.unique(rows // 100):
            places, market = slice(*np.searchsorted(rows, [100 * k, 100 * k + 100])), markets[k]
            own = rows[places] % 100 * 3
            yield places, MarketDay(market, own, market.ts[own], market.mid[own], closes and own[-1] == 297)

    priced = Backtest(**{"latency_ms": 4500, "borrow_bps": 1e6, "fee_bps": 1} | settings)
    return AgentMarket(ladder(priced)["net"], 10_000, shorts, days)


def bars(seed, **settings):
    opens, closes = 100 * np.exp(np.random.default_rng(seed).normal(0, 0.01, (400, 2)).cumsum()).reshape(400, 2).T
    return bar_venue(opens, closes, 2e-4, **settings)


def walked(actions, shorts):
    targets = [0]
    for action in actions:
        targets.append(np.clip(targets[-1] + action - HOLD, -shorts, 1))
    return np.array([*targets[1:], targets[-1]], np.int8)


@pytest.mark.parametrize("at_once", [1, 7])
@pytest.mark.parametrize(
    "venue",
    [
        book_venue(0),
        book_venue(1, closes=False),
        book_venue(2, shorts=False, quantity=50),
        bars(3),
        bars(4, fraction=2),
    ],
)
def test_rewards_sum_to_the_log_of_the_backtests_equity_ratio(venue, at_once):
    shard, random = Shards(venue, np.arange(400), X, 1)[0], np.random.default_rng(0)
    first, last = shard.draw(random, 200, 60)
    first[:4], last[:4] = np.arange(4) * 100, np.arange(4) * 100 + 99
    world, actions = Environment(shard, 200, 0.01), random.integers(0, 3, (200, 105)).astype(np.int8)
    world.start(np.arange(200), first, last)
    outcomes = [world.step(part.copy()) for part in np.split(actions, 105 // at_once, axis=1)]
    assert world.over.all() and np.array_equal(sum(outcome.steps for outcome in outcomes), last - first)
    for e, total in enumerate(sum(outcome.rewards.sum(1) for outcome in outcomes)):
        ((_, day),) = venue.days(np.arange(first[e], last[e] + 1))
        day = type(day)(day.market, day.rows, day.ts, day.stale_mid, day.closes and last[e] + 1 in shard.edges)
        targets = walked(actions[e, : last[e] - first[e]], venue.shorts)
        equity = trade(day, targets, venue.costs, matching.new_account(venue.capital)).equity
        assert total == pytest.approx(np.log(equity[-1] / venue.capital), abs=1e-12)


def play(venue, actions, count=400):
    world = Environment(Shards(venue, np.arange(count), X, 1)[0], 1, 0.1)
    world.start(np.arange(1), np.array([0]), np.array([count - 1]))
    return world.step(np.array([actions], np.int8))


def test_a_known_episode():
    venue = bar_venue([100, 101, 110, 120, 90.0], [100, 110, 120, 90, 80.0], fee_bps=0, borrow_bps=0)
    outcome = play(venue, [BUY, BUY, SELL, SELL], 5)
    assert outcome.seen[0, :4] == pytest.approx(np.array([[0, 0, 0], [1, 1 / 2, 1], [1, 2 / 3, 0], [0, 0, -1]]))
    assert outcome.rewards[0] == pytest.approx(np.log([110 / 101, 120 / 110, 1, 100 / 90]))


def test_what_is_seen_does_not_depend_on_what_orders_meet():
    closes, actions = np.linspace(100, 120, 400), np.random.default_rng(0).integers(0, 3, 50)
    one, other = (play(bar_venue(closes * gap, closes), actions) for gap in (1, 1.01 + np.sin(closes * 99) / 100))
    assert np.array_equal(one.seen, other.seen) and not np.allclose(one.rewards, other.rewards)


def test_ruin_ends_an_episode():
    prices = np.array([100, 100, 150, 250, 300, 50, 50.0])
    outcome = play(bar_venue(prices, prices), [SELL, HOLD, HOLD, HOLD, HOLD], 7)
    assert outcome.ruined[0] and outcome.steps[0] == 2
    assert outcome.rewards.sum() == pytest.approx(np.log(environment.RUIN))


def test_a_shelf_splits_days_that_do_not_fit_and_keeps_their_history(monkeypatch):
    monkeypatch.setattr(environment, "SHARD_BYTES", 90_000)
    rows = np.delete(np.arange(3, 400), [50, 51, 200])
    shelf = Shards(book_venue(0), rows, X, 4)
    tapes: list[Shard] = [shelf[k] for k in range(len(shelf))]
    assert len(tapes) == 2
    assert np.array_equal(np.concatenate([shard.x[shard.first_lag + 3, 0] for shard in tapes]), rows)
    assert np.array_equal(np.concatenate([shard.x[shard.first_lag, 0] for shard in tapes]), rows - 3)
    with pytest.raises(InputError, match="two decisions"):
        Shards(book_venue(0), np.array([5, 105]), X, 1)
