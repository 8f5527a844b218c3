"""Counting what is unusual in a day's rows, as they stream past."""

from collections import Counter

import polars as pl

from lobtui.data.columns import EXECUTIONS, level_columns, levels_in
from lobtui.data.store import Quality

GAP_NS = 300 * 10**9  # a book that is silent for longer has a gap, which no window or label crosses


class QualityCounter:
    def __init__(self, so_far: Quality | None = None) -> None:
        self._counts: Counter[str] = Counter(vars(so_far or Quality()))
        self._previous: pl.DataFrame | None = None

    def add(self, batch: pl.DataFrame) -> None:
        deepest = levels_in(batch.columns)
        events = ["ts", "type", "order_id", "size", "price", "side", *level_columns(min(deepest, 1))]
        step = pl.col("ts").cast(pl.Int64).diff()
        within = batch.select(
            executions=pl.col("type").is_in(EXECUTIONS).sum(),
            empty_levels=pl.any_horizontal(False, pl.col(f"^(ask|bid)_px_{deepest}$").is_null()).sum(),
            crossed=(pl.col("spread") <= 0).sum(),
        )
        flagged = batch.get_column("flagged", default=pl.Series([False]))
        self._counts["flagged"] += int(flagged.sum())
        self._counts["reordered"] += int(batch["reordered"].sum()) if "reordered" in batch.columns else 0
        rows = batch.select(*events, halted=batch["halted"] & ~flagged)
        if self._previous is None:
            self._counts["halts"] += rows["halted"][0]
        else:
            rows = pl.concat([self._previous, rows])
        between = rows.select(
            halts=(pl.col("halted") & ~pl.col("halted").shift()).sum(),
            tied_times=(step == 0).sum(),
            gaps=(step > GAP_NS).sum(),
            duplicates=pl.all_horizontal(pl.col(name).eq_missing(pl.col(name).shift()) for name in events).sum(),
        )
        self._counts.update(within.row(0, named=True) | between.row(0, named=True))
        self._previous = rows.tail(1)

    def total(self) -> Quality:
        return Quality(**self._counts)
