"""The same positions under other latencies, fees and sizes, and where they break even."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, Protocol

import numpy as np

from lobtui.backtest.terms import MID, Terms

LATENCIES_MS = (0, 0.1, 1, 10, 100, 1000, 10_000)
LATENCIES_BARS = (0, 1, 2, 3, 5, 10)
FEES_BPS = (0, 0.25, 0.5, 1, 2, 5, 10)
SIZES = (0.1, 1, 10, 100, 1000)  # times the study's


class Priced(Protocol):
    @property
    def total_return(self) -> float: ...


class Sensitivity:
    def __init__(self, price: Callable[[Terms, float], Priced], net: Terms, capital: float, bar_ns: int = 0) -> None:
        """`price` gives the positions under some terms and capital. Bars have no depth, so size makes no odds there."""

        def portfolio(scale: float = 1, **changes: Any) -> Priced:
            return price(net._replace(**changes), capital * scale)

        latencies_ms = [count * bar_ns / 1e6 for count in LATENCIES_BARS] if bar_ns else LATENCIES_MS
        free = dict.fromkeys(("fee_rate", "fee_per_unit", "maker_fee_rate", "maker_fee_per_unit"), 0.0)
        frictionless = free | {"pricing": MID, "lot": 0.0, "borrow_per_ns": 0.0}
        self._curves = {
            "latency_ms": {ms: portfolio(latency_ns=round(ms * 1e6)) for ms in latencies_ms},
            "latency_ms_at_mid": {ms: portfolio(latency_ns=round(ms * 1e6), **frictionless) for ms in latencies_ms},
            "fee_bps": {
                bps: portfolio(1, **free | dict.fromkeys(("fee_rate", "maker_fee_rate"), bps / 1e4)) for bps in FEES_BPS
            },
        }
        if not bar_ns:
            self._curves["capital"] = {
                capital * k: portfolio(k, quantity=net.quantity * k, max_position=net.max_position * k) for k in SIZES
            }

    @property
    def portfolios(self) -> list[Any]:
        return [portfolio for curve in self._curves.values() for portfolio in curve.values()]

    def curves(self) -> dict[str, list[tuple[float, float]]]:
        """Total return against each."""
        return {name: [(x, p.total_return) for x, p in curve.items()] for name, curve in self._curves.items()}

    def break_even(self) -> dict[str, float | None]:
        curves = self.curves()
        return {"latency_ms": break_even_latency(curves["latency_ms"]), "fee_bps": break_even_fee(curves["fee_bps"])}


def _crossing(before: tuple[float, float], after: tuple[float, float]) -> float | None:
    """Costs compound, so the line is drawn through log returns."""
    (x0, y0), (x1, y1) = ((x, float(np.log(max(1 + total, 1e-12)))) for x, total in (before, after))
    return x0 + (x1 - x0) * y0 / (y0 - y1) if y0 > y1 else None


def break_even_latency(curve: list[tuple[float, float]]) -> float | None:
    """None if it loses even at no latency, and the longest tried if it never does."""
    if curve[0][1] <= 0:
        return None
    return next((_crossing(before, after) for before, after in pairwise(curve) if after[1] <= 0), curve[-1][0])


def break_even_fee(curve: list[tuple[float, float]]) -> float | None:
    """In place of all other fees. Negative is the rebate that it would need, and None means that nothing traded."""
    return _crossing(*next((pair for pair in pairwise(curve) if pair[1][1] <= 0), curve[-2:]))
