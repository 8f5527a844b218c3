"""The ledger of looks at test rows. It lives with the store, so deleting a run does not forget that it looked."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from lobtui import files
from lobtui.dataset.samples import Samples
from lobtui.errors import check_format
from lobtui.study.schema import Study
from lobtui.workspace import Workspace

FORMAT = 1
Spans = dict[str, list[int]]  # a symbol's day, to the first and last time scored in it


def configuration(study: Study, sources: Iterable[Path] = ()) -> str:
    """A hash of all that can change a result. `sources` are the run's plugins and signal files."""
    ignored: dict[str, Any] = dict.fromkeys(("name", "description", "only", "models", "sweep"), True)
    # Without the defaults, so that a key added in a later release does not make the same study a new look.
    tables = study.model_dump(mode="json", exclude_defaults=True, exclude=ignored | {"train": {"device", "path"}})
    settings = {key: table for key, table in tables.items() if table != {}}
    settings["models"] = {
        name: [model.kind, model.model_dump(mode="json", exclude_defaults=True)]
        for name, model in study.kept_models.items()
    }
    digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode())
    for path in sources:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:20]


def spans(samples: Samples, rows: np.ndarray) -> Spans:
    """A real day is the same data at any depth and from any vendor. Simulated days that share a name are not."""
    return {
        part.id if part.simulated else f"{part.symbol} {part.date}": samples.ts[rows[positions][[0, -1]]].tolist()
        for part, positions in samples.by_part(rows)
    }


def record(workspace: Workspace, config: str, scored: Spans) -> int:
    """Enter a look. Returns how many distinct configurations have been scored on these rows, this one included."""
    folder = workspace.store / "looks"
    name = hashlib.sha256(json.dumps([config, scored]).encode()).hexdigest()[:20]
    files.write_json(folder / f"{name}.json", {"format": FORMAT, "configuration": config, "spans": scored})
    seen = set()
    for path in folder.glob("*.json"):
        look = files.read_json(path)
        check_format(look.get("format"), FORMAT, str(path))
        shared = ((scored[day], span) for day, span in look["spans"].items() if day in scored)
        if any(ours[0] <= theirs[1] and theirs[0] <= ours[1] for ours, theirs in shared):
            seen.add(look["configuration"])
    return len(seen)
