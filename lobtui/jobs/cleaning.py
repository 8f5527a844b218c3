"""Freeing the disk of what can be made again, and of what killed processes left. Live runs keep what they use."""

import os
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import nullcontext, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from lobtui import cache, files
from lobtui.data import catalog, holdout
from lobtui.text import byte_size
from lobtui.workspace import Workspace

_STARTING_S = 3600  # a run that is being started has no log or lock yet
# All that a run's folder holds until its worker starts. One that has more may have lost only its log.
_OF_A_LAUNCH = {"study.toml", "request.json", "options.json", "paper.json", "worker.lock", "worker.log", "stop"}


@dataclass(frozen=True)
class Cleaned:
    """The bytes that were freed, or in a dry run would be."""

    dry_run: bool
    features_bytes: int
    other_bytes: int
    kept_bytes: int  # of features that live runs are reading, or that this user may not delete

    @property
    def freed_bytes(self) -> int:
        return self.features_bytes + self.other_bytes

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"freed_bytes": self.freed_bytes}

    def __str__(self) -> str:
        kinds = {"cached features": self.features_bytes, "leftovers": self.other_bytes}
        freed = " and ".join(f"{byte_size(size)} of {kind}" for kind, size in kinds.items() if size)
        said = f"{'Would free' if self.dry_run else 'Freed'} {freed}." if freed else "There is nothing to free."
        kept = f" Features of {byte_size(self.kept_bytes)} stay, since they are in use or another user's."
        return said + (kept if self.kept_bytes else "")


def clean(workspace: Workspace, dry_run: bool = False) -> Cleaned:
    """The unpacked sample stays, since an earlier release's cannot be made again for the runs that read it."""
    listed = cache.entries(workspace)
    doomed = cache.unclaimed(workspace, listed)
    features = sum(entry.size for entry in (doomed if dry_run else cache.delete(doomed)))
    stores = catalog.own_store(workspace), catalog.sample_store(workspace)
    caches = [store.root / "cache" for store in stores]
    remembered = [workspace.cache / "run-settings.json", *(folder / "checked" for folder in caches)]
    other = _freed([*remembered, *_of_earlier_seals(workspace, caches), *_never_started(workspace)], dry_run)
    # 0.2.0 had its scratch folders in the cache.
    for root in (workspace.scratch, workspace.cache / "scratch", *(store.root / "staging" for store in stores)):
        if root.is_dir():
            with suppress(PermissionError), nullcontext() if dry_run else files.hold(root / "lock"):
                other += _freed(files.abandoned(root), dry_run)
    return Cleaned(dry_run, features, other, sum(entry.size for entry in listed) - features)


def _of_earlier_seals(workspace: Workspace, caches: list[Path]) -> list[Path]:
    """Copies of pieces that were cut at another date than the holdout's. Any live run may be reading them."""
    if any(map(files.is_held, workspace.sessions.glob("*/runs/*/worker.lock"))):
        return []
    current = f"-{(holdout.read(workspace).date or '').replace('-', '')}.parquet"
    copies = (path for folder in caches for path in folder.glob(f"unsealed/*-{'[0-9]' * 8}.parquet*"))
    return [path for path in copies if current not in path.name]


def _never_started(workspace: Workspace) -> Iterator[Path]:
    for folder in workspace.sessions.glob("*/runs/*/"):
        with suppress(OSError):
            is_empty = {path.name for path in folder.iterdir()} <= _OF_A_LAUNCH
            is_own = folder.resolve().is_relative_to(workspace.sessions.resolve())
            is_left = time.time() - folder.stat().st_mtime > _STARTING_S and not files.is_held(folder / "worker.lock")
            if is_empty and is_own and is_left:
                yield folder


def _freed(paths: Iterable[Path], dry_run: bool) -> int:
    """Delete files and folders, as far as this user may, and count the bytes."""
    freed = 0
    for path in list(paths):
        freed += _size(path)
        if not dry_run:
            with suppress(OSError):
                shutil.rmtree(path) if path.is_dir() else path.unlink()
            freed -= _size(path)
    return freed


def _size(path: Path) -> int:
    size = 0
    for own in [path] if path.is_file() else (Path(at, name) for at, _, names in os.walk(path) for name in names):
        with suppress(OSError):
            size += own.lstat().st_size
    return size
