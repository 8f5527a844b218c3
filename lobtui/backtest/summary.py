"""A backtest's summary metrics, gathered a day at a time."""

import numpy as np
from numba import njit

from lobtui.backtest.costs import YEAR_NS
from lobtui.backtest.matching import FEE, MARK, PNL, PRICE, QUANTITY, traded_value
from lobtui.metrics.performance import ReturnStats
from lobtui.results.backtest import Performance

_LAST, _PEAK, _DRAWDOWN, _SUM, _SQUARES, _DOWN_SQUARES = range(6)


@njit(cache=True, error_model="numpy", no_cfunc_wrapper=True)
def _gather(totals: np.ndarray, equity: np.ndarray) -> None:
    """Add to the sums of `ReturnStats.of`, in one pass and with no arrays."""
    last, peak, lowest = totals[_LAST], totals[_PEAK], 1 - totals[_DRAWDOWN]
    total = squares = down = 0.0
    for value in equity:
        r = value / last - 1 if last > 0 else 0.0
        total, squares, down = total + r, squares + r * r, down + min(r, 0.0) ** 2
        last, peak = value, max(peak, value)
        lowest = min(lowest, value / peak)
    totals[_LAST], totals[_PEAK], totals[_DRAWDOWN] = last, peak, 1 - lowest
    totals[_SUM] += total
    totals[_SQUARES] += squares
    totals[_DOWN_SQUARES] += down


class Summary:
    def __init__(self, capital: float, risk_free: float = 0.0, days_a_year: float = 252) -> None:
        self._capital, self._risk_free, self._days_a_year = capital, risk_free, days_a_year
        self._totals = np.array([capital, capital, 0, 0, 0, 0], np.float64)
        self._steps = self._first_ns = self._last_ns = self._trades = self._trips = self._wins = 0
        self._traded = self._turnover = self._max_turnover = self._buy_cost = self._sell_cost = 0.0
        self.closes: list[float] = []  # equity at the end of each day

    def add_days(self, ts: np.ndarray, equity: np.ndarray, ends: np.ndarray) -> None:
        """The first point of all is the starting cash, so the cost of a trade there falls in the first step."""
        closes = equity[ends]
        if not self.closes:
            self._first_ns, equity, closes = int(ts[0]), equity[1:], np.where(ends, closes, self._capital)
        _gather(self._totals, equity)
        self._steps, self._last_ns = self._steps + len(equity), int(ts[-1])
        self.closes += closes.tolist()

    def add_fills(self, fills: np.ndarray, equity: np.ndarray, multiplier: float) -> None:
        """`equity` is the whole portfolio's, at each fill."""
        quantity = fills[:, QUANTITY] * multiplier
        costs = quantity * (fills[:, PRICE] - fills[:, MARK]) + fills[:, FEE]
        turnover = np.abs(quantity * fills[:, MARK] / np.where(equity > 0, equity, np.inf)) / 2
        bought = float(costs @ (quantity > 0))
        self._buy_cost, self._sell_cost = self._buy_cost + bought, self._sell_cost + float(costs.sum()) - bought
        self._traded += traded_value(fills, multiplier)
        self._turnover += float(turnover.sum())
        self._max_turnover = float(turnover.max(initial=self._max_turnover))
        self._trades += len(fills)
        self._trips += int(np.count_nonzero(~np.isnan(fills[:, PNL])))
        self._wins += int(np.count_nonzero(fills[:, PNL] > 1e-9))

    def stats(self) -> ReturnStats:
        """Of the returns from step to step."""
        last, _, drawdown, total, squares, downside_squares = self._totals.tolist()
        return ReturnStats(self._steps, total, squares, downside_squares, last / self._capital - 1, drawdown)

    def performance(self, exposure: float) -> Performance:
        stats, steps = self.stats(), max(self._steps, 1)
        risk_free = self._risk_free * (self._last_ns - self._first_ns) / YEAR_NS
        opens = np.array([self._capital, *self.closes[:-1]])
        daily = np.divide(self.closes - opens, opens, out=np.zeros(len(opens)), where=opens > 0)
        daily_sharpe = ReturnStats.of(daily).sharpe(risk_free)
        return Performance(
            total_return=stats.total_return,
            pnl=stats.total_return * self._capital,
            traded=self._traded,
            average_return=stats.mean,
            volatility=stats.standard_deviation(),
            sharpe=stats.sharpe(risk_free, ddof=0),
            sortino=stats.sortino(risk_free),
            daily_sharpe=daily_sharpe,
            annual_sharpe=daily_sharpe and daily_sharpe * self._days_a_year**0.5,
            max_drawdown=stats.max_drawdown,
            trades=self._trades,
            round_trips=self._trips,
            hit_rate=self._wins / self._trips if self._trips else None,
            average_turnover=self._turnover / steps,
            max_turnover=self._max_turnover,
            average_buy_cost=self._buy_cost / steps,
            average_sell_cost=self._sell_cost / steps,
            exposure=exposure,
        )
