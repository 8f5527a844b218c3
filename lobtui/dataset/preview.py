"""Looking before training. Everything here reads training rows only."""

from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
import polars as pl

from lobtui.data import holdout
from lobtui.data.store import Pool
from lobtui.dataset import automatic, prepared, selection
from lobtui.dataset.prepared import Dataset
from lobtui.dataset.sources import loading
from lobtui.dataset.sources.base import Source
from lobtui.dataset.sql_features import KEY
from lobtui.errors import InputError
from lobtui.metrics.thinning import thinned
from lobtui.study.models import Majority, Repeat
from lobtui.study.schema import Study
from lobtui.venues import terms
from lobtui.venues.profile import Fees
from lobtui.workspace import Workspace

HORIZONS = (1, 5, 20, 100)
_MAX_ROWS = 500_000


@dataclass(frozen=True)
class Preview:
    study: Study  # with its `auto` keys settled
    rows: dict[str, int]
    labels: dict[str, int]
    beyond_costs: dict[int, float]  # by horizon, the share of moves larger than the spread and two fees
    folds: list[dict[str, tuple[int, int]]]  # each period's first and last time
    timezone: str
    independent_samples: int
    shape: dict[str, Any]  # of a network: each one's features, the window and the outputs
    sealed_from: str | None = None  # the holdout's date. The folds then have no test period


@dataclass(frozen=True)
class ColumnCheck:
    name: str
    rows: int
    rank_ic: dict[int, float | None]  # by horizon
    deciles: list[tuple[float, dict[int, float]]]  # mean value, and mean forward return in basis points by horizon
    spread_bps: float


def _dataset(workspace: Workspace, pool: Pool, study: Study) -> Dataset:
    """Samples, labels and splits do not depend on the features, so the costly ones are left out."""
    bars = selection.interval(selection.sampled(pool, study.data), study.data)
    plain = study.features.model_copy(update={"groups": ["level" if bars else "raw_book"], "sql": "", "levels": 1})
    baseline = {"baseline": Repeat() if study.label.predicts == "returns" else Majority()}
    simplest = study.model_copy(update={"features": plain, "models": baseline, "only": []})
    with loading.load(workspace, pool, simplest) as source:
        return prepared.prepare(source)


def _forward_bps(source: Source, train: np.ndarray, rows: np.ndarray, horizon: int) -> np.ndarray:
    """NaN where the horizon leaves the stretch or the training rows."""
    later = np.minimum(rows + horizon, len(source) - 1)
    same = np.searchsorted(source.starts, rows, side="right") == np.searchsorted(source.starts, later, side="right")
    return np.where(same & np.isin(rows + horizon, train), (source.mid[later] / source.mid[rows] - 1) * 1e4, np.nan)


def _round_trip_bps(source: Source, rows: np.ndarray) -> np.ndarray:
    """The spread, fees and taxes of buying and selling, under the first symbol's terms on the first day."""
    symbol, day = source.symbols[0], date.fromisoformat(source.dates[0])
    own = terms.resolve(source.study.backtest, source.facts.venues[symbol], symbol, bool(source.resolution.interval))
    fees, levied = own.fees or Fees(), [tax for tax in own.taxes if tax.applies(day, day)]
    per_unit = source.traded_spread[rows] + 2 * fees.taker_per_unit / own.multiplier
    tax_bps = sum(tax.bps * (2 if tax.side == "both" else 1) for tax in levied)
    return per_unit / source.mid[rows] * 1e4 + 2 * fees.taker_bps + tax_bps


def preview(workspace: Workspace, pool: Pool, study: Study) -> Preview:
    pool = holdout.require_visible(pool)
    study = automatic.resolved(study, pool)
    data = _dataset(workspace, pool, study)
    source, train = data.source, data.folds[0].train
    rows, beyond = thinned(train, _MAX_ROWS), {}
    if not source.untradable:
        cost_bps = _round_trip_bps(source, rows)
        for horizon in sorted({*HORIZONS, round(data.horizon_samples)}):
            moves = np.abs(_forward_bps(source, train, rows, horizon))
            beyond[horizon] = float(np.sum(moves > cost_bps) / max(np.isfinite(moves).sum(), 1))
    widths = source.feature_widths(study, pool, workspace)
    return Preview(
        study=study,
        rows=data.row_counts(),
        labels=data.target.class_counts(data.first_values(), train),
        beyond_costs=beyond,
        folds=[
            {name: (source.ts[r].min(), source.ts[r].max()) for name, r in vars(fold).items() if len(r)}
            for fold in data.folds
        ],
        timezone=source.timezone,
        independent_samples=data.independent_samples,
        shape={
            "features": {name: sum(widths[g] for g in study.groups_of(name, widths)) for name in study.kept_models},
            "book": {name: study.book_columns(name, widths) for name in study.kept_models},
            "window": study.features.window,
            "outputs": len(data.target.classes) or data.labels.moves.shape[1],
        },
        sealed_from=pool.seal.date if pool.seal else None,
    )


def check_column(workspace: Workspace, pool: Pool, study: Study, values: pl.DataFrame) -> ColumnCheck:
    """`values` has the key and one column. Horizons count the study's samples."""
    data, name = _dataset(workspace, holdout.require_visible(pool), study), values.columns[len(KEY)]
    source, train = data.source, data.folds[0].train
    rows = thinned(train, _MAX_ROWS)
    column = source.last_known(name, values, rows)[:, 0]
    forward = {str(horizon): _forward_bps(source, train, rows, horizon) for horizon in HORIZONS}
    table = pl.DataFrame({"value": column, **forward}).filter(pl.col("value").is_finite()).fill_nan(None)
    if table.height < 10:
        raise InputError(f"{name} has a value on {table.height} of the study's training rows, which is too few.")
    correlations = {
        h: table.drop_nulls(str(h)).select(pl.corr("value", str(h), method="spearman").fill_nan(None)).item()
        for h in HORIZONS
    }
    deciles = (
        table.group_by(decile=(pl.col("value").rank() - 1) * 10 // pl.len()).mean().sort("decile").fill_null(np.nan)
    )
    return ColumnCheck(
        name=name,
        rows=table.height,
        rank_ic=correlations,
        deciles=[(row["value"], {h: row[str(h)] for h in HORIZONS}) for row in deciles.iter_rows(named=True)],
        spread_bps=float(np.mean(source.traded_spread[rows] / source.mid[rows]) * 1e4),
    )
