"""All-in, all-out at the given prices with vectorbt, and the same summary metrics."""

import sys
import time

import numpy as np
import vectorbt

given = dict(np.load(sys.argv[1]))


def backtest():
    portfolio = vectorbt.Portfolio.from_signals(given["mid"], given["held"], ~given["held"], init_cash=10_000)
    returns = portfolio.returns().to_numpy()[1:]
    return portfolio.total_return(), -portfolio.max_drawdown(), returns.mean() / returns.std(), portfolio.orders.count()


seconds = []
for _ in range(6):
    started = time.perf_counter()
    found = backtest()
    seconds.append(time.perf_counter() - started)
np.savez(sys.argv[2], metrics=np.array(found, float), seconds=np.median(seconds[1:]))
