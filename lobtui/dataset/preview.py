"""Looking before training. Everything here reads training rows only."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from lobtui.data import sql
from lobtui.data.store import Pool
from lobtui.dataset import day, prepared, samples, selection
from lobtui.dataset.bars import queries
from lobtui.dataset.bars import recipe as bar_recipe
from lobtui.dataset.extra import KEY, last_known
from lobtui.dataset.prepared import Dataset
from lobtui.dataset.samples import Samples
from lobtui.errors import InputError
from lobtui.study.models import Majority, Repeat
from lobtui.study.schema import Study
from lobtui.workspace import Workspace

HORIZONS = (1, 5, 20, 100)
_MAX_ROWS = 500_000


@dataclass(frozen=True)
class Preview:
    rows: dict[str, int]
    labels: dict[str, int]
    beyond_costs: dict[int, float]  # by horizon, the share of moves larger than the spread and two fees
    folds: list[dict[str, tuple[int, int]]]  # each period's first and last time
    timezone: str
    independent_samples: int
    shape: dict[str, Any]  # of a network: each one's features, the window and the outputs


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
    with samples.load(
        workspace, pool, study.model_copy(update={"features": plain, "models": baseline, "only": []})
    ) as found:
        return prepared.prepare(found)


def _forward_bps(found: Samples, train: np.ndarray, rows: np.ndarray, horizon: int) -> np.ndarray:
    """NaN where the horizon leaves the stretch or the training rows."""
    later = np.minimum(rows + horizon, len(found) - 1)
    same = np.searchsorted(found.starts, rows, side="right") == np.searchsorted(found.starts, later, side="right")
    return np.where(same & np.isin(rows + horizon, train), (found.mid[later] / found.mid[rows] - 1) * 1e4, np.nan)


def _thinned(rows: np.ndarray) -> np.ndarray:
    return rows[:: -(-len(rows) // _MAX_ROWS)]


def _feature_counts(workspace: Workspace, pool: Pool, study: Study, found: Samples) -> dict[str, int]:
    """How many each model reads."""
    past, query = found.history, study.features.sql
    groups = (bar_recipe.recipe(study, past) if past else day.recipe(study, found.pool)).groups
    widths = {group: len(names) for group, names in groups.items()}
    if query:
        readable = selection.readable(pool, study.data, bars=bool(past))
        connection = queries.connect(queries.stacked(past, readable)) if past else sql.connect(workspace, readable)
        with connection, sql.reporting(query):
            widths["sql"] = len(sql.select(connection, query).columns) - len(KEY)
    return {name: sum(widths[group] for group in study.groups_of(name, widths)) for name in study.kept_models}


def preview(workspace: Workspace, pool: Pool, study: Study) -> Preview:
    data = _dataset(workspace, pool, study)
    found, outcomes, train = data.samples, data.outcomes, data.folds[0].train
    rows, beyond = _thinned(train), {}
    if not found.recipe.normalised and found.pool.parts[0].kind != "series":
        fee_bps, per_unit = study.backtest.taker_fees(found.pool.parts[0].instrument, bool(found.history))
        cost_bps = (found.spread[rows] + 2 * per_unit / (study.backtest.multiplier or 1)) / found.mid[
            rows
        ] * 1e4 + 2 * fee_bps
        for horizon in sorted({*HORIZONS, round(data.horizon_samples)}):
            moves = np.abs(_forward_bps(found, train, rows, horizon))
            beyond[horizon] = float(np.sum(moves > cost_bps) / max(np.isfinite(moves).sum(), 1))
    labels = outcomes.targets(outcomes.fit_margin(train))[train] if outcomes.classes else None
    return Preview(
        rows=data.row_counts(),
        labels={name: int(np.sum(labels == k)) for k, name in enumerate(outcomes.classes)},
        beyond_costs=beyond,
        folds=[{name: (found.ts[r].min(), found.ts[r].max()) for name, r in vars(fold).items()} for fold in data.folds],
        timezone=found.pool.parts[0].timezone,
        independent_samples=round(len(train) / data.horizon_samples),
        shape={
            "features": _feature_counts(workspace, pool, study, found),
            "window": study.features.window,
            "outputs": len(outcomes.classes) or outcomes.moves.shape[1],
        },
    )


def check_column(workspace: Workspace, pool: Pool, study: Study, values: pl.DataFrame) -> ColumnCheck:
    """`values` has the key and one column. Horizons count the study's samples."""
    data, name = _dataset(workspace, pool, study), values.columns[len(KEY)]
    found, train = data.samples, data.folds[0].train
    rows = _thinned(train)
    if found.bars is None:
        days = (last_known(name, values.lazy(), part, found.seq[rows[places]]) for part, places in found.by_part(rows))
        column = np.concatenate(list(days))[:, 0]
    else:
        column = queries.last_known(name, values, found.bars)[rows, 0]
    forward = {str(horizon): _forward_bps(found, train, rows, horizon) for horizon in HORIZONS}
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
        spread_bps=float(np.mean(found.spread[rows] / found.mid[rows]) * 1e4),
    )
