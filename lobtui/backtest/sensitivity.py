"""The same positions under other latencies, fees and sizes, and where they break even."""

from itertools import pairwise
from typing import Any

import numpy as np

from lobtui.backtest.costs import MID, without_fees
from lobtui.backtest.simulator import Portfolio, Simulator
from lobtui.results.backtest import BreakEven, ReturnCurve, SensitivityCurves

FEES_BPS = (0, 0.25, 0.5, 1, 2, 5, 10)
_NEARLY_RUINED = -0.9
SIZES = (0.1, 1, 10, 100, 1000)  # times the study's


class Sensitivity:
    def __init__(self, period: Simulator[Any], targets: Any) -> None:
        net, capital = period.execution.final_costs, period.execution.capital
        free = without_fees(net)
        at_mid = free._replace(pricing=MID, lot=0.0, borrow_per_ns=0.0)
        latencies_ms = period.execution.latencies_ms()
        variants = {
            "latency_ms": {ms: net._replace(latency_ns=round(ms * 1e6)) for ms in latencies_ms},
            "latency_ms_at_mid": {ms: at_mid._replace(latency_ns=round(ms * 1e6)) for ms in latencies_ms},
            "fee_bps": {bps: free._replace(fee_rate=bps / 1e4, maker_fee_rate=bps / 1e4) for bps in FEES_BPS},
        }
        self._curves = {
            name: {setting: period.price(targets, costs) for setting, costs in each.items()}
            for name, each in variants.items()
        }
        if period.execution.limits_size:
            sized = {k: net._replace(quantity=net.quantity * k, max_position=net.max_position * k) for k in SIZES}
            self._curves["capital"] = {capital * k: period.price(targets, sized[k], capital * k) for k in SIZES}

    @property
    def portfolios(self) -> list[Portfolio]:
        return [portfolio for curve in self._curves.values() for portfolio in curve.values()]

    def curves(self) -> SensitivityCurves:
        curves = {name: [(x, own.total_return) for x, own in curve.items()] for name, curve in self._curves.items()}
        if by_capital := self._curves.get("capital"):
            curves["traded_by_capital"] = [(capital, own.traded) for capital, own in by_capital.items()]
        return SensitivityCurves(**curves)

    def break_even(self) -> BreakEven:
        curves = self.curves()
        return BreakEven(latency_ms=break_even_latency(curves.latency_ms), fee_bps=break_even_fee(curves.fee_bps))


def _crossing(before: tuple[float, float], after: tuple[float, float]) -> float | None:
    """Costs compound, so the line is drawn through log returns."""
    (x0, y0), (x1, y1) = ((x, float(np.log(max(1 + total, 1e-12)))) for x, total in (before, after))
    return x0 + (x1 - x0) * y0 / (y0 - y1) if y0 > y1 else None


def break_even_latency(curve: ReturnCurve) -> float | None:
    """The longest latency that was priced before the first that loses. None if it loses even at no latency."""
    if curve[0][1] <= 0:
        return None
    return next((before[0] for before, after in pairwise(curve) if after[1] <= 0), curve[-1][0])


def break_even_fee(curve: ReturnCurve) -> float | None:
    """In place of all other fees. Negative is the rebate that it would need, and None is unknown."""
    if curve[0][1] > 0:
        return _crossing(*next((pair for pair in pairwise(curve) if pair[1][1] <= 0), curve[-2:]))
    # A rebate lies outside what was priced. The line runs through the highest fee that leaves enough to trade.
    solvent = [point for point in curve if point[1] > _NEARLY_RUINED]
    return _crossing(curve[0], solvent[-1]) if len(solvent) > 1 else None
