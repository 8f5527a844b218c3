"""Reading a DataFrame as a file with its columns would be read, without adding it to the workspace."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Protocol, runtime_checkable

import polars as pl

from lobtui import files
from lobtui.data import catalog
from lobtui.data.importer import import_paths
from lobtui.data.options import ImportOptions
from lobtui.data.store import Pool, Store, shown
from lobtui.workspace import Workspace


@runtime_checkable
class Frame(Protocol):
    """A table of polars, pandas or Arrow."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


@contextmanager
def as_pool(workspace: Workspace, frame: Frame, options: ImportOptions) -> Iterator[Pool]:
    """The frame's rows, under the workspace's holdout, for as long as the context lasts."""
    with files.scratch(workspace.cache / "scratch") as folder:
        path, store = folder / "DataFrame.parquet", Store(folder / "store")
        pl.DataFrame(frame).write_parquet(path)
        yield Pool(store, shown(import_paths(store, [path], options).parts), catalog.seal(workspace))
