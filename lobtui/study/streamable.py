"""What a study's settings alone say cannot stream, so that a paper run is refused before it starts."""

from collections.abc import Collection, Iterable

from lobtui.errors import InputError
from lobtui.study.schema import Study


def require_streamable(study: Study) -> None:
    obstacles = {
        "features.sql cannot stream: a query may read any earlier row.": study.features.sql,
        f"backtest.strategy = {study.backtest.strategy} cannot stream: it ranks all symbols at once, and a stream "
        "cannot know which have yet to come.": study.backtest.enabled and study.backtest.is_portfolio,
        "data.decide_at cannot stream: its bars hold the day's close, which comes later.": study.data.decide_at,
    }
    for obstacle in (text for text, applies in obstacles.items() if applies):
        raise InputError(obstacle)


def require_fitted(study: Study, trades: bool, symbols: Iterable[str], fitted: Collection[str]) -> None:
    """Refuse a new symbol where the run fitted something to each of its own."""
    for symbol in (symbol for symbol in symbols if symbol not in fitted):
        if trades and study.backtest.rests_orders:
            own = ", ".join(fitted)
            raise InputError(f"{symbol} cannot stream: the run's orders were fitted to the book of {own}.")
        if study.label.kind == "values":
            raise InputError(f"{symbol} cannot stream: the model forecasts values, and was not fitted on its own.")
