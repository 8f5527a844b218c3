"""The study that ctrl+r would launch, as a run or as a sweep."""

import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from lobtui import files
from lobtui.errors import InputError
from lobtui.study import comments, toml
from lobtui.study.schema import Study
from lobtui.workspace import Workspace


@dataclass
class Draft:
    source: str  # the name or file that it was opened from
    base: Study
    text: str  # as typed, which may not be valid
    kept: str  # the text as it was last opened or launched, so that a file or a run holds it
    dev: bool = False
    launched: bool = False
    backup: Path | None = None  # the file that holds its edits, should the terminal drop
    _backed_up: str | None = None

    @classmethod
    def open(cls, source: str, workspace: Workspace | None = None, dev: bool = False) -> Self:
        base, path = toml.load(source, workspace=workspace), toml.locate(source, workspace)
        text = comments.carried(files.read_text(path), toml.dump_changes(base))
        if workspace and path in workspace.unsaved_studies():
            return cls(source, base, text, "", dev, backup=path, _backed_up=text)
        return cls(source, base, text, text, dev)

    @property
    def edited(self) -> bool:
        """Whether it has changes that no saved study or run holds."""
        return self.text != self.kept

    def study(self) -> Study:
        return toml.parse(self.text, name=self.base.name)

    def changed(self, *settings: str) -> Study:
        """The study as it would be under these settings."""
        return toml.parse(self.text, settings, self.base.name)

    def change(self, *settings: str) -> None:
        """Apply settings. Raises, and changes nothing, if the result would not be valid."""
        self.text = comments.carried(self.text, toml.dump_changes(self.changed(*settings)))

    def edits(self) -> str:
        """Say what differs from the text that is kept."""
        try:
            settings = toml.settings_between(toml.parse(self.kept, name=self.base.name), self.study())
        except InputError:
            settings = []
        return " ".join(" ".join(settings).split()) or "its text"

    def save(self, path: Path) -> None:
        named = self.study().model_copy(update={"name": path.stem})
        files.write_text(path, comments.carried(self.text, toml.dump_changes(named)))

    def back_up(self, path: Path) -> None:
        """Keep the edits in a file for as long as nothing else holds them. `path` is used if it has no file yet."""
        if not self.edited:
            self.remove_backup()
        elif self.text != self._backed_up:
            self.backup, self._backed_up = self.backup or path, self.text
            files.write_text(self.backup, self.text)

    def remove_backup(self) -> None:
        if self.backup and self._backed_up is not None:
            self._backed_up = None
            self.backup.unlink(missing_ok=True)

    def command(self) -> str:
        settings = [word for setting in toml.settings_between(self.base, self.study()) for word in ("--set", setting)]
        words = ["lobtui", "sweep" if self.study().sweep else "run", self.source, *settings]
        return shlex.join([*words, "--dev"] if self.dev else words)
