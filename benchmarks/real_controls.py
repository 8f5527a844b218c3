"""The grades of markets made from real prices, with each move's direction drawn at random, and with an edge planted.

A market keeps its real sizes of moves, volumes, spreads and correlations. The planted edge is a slow state that shows
in the last digit of a volume, and adds a drift. Its t is that of the daily net returns of simply following the state.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import count
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import real_data, scratch
from lobtui import api
from lobtui.audit import leaks
from lobtui.jobs import process
from tests.helpers import spawn_inline

LEAST_T = 3.5
STUDY = """
[data]
kind = "{kind}"
[features]
groups = ["last_move"]
window = 20
sql = "SELECT symbol, date, seq, {state} AS state FROM {kind}"
[label]
kind = "direction"
[models.logistic]
[models.last_move]
"""


@dataclass(frozen=True)
class Market:
    rows: pl.DataFrame
    facts: dict[str, str]
    settings: dict[str, object]
    kind: str = "bars"
    state: str = "volume % 2 * 2 - 1"


@cache
def real(name: str) -> pl.DataFrame:
    return pl.read_parquet(real_data() / name).rename({"date": "time"}, strict=False).sort("symbol", "time")


def slow_state(random: np.random.Generator, rows: int, length: float) -> np.ndarray:
    return np.cumprod(np.where(random.random(rows) < 1 / length, -1, 1))


def redrawn(bars: pl.DataFrame, flips: np.ndarray, state: np.ndarray, drift: float) -> pl.DataFrame:
    """One symbol's bars, each mirrored or not. The drift is in standard deviations of a bar's return."""
    open_, high, low, close = (bars[name].to_numpy() for name in ("open", "high", "low", "close"))
    overnight = (flips * (open_ / np.append(open_[0], close[:-1]) - 1)).clip(-0.3, 0.3)
    within = (flips * (close / open_ - 1)).clip(-0.3, 0.3)
    within += drift * np.std(overnight + within) * np.append(0, state[:-1])
    new_close = close[0] * np.cumprod((1 + overnight) * (1 + within))
    new_open = new_close / (1 + within)
    wicks = np.stack([high / np.maximum(open_, close), np.minimum(open_, close) / low])
    upper, lower = np.where(flips > 0, wicks, wicks[::-1])
    volume = np.ceil(bars["volume"].to_numpy() * close / new_close / 2) * 2 + (state > 0)  # at the real traded value
    prices = {"high": np.maximum(new_open, new_close) * upper, "low": np.minimum(new_open, new_close) / lower}
    return bars.select("symbol", "time").with_columns(open=new_open, **prices, close=new_close, volume=volume)


def of_symbols(random: np.random.Generator, rows: pl.DataFrame, symbols: int, bars: int, t: float) -> pl.DataFrame:
    """The bars of one time are flipped together, so that symbols stay correlated."""
    times = rows["time"].unique().sort()
    times = times.slice(int(random.integers(len(times) - bars)), bars)
    rows = rows.filter(pl.col("time").is_in(times.implode())).filter(pl.len().over("symbol") == bars)
    chosen = random.choice(rows["symbol"].unique().sort(), symbols, replace=False)
    flips, drift = random.choice([-1, 1], bars), t / np.sqrt(bars / 2 * max(symbols / 2, 1))
    return pl.concat(redrawn(rows.filter(symbol=name), flips, slow_state(random, bars, 60), drift) for name in chosen)


def stocks() -> pl.DataFrame:
    rows = real("sp500/survivors_2000_2020.parquet")
    return rows.with_columns(pl.col("open", "high", "low", "close") * pl.col("adj_close") / pl.col("close"))


def coin(random: np.random.Generator, t: float) -> Market:
    return Market(of_symbols(random, real("coins_1h.parquet"), 1, 6000, t * 1.2), {"venue": "binance"}, {})


def stock(random: np.random.Generator, t: float) -> Market:
    return Market(of_symbols(random, stocks(), 1, 3000, t), {"venue": "XNYS", "prices": "adjusted"}, {})


def panel(random: np.random.Generator, t: float) -> Market:
    settings = {"label.kind": "median", "backtest.strategy": "top_k", "backtest.k": 10, "data.survivorship_free": True}
    return Market(of_symbols(random, stocks(), 20, 1500, t), {"venue": "XNYS", "prices": "adjusted"}, settings)


def book(random: np.random.Generator, t: float) -> Market:
    """An hour a day of an A-share's snapshots, each change of the mid mirrored or not. The drift is in whole ticks."""
    rows = real(f"ashare/CN{random.choice([2, 4, 7])}.parquet").filter(pl.col("time").dt.hour() == 10)
    rows = rows.filter(pl.col("time").dt.date().rank("dense") <= 44)
    rows = rows.filter(pl.col("ask_price_1") > pl.col("bid_price_1"), pl.col("bid_price_1") > 0)
    mid, day = (pl.col("ask_price_1") + pl.col("bid_price_1")) / 2, pl.col("time").dt.date()
    change = rows.select(mid.diff().over(day).fill_null(0)).to_series().to_numpy()
    state, price = slow_state(random, rows.height, 400), rows.select(mid.mean()).item()
    drift = t * change.std() / np.sqrt(rows.height / 2) + (t > 0) * 36e-4 * price / 400  # and a round trip's cost
    planted = 0.01 * np.append(0, state[:-1]) * (random.random(rows.height) < drift / 0.01)
    added = rows.select("time", added=change * (random.choice([-1, 1], rows.height) - 1) + planted)
    shift = added.select(pl.col("added").cum_sum().over(day)).to_series()
    rows = rows.with_columns(
        (pl.col("^(ask|bid)_price_.$") + shift).round(2),
        bid_size_1=pl.col("bid_size_1") // 2 * 2 + pl.Series(state > 0),
    )
    settings = {"samples.clock": "events", "label.kind": "move", "label.horizon": 20, "backtest.holding": 10**6}
    return Market(rows, {"venue": "XSHG"}, settings, "book", "bid_sz_1 % 2 * 2 - 1")


KINDS: list[Callable[[np.random.Generator, float], Market]] = [coin, stock, panel, book]


def summary(market: Market, folder: Path, changes: dict[str, object]) -> dict:
    folder.mkdir()
    market.rows.write_parquet(folder / "prices.parquet")
    (folder / "study.toml").write_text(STUDY.format(kind=market.kind, state=market.state))
    lab = api.open(folder)
    lab.import_data(folder / "prices.parquet", **market.facts)
    return lab.run(folder / "study.toml", market.settings | changes).summary


def plain_t(market: Market, folder: Path) -> float:
    rule = {"only": "rule", "models.rule.kind": "signal", "models.rule.sql": market.state, "features.sql": ""}
    found = summary(
        market, folder, rule | {"backtest.strategy": market.settings.get("backtest.strategy", "long_short")}
    )
    test_days = market.rows["time"].cast(pl.Date).n_unique() // 2
    return (found["backtests"]["rule"]["net"]["daily_sharpe"] or 0) * np.sqrt(test_days)


def main() -> None:
    process.spawn = spawn_inline
    leaks.check = lambda *arguments: None  # it would take most of the time, and the state is the row's own
    without, planted, ts = Counter(), Counter(), []
    for seed in range(100):
        with scratch() as folder:
            market = KINDS[seed % 4](np.random.default_rng(seed), 0)
            without[summary(market, folder / "graded", {})["verdict"]["grade"]] += 1
    print(f"100 with no edge (goal: at most 5 with skill, none tradable): {dict(without)}", flush=True)
    for seed in count(100):
        with scratch() as folder:
            market = KINDS[len(ts) % 4](np.random.default_rng(seed), 4.5)
            if (t := plain_t(market, folder / "plain")) >= LEAST_T:
                grade = summary(market, folder / "graded", {})["verdict"]["grade"]
                print(f"  {KINDS[len(ts) % 4].__name__}, t = {t:.1f}: {grade}", flush=True)
                planted[grade] += 1
                ts.append(t)
        if len(ts) == 50:
            break
    reach = f"{min(ts):.1f} to {max(ts):.1f}, median {np.median(ts):.1f}"
    print(f"50 with a net t of {reach} (goal: at least 40 tradable): {dict(planted)}")
