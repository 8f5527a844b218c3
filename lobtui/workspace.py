"""The folder that holds a user's data, queries, studies and sessions. Each part is made when first needed."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from lobtui.errors import InputError


@dataclass(frozen=True)
class Workspace:
    root: Path

    @classmethod
    def locate(cls, folder: Path | str | None = None) -> Self:
        root = Path(folder or os.environ.get("LOBTUI_WORKSPACE") or ".").expanduser().resolve()
        if root.exists() and not root.is_dir():
            raise InputError(f"The workspace {root} is a file. It must be a folder.")
        return cls(root)

    @property
    def store(self) -> Path:
        return self.root / "store"

    @property
    def cache(self) -> Path:
        """Holds only what can be computed again."""
        return self.store / "cache"

    @property
    def scratch(self) -> Path:
        """Holds what live processes are working on. It lies outside the cache, which may be deleted meanwhile."""
        return self.store / "scratch"

    @property
    def queries(self) -> Path:
        return self.root / "sql"

    @property
    def studies(self) -> Path:
        return self.root / "studies"

    def unsaved_study(self, session: str) -> Path:
        """Where a session keeps the edits to its study, until they are saved, launched or dropped."""
        return self.studies / f"unsaved-{session}.toml"

    def unsaved_studies(self) -> list[Path]:
        return sorted(self.studies.glob(self.unsaved_study("*").name))

    @property
    def venues(self) -> Path:
        return self.root / "venues"

    @property
    def sessions(self) -> Path:
        return self.root / "sessions"

    @property
    def exports(self) -> Path:
        return self.root / "exports"
