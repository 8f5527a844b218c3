"""Importing many days on a cluster. Each worker adds its share to the store, which takes them at the same time."""

import re
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import as_completed
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from lobtui.data import input_files
from lobtui.data.importer import Imported, Progress
from lobtui.data.options import ImportOptions
from lobtui.data.store import Store
from lobtui.errors import InputError, LobtuiError
from lobtui.sweeps.workers import Cluster

MOST_SHARES = 200  # or one for each worker. Each share rewrites the store's manifest


def shares(paths: Sequence[Path], most: int) -> list[list[Path]]:
    """Loose files go by the date in their names, which keeps a day's two files together."""
    found: dict[object, list[Path]] = defaultdict(list)
    for path in paths:
        if not path.exists():
            raise InputError(f"{path} does not exist.")
        for file in input_files.walk(path):
            day = re.search(r"\d{4}-?\d\d-?\d\d", file.name)
            found[file if file.suffix.lower() in (".zip", ".7z") else day and day[0].replace("-", "")].append(file)
    units = list(found.values())
    return [[file for unit in units[first::most] for file in unit] for first in range(min(most, len(units)))]


def import_across(
    scheduler: str, store: Store, paths: Sequence[Path], options: ImportOptions, progress: Progress
) -> Imported:
    paths, whole, failures, rows = [path.absolute() for path in paths], Imported([], set()), [], 0
    named = set(paths)
    with closing(Cluster(scheduler)) as cluster:
        if not cluster.count():
            raise LobtuiError(f"The scheduler at {scheduler} has no workers.")
        futures = {
            cluster.submit("lobtui.data.importer:import_paths", store, share, options, None, named & {*share}): share
            for share in shares(paths, max(MOST_SHARES, cluster.count()))
        }
        for done, future in enumerate(as_completed(futures), 1):
            if isinstance(error := future.exception(), InputError | cluster.lost):
                failures.append(
                    str(error)
                    if isinstance(error, InputError)
                    else f"Workers died on the share with {futures[future][0]}."
                )
            else:
                rows += sum(part.rows for part in future.result().parts)
                progress(f"{done:,} of {len(futures):,}", rows)
    if failures:
        kept = f"The other {len(futures) - len(failures):,} of {len(futures):,} shares were imported."
        raise InputError("\n".join([*sorted(failures)[:10], kept]))
    for future in futures:
        share = future.result()
        whole.parts.extend(share.parts)
        whole.new.update(share.new)
        whole.notes.update(share.notes)
        whole.passed_over.extend(share.passed_over)
        whole.replaced.extend(share.replaced)
    if not whole.parts:
        raise InputError(f"There are no rows of market data in {', '.join(map(str, paths))}.")
    return replace(whole, parts=list({part.id: part for part in whole.parts}.values()))
