"""A run's Parquet results: predictions, fills, orders, equity curves and prices."""

from collections.abc import Iterator
from itertools import chain

import polars as pl

from lobtui import files, spill
from lobtui.data import export
from lobtui.dataset.prepared import Dataset
from lobtui.dataset.targets.predictions import Predictions
from lobtui.pipeline.executing import Executions
from lobtui.pipeline.trading import Backtests
from lobtui.pipeline.walk_forward import Walk
from lobtui.sessions.folders import Run


def write_predictions(run: Run, dataset: Dataset, walk: Walk) -> None:
    def frames(split: str, predictions: Predictions, name: str) -> Iterator[pl.DataFrame]:
        model, fit = predictions[name], predictions.fits[predictions.fold[0]]
        for own in spill.pieces(len(predictions.rows)):
            rows, fold = predictions.rows[own], pl.Series(predictions.fold[own], dtype=pl.Int32)
            truth = dataset.target.truth_columns(predictions.truth[own], rows, dataset.labels)
            shared = dataset.source.keys(rows).with_columns(**truth)
            leading = shared.select(model=pl.lit(name), split=pl.lit(split), fold=fold)
            yield leading.hstack(shared).with_columns(**model.target.columns(model.outputs[own], rows, fit))

    each = (frames(split, own, name) for split, own in walk.splits.items() for name in own.models)
    _write(run, "predictions", chain.from_iterable(each))


def write_trading(run: Run, backtests: Backtests, graded: str) -> None:
    period = backtests.period

    def fills() -> Iterator[pl.DataFrame]:
        for strategy in backtests.ladders:
            yield from (_of(strategy, table) for table in period.fills(backtests.final(strategy)))

    def orders() -> Iterator[pl.DataFrame]:
        for strategy in backtests.ladders:
            yield from (_of(strategy, day) for day in period.orders(backtests.final(strategy)))

    def curves() -> Iterator[pl.DataFrame]:
        for strategy, ladder in backtests.ladders.items():
            for rung, portfolio in ladder.items():
                ts, equity = portfolio.curve()
                returns = equity / portfolio.capital - 1
                frame = pl.DataFrame({"strategy": strategy, "rung": rung, "ts": ts, "total_return": returns})
                yield frame.with_columns(pl.col("ts").cast(pl.Datetime("ns")))

    _write(run, "fills", fills())
    _write(run, "orders", orders())
    _write(run, "queue_places", (_of(graded, day) for day in period.queue_places(backtests.final(graded))))
    _write(run, "equity", curves())
    _write(run, "prices", period.prices())


def write_executions(run: Run, executions: Executions) -> None:
    period, graded, worked = executions.period, executions.graded, executions.worked
    _write(run, "fills", (_of(name, table) for name, own in worked.items() for table in period.fills(own)))
    _write(run, "orders", (_of(name, day) for name, own in worked.items() for day in period.orders(own)))
    _write(run, "queue_places", (_of(graded, day) for day in period.queue_places(worked[graded])))
    _write(run, "parents", (_of(name, period.table(own)) for name, own in worked.items()))


def _of(strategy: str, table: pl.DataFrame) -> pl.DataFrame:
    return table.select(pl.lit(strategy).alias("strategy"), pl.all())


def _write(run: Run, name: str, frames: Iterator[pl.DataFrame]) -> None:
    """With no frames, there is no file."""
    tables = (frame.select(pl.lit(run.id).alias("run"), pl.all()).to_arrow() for frame in frames)
    if (first := next(tables, None)) is None:
        return
    with files.replacing(run.table(name)) as scratch, export.parquet_writer(scratch, first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)
