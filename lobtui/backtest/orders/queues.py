"""Queue models: what an event at a resting order's own price does to it."""

from lobtui.backtest.costs import CAUTIOUS, EXACT
from lobtui.backtest.orders.state import step


@step
def after_execution(model: int, ahead: float, size: float, joined_later: bool) -> tuple[float, float]:
    """How much of a visible execution reaches the order, and the size that is then ahead of it."""
    if model == EXACT:
        return (size, 0.0) if joined_later else (0.0, max(ahead - size, 0.0))
    return max(size - ahead, 0.0), max(ahead - size, 0.0)


@step
def after_cancel(model: int, ahead: float, size: float, joined_later: bool) -> float:
    """The size that is ahead of the order after another's cancel."""
    was_behind = model == CAUTIOUS or (model == EXACT and joined_later)
    return ahead if was_behind else max(ahead - size, 0.0)
