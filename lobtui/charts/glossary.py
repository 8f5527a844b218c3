"""What the references and the rungs of the ladder are, for showing beside them."""

from collections.abc import Iterable

from rich.console import Group
from rich.text import Text

from lobtui.charts.style import ChartStyle
from lobtui.results.backtest import LOOKS_AHEAD, NO_SIGNAL
from lobtui.results.run import RunResult

_REFERENCES = {
    "oracle": "knows every true label, and acts on it whatever that costs",
    "ceiling": "is the most that perfect foresight could earn after costs",
    "horizon_ceiling": "is perfect foresight, with each trip as long as the horizon",
    NO_SIGNAL: "is the same strategy, tuned with no model",
    "reversal": "buys the last five days' losers, and sells their winners",
}
_BOOK_RUNGS = {
    "stale_mid": "trades at a price from before the signal",
    "mid": "trades at the decision's mid",
    "latency": "trades at the mid when the order arrives",
    "spread": "trades at the ask or the bid then",
    "net": "also meets the displayed depth, and pays fees and taxes",
}
_BAR_RUNGS = _BOOK_RUNGS | {
    "mid": "trades at the close that gave the signal",
    "latency": "trades at the next price that an order could get",
    "spread": "also pays half the spread",
    "net": "also pays impact, fees and taxes",
}
_RESTING_RUNGS = {
    "mid": "has no latency, and books each fill at the mid",
    "latency": "adds the latencies",
    "spread": "books each fill at its own price",
    "net": "adds lots, depth and fees",
}


def starred(name: str) -> str:
    """Mark a strategy or a rung that looks ahead."""
    return f"{name}*" if name in LOOKS_AHEAD else name


def explained(style: ChartStyle, result: RunResult, names: Iterable[str]) -> Group:
    """A line for each of these references and rungs that needs one."""
    meanings = _REFERENCES | (_BAR_RUNGS if result.details.interval else _BOOK_RUNGS)
    if result.quoting:
        meanings |= _RESTING_RUNGS
    elif result.backtests and result.backtests[result.graded][result.final_rung].orders:
        meanings["net"] = "waits in the queue at the best quote, and pays fees and taxes"
    known = [name for name in names if name in meanings and name not in result.models]
    return Group(*(Text.assemble((starred(name), "bold"), f" {meanings[name]}.", style=style.muted) for name in known))
