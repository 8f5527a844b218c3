"""A run's Parquet results: predictions, fills and equity curves."""

from collections.abc import Iterable

import numpy as np
import polars as pl
import pyarrow.parquet as pq

from lobtui import files
from lobtui.backtest import engine
from lobtui.dataset.prepared import Dataset
from lobtui.metrics import scores
from lobtui.pipeline.fitting import Predicted
from lobtui.pipeline.trading import Traded
from lobtui.sessions.folders import Run

_FILL_COLUMNS = {"quantity": engine.QUANTITY, "price": engine.PRICE, "fee": engine.FEE}
_FILL_COLUMNS |= {"position": engine.HELD, "pnl": engine.PNL}


def _write(run: Run, name: str, frames: Iterable[pl.DataFrame]) -> None:
    tables = (frame.select(pl.lit(run.id).alias("run"), pl.all()).to_arrow() for frame in frames)
    first = next(tables)
    with (
        files.replacing(run.table(name)) as scratch,
        pq.ParquetWriter(scratch, first.schema, compression="zstd") as writer,
    ):
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


def _names(numbers: np.ndarray, classes: list[str]) -> pl.Series:
    return pl.Series([*classes, None], dtype=pl.String).gather(numbers.astype(np.int64))  # -1, no label, is the last


def output_columns(outputs: np.ndarray, classes: list[str]) -> dict[str, pl.Series | np.ndarray]:
    if not classes:
        forecasts = {f"forecast_{k + 1}": column for k, column in enumerate(outputs.T)}
        return {"predicted": _names(np.full(len(outputs), -1), []), "score": outputs[:, -1], **forecasts}
    probabilities = {f"p_{name}": column for name, column in zip(classes, outputs.T, strict=True)}
    return {"predicted": _names(outputs.argmax(axis=1), classes), "score": scores.direction(outputs), **probabilities}


def write_predictions(run: Run, dataset: Dataset, splits: dict[str, Predicted]) -> None:
    classes = list(dataset.outcomes.classes)

    def frames() -> Iterable[pl.DataFrame]:
        for split, predicted in splits.items():
            labels = predicted.targets if classes else np.full(len(predicted.rows), -1)
            shared = dataset.samples.keys(predicted.rows).with_columns(
                label=_names(labels, classes),
                move_bps=pl.Series(dataset.outcomes.moves[predicted.rows, -1], nan_to_null=True),
            )
            for name, outputs in predicted.outputs.items():
                leading: dict[str, pl.Expr | pl.Series] = {
                    "model": pl.lit(name),
                    "split": pl.lit(split),
                    "fold": pl.Series(predicted.fold, dtype=pl.Int32),
                }
                yield shared.select(**leading).hstack(shared).with_columns(**output_columns(outputs, classes))

    _write(run, "predictions", frames())


def write_trading(run: Run, traded: Traded) -> None:
    decisions = traded.decisions

    def fills(strategy: str) -> pl.DataFrame:
        times, rows = map(np.concatenate, zip(*traded.headline(strategy).fills, strict=True))
        keys = decisions.samples.keys(decisions.rows[rows[:, engine.STEP].astype(np.int64)])
        return keys.select(pl.lit(strategy).alias("strategy"), "symbol", "date").with_columns(
            seq=pl.Series(rows[:, engine.ROW]).cast(pl.Int64),
            ts=pl.Series(times).cast(pl.Datetime("ns")),
            **{name: pl.Series(rows[:, column], nan_to_null=True) for name, column in _FILL_COLUMNS.items()},
        )

    def curves() -> Iterable[pl.DataFrame]:
        for strategy, rungs in traded.ladders.items():
            for rung, portfolio in rungs.items():
                ts, equity = map(np.concatenate, zip(*portfolio.curve, strict=True))
                returns = equity / portfolio.capital - 1
                frame = pl.DataFrame({"strategy": strategy, "rung": rung, "ts": ts, "total_return": returns})
                yield frame.with_columns(pl.col("ts").cast(pl.Datetime("ns")))

    _write(run, "fills", map(fills, traded.ladders))
    _write(run, "equity", curves())
