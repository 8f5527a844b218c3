"""A study's bars as one table: at its interval, in its dates, adjusted, and cut into unbroken stretches."""

from dataclasses import dataclass, replace
from datetime import date, time
from itertools import groupby

import polars as pl

from lobtui.data import intervals, reference, resample, timeseries
from lobtui.data.closures import Closures, united
from lobtui.data.columns import BAR_VALUES
from lobtui.data.local_times import NEW_YORK, local_time
from lobtui.data.store import Part, Pool
from lobtui.dataset import selection
from lobtui.dataset.features.bars.formulaic import MIN_SYMBOLS
from lobtui.dataset.sources.bars import stretches
from lobtui.errors import InputError
from lobtui.study.data import Data
from lobtui.text import counted

_SESSION = time(9, 30), time(16)
_COVERED = 0.95
_STRAY = 0.01  # how far outside its bar's range a price may lie, as a settlement or a closing auction can
STRAY_OPEN, STRAY_CLOSE = (timeseries.outside_range(price, _STRAY) for price in ("open", "close"))
SOUND_OPEN = pl.when(~STRAY_OPEN & ~STRAY_CLOSE).then("open")
FORWARD_SCALE = (pl.col("close") / pl.col("adj_close")).first(ignore_nulls=True)
_PRICES = ("open", "high", "low", "close", "bid", "ask")


@dataclass(frozen=True, eq=False)
class History:
    """A series is bars that have only a close."""

    stored: pl.DataFrame  # as SQL sees them, with the venue's `local_time`
    parts: list[Part]  # one for each symbol, standing for all its pieces
    interval: str
    pieces: list[Part]  # as they are stored
    members: pl.DataFrame | None
    sectors: pl.DataFrame | None
    factors: pl.DataFrame | None
    remarks: list[str]
    survivorship: str  # why a panel's universe may be biased, if it may

    @property
    def is_series(self) -> bool:
        return self.parts[0].kind == "series"

    @property
    def view(self) -> str:
        return "series" if self.is_series else "bars"

    @property
    def length_ns(self) -> int:
        return intervals.length_ns(self.interval)

    @property
    def closures(self) -> Closures:
        return united(part.closures for part in self.pieces)

    def lacking(self) -> frozenset[str]:
        empty = {name for name in BAR_VALUES if self.stored[name].null_count() == self.stored.height}
        # Lists of sectors are today's, so a stock that has none is one that did not survive.
        partial = self.sectors is None or self.sectors.drop_nulls().height < len(self.parts)
        if partial:
            empty |= {"sector", "industry"}
        if len(self.parts) < MIN_SYMBOLS:
            empty.add("peers")
        return frozenset(empty)

    def prepared(self, stored: pl.DataFrame) -> pl.DataFrame:
        """Stored rows, or the leak check's altered ones, adjusted by `factor`, with `stretch`, `member` and sectors."""
        crypto = [part.symbol for part in self.parts if part.instrument == "crypto"]
        frame = stretches.numbered(stored, self.length_ns, crypto, not self.is_series, self.closures)
        frame = adjusted(frame).with_columns(member=self._member(stored))
        if self.sectors is None:
            return frame
        numbers = self.sectors.with_columns(pl.col("sector", "industry").rank("dense").cast(pl.Int32))
        return frame.join(numbers, "symbol", how="left", maintain_order="left")

    def _member(self, stored: pl.DataFrame) -> pl.Series | pl.Expr:
        if self.members is None:
            return pl.lit(True)
        rows = stored.select("symbol", "date").with_row_index().join(self.members, "symbol")
        within = rows.filter(pl.col("start") <= pl.col("date"), (pl.col("date") < pl.col("end")).fill_null(True))
        return pl.int_range(pl.len(), dtype=pl.UInt32).is_in(within["index"].implode())


def adjusted(bars: pl.DataFrame) -> pl.DataFrame:
    """With every price on the scale of `adj_close`, and the `factor` that took it there."""
    factor = (pl.col("adj_close") / pl.col("close")).fill_null(1).fill_nan(1)
    bars = bars.with_columns(pl.col(*_PRICES, "^final$", "quote_volume") * factor, factor=factor)
    return bars.with_columns(close=pl.coalesce("adj_close", "close"))


def load(pool: Pool, own: Pool, data: Data, panel: bool) -> History:
    interval, remarks = selection.interval(own, data), list[str]()
    zones = {part.symbol: part.timezone for part in own.parts}  # the newest, so that a symbol's pieces stay together
    in_zones = [part if part.kind == "book" else replace(part, timezone=zones[part.symbol]) for part in own.parts]
    venues = sorted(in_zones, key=lambda part: (part.timezone, part.interval))
    frames = [
        _read(Pool(own.store, list(parts)), interval, data, remarks)
        for _, parts in groupby(venues, lambda part: (part.timezone, part.interval))
    ]
    frame = frames[0] if len(frames) == 1 else pl.concat(frames).sort("symbol", "ts")
    frame = frame.filter(
        pl.col("date").is_between(data.start or date.min, data.end or date.max), pl.col("close").is_not_null()
    )
    if interval == "1d" and own.parts[0].kind == "bars" and all(part.instrument != "crypto" for part in own.parts):
        before, frame = frame.height, stretches.on_trading_days(frame)
        if stray := before - frame.height:
            remarks.append(f"Left out {counted(stray, 'stray row')} on days when hardly any other symbol has one.")
    if frame.is_empty():
        raise InputError(f"The data has no whole {interval} bar in the study's dates and hours.")
    first = {part.symbol: part for part in sorted(own.parts, key=lambda part: part.date, reverse=True)}
    counts = dict(frame["symbol"].rle().struct.unnest().select("value", "len").iter_rows())
    parts = [replace(first[symbol], date="", rows=rows) for symbol, rows in counts.items()]
    members = reference.members(pool, list(counts)) if panel else None
    members = None if members is None or members.is_empty() else members  # a list of another market
    if members is not None and (never := sorted(set(counts) - set(members["symbol"]))):
        remarks.append(
            f"The membership data never lists {len(never)} of the {len(counts)} symbols, such as "
            f"{', '.join(never[:5])}, so they are not used. If a ticker was changed, add its membership period "
            "under the name that the prices have."
        )
    sectors, factors = reference.sectors(pool, list(counts)), reference.factors(pool) if panel else None
    stocks = sum(part.kind == "bars" and part.instrument == "shares" for part in parts)
    bias = "The stocks are not chosen by who was in an index at the time" if stocks > 1 else ""
    if panel:
        bias = _survivorship(pool, members, frame["date"])
    return History(frame, parts, interval, own.parts, members, sectors, factors, remarks, bias)


def _survivorship(pool: Pool, priced: pl.DataFrame | None, dates: pl.Series) -> str:
    if priced is None:
        return "There is no index membership data"
    during = (pl.col("start") <= dates.max()) & (pl.col("end") > dates.min()).fill_null(True)
    have, listed = (
        periods.filter(during)["symbol"].n_unique() for periods in (priced, timeseries.united(pool, "members"))
    )
    if have >= _COVERED * listed:
        return ""
    return f"There are prices for only {have:,} of the {listed:,} stocks that were in the index"


def _read(own: Pool, interval: str, data: Data, remarks: list[str]) -> pl.DataFrame:
    """Parts of one venue and interval."""
    first = own.parts[0]
    if first.kind == "book":
        if first.instrument == "normalised":
            raise InputError("FI-2010 has no times or real prices, so it cannot be made into bars.")
        frame = resample.book(own, "1m" if data.decide_at else interval)
    elif first.kind == "series":
        frame = timeseries.series(own)
        frame = (frame if first.interval == interval else resample.series(frame, interval)).rename({"name": "symbol"})
        frame = frame.rename({"value": "close"})
    else:
        frame = _without_stray_prices(timeseries.bars(own), remarks)
    frame = frame.with_columns(pl.lit(None, pl.Float64).alias(name) for name in BAR_VALUES if name not in frame.columns)
    regular = data.decide_at and (first.timezone, first.instrument) == (NEW_YORK, "shares")
    if (hours := data.hours or (regular and _SESSION)) and intervals.length_ns(
        first.interval or "1m"
    ) < intervals.DAY_NS:
        frame = frame.filter(local_time(first.timezone).dt.time().is_between(*hours, closed="left"))
    if data.decide_at:
        frame = _until(frame, data.decide_at, first.timezone)
    elif first.kind == "bars" and first.interval != interval:
        frame = resample.bars(frame, interval, first.timezone)
    return adjusted_forwards(frame).with_columns(local_time=local_time(first.timezone).dt.time())


def _without_stray_prices(bars: pl.DataFrame, remarks: list[str]) -> pl.DataFrame:
    """Leave out closes that lie outside their bar's low and high, and the opens of bars where either does.

    Where over a fifth of a symbol's closes do, they are on another scale than the range, and stay.
    """
    if not (count := bars.select((STRAY_OPEN | STRAY_CLOSE).sum()).item()):
        return bars
    remarks.append(f"Nothing is traded at the open or close of {counted(count, 'bar')} where it is outside the range.")
    return bars.with_columns(SOUND_OPEN).filter(~STRAY_CLOSE | (STRAY_CLOSE.mean().over("symbol") > 0.2))


def adjusted_forwards(bars: pl.DataFrame) -> pl.DataFrame:
    """Vendors scale a price by the dividends that came after it. From the first close on, only those before count."""
    return bars.with_columns(pl.col("adj_close") * FORWARD_SCALE.over("symbol"))


def _until(bars: pl.DataFrame, decision: time, timezone: str) -> pl.DataFrame:
    """Daily bars that end at the decision, with the day's real close, where its order fills, as `final`."""
    local = pl.col("date").dt.combine(decision, "ns").dt.replace_time_zone(timezone, ambiguous="earliest")
    deadline = local.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    early = bars.with_columns(
        deadline=deadline,
        **{
            name: pl.col(source).last().over("symbol", "date")
            for name, source in (("final", "close"), ("final_ts", "known_ts"))
        },
    )
    days = (
        early.filter(pl.col("known_ts") <= pl.col("deadline"))
        .group_by("symbol", "date", maintain_order=True)
        .agg(*timeseries.merged(["ts", *BAR_VALUES, "final", "final_ts"]), known_ts=pl.col("deadline").first())
    )
    if not (bars.select(pl.col("known_ts") > deadline).to_series().any() and days.height):
        raise InputError(f"data.decide_at: the bars must run from before {decision} until after it.")
    return days.with_columns(interval=pl.lit("1d"), seq=pl.col("date").cast(pl.Int64))
