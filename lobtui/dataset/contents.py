"""What some order books hold besides their prices, which decides the features that can be made from them."""

from itertools import groupby

from lobtui.data.columns import Event
from lobtui.data.store import Part, Pool

NOUNS = {
    "sizes": "sizes",
    "trades": "trades",
    "orders": "order events",
    "last_price": "last price",
    "turnover": "turnover",
}
_EXTRAS = ("last_price", "turnover")
_PEEK_ROWS = 20_000


def lacking(pool: Pool) -> dict[str, Part]:
    """Each of `NOUNS` that some of the books are without, with a day that shows it."""
    found = {name: part for part in pool.parts for name in _EXTRAS if name not in part.extras}
    for _, group in groupby(sorted(pool.parts, key=_feed), _feed):
        days = list(group)
        if not any(day.quality.executions for day in days):  # one quiet day is no sign of a feed without trades
            found["trades"] = days[0]
        found |= {name: days[0] for name in _EXTRAS if not any(_has_values(pool, day, name) for day in days)}
        found |= dict.fromkeys(_lacking_in_rows(pool, days[0]), days[0])
    return found


def _feed(part: Part) -> tuple[str, str]:
    return part.symbol, part.source


def _has_values(pool: Pool, part: Part, name: str) -> bool:
    """A feed that does not give a value may still have its column, full of nulls or zeros."""
    if name not in part.extras:
        return False
    import polars as pl

    return bool(pool.scan(part).select((pl.col(name) > 0).any()).collect().item())


def _lacking_in_rows(pool: Pool, part: Part) -> list[str]:
    if part.source == "lobster" or not part.levels:
        return []
    import polars as pl  # here, since launching a run does not otherwise need it

    has = {"sizes": pl.col("bid_sz_1").is_not_null().any(), "orders": (pl.col("type") == Event.NEW.value).any()}
    found = pool.scan(part).head(_PEEK_ROWS).select(**has).collect()
    return [name for name in has if not found[name].item()]
