"""Taking a run's features, predictions, trades and models out of the workspace."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from lobtui import files
from lobtui.backtest import round_trips
from lobtui.data import catalog, export
from lobtui.errors import InputError
from lobtui.pipeline.preparing import prepare
from lobtui.sessions.folders import Run
from lobtui.study import toml
from lobtui.workspace import Workspace

_CHUNK_ROWS = 200_000


def results(run: Run, name: str, path: Path) -> int:
    """A paper run's are those so far."""
    if name == "round_trips":
        return export.to_file(export.as_reader(round_trips.read(run), []), path)
    paths = run.table_files(name)
    if run.glance().about.is_paper:
        if not paths:
            raise InputError(f"Run {run.id} has no {name}.")
    elif not run.finished_result().strategies and name == "fills":
        raise InputError(f"Run {run.id} has no backtest.")
    elif name == "orders" and not paths:
        raise InputError(f"Run {run.id} only crossed the spread, so it has no orders besides its trades.")
    scan = pl.scan_parquet(paths or run.table(name), glob=False, hive_partitioning=False)
    return export.to_file(export.as_reader(scan.head(0).collect(), scan.collect_batches()), path)


def features(workspace: Workspace, run: Run, path: Path) -> int:
    """Unscaled features with their label and first-fold split. Sealed rows and a dev run's test rows are left out."""
    run.require_own_models()
    study, request = toml.parse(files.read_text(run.study_file)), run.request()
    pool = catalog.for_run(workspace, request.parts, request.sealed_from, request.dev)
    with prepare(workspace, pool, study, check_leaks=False, request=request) as data:
        source, labels, first = data.source, data.labels, data.folds[0]
        split = np.full(len(source), -1)
        for number, rows in enumerate([first.train, first.validation, np.concatenate([f.test for f in data.folds])]):
            split[rows] = number
        values = data.first_values()
        hidden = source.sealed(seal.date) if (seal := catalog.seal(workspace)) else np.zeros(len(source), bool)
        hidden[first.test] |= request.dev
        hidden_from = source.ts[hidden].min(initial=np.iinfo(np.int64).max)

        def frames() -> Iterator[pl.DataFrame]:
            chunk = _CHUNK_ROWS * 10 // max(labels.moves.shape[1], 10)
            for start in range(0, len(source), chunk):
                rows = np.arange(start, min(start + chunk, len(source)))
                splits = pl.Series(["train", "validation", "test", None]).gather(split[rows])
                keyed = source.keys(rows).with_columns(split=splits, **data.target.label_columns(values[rows]))
                names = export.unique_names([*keyed.columns, *source.names])[keyed.width :]
                frame = keyed.hstack(pl.DataFrame(source.x[start : start + len(rows)], names, orient="row"))
                yield frame.fill_nan(None).filter(np.maximum(source.ts[rows], labels.known_ns[rows]) < hidden_from)

        chunks = frames()
        return export.to_file(export.as_reader(next(chunks), chunks), path)
