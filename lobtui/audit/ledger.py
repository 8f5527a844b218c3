"""The ledger of looks. It lives with the store, so deleting a run does not forget what it showed.

An entry names the models whose scores were shown together, and the rows that they were scored on. Many entries share
their rows, so those have a file of their own, which is read only if its times could matter.
"""

import hashlib
import json
import re
import time
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

from lobtui import checksums, files
from lobtui.dataset.sources.base import Spans
from lobtui.errors import DamagedError, InputError, check_format
from lobtui.study.schema import Study
from lobtui.workspace import Workspace

FORMAT = 2  # 1 had the rows in each entry, and one configuration for all of a run's models
END_OF_TIME = 2**63 - 1
_SPARE = "spare"  # a folder with a copy of each entry, since a lost look would flatter every later verdict


@dataclass(frozen=True)
class Shown:
    """The configurations that one run shows scores of."""

    study: str  # a hash of the whole study, by which format 1 knew it
    models: frozenset[str]


class _Entry(NamedTuple):
    study: str
    models: frozenset[str] | None  # None in format 1
    at_ns: int = 0
    first_ns: int = 0  # of its rows


def configuration(study: Study, sources: Iterable[Path] = ()) -> str:
    """A hash of a whole study. `sources` are the run's plugins and signal files."""
    models = {
        name: [model.kind, model.model_dump(mode="json", exclude_defaults=True)]
        for name, model in study.kept_models.items()
    }
    return _digest(_shared_settings(study) | {"models": models}, map(_file_digest, sources))


def model_configuration(study: Study, name: str, facts: Mapping[str, Any], sources: Iterable[Path]) -> str:
    """A hash of all that can change one model's scores, whatever it is named and whatever is run beside it."""
    model = study.kept_models[name]
    own = [model.kind, model.model_dump(mode="json", exclude_defaults=True, exclude={"file"})]
    return _digest([_shared_settings(study), own, facts], map(_file_digest, sources))


def _shared_settings(study: Study) -> dict[str, Any]:
    ignored: dict[str, Any] = dict.fromkeys(("name", "description", "only", "models", "sweep"), True)
    ignored |= {"train": {"device", "path"}, "data": {"survivorship_free"}}
    # Without the defaults, so that a key added in a later release does not make the same study a new look.
    tables = study.model_dump(mode="json", exclude_defaults=True, exclude=ignored)
    return {key: table for key, table in tables.items() if table != {}}


def _file_digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _digest(value: object, more: Iterable[bytes] = ()) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode() + b"".join(more)).hexdigest()[:20]


def require_writable(workspace: Workspace) -> None:
    """Refuse before any score is shown, if it could not be entered."""
    if not files.can_write(workspace.store / "looks"):
        raise InputError(
            f"The workspace {workspace.root} cannot be written, and scores are shown only once they are counted there "
            "as a look. Work in a copy of it that can be."
        )


def record(workspace: Workspace, shown: Shown, scored: Spans) -> None:
    """Enter that these models were scored on these rows. Doing the same again only mends a damaged entry."""
    folder, rows, models = workspace.store / "looks", _digest(scored), sorted(shown.models)
    if not _read_rows(path := folder / "rows" / f"{rows}.json"):
        checksums.write_json(path, {"format": FORMAT, "spans": _by_subject(scored)})
    name = f"{_digest([shown.study, models, rows])}.json"
    entry = {"format": FORMAT, "at_ns": time.time_ns(), "configuration": shown.study, "models": models}
    entry = _entry(folder, name) or entry | {"rows": rows, "times": _bounds(scored)}
    for path in (folder / name, folder / _SPARE / name):
        if not _read_entry(path):
            checksums.write_json(path, entry)


def seen(workspace: Workspace, rows: Spans) -> int:
    """How many configurations have been scored on any of these rows."""
    return len(frozenset().union(*_overlapping(workspace, rows)))


def count(workspace: Workspace, shown: Shown, rows: Spans) -> int:
    """The looks that a run is charged with: one for its own models, and one for each other that was scored here."""
    entries, own = _overlapping(workspace, rows), shown.models
    everything, since = own.union(*entries), entries.get(own, time.time_ns())
    # A study that grows by a model at a time has had a try at each size.
    smaller = sum(models < own and at_ns < since for models, at_ns in entries.items())
    return min(1 + len(everything - own) + smaller, len(everything))


def damaged(workspace: Workspace) -> list[Path]:
    """The entries that cannot be read."""
    return [path for path, entry in _stored(workspace.store / "looks").items() if not entry]


def _stored(folder: Path) -> dict[Path, dict[str, Any] | None]:
    paths = {path.name: path for path in (*(folder / _SPARE).glob("*.json"), *folder.glob("*.json"))}
    return {path: _entry(folder, name) for name, path in sorted(paths.items())}


def _entry(folder: Path, name: str) -> dict[str, Any] | None:
    return _read_entry(folder / name) or _read_entry(folder / _SPARE / name)


def tries(workspace: Workspace, rows: Spans) -> int:
    """How many tests have been begun on any of these rows. The same models from another first row are one more."""
    return len({(entry.models or entry.study, entry.first_ns) for entry in _entries(workspace, rows)})


def _overlapping(workspace: Workspace, rows: Spans) -> dict[frozenset[str], int]:
    """Each set of models that was scored on any of these rows, with when it first was."""
    found: dict[frozenset[str], int] = {}
    studies, old_studies = set(), set()
    for entry in _entries(workspace, rows):
        if entry.models is None:
            old_studies.add(entry.study)
        else:
            found[entry.models] = min(entry.at_ns, found.get(entry.models, entry.at_ns))
            studies.add(entry.study)
    return found | {frozenset([study]): 0 for study in old_studies - studies}


def _entries(workspace: Workspace, rows: Spans) -> Iterator[_Entry]:
    """Those that were scored on any of these rows, or that are damaged and so may have been."""
    folder, times, (first, last) = workspace.store / "looks", _Times(rows), _bounds(rows)

    @cache
    def meets(name: str) -> bool:
        spans = _read_rows(folder / "rows" / f"{name}.json")
        return not spans or times.meet(spans)

    stored = _stored(folder)
    largest = max((len(entry.get("models", ())) for entry in stored.values() if entry), default=0)
    for path, entry in stored.items():
        if not entry:
            yield _Entry(path.stem, _unknown_models(path, largest))
        elif entry["format"] == 1:
            if times.meet(_by_subject(entry["spans"])):
                yield _Entry(entry["configuration"], None)
        elif entry["times"][0] <= last and first <= entry["times"][1] and meets(entry["rows"]):
            yield _Entry(entry["configuration"], frozenset(entry["models"]), entry["at_ns"], entry["times"][0])


def _unknown_models(path: Path, largest: int) -> frozenset[str]:
    """Stand-ins for a damaged entry's models: as many as it still shows, or as the largest entry has."""
    hashes = len(re.findall(rb'"[0-9a-f]{20}"', path.read_bytes()))
    shown = hashes - 1  # two are of its study and its rows, and the damage may have hidden one
    return frozenset(f"{path.stem} {k}" for k in range(max(shown, largest, 1)))


def _read_entry(path: Path) -> dict[str, Any] | None:
    """None if it is missing or damaged. Format 1 had no checksum, but its name is a hash of all that it holds."""
    entry = _read(path)
    if entry.get("format") == 1:
        named = json.dumps([entry.get("configuration"), entry.get("spans")])
        return entry if hashlib.sha256(named.encode()).hexdigest()[:20] == path.stem else None
    return entry if entry.keys() >= {"format", "at_ns", "configuration", "models", "rows", "times"} else None


def _read_rows(path: Path) -> Mapping[str, Sequence[Sequence[int]]]:
    """Empty if they are missing or damaged."""
    return dict(_read(path).get("spans", {}))


def _read(path: Path) -> dict[str, Any]:
    try:
        stored = checksums.read_json(path)
    except (FileNotFoundError, DamagedError):
        return {}
    if isinstance(stored.get("format"), int):
        check_format(stored["format"], FORMAT, str(path))
    return stored


def _bounds(spans: Spans) -> tuple[int, int]:
    return min(first for first, _ in spans.values()), max(last for _, last in spans.values())


def _by_subject(spans: Spans) -> dict[str, list[list[int]]]:
    """By symbol, whether it was scored as a book, a day at a time, or as bars; or by a simulated part's id."""
    found: dict[str, list[list[int]]] = {}
    for key, span in spans.items():
        found.setdefault(key.rpartition(" ")[0] or key, []).append(span)
    return found


class _Times:
    """Spans, sorted so that others are quick to check against them."""

    def __init__(self, spans: Spans) -> None:
        ordered = {subject: sorted(own) for subject, own in _by_subject(spans).items()}
        self._firsts = {subject: [first for first, _ in own] for subject, own in ordered.items()}
        self._reached = {subject: list(accumulate((last for _, last in own), max)) for subject, own in ordered.items()}

    def meet(self, others: Mapping[str, Sequence[Sequence[int]]]) -> bool:
        for subject in self._firsts.keys() & others.keys():
            for first, last in others[subject]:
                begun = bisect_right(self._firsts[subject], last)
                if begun and self._reached[subject][begun - 1] >= first:
                    return True
        return False
