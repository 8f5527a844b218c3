"""A backtest at the mid with its metrics, against vectorbt. Prices and calls are random."""

import numpy as np

from benchmarks.harness import ask_peer, median_seconds, ratio
from lobtui.backtest import rules
from lobtui.backtest.accounts import TrackedAccounts
from lobtui.backtest.market import Market, MarketDay
from lobtui.study.backtest import Backtest
from tests.helpers import ladder

COMPARED = ("total_return", "max_drawdown", "sharpe", "trades")
AT_MID = ladder(Backtest())["mid"]


def at_mid(day: MarketDay, calls: np.ndarray) -> tuple[np.ndarray, dict]:
    targets = rules.follow(calls, np.arange(len(calls)) == len(calls) - 1, False)
    portfolio = TrackedAccounts(targets, AT_MID, 10_000, ["X"])
    portfolio.trade(day, slice(0, len(calls)))
    portfolio.end_date()
    return targets, portfolio.performance().to_json()


def against_vectorbt(day: MarketDay, calls: np.ndarray) -> tuple[float, str]:
    """vectorbt's seconds, and how the two results compare."""
    targets, ours = at_mid(day, calls)
    theirs = ask_peer("vectorbt", mid=day.market.mid[day.rows], held=targets > 0)
    worst = max(abs(ours[key] - value) for key, value in zip(COMPARED, theirs["metrics"], strict=True))
    return float(
        theirs["seconds"]
    ), f"{ours['trades']:,} trades; return, drawdown, Sharpe and trades differ by {worst:.1g}"


def main() -> None:
    for count in (10_000, 1_000_000):
        random, rows = np.random.default_rng(0), np.arange(count)
        mid, depth = 100 * np.exp(random.normal(0, 1e-4, count).cumsum()), np.ones((2, 1, count))
        day = MarketDay(Market(rows, mid, mid > 0, depth, depth), rows, rows, mid, True, "X")
        calls = random.choice(
            np.array([-1, 0, 1], np.int8), count, p=[0.08, 0.84, 0.08]
        )  # trades as often as a real oracle
        peer, agreement = against_vectorbt(day, calls)
        ratio(f"{count:,} rows", peer, median_seconds(lambda: at_mid(day, calls)), 10)  # noqa: B023
        print(f"  {agreement}")
