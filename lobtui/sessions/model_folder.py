"""Where fitted models are kept: in a finished run, or in a folder that `lobtui export model` made."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from lobtui import files
from lobtui.errors import InputError
from lobtui.sessions.folders import Run
from lobtui.study import toml
from lobtui.study.schema import Study

_STUDY_FILE, _SEAL_FILE = "study.toml", "sealed_from.txt"


@dataclass(frozen=True)
class ModelFolder:
    path: Path  # of the scaler and the weights
    study_file: Path
    run: Run | None = None  # none once they are exported

    @classmethod
    def of_run(cls, run: Run) -> Self:
        """The last fold's models."""
        return cls(run.last_models(), run.study_file, run)

    @classmethod
    def exported(cls, path: Path) -> Self | None:
        """None if this is no folder of exported models."""
        return cls(path, path / _STUDY_FILE) if (path / _STUDY_FILE).exists() else None

    def study(self, settings: Sequence[str] = ()) -> Study:
        return toml.parse(files.read_text(self.study_file), settings)

    @property
    def sealed_from(self) -> str | None:
        """The holdout that the models were fitted under. The ledger of looks knows them by it."""
        if self.run:
            return self.run.request().sealed_from
        return files.read_text(path).strip() if (path := self.path / _SEAL_FILE).exists() else None

    def export(self, folder: Path) -> list[Path]:
        """Copy the weights, the scaler and the study to a new folder, and give its files."""
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise InputError(f"{folder} exists. Models are exported to a new or empty folder.")
        written = []
        for source in [self.study_file, *sorted(self.path.glob("*.safetensors"))]:
            with files.replacing(folder / source.name) as draft:
                shutil.copyfile(source, draft)
            written.append(folder / source.name)
        if day := self.sealed_from:
            files.write_text(folder / _SEAL_FILE, f"{day}\n")
            written.append(folder / _SEAL_FILE)
        return written
