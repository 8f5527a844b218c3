"""What a set of positions is priced under, and the rungs of the ladder."""

import math
from datetime import date, datetime, time, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from lobtui.study.backtest import Backtest
from lobtui.venues.terms import Terms

STALE_MID, MID, QUOTE, DEPTH, QUEUE = range(5)  # where a trade gets its price
IMMEDIATE = -1  # a latency that fills on the decision row itself, before other rows of its timestamp
QUEUE_MODELS = ("auto", "exact", "cautious", "optimistic")
AUTO, EXACT, CAUTIOUS, OPTIMISTIC = range(4)
YEAR_NS = 365.25 * 86_400e9
DELISTING_RETURN = -0.3  # the mean of those that Shumway (1997) found missing from CRSP
NO_TAXES = np.zeros((0, 4))


class Costs(NamedTuple):
    pricing: int
    latency_ns: int
    fraction: float
    quantity: float  # 0 to size by `fraction`
    max_position: float
    multiplier: float
    shorts: bool
    same_day_resale: bool
    holding: float  # shares that are held already, and may be sold
    utc_offset_ns: int  # of the venue, which says when a day ends
    lot: float = 0.0  # sizes round down to this; 0 leaves them fractional
    fee_rate: float = 0.0
    fee_per_unit: float = 0.0
    maker_fee_rate: float = 0.0
    maker_fee_per_unit: float = 0.0
    borrow_per_ns: float = 0.0
    long_delisting: float = 0.0  # the return from a last close, for one who is long
    short_delisting: float = 0.0
    taxes: np.ndarray = NO_TAXES  # a row for each: its rate on purchases, its rate on sales, its start and its end
    # The rest are for the order simulator.
    max_short: float = math.inf  # where the study or the venue forbids shorts: 0, or the holding
    queue: int = AUTO
    cancel_latency_ns: int = -1  # negative for the same as `latency_ns`
    report_latency_ns: int = -1
    jitter: float = 0.0  # the standard deviation of the logarithm of each latency
    seed: int = 0


def ladder(settings: Backtest, terms: Terms, seed: int = 0) -> dict[str, Costs]:
    """The venue's rules hold at every rung, so that all price the same trades. Without fees there is no `net`."""
    zone = ZoneInfo(terms.timezone)
    mid = Costs(
        pricing=MID,
        latency_ns=IMMEDIATE,
        fraction=float(settings.fraction),
        quantity=float(settings.quantity or 0),
        max_position=float(settings.max_position or math.inf),
        multiplier=terms.multiplier,
        shorts=terms.shorts,
        same_day_resale=terms.same_day_resale,
        holding=float(settings.holding or 0),
        utc_offset_ns=-_midnight_ns(date(1970, 1, 1), zone),
        max_short=0.0 if not settings.allows_shorts else math.inf if terms.shorts else float(settings.holding or 0),
        queue=QUEUE_MODELS.index(settings.queue),
        cancel_latency_ns=-1 if settings.cancel_latency_ms is None else round(settings.cancel_latency_ms * 1e6),
        report_latency_ns=-1 if settings.report_latency_ms is None else round(settings.report_latency_ms * 1e6),
        jitter=float(settings.latency_jitter),
        seed=seed,
    )
    late = mid._replace(latency_ns=round(settings.latency_ms * 1e6))
    rungs = {"stale_mid": mid._replace(pricing=STALE_MID)} if settings.stale_mid else {}
    rungs |= {"mid": mid, "latency": late, "spread": late._replace(pricing=QUOTE)}
    if fees := terms.fees:
        stated = settings.delisting_return
        rungs["net"] = late._replace(
            pricing=QUEUE if settings.execution == "passive" else DEPTH,
            lot=float(terms.lot),
            fee_rate=fees.taker_bps / 1e4,
            fee_per_unit=float(fees.taker_per_unit),
            maker_fee_rate=fees.maker_bps / 1e4,
            maker_fee_per_unit=float(fees.maker_per_unit),
            borrow_per_ns=fees.borrow_bps / 1e4 / YEAR_NS * terms.shorts,
            long_delisting=DELISTING_RETURN if stated is None else float(stated),
            short_delisting=float(stated or 0),
            taxes=_tax_table(terms, zone),
        )
    return rungs


def _tax_table(terms: Terms, zone: ZoneInfo) -> np.ndarray:
    rows = [
        (
            0 if tax.side == "sell" else tax.bps / 1e4,
            0 if tax.side == "buy" else tax.bps / 1e4,
            _midnight_ns(tax.start, zone) if tax.start else -math.inf,
            _midnight_ns(tax.end + timedelta(days=1), zone) if tax.end else math.inf,
        )
        for tax in terms.taxes
    ]
    return np.array(rows, np.float64).reshape(-1, 4)


def _midnight_ns(day: date, zone: ZoneInfo) -> int:
    return round(datetime.combine(day, time(), zone).timestamp()) * 10**9


def crossing(costs: Costs) -> Costs:
    """The same costs, with orders that cross the spread."""
    return costs._replace(pricing=min(costs.pricing, DEPTH))


def without_fees(costs: Costs) -> Costs:
    """The same costs, with no fees and no taxes."""
    return costs._replace(fee_rate=0.0, fee_per_unit=0.0, maker_fee_rate=0.0, maker_fee_per_unit=0.0, taxes=NO_TAXES)
