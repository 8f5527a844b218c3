"""How a study trades on its predictions, and at what cost."""

from typing import Literal

from pydantic import (
    Field,
)

from lobtui.study.section import Section

_YEAR_MS = 366 * 86_400_000


class Backtest(Section):
    enabled: bool = True
    """Whether to trade on the predictions."""
    strategy: Literal[
        "all_in", "long_short", "threshold", "expected_move", "top_k", "weights", "quote", "schedule", "plugin"
    ] = "threshold"
    """How predictions become positions, or orders."""
    k: int = Field(10, ge=1, le=5000)
    """`top_k` buys this many of the highest scores, and sells short as many of the lowest."""
    turnover: Literal["real", "flat"] = "real"
    """Whether `top_k` pays for what changes, or for closing and opening every position at each step."""
    rebalance_bars: int | None = Field(None, ge=1, le=1_000_000)
    """`weights` trades once in so many bars. Unset, tuned on validation `net`."""
    band: float | None = Field(None, ge=0, le=100)
    """How far `weights` lets a position lie from its target, in equal shares of the capital. Unset, tuned likewise."""
    volatility_bars: int = Field(50, ge=2, le=100_000)
    """`weights` divides each score by the volatility of this many bars."""
    neutral: bool | None = None
    """Whether `weights` holds as much short as long. Unset, only with the `median` label."""
    max_weight: float | None = Field(None, gt=0, le=1)
    """The largest target that `weights` gives one symbol. Unset, four equal shares."""
    quoter: Literal["fixed", "avellaneda_stoikov", "glft"] = "fixed"
    """What sets the width and the skew of `quote`. `glft` is Guéant, Lehalle and Fernandez-Tapia's formula."""
    half_spread: float | None = Field(None, gt=0, le=1000)
    """The `fixed` quoter's distance from its fair price, in the training rows' median half spreads. Unset, tuned."""
    inventory_skew: float | None = Field(None, ge=0, le=1000)
    """How far its fair price falls for each order's worth of position, in the same unit. Unset, tuned."""
    risk_aversion: float | None = Field(None, ge=1e-6, le=1000)
    """The other quoters' γ, times the median half spread. Unset, tuned."""
    risk_horizon_ms: float = Field(10_000, gt=0, le=86_400_000)
    """The time that `avellaneda_stoikov` always takes to be left."""
    signal_weight: float | None = Field(None, ge=0, le=1000)
    """How many times the model's expected move a quoter adds to its fair price. Unset, tuned."""
    quote_levels: int = Field(1, ge=1, le=50)
    """The orders that a quoter keeps on each side."""
    grid_ticks: int = Field(1, ge=1, le=10_000)
    """The distance between them."""
    requote_ticks: int = Field(1, ge=1, le=10_000)
    """A quoter gives up an order's place in the queue only to move it at least this far."""
    slicing: Literal["time", "volume"] = "time"
    """Whether `schedule` gives each child an equal time, or an equal share of the training days' volume."""
    parent_ms: float | None = Field(None, ge=100, le=86_400_000)
    """The time from a parent order's arrival to its deadline. Unset, from the pace of the training rows."""
    children: int = Field(5, ge=1, le=1000)
    """How many child orders a parent is cut into."""
    cross_above: float | None = Field(None, ge=-10, le=10)
    """A child crosses once the price is likely to run away by so many standard deviations of the score. 10 is never.
    Unset, tuned."""
    wait_below: float | None = Field(None, ge=-10, le=10)
    """Below this, it waits off the book, and between the two it rests. -10 is never. Unset, tuned."""
    plugin: str = ""
    """Which of the plugins' strategies `plugin` runs, if they have several."""
    threshold: float | None = Field(None, ge=0)
    """The least confidence, or expected move in half spreads, to act on. Unset, tuned on validation `net`."""
    hold_ms: float | None = Field(None, ge=0, le=_YEAR_MS)
    """The least time to hold a position under a threshold strategy. Unset, tuned on validation `net`."""
    min_probability: float = Field(0, ge=0, lt=1)
    """`all_in` and `long_short` act on the likeliest class only when its probability is above this."""
    shorts: bool = True
    """Whether to sell short, where the venue allows it. `all_in` never does."""
    holding: float | None = Field(None, gt=0)
    """Where the venue forbids shorts or same-day resale: shares of each symbol that are held already, and may be sold
    and bought back. Only what the trading adds is counted."""
    execution: Literal["aggressive", "passive"] = "aggressive"
    """Whether `net` crosses the spread, or joins the queue at the best quote."""
    latency_ms: float = Field(1, ge=0, le=_YEAR_MS)
    """From a decision to its order reaching the book. On bars, an order meets the next open, or a later
    one if this is over a tenth of a bar."""
    cancel_latency_ms: float | None = Field(None, ge=0, le=_YEAR_MS)
    """From a decision to its cancel reaching the book. Unset, `latency_ms`."""
    report_latency_ms: float | None = Field(None, ge=0, le=_YEAR_MS)
    """From a fill, or an order's end, to the strategy's hearing of it. Unset, `latency_ms`."""
    latency_jitter: float = Field(0, ge=0, le=3)
    """Where orders rest, draw each latency from a lognormal distribution with its stated median, and this standard
    deviation of its logarithm."""
    queue: Literal["auto", "exact", "cautious", "optimistic"] = "auto"
    """When a resting order reaches the front of its queue. `auto` is `exact` where there are order ids, and else
    `cautious`."""
    slippage_bps: float | None = Field(None, ge=0, le=1000)
    """On bars that have no bid and ask, what each trade loses to the spread. Unset, half a tick, or half the spread
    that earlier bars show, or 1, whichever is most."""
    volume_share: float = Field(0.1, gt=0, le=1)
    """The most that an order may take of a bar's volume."""
    impact: float = Field(0.7, ge=0, le=100)
    """On bars, an order's price moves by this, times a bar's volatility, times the root of its share of the volume."""
    delisting_return: float | None = Field(None, ge=-1, le=10)
    """What a position returns from the last close of a symbol whose bars stop. Unset, a long loses 30%, and a short
    gains nothing."""
    capital: float | None = Field(None, gt=0)
    """Starting cash, shared equally between symbols. Unset, 10,000, or the next power of ten that buys four lots."""
    fraction: float = Field(1, gt=0, le=10)
    """The share of equity in a position."""
    quantity: float | None = Field(None, gt=0)
    """A fixed size in shares, coins or contracts, in place of `fraction`. For a quoter, the size of each order, and for
    `schedule`, of each parent."""
    max_position: float | None = Field(None, gt=0)
    """A limit on the size of a position."""
    fee_bps: float | None = Field(None, ge=-100, le=1000)
    """The taker's fee on traded value, on top of any per-share fee. Unset, the venue's."""
    maker_fee_bps: float | None = Field(None, ge=-100, le=1000)
    """The maker's fee on traded value. Unset, `fee_bps` if that is set, and else the venue's."""
    fee_per_share: float | None = None
    """The taker's fee on each share, on an order book. Unset, the venue's."""
    maker_fee_per_share: float | None = None
    """The maker's fee on each share. Negative is a rebate. Unset, the venue's."""
    multiplier: float | None = Field(None, gt=0)
    """Currency per point of a futures contract. Unset, the venue's."""
    fee_per_contract: float | None = None
    """The fee on each futures contract. Unset, the venue's."""
    borrow_bps: float | None = Field(None, ge=0)
    """The yearly cost of a short position. Unset, the venue's."""
    risk_free: float = Field(0, ge=-1, le=1)
    """The yearly rate that Sharpe and Sortino ratios subtract, such as 0.04."""
    stale_mid: bool = False
    """Also show the published convention, which trades at the previous sample's mid. It looks ahead."""

    @property
    def is_portfolio(self) -> bool:
        """Whether the symbols share one account, which holds a weight of each."""
        return self.strategy in ("top_k", "weights")

    @property
    def sends_orders(self) -> bool:
        """Whether the strategy chooses its own orders, and not positions."""
        return self.strategy in ("quote", "schedule", "plugin")

    @property
    def rests_orders(self) -> bool:
        """Whether the order simulator is needed."""
        return self.sends_orders or self.execution == "passive"

    @property
    def allows_shorts(self) -> bool:
        return self.shorts and self.strategy != "all_in"
