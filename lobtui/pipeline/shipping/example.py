"""Inputs for an exported model, beside the outputs that its run stored for them."""

import numpy as np
import polars as pl

from lobtui.data import catalog, export
from lobtui.data.holdout import is_sealed
from lobtui.dataset.sources import loading
from lobtui.pipeline.shipping.saved import SavedModel
from lobtui.sessions.folders import Run
from lobtui.workspace import Workspace

MOST_ROWS = 20_000  # with a stored score, and again before the first of those
_KEYS = ["symbol", "date", "seq", "ts"]


def rows(workspace: Workspace, run: Run, saved: SavedModel) -> pl.DataFrame | None:
    """Consecutive samples of one stretch, to be fed from a state of zeros. Nothing if every stored score is sealed."""
    stored = pl.scan_parquet(run.table("predictions"), glob=False).filter(model=saved.name)
    stored = stored.filter(pl.col("fold") == pl.col("fold").max())
    if seal := catalog.seal(workspace):
        stored = stored.filter(~is_sealed(saved.preparation.resolution.interval or "1d", seal.date))
    first = stored.sort("ts", "symbol", "seq").head(1).collect()
    if first.is_empty():
        return None
    request = run.request()
    pool = catalog.for_run(workspace, request.parts, request.sealed_from, request.dev)
    with loading.load(workspace, pool, saved.study, run.signals) as source:
        symbol, ts = source.symbols.index(first["symbol"][0]), first["ts"].cast(pl.Int64)[0]
        row = np.flatnonzero((source.symbol == symbol) & (source.ts == ts) & (source.seq == first["seq"][0]))[0]
        own = next(rows for _, rows in source.stretches() if row < rows.stop)
        span = slice(_first_fed(saved, own.start, int(row)), min(own.stop, row + MOST_ROWS))
        keys, x = source.keys(np.arange(span.start, span.stop)), source.x[span][:, saved.columns]
    outputs = [name for name in ("score", *saved.outputs) if name in first.columns]
    expected = keys.lazy().join(stored.select(*_KEYS, *outputs), _KEYS, how="left", maintain_order="left").collect()
    names = export.unique_names([*_KEYS, *outputs, *saved.features])[len(_KEYS) + len(outputs) :]
    table = pl.concat([keys, pl.DataFrame(x, names, orient="row"), expected.select(outputs)], how="horizontal")
    return table.head(int(table["score"].is_not_null().arg_true()[-1]) + 1)  # later rows may be sealed


def _first_fed(saved: SavedModel, start: int, scored: int) -> int:
    """The stretch's first sample, or if that is far back, one from which the state has long enough to settle."""
    stride = saved.model.core(saved.state, saved.inputs).stride
    return start + max(scored - start - MOST_ROWS, 0) // stride * stride
