"""Simulated bars, panels and series, in their vendors' formats. Each function returns the files that it wrote."""

from collections.abc import Sequence
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
from scipy.signal import lfilter

from lobtui import memory
from lobtui.data import intervals
from lobtui.data.simulate.folder import check_symbols, write
from lobtui.errors import InputError

MAX_ROWS = 20_000_000
PLANTED_DRIFT_BPS, PLANTED_REVERSAL = 20.0, 0.1
_ROW_BYTES = 350  # at the peak
_TREND_BARS = 100
_SECTORS = ("Energy", "Finance", "Health", "Technology")


def _check(rows: int, last: np.datetime64, seed: int) -> None:
    if not 1 < rows <= MAX_ROWS or last > np.datetime64("2199") or seed < 0:
        raise InputError(f"A simulation takes from 2 to {MAX_ROWS:,} rows, dates before 2199, and a seed from 0.")
    memory.require(rows * _ROW_BYTES, f"Simulating {rows:,} rows", "Lower --days, or take fewer symbols")


def _persistent(shocks: np.ndarray, keeps: float) -> np.ndarray:
    """An AR(1) along the first axis, with the variance of its shocks."""
    return lfilter([np.sqrt(1 - keeps**2)], [1, -keeps], shocks, axis=0)


def _clusters(rng: np.random.Generator, shape: int | tuple[int, int]) -> np.ndarray:
    return np.exp(0.4 * _persistent(rng.standard_normal(shape), 0.98) - 0.16)


def _weekdays(start: date, days: int) -> np.ndarray:
    return np.busday_offset([start], np.arange(days), roll="forward")


def _wicks(rng: np.random.Generator, opens: np.ndarray, closes: np.ndarray, sigma: np.ndarray) -> dict[str, np.ndarray]:
    """The extremes of a Brownian bridge from each open to its close."""
    move = np.log(closes / opens)
    up, down = (np.sqrt(move**2 + 2 * sigma**2 * rng.exponential(size=move.shape)) for _ in range(2))
    high, low = opens * np.exp((move + up) / 2), opens * np.exp((move - down) / 2)
    return {"open": opens, "high": high, "low": low, "close": closes}


def write_klines(
    folder: Path,
    symbols: Sequence[str] = ("SIMAUSDT",),
    start: date = date(2023, 1, 1),
    days: int = 365,
    interval: str = "1h",
    drift_bps: float = 0.0,
    seed: int = 0,
) -> list[Path]:
    """Binance klines of a martingale with volatility clusters, 50 bp an hour.

    `drift_bps` plants a trend of that much in each bar, whose sign turns once in 100 bars on average.
    """
    check_symbols(symbols)
    interval = intervals.normal(interval)
    if not intervals.divides(interval, "1d"):
        raise InputError("Simulated bars must fit a whole number of times into a day.")
    length_ms = intervals.length_ns(interval) // 10**6
    count = days * 86_400_000 // length_ms
    _check(count * len(symbols), np.datetime64(start) + days, seed)
    opened = np.datetime64(start, "ms").astype(np.int64) + length_ms * np.arange(count)
    texts = {}
    for index, symbol in enumerate(symbols):
        rng = np.random.default_rng([seed, index])
        activity = _clusters(rng, count)
        sigma = 0.005 * np.sqrt(length_ms / 3_600_000) * activity
        trend = drift_bps / 1e4 * np.cumprod(np.where(rng.random(count) < 1 / _TREND_BARS, -1, 1))
        shocks = rng.standard_normal(count)
        closes = 100 * np.exp(np.cumsum(trend + sigma * shocks - sigma**2 / 2))
        bars = pl.DataFrame(_wicks(rng, np.append(100, closes[:-1]), closes, sigma)).select(pl.all().round_sig_figs(5))
        volume = np.ceil(1000 * activity * (1 + np.abs(shocks)) * rng.lognormal(0, 0.3, count))
        columns = {"volume": volume, "closed": opened + length_ms - 1, "quote": np.round(volume * closes, -2)}
        rows = pl.DataFrame({"opened": opened}).hstack(bars).hstack(pl.DataFrame(columns))
        rows = rows.with_columns(trades=0, taker_base=0, taker_quote=0, unused=0)
        texts[f"{symbol}-{interval}-{start}.csv"] = rows.write_csv(include_header=False, float_scientific=False)
    return write(folder, {"kind": "bars", "drift_bps": drift_bps, "seed": seed}, texts)


def write_panel(
    folder: Path,
    stocks: int | Sequence[str] = 40,
    start: date = date(2018, 1, 2),
    days: int = 1500,
    reversal: float = 0.0,
    members: bool = False,
    factors: bool = False,
    seed: int = 0,
) -> list[Path]:
    """A long table of daily prices: independent martingales of 1.5% a day.

    `reversal` is the part of a stock's own last five days' return that it gives back on the next. `members` adds
    membership periods, late listings, delistings and sectors. `factors` adds common returns, and French's file of them.
    """
    symbols = [f"SIM{k + 1:0{len(str(stocks))}}" for k in range(stocks)] if isinstance(stocks, int) else list(stocks)
    check_symbols(symbols)
    _check(days * len(symbols), np.datetime64(start) + days * 7 // 5, seed)
    if not 0 <= reversal <= 0.5:
        raise InputError("The reversal must be between 0 and 0.5.")
    rng, dates, shape = np.random.default_rng(seed), _weekdays(start, days), (days, len(symbols))
    sigma, texts = 0.015 * _clusters(rng, shape), {}
    night, session = (sigma * np.sqrt(share) * rng.standard_normal(shape) for share in (0.2, 0.8))
    returns = lfilter([1], [1, *[reversal] * 5], night + session, axis=0) - sigma**2 / 2
    if factors:
        common = np.round(rng.standard_normal((days, 4)) * [0.01, 0.005, 0.005, 0.007], 4)
        returns += common @ (rng.normal(0, 0.3, (4, len(symbols))) + np.array([[1], [0], [0], [0]]))
        table = pl.DataFrame(100 * common, [f"SIM-{name}" for name in ("Mkt-RF", "SMB", "HML", "Mom")], orient="row")
        table = table.select(pl.Series("day", dates).dt.strftime("%Y%m%d"), pl.all(), pl.lit(0.0).alias("SIM-RF"))
        texts["SIM_factors.csv"] = "Simulated factors.\n\n" + table.write_csv(float_precision=2).removeprefix("day")
    closes = rng.uniform(40, 120, len(symbols)) * np.exp(np.cumsum(returns, axis=0))
    prices = _wicks(rng, closes / np.exp(returns - night), closes, sigma)
    volume = 1000 * np.ceil(sigma / 0.015 * rng.lognormal(5, 0.3, shape)).astype(np.int64)
    keys = {"date": np.tile(dates, len(symbols)), "symbol": np.repeat(symbols, days)}
    rows = pl.DataFrame(keys | {name: values.T.ravel() for name, values in (prices | {"volume": volume}).items()})
    price = pl.col(*prices)
    rows = rows.with_columns(pl.when(price >= 10).then(price.round(2)).otherwise(price.round_sig_figs(4)))
    if members:
        periods = _membership_periods(rng, symbols, dates)
        listed = pl.col("date").is_between("listed", pl.col("delisted").fill_null(date.max), "left")
        rows = rows.join(periods, "symbol", maintain_order="left").filter(listed).select(rows.columns)
        texts["SIM_members.csv"] = periods.select("symbol", "start_date", "end_date").write_csv()
        sectors = [f"SIM {_SECTORS[k % len(_SECTORS)]}" for k in range(len(symbols))]
        industries = [f"{name} {k // len(_SECTORS) % 2 + 1}" for k, name in enumerate(sectors)]
        texts["SIM_sectors.csv"] = pl.DataFrame(
            {"symbol": symbols, "sector": sectors, "industry": industries}
        ).write_csv()
    texts["SIM_prices.csv"] = rows.write_csv(float_scientific=False)
    return write(folder, {"kind": "panel", "reversal": reversal, "seed": seed}, texts)


def _membership_periods(rng: np.random.Generator, symbols: list[str], dates: np.ndarray) -> pl.DataFrame:
    """Draw membership periods.

    Of every ten stocks one lists late, one joins late, one leaves the index, and one is delisted.
    """
    role, half = pl.int_range(pl.len()) % 10, len(dates) // 2
    early, late = (pl.Series(dates[rng.integers(*span, len(symbols))]) for span in ((0, half + 1), (half, len(dates))))
    first = pl.lit(dates[0].item())
    return pl.DataFrame({"symbol": symbols}).with_columns(
        listed=pl.when(role == 3).then(early).otherwise(first),
        start_date=pl.when(role.is_in([3, 5])).then(early).otherwise(first),
        end_date=pl.when(role.is_in([7, 9])).then(late),
        delisted=pl.when(role == 9).then(late),
    )


def write_rate(
    folder: Path, name: str = "SIMRATE", start: date = date(2004, 1, 2), days: int = 5000, seed: int = 0
) -> list[Path]:
    """A daily rate in percent, as FRED gives it: near a random walk of 5 bp a day, with an empty cell on holidays."""
    check_symbols([name])
    _check(days, np.datetime64(start) + days * 7 // 5, seed)
    rng = np.random.default_rng(seed)
    rate = 3.5 + lfilter([1], [1, -0.999], 0.05 * _clusters(rng, days) * rng.standard_normal(days))
    day = pl.col("observation_date")
    open_ = ~day.dt.strftime("%m-%d").is_in(["01-01", "07-04", "12-25"])
    rows = pl.DataFrame({"observation_date": _weekdays(start, days), name: rate})
    text = rows.with_columns(pl.when(open_).then(name)).write_csv(float_precision=2)
    return write(folder, {"kind": "series", "seed": seed}, {f"{name}.csv": text})


def write_channels(
    folder: Path,
    names: Sequence[str] = ("SIMFLOW", "SIMHEAT", "SIMLOAD"),
    start: date = date(2023, 1, 1),
    days: int = 250,
    seed: int = 0,
) -> list[Path]:
    """Hourly channels with a daily and a weekly season, a wandering level, and noise."""
    check_symbols(names)
    _check(24 * days * len(names), np.datetime64(start) + days, seed)
    rng, hours = np.random.default_rng(seed), np.arange(24 * days)
    columns = {}
    for name in names:
        waves = [
            size * np.sin(2 * np.pi * (hours / period + rng.random()))
            for period, size in ((24, 3), (12, 1), (168, 1.5))
        ]
        level, noise = (_persistent(rng.standard_normal(len(hours)), keeps) for keeps in (0.998, 0.6))
        columns[name] = 10 + sum(waves) + 2 * level + noise
    rows = pl.DataFrame({"date": (np.datetime64(start, "h") + hours).astype("M8[ms]"), **columns})
    text = rows.write_csv(float_precision=2, datetime_format="%Y-%m-%d %H:%M:%S")
    return write(folder, {"kind": "series", "seed": seed}, {"SIM_channels.csv": text})
