"""What a run found by trading its predictions."""

from pydantic import ConfigDict

from lobtui.results.base import JsonModel

LOOKS_AHEAD = ("oracle", "ceiling", "horizon_ceiling", "stale_mid")  # strategies and rungs that are only bounds
NO_SIGNAL = "no_signal"  # the reference of an order strategy: itself, tuned with a score of zero
ReturnCurve = list[tuple[float, float]]  # a setting, and the total return under it


class PnlParts(JsonModel):
    """They sum to the profit."""

    spread: float  # each fill's price against the mid just before it
    adverse_selection: float  # the mid's move in the second after each fill
    inventory: float  # its moves after that
    fees: float  # with taxes, borrowing and funding, and less rebates. Negative is a cost


class QueuePlace(JsonModel):
    """Resting orders that had more ahead of them on arrival than the group before, and at most `most_ahead`."""

    most_ahead: float | None  # None beyond the levels that are shown
    orders: int
    fill_rate: float


class OrderStats(JsonModel):
    sent: int
    refused: int
    markouts_bps: list[tuple[float, float]]  # milliseconds after a resting fill, and the mid then against its price
    by_place: list[QueuePlace]


class Performance(JsonModel):
    """One strategy at one rung of the ladder. docs/backtest.md defines each metric."""

    total_return: float
    pnl: float | None = None  # in currency
    traded: float | None = None  # the value of its fills, at the mid
    pnl_parts: PnlParts | None = None  # on a book, at the last rung
    rebates: float | None = None  # which `pnl_parts.fees` includes
    average_return: float
    volatility: float
    sharpe: float | None
    sortino: float | None
    daily_sharpe: float | None
    annual_sharpe: float | None = None
    max_drawdown: float
    trades: int
    round_trips: int | None = None  # runs of 0.2.0 have none
    liquidated: int = 0  # accounts that lost all they had
    hit_rate: float | None
    average_turnover: float
    max_turnover: float
    average_buy_cost: float
    average_sell_cost: float
    exposure: float
    fill_rate: float | None = None  # of resting orders
    markout_bps: float | None = None
    orders: OrderStats | None = None
    cut_short: int | None = None  # a panel's picks whose prices stopped

    @property
    def round_trip_bps(self) -> float | None:
        """The profit on each unit of value that was bought and sold again."""
        return round_trip_bps(self.pnl, self.traded) if self.pnl is not None and self.traded else None


def round_trip_bps(pnl: float, traded: float) -> float:
    return pnl / (traded / 2) * 1e4


class BreakEven(JsonModel):
    latency_ms: float | None
    fee_bps: float | None


class SensitivityCurves(JsonModel):
    latency_ms: ReturnCurve
    latency_ms_at_mid: ReturnCurve
    fee_bps: ReturnCurve
    capital: ReturnCurve | None = None  # only where the data shows depth or volume
    traded_by_capital: list[tuple[float, float]] | None = None  # the value that was filled. Runs of 0.2.0 have none


class Tuning(JsonModel):
    """What validation rows chose for a strategy. Each field is a key of `backtest`, and only the strategy's are set.

    A plugin's parameters are further fields.
    """

    model_config = ConfigDict(extra="allow")

    threshold: float = 0.0
    hold_ms: float = 0.0
    rebalance_bars: int = 1
    band: float = 0.0
    half_spread: float = 0.0
    inventory_skew: float = 0.0
    risk_aversion: float = 0.0
    signal_weight: float = 0.0
    cross_above: float = 0.0
    wait_below: float = 0.0
