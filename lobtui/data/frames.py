"""Reading a DataFrame as a file with its columns would be read, without adding it to the workspace."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Protocol, runtime_checkable

import polars as pl
import pyarrow as pa

from lobtui import files
from lobtui.data import catalog
from lobtui.data.importer import import_paths
from lobtui.data.options import ImportOptions
from lobtui.data.statement import Statement
from lobtui.data.store import Part, Pool, Store, shown
from lobtui.workspace import Workspace

_UNNAMED_INDEX = "__index_level_0__"


@runtime_checkable
class Frame(Protocol):
    """A table of polars, pandas or Arrow."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


@contextmanager
def as_pool(workspace: Workspace, frame: Frame, options: ImportOptions) -> Iterator[Pool]:
    """The frame's rows, under the workspace's holdout, for as long as the context lasts.

    What was stated of its symbols in the workspace, such as their venue, holds unless `options` say otherwise.
    """
    with files.scratch(workspace.scratch) as folder:
        path, store = folder / "DataFrame.parquet", Store(folder / "store")
        _as_polars(frame).write_parquet(path)
        if workspace.venues.is_dir():
            shutil.copytree(workspace.venues, Workspace(folder).venues)
        parts = import_paths(store, [path], options).parts
        stated = _stated(workspace, parts).then(options.statement())
        if stated != options.statement():
            parts = import_paths(store, [path], replace(options, **vars(stated))).parts
        yield Pool(store, shown(parts), catalog.seal(workspace))


def _as_polars(frame: Frame) -> pl.DataFrame:
    """Through Arrow, which makes a column of a pandas index. An index with no name is the time, or else is dropped."""
    table = pl.DataFrame(pa.table(frame))
    if _UNNAMED_INDEX in table and table[_UNNAMED_INDEX].dtype.is_temporal() and "ts" not in table:
        return table.rename({_UNNAMED_INDEX: "ts"})
    return table.drop(_UNNAMED_INDEX, strict=False)


def _stated(workspace: Workspace, parts: list[Part]) -> Statement:
    """What holds for all the workspace's data of these symbols. How a file wrote its times says nothing of a frame."""
    own = {(part.symbol, part.kind) for part in parts}
    known = [part for part in shown(Store(workspace.store).parts()) if (part.symbol, part.kind) in own]
    statements = {replace(part.stated, stamp=None, timezone=None) for part in known}
    return statements.pop() if len(statements) == 1 else Statement()
