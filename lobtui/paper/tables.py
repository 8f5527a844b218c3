"""A paper run's predictions, orders and fills, which grow in chunks and become single files when it finishes."""

import shutil
from collections.abc import Sequence

import polars as pl

from lobtui import files
from lobtui.chunks import ChunkWriter
from lobtui.errors import InputError
from lobtui.sessions.folders import Run
from lobtui.streaming.stream import Update

NAMES = ("predictions", "orders", "fills")


def counts(update: Update) -> dict[str, int]:
    """The rows that an update adds to each table, without building them."""
    return {
        "predictions": sum(len(own.keys.ts) for own in update.predicted),
        "orders": sum(len(own.ids) for own in update.ended),
        "fills": sum(len(own.fills) for own in update.filled),
    }


class Tables:
    def __init__(self, run: Run, written: dict[str, int]) -> None:
        """Go on after the rows that a checkpoint counts."""
        self._run = run
        self._writers = {name: ChunkWriter(run.growing_table(name), written.get(name, 0)) for name in NAMES}
        for name in NAMES:
            if self._writers[name].rows != written.get(name, 0):
                raise InputError(f"Some of the {name} that run {run.id} stored are gone. Start a new paper run.")
            run.table(name).unlink(missing_ok=True)  # of a kill while it was finishing

    def append(self, updates: Sequence[Update]) -> None:
        if not updates:
            return
        joined = Update.joined(updates)
        for name, count in counts(joined).items():
            if count:
                self._writers[name].append(self._of_run(name, getattr(joined, name).rechunk()))

    def merge(self) -> None:
        for writer in self._writers.values():
            writer.merge()

    def finish(self, last: Update) -> None:
        """Write each table as one file, with the last update. As in any run, there may be no table of orders."""
        for name in NAMES:
            earlier = [
                pl.scan_parquet(path, glob=False, hive_partitioning=False) for path in self._run.table_files(name)
            ]
            if earlier or counts(last)[name] or name != "orders":
                with files.replacing(self._run.table(name)) as draft:
                    pl.concat([*earlier, self._of_run(name, getattr(last, name)).lazy()]).sink_parquet(draft)

    def _of_run(self, name: str, rows: pl.DataFrame) -> pl.DataFrame:
        rows = rows.select(pl.lit(self._run.id).alias("run"), pl.all())
        return rows.insert_column(2, pl.lit("paper").alias("split")) if name == "predictions" else rows


def remove_chunks(run: Run) -> None:
    for name in NAMES:
        shutil.rmtree(run.growing_table(name), ignore_errors=True)
