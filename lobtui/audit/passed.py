"""Remembering that a leak check passed, so that a study that differs only in its models is not checked again."""

import hashlib
from contextlib import suppress
from functools import cache
from pathlib import Path

import duckdb
import polars as pl

from lobtui.data.store import Pool
from lobtui.dataset import features
from lobtui.dataset.sources.base import Source
from lobtui.dataset.sources.probes import LeakCheck


class Passed:
    """The checks of one study on some stored rows. A pass holds only for the same code, settings and rows."""

    def __init__(self, source: Source, readable: Pool) -> None:
        sections = {"data": True, "samples": True, "features": True}
        settings = source.study.model_dump(mode="json", include=sections, exclude={"features": {"sql", "window"}})
        rows = [[(part.id, part.rows) for part in pool.parts] for pool in (source.pool, readable)]
        self._key = features.cache_key([settings, source.resolution, rows, _checking_code()])
        self._folder = readable.store.root / "cache" / "checked"

    def __contains__(self, check: LeakCheck) -> bool:
        return bool(check.code) and self._path(check).exists()

    def add(self, check: LeakCheck) -> None:
        if check.code:
            with suppress(OSError):  # a workspace that cannot be written is checked each time
                self._folder.mkdir(parents=True, exist_ok=True)
                self._path(check).write_bytes(check.key.encode())

    def _path(self, check: LeakCheck) -> Path:
        return self._folder / hashlib.sha256(repr((self._key, check.key, check.code)).encode()).hexdigest()[:32]


@cache
def _checking_code() -> list[str]:
    """What `features.cache_key` does not cover."""
    own = b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py"))))
    return [hashlib.sha256(own).hexdigest(), duckdb.__version__, pl.__version__]
