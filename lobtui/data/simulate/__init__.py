"""Simulated order books, written as LOBSTER files and marked as simulated."""

from dataclasses import asdict, dataclass
from datetime import date
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl

from lobtui import files, memory
from lobtui.data.columns import MAX_LEVELS
from lobtui.data.simulate import engine
from lobtui.data.simulate.folder import check_symbols, mark
from lobtui.errors import InputError

Edge = Literal["queue", "none", "planted"]
OPEN_SECONDS = 34_200
TICK = 100  # LOBSTER units
_ROWS_PER_S, _CELL_BYTES = 30, 20  # roughly, with the copy that is written
_ROLES = ("message", "orderbook")


@dataclass(frozen=True)
class Market:
    """A simulated market's settings. With the defaults, a day resembles a large-tick stock such as INTC in 2012."""

    edge: Edge = "queue"
    minutes: float = 390
    levels: int = 10
    price: float = 27.0
    activity: float = 1.0  # scales the rate of every event
    volatility_clusters: bool = False
    drift: float = 0.0  # how much likelier a move is to be up than down, from -1 to 1
    seed: int = 0

    def __post_init__(self) -> None:
        limits = {"minutes": (0.1, 840), "levels": (1, MAX_LEVELS), "price": (5, 1e5), "activity": (0.001, 20)}
        for name, (low, high) in (limits | {"drift": (-1, 1), "seed": (0, 2**32)}).items():
            if not low <= getattr(self, name) <= high:
                raise InputError(f"--{name} must be between {low:g} and {high:g}.")
        if self.edge == "queue" and self.drift:
            raise InputError("--drift needs --edge none or planted: in the queue model the queues decide each move.")


def simulate_day(market: Market, symbol_index: int = 0, day_index: int = 0) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The message table and the order book table of one day."""
    seed = int(np.random.SeedSequence([market.seed, symbol_index, day_index]).generate_state(1)[0])
    events, book = engine.simulate(
        seed,
        market.minutes * 60,
        market.levels,
        round(market.price * 100),
        engine.EDGES.index(market.edge),
        float(market.activity),
        market.volatility_clusters,
        float(market.drift),
    )
    book[:, 0::2] *= TICK
    ns = pl.col("ns") + OPEN_SECONDS * 10**9
    messages = pl.DataFrame(events, ["ns", "type", "id", "size", "ticks", "side"], orient="row").select(
        pl.format("{}.{}", ns // 10**9, (ns % 10**9).cast(pl.String).str.zfill(9)).alias("time"),
        "type",
        "id",
        "size",
        pl.col("ticks") * TICK,
        "side",
    )
    return messages, pl.DataFrame(book, orient="row")


def write_days(folder: Path, market: Market, symbols: list[str], start: date, days: int) -> list[tuple[Path, int]]:
    """Write each symbol's weekdays from `start`. Returns each message file and its rows."""
    check_symbols(symbols)
    rows = _ROWS_PER_S * market.minutes * 60 * market.activity
    memory.require(
        rows * (engine.FIELDS + 4 * market.levels) * _CELL_BYTES,
        "Simulating a day",
        "Lower --minutes, --levels or --activity",
    )
    span = f"{OPEN_SECONDS * 1000}_{round((OPEN_SECONDS + market.minutes * 60) * 1000)}"
    plan = [
        (symbol_index, day_index, [f"{symbol}_{day}_{span}_{role}_{market.levels}.csv" for role in _ROLES])
        for day_index, day in enumerate(np.busday_offset([start], np.arange(days), roll="forward"))
        for symbol_index, symbol in enumerate(symbols)
    ]
    mark(folder, asdict(market), [name for _, _, names in plan for name in names])
    written = []
    for symbol_index, day_index, names in plan:
        tables = simulate_day(market, symbol_index, day_index)
        for name, table in zip(names, tables, strict=True):
            with files.replacing(folder / name) as scratch:
                table.write_csv(scratch, include_header=False)
        written.append((folder / names[0], tables[0].height))
    return written
