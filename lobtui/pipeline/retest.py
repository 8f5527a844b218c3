"""The split of a run that tests another run's models on later rows."""

from dataclasses import replace

import numpy as np
import polars as pl

from lobtui.data import catalog
from lobtui.dataset import prepared
from lobtui.dataset.sources import loading
from lobtui.dataset.sources.base import Fold, Source
from lobtui.errors import InputError
from lobtui.sessions.requests import Request
from lobtui.study.data import Data
from lobtui.study.schema import Study
from lobtui.workspace import Workspace


def with_periods(workspace: Workspace, request: Request, study: Study, source: Source) -> Source:
    """Keep the very rows that the models were trained and validated on, so that the same model is graded."""
    if not (retest := request.retest):
        return source
    pool = catalog.for_run(workspace, retest.fitted_on, request.sealed_from, retest.dev)
    with loading.load(workspace, pool, study.model_copy(update={"data": Data(**retest.data)})) as fitted:
        fold = prepared.prepare(fitted).folds[0 if retest.dev else -1]
        train, validation = (_found(source, fitted.keys(rows)) for rows in (fold.train, fold.validation))
    rows, symbols = source.decisions(), np.isin(source.symbols, retest.symbols)
    later = source.ts[rows] - (source.seq[rows] < retest.start_seq) >= retest.start_ns
    test = rows[later & symbols[source.symbol[rows]]]
    return replace(source, given_periods=[Fold(train, validation, test)])


def _found(source: Source, keys: pl.DataFrame) -> np.ndarray:
    rows = source.keys(np.arange(len(source))).with_row_index().join(keys, keys.columns, how="semi")["index"]
    if len(rows) != len(keys):
        raise InputError("The new data has another version of some rows that the models were fitted on.")
    return np.sort(rows.to_numpy().astype(np.int64))
