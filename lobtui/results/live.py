"""What monitoring finds in a paper run, and what the Live screen draws."""

from typing import Literal

from lobtui.results.base import JsonModel

PaperGrade = Literal["inconclusive", "no-skill", "skill", "not-tradable", "unproven", "tradable"]
# Rows no later than those that the run was trained, tuned or tested on; later than those, but older than the model;
# and rows that came after the model was made.
Period = Literal["seen", "later", "forward"]
FeedState = Literal["waiting", "flowing", "disconnected"]


class Latency(JsonModel):
    """The time from an event to the decision on it."""

    median_ms: float
    p99_ms: float
    worst_ms: float
    batch_rows: float  # on average. Rows that come together are decided together


class Bounded(JsonModel):
    """A figure, with bounds that hold however often they are read. There are none until enough blocks have passed."""

    value: float
    low: float | None = None
    high: float | None = None


class Compared(JsonModel):
    name: str
    unit: Literal["share", "count", "money", "bp", "score"]
    paper: float | None
    backtest: float | None


class Drift(JsonModel):
    """A feature, or the score, whose latest two windows lie far outside every window of the backtest's data."""

    name: str
    symbol: str
    measure: Literal["level", "size"]  # with its sign, or without
    value: float
    low: float  # the backtest's windows ran from this to `high`
    high: float
    excess: float  # how far outside, where 1 is the least that warns


class DriftCheck(JsonModel):
    window: int  # samples
    windows: int  # checked so far
    warned: int  # of those, the ones with a warning
    drifting: int  # features, now
    worst: list[Drift]


class SequentialVerdict(JsonModel):
    period: Period | None  # of the latest rows. Only that period's rows count
    grade: PaperGrade | None  # none for rows that are no new evidence
    reasons: list[str]
    decisions: int
    blocks: int
    direction_accuracy: Bounded | None
    net_profit: Bounded | None


class Findings(JsonModel):
    events: int
    decisions: dict[Period, int]
    orders: int
    fills: int
    net_profit: float | None  # none where nothing is traded
    latency: Latency | None
    compared: list[Compared]
    drift: DriftCheck | None  # none where the run stored no ranges
    verdict: SequentialVerdict


class Activity(JsonModel):
    """An order or a fill."""

    ts_ns: int
    symbol: str
    what: str
    quantity: float  # negative for a sale
    price: float | None


class MarketView(JsonModel):
    symbol: str
    position: float = 0.0
    asks: list[tuple[float, float]]  # price and size, best first
    bids: list[tuple[float, float]]
    bars: list[tuple[float, float, float, float, float]]  # in place of a book: seconds, open, high, low and close
    resting: list[tuple[float, float]]  # our orders: price, and quantity with its sign
    recent: list[tuple[float, float, float, float]]  # seconds, mid, score and position


class LiveView(JsonModel):
    """A paper run at one moment. It stands alone, so that a log may leave most of them out."""

    feed: FeedState
    model: str
    timezone: str
    ts_ns: int | None  # of the latest row
    markets: list[MarketView]  # of the first few symbols
    symbols: int
    profits: list[tuple[float, float]]  # seconds, and the net profit by then
    activity: list[Activity]  # latest last
    findings: Findings
