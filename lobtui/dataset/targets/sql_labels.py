"""A user's own label, from `label.sql`. Like any other, it is purged by the time at which it is known."""

from dataclasses import replace

import numpy as np
import polars as pl

from lobtui.dataset import label_query
from lobtui.dataset.features import BPS
from lobtui.dataset.sources.base import Fold, Source
from lobtui.dataset.targets.labels import Labels
from lobtui.errors import InputError

_MOST_UNLABELLED = 0.05  # the share of samples that may lack a label without a remark


def from_query(source: Source, first_period: Fold) -> Labels:
    """For `returns` the values are the moves. Otherwise their signs are the classes, and the moves are the price's."""
    given, kind = _checked(source), source.study.label.kind
    rows, values, known_ns = (given[name].to_numpy() for name in ("sample", "label", "known_ns"))
    signs = _signs(values, kind)
    usable = (known_ns > source.ts[rows]) & ((signs != 0) | (kind != "direction"))
    if not usable.any():
        raise InputError(
            "label.sql: no known_ts is after its sample, so nothing is left to predict. Give the time of the last row "
            "that the label reads. On bars that is the later bar's `known_ts`, not its `ts`."
        )
    labels, until_ns = Labels.unfilled(len(source)), np.zeros(len(source), np.int64)
    until_ns[rows] = known_ns
    for part_rows, path in source.price_paths(until_ns):
        own = np.arange(*np.searchsorted(rows, [part_rows.start, part_rows.stop]))
        own = own[usable[own] & (known_ns[own] <= path.ts[-1])]
        later, mid = path.close[np.searchsorted(path.ts, known_ns[own], side="right") - 1], source.mid[rows[own]]
        moves = values[own] if kind == "returns" else (later - mid) / np.where(mid, np.abs(mid), np.inf) * BPS
        labels.enter(source, part_rows, rows[own], moves, known_ns[own], signs[own])
    if not labels.labelled.any():
        raise InputError(
            "label.sql: every known_ts is after the end of its symbol's data, or on a book after its day has closed. "
            "Is it in UTC? For a label that spans days, use bars."
        )
    if (missing := 1 - labels.labelled.mean()) > _MOST_UNLABELLED:
        labels.remarks.append(
            f"label.sql labels only {1 - missing:.0%} of the samples. The others are traded, but not learned or scored."
        )
    return replace(labels, horizons_ms=_mean_horizon_ms(source, labels, first_period.train))


def _checked(source: Source) -> pl.DataFrame:
    """The query's rows that label a sample."""
    keys = source.keys(np.arange(len(source)))
    with source.connect() as connection:
        given = label_query.at_samples(connection, source.study.label.sql, keys)
    if given.is_empty():
        raise InputError("label.sql gives no row with a sample's symbol, date and seq.")
    rows = given["sample"].to_numpy().astype(np.int64)
    given = given.with_columns(sample=rows, ts=source.ts[rows], symbol=source.symbol[rows], day=source.day[rows])
    # On a day's last rows `lead` gives a NULL known_ts, while a CASE may still give a label.
    at_the_end = pl.col("known_ns").backward_fill().over("symbol", "day").is_null()
    has_label = pl.col("label").is_not_null() & ~at_the_end
    faults = {
        "several rows": pl.col("sample").is_duplicated(),
        "a label with a NULL known_ts": has_label & pl.col("known_ns").is_null(),
        "an infinite label": pl.col("label").is_infinite(),
        # The time clock samples a row until the next one comes, by when its label may be known.
        "a known_ts before the row itself is known": has_label
        & (pl.col("known_ns") < pl.col("ts"))
        & (source.study.samples.clock != "time"),
    }
    for fault, found in faults.items():
        if (faulty := given.filter(found)).height:
            symbol, date, seq, _ = keys.row(faulty["sample"][0])
            raise InputError(f"label.sql gives {fault}, first at {symbol} {date} seq {seq}.")
    if (labelled := given.filter(has_label)).is_empty():
        raise InputError("label.sql gives a NULL label or a NULL known_ts for every sample.")
    return labelled


def _signs(values: np.ndarray, kind: str) -> np.ndarray:
    if kind == "direction" and np.isin(values, [0, 1]).all():
        return 2 * values - 1
    if kind != "returns" and (values >= 0).all():
        raise InputError(
            "label.sql: no label is negative. Give -1, 0 and 1 for loss, const and gain. For true and false set "
            "label.kind=direction, and to forecast the number itself, label.kind=returns."
        )
    return np.sign(values)


def _mean_horizon_ms(source: Source, labels: Labels, train: np.ndarray) -> dict[str, list[float]]:
    if source.study.label.kind != "returns":
        return {}
    rows = train[labels.labelled[train]]
    mean_ms = float(np.sum((labels.known_ns[rows] - source.ts[rows]) / 1e6) / max(len(rows), 1))
    return {symbol: [mean_ms] for symbol in source.symbols}
