"""What a stream gives back. Its frames are built when they are first read."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from lobtui.backtest import matching
from lobtui.backtest.execution import fill_columns
from lobtui.backtest.orders.state import SENT_ORDER
from lobtui.backtest.orders.tables import orders_frame
from lobtui.data.export import unique_names
from lobtui.dataset.targets.base import Columns

_NONE = np.zeros(0, np.int64)


class Keys(NamedTuple):
    symbol: str
    day: np.ndarray | int  # from 1970
    seq: np.ndarray
    ts: np.ndarray


NO_KEYS = Keys("", 0, _NONE, _NONE)


class Predicted(NamedTuple):
    keys: Keys
    x: np.ndarray  # unscaled features
    columns: Callable[[], Columns]  # the model's, in a run's predictions
    mid: np.ndarray
    score: np.ndarray


class Filled(NamedTuple):
    keys: Keys
    fills: np.ndarray  # the engine's rows
    rested: np.ndarray | bool = False  # whether each one's order was waiting in a queue


class Sent(NamedTuple):
    symbol: str
    day: np.ndarray | int  # on which each was sent
    ids: np.ndarray
    orders: np.ndarray  # `SENT_ORDER`s


class Account(NamedTuple):
    symbol: str
    ts: int  # of the last row, in nanoseconds
    mid: float
    position: float
    profit: float  # after all costs, with the position valued at the mid
    target: int | None  # -1, 0 or 1, under a strategy that holds a position


_ACCOUNT = {"symbol": pl.String, "ts": pl.Int64, **dict.fromkeys(("mid", "position", "profit"), pl.Float64)}


class Form(NamedTuple):
    """What the frames of all a stream's updates share."""

    model: str
    features: list[str]
    nothing: Predicted  # of no rows, for the columns of an empty frame
    multiplier: float  # of a contract


@dataclass(eq=False)
class Update:
    """What one call of a stream brought. The lists are what the frames are made of, and are quick to test."""

    form: Form
    predicted: list[Predicted] = field(default_factory=list)
    filled: list[Filled] = field(default_factory=list)
    ended: list[Sent] = field(default_factory=list)
    open: list[Sent] = field(default_factory=list)
    standing: list[Account] = field(default_factory=list)

    @staticmethod
    def joined(updates: Sequence["Update"]) -> "Update":
        """What some calls brought together. Its frames are far quicker to build than each one's."""
        return replace(
            updates[-1],
            predicted=[own for update in updates for own in update.predicted],
            filled=[own for update in updates for own in update.filled],
            ended=[own for update in updates for own in update.ended],
        )

    @cached_property
    def predictions(self) -> pl.DataFrame:
        """A row for each new sample, with the columns of a run's predictions, less the labels."""
        pieces = self.predicted or [self.form.nothing]
        columns = pl.concat(pl.DataFrame(own.columns()) for own in pieces)
        return self._named("model", _keys([own.keys for own in pieces]).hstack(columns))

    @cached_property
    def features(self) -> pl.DataFrame:
        """Unscaled, with a row for each prediction."""
        pieces = self.predicted or [self.form.nothing]
        keys = _keys([own.keys for own in pieces])
        names = unique_names([*keys.columns, *self.form.features])[keys.width :]
        values = np.concatenate([own.x for own in pieces])
        return keys.hstack(pl.DataFrame(values, names, orient="row", nan_to_null=True))

    @cached_property
    def fills(self) -> pl.DataFrame:
        pieces = self.filled or [Filled(NO_KEYS, np.zeros((0, matching.FILL_WIDTH)))]
        columns = fill_columns(np.concatenate([own.fills for own in pieces]))
        return self._named("strategy", _keys([own.keys for own in pieces]).hstack(pl.DataFrame(columns)))

    @cached_property
    def orders(self) -> pl.DataFrame:
        """The orders that have ended, each given once. A strategy that only crosses the spread has none."""
        return self._orders(self.ended)

    @cached_property
    def resting(self) -> pl.DataFrame:
        """All symbols' orders that are on the book now, or on their way to it."""
        return self._orders(self.open)

    @cached_property
    def accounts(self) -> pl.DataFrame:
        """Every symbol's account now."""
        frame = pl.DataFrame(self.standing, _ACCOUNT | {"target": pl.Int8}, orient="row")
        return frame.with_columns(pl.col("ts").cast(pl.Datetime("ns")), pl.col("mid").fill_nan(None))

    def _orders(self, pieces: list[Sent]) -> pl.DataFrame:
        pieces = pieces or [Sent("", 0, _NONE, np.zeros(0, SENT_ORDER))]
        keys = pl.DataFrame(_symbols_and_dates([(own.symbol, own.day, len(own.ids)) for own in pieces]))
        orders = orders_frame(np.concatenate([own.orders for own in pieces]))
        ids = np.concatenate([own.ids for own in pieces])
        return self._named("strategy", keys.hstack(orders.with_columns(order_id=ids)))

    def _named(self, column: str, frame: pl.DataFrame) -> pl.DataFrame:
        return frame.insert_column(0, pl.Series(column, [self.form.model] * frame.height, pl.String))


def _keys(pieces: Sequence[Keys]) -> pl.DataFrame:
    seq, ts = np.concatenate([own.seq for own in pieces]), np.concatenate([own.ts for own in pieces])
    named = _symbols_and_dates([(own.symbol, own.day, len(own.ts)) for own in pieces])
    return pl.DataFrame([*named, pl.Series("seq", seq), pl.Series("ts", ts.view("datetime64[ns]"))])


def _symbols_and_dates(pieces: Sequence[tuple[str, np.ndarray | int, int]]) -> list[pl.Series]:
    """From each piece's symbol, days and count of rows."""
    symbols = [each for symbol, _, count in pieces for each in [symbol] * count]
    dates = np.concatenate([np.full(count, day, np.int64) for _, day, count in pieces])
    return [pl.Series("symbol", symbols, pl.String), pl.Series("date", dates.view("datetime64[D]"))]
