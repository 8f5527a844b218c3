"""A symbol's price over time: the closes of bars, the values of a series, or the mids of a book's days."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from lobtui.charts import axes
from lobtui.charts.plot import Plot, Series
from lobtui.charts.style import ChartStyle
from lobtui.data import timeseries
from lobtui.data.store import Pool
from lobtui.metrics.thinning import extremes

_POINTS = 2000
_MOST_WHOLE_DAYS = 10  # of a book. Beyond that, only each day's last mid is read


@dataclass(frozen=True, eq=False)
class Prices:
    title: str
    timezone: str
    rows: pl.DataFrame  # with `ts` and `price`, and all that is stored of a bar

    @property
    def seconds(self) -> np.ndarray:
        return self.rows["ts"].to_physical().to_numpy() / 1e9

    def plot(
        self,
        style: ChartStyle,
        marks: tuple[Series, ...] = (),
        span: tuple[float, float] | None = None,
        cursor: float | None = None,
    ) -> Plot:
        line = Series("", self.seconds, self.rows["price"].to_numpy())
        return Plot(style, self.title, [line, *marks], axes.clock(self.timezone), x_range=span, cursor=cursor)


def read(pool: Pool) -> Prices:
    """Read one symbol's parts of one kind and interval."""
    last = pool.parts[-1]
    if last.kind == "book":
        is_long = len(pool.parts) > _MOST_WHOLE_DAYS
        name, rows = "last mid of each day" if is_long else "mid", _mids(pool, is_long)
    elif last.kind == "bars":
        rows = timeseries.bars(pool).with_columns(price=pl.coalesce("adj_close", "close"))
        name = f"{last.interval} {'adjusted close' if rows['adj_close'].count() else 'close'}"
    else:
        name, rows = f"{last.interval} value", timeseries.series(pool).with_columns(price="value")
    return Prices(f"{last.symbol}, {name}{' (simulated)' if pool.simulated else ''}", last.timezone, rows)


def _mids(pool: Pool, last_only: bool) -> pl.DataFrame:
    days = []
    for part in pool.parts:
        quoted = pool.scan(part).select("ts", price="mid").drop_nulls()
        rows = (quoted.tail(1) if last_only else quoted).collect()
        days.append(rows[extremes(rows["price"].to_numpy(), _POINTS // len(pool.parts) + 1)])
    return pl.concat(days).sort("ts")
