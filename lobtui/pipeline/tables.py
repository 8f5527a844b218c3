"""A run's Parquet results: predictions, fills and equity curves."""

from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from lobtui import files
from lobtui.backtest import engine
from lobtui.data import export
from lobtui.dataset import ahead
from lobtui.dataset.ahead import Norms
from lobtui.dataset.prepared import Dataset
from lobtui.dataset.samples import Samples
from lobtui.metrics import scores
from lobtui.metrics.thinning import extremes
from lobtui.pipeline.fitting import Predicted
from lobtui.pipeline.trading import Traded
from lobtui.sessions.folders import Run

STORED_HORIZONS = 6  # of a forecast of values; `predict` gives them all
PRICE_POINTS = 2000
POSITIONS = ("short", "flat", "long")
Columns = dict[str, pl.Series | np.ndarray]
_FILL_COLUMNS = {"quantity": engine.QUANTITY, "price": engine.PRICE, "fee": engine.FEE}
_FILL_COLUMNS |= {"position": engine.HELD, "pnl": engine.PNL}


def _write(run: Run, name: str, frames: Iterable[pl.DataFrame]) -> None:
    tables = (frame.select(pl.lit(run.id).alias("run"), pl.all()).to_arrow() for frame in frames)
    first = next(tables)
    with (
        files.replacing(run.table(name)) as scratch,
        export.parquet_writer(scratch, first.schema) as writer,
    ):
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


def _names(numbers: np.ndarray, classes: list[str]) -> pl.Series:
    return pl.Series([*classes, None], dtype=pl.String).gather(numbers.astype(np.int64))  # -1, no label, is the last


def value_columns(
    samples: Samples, norms: Norms, rows: np.ndarray, outputs: np.ndarray, steps: Sequence[int]
) -> Columns:
    """Forecasts of a series, in its own units, at these horizons counted from 0."""
    values = ahead.values(samples, norms, rows, outputs[:, list(steps)]) / samples.adjustment(rows)[:, None]
    named = {
        f"predicted_{step + 1}": column
        for step, column in zip(steps, values.T.astype(np.float32, order="C"), strict=True)
    }
    return {
        "predicted": _names(np.full(len(rows), -1), []),
        "score": outputs[:, -1],
        "value": samples.mid[rows] / samples.adjustment(rows),
        **named,
    }


def output_columns(outputs: np.ndarray, classes: list[str], agent: bool, with_agents: bool) -> Columns:
    """In a study with agents, every model has the columns of both kinds."""
    empty = {
        f"p_{name}": pl.Series(dtype=pl.Float32).clear(len(outputs)) for name in (*classes, *POSITIONS) if with_agents
    }
    classes = list(POSITIONS) if agent else classes
    if not classes:
        forecasts = {f"forecast_{k + 1}": column for k, column in enumerate(outputs.T)}
        return {"predicted": _names(np.full(len(outputs), -1), []), "score": outputs[:, -1], **forecasts}
    probabilities = empty | {f"p_{name}": column for name, column in zip(classes, outputs.T, strict=True)}
    return {"predicted": _names(outputs.argmax(axis=1), classes), "score": scores.direction(outputs), **probabilities}


def write_predictions(run: Run, dataset: Dataset, splits: dict[str, Predicted]) -> None:
    samples, outcomes, classes = dataset.samples, dataset.outcomes, list(dataset.outcomes.classes)
    steps = np.unique(np.geomspace(1, outcomes.moves.shape[1], STORED_HORIZONS).round()).astype(int) - 1

    def frames() -> Iterable[pl.DataFrame]:
        for split, predicted in splits.items():
            rows = predicted.rows
            labels = predicted.targets if classes else np.full(len(predicted.rows), -1)
            shared = dataset.samples.keys(predicted.rows).with_columns(
                label=_names(labels, classes),
                move_bps=pl.Series(dataset.outcomes.moves[predicted.rows, -1], nan_to_null=True),
            )
            for step in steps if outcomes.norms else ():
                later = samples.mid.take(rows + step + 1, mode="clip") / samples.adjustment(rows)
                actual = pl.Series(np.where(outcomes.labelled[rows], later, np.nan), nan_to_null=True)
                shared = shared.with_columns(actual.alias(f"actual_{step + 1}"))
            for name, outputs in predicted.outputs.items():
                leading: dict[str, pl.Expr | pl.Series] = {
                    "model": pl.lit(name),
                    "split": pl.lit(split),
                    "fold": pl.Series(predicted.fold, dtype=pl.Int32),
                }
                columns = (
                    value_columns(samples, outcomes.norms, rows, outputs, steps)
                    if outcomes.norms
                    else output_columns(outputs, classes, name in predicted.agents, bool(predicted.agents))
                )
                yield shared.select(**leading).hstack(shared).with_columns(**columns)

    _write(run, "predictions", frames())


def write_trading(run: Run, traded: Traded) -> None:
    samples = traded.samples

    def fills(strategy: str) -> pl.DataFrame:
        times, rows = map(np.concatenate, zip(*traded.headline(strategy).fills, strict=True))
        places = rows[:, engine.ROW].astype(np.int64)  # of the book, or on bars the sample
        if samples.bars is not None:  # under data.decide_at, an order for one bar fills within the bar before
            places -= times < samples.bars["ts"].cast(pl.Int64).to_numpy()[places]
        keys = samples.keys(places if samples.history else traded.rows[rows[:, engine.STEP].astype(np.int64)])
        return keys.select(pl.lit(strategy).alias("strategy"), "symbol", "date").with_columns(
            seq=keys["seq"] if samples.history else places,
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
    if traded.questions is None:
        _write(run, "prices", _prices(samples, traded.rows))


def _prices(samples: Samples, rows: np.ndarray) -> Iterable[pl.DataFrame]:
    """Thinned, to draw positions over."""
    order = rows[np.argsort(samples.symbol[rows], kind="stable")]
    for own in np.split(order, np.flatnonzero(np.diff(samples.symbol[order])) + 1):
        kept = own[extremes(samples.mid[own], max(PRICE_POINTS // len(samples.symbols), 100))]
        yield samples.keys(kept).select("symbol", "ts", price=samples.mid[kept])
