"""Finding, tagging and removing runs."""

import re
import shutil
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

from lobtui.errors import InputError, unknown
from lobtui.events.fold import LIVE
from lobtui.sessions import lookup, views
from lobtui.sessions.folders import Annotations, Run
from lobtui.sessions.views import Listing
from lobtui.text import counted, sql_name
from lobtui.workspace import Workspace

_TAG = r"\w[\w.:=/+-]{0,39}"
_QUOTED_OR_WORD = r"""'[^']*'|"[^"]*"|\w+(?:\.\w+)*"""


def find(workspace: Workspace, where: str = "", sort: str = "") -> dict[Run, Listing]:
    """List the runs that meet a condition, in the order of a column, or else oldest first."""
    listed = views.listings(workspace)
    ordered = in_order(listed, sort) if sort and listed else listed
    return matching(ordered, where) if where.strip() and listed else ordered


def matching(listed: Mapping[Run, Listing], where: str) -> dict[Run, Listing]:
    """Keep the runs that meet a SQL condition on the `runs` view. Study keys need no quotes here."""
    from lobtui.data import sql

    rows = list(listed.values())
    keys = views.key_columns(rows)
    where = _with_keys_quoted(where, keys)
    needed = {key: kind for key, kind in keys.items() if key in where.lower()}
    with sql.blank() as connection:
        connection.execute(f"CREATE TABLE runs AS {views.runs_select(rows, needed)}")
        sql.seal(connection)
        query = f"SELECT rowid FROM runs WHERE\n{where}"
        kept = {place for place, *_ in sql.answer(connection, query, lambda found: found.fetchall())}
    return {run: row for place, (run, row) in enumerate(listed.items()) if place in kept}


def _with_keys_quoted(where: str, keys: Collection[str]) -> str:
    sections = {key.partition(".")[0] for key in keys if "." in key}

    def quoted(match: re.Match[str]) -> str:
        word = match[0].lower()
        if word in keys:
            return sql_name(word)
        if "." in word and word.partition(".")[0] in sections:
            raise unknown("run with the study key", word, get_close_matches(word, keys))
        return match[0]

    return re.sub(_QUOTED_OR_WORD, quoted, where)


def sort_column(sort: str) -> tuple[str, bool]:
    """Read "net", "-net" or "net desc" as a column, and whether its order descends."""
    text = sort.strip().lower()
    name = re.sub(r"^-|\s+(asc|desc)$", "", text).strip('"')
    return name, text.startswith("-") or text.endswith(" desc")


def in_order(listed: Mapping[Run, Listing], sort: str) -> dict[Run, Listing]:
    """Sort by a column of the `runs` view. Runs with no value come last either way."""
    name, descending = sort_column(sort)
    known = views.COLUMNS["runs"] | views.key_columns(listed.values())
    if name not in known:
        raise unknown("column or study key", name, get_close_matches(name, known) or views.COLUMNS["runs"])
    values: dict[Run, Any] = {run: row.columns().get(name) for run, row in listed.items()}
    valued = [run for run, value in values.items() if value is not None]
    valued.sort(key=lambda run: str(values[run]) if known[name] == "VARCHAR" else values[run], reverse=descending)
    return {run: listed[run] for run in [*valued, *listed]}


def named(workspace: Workspace, names: Iterable[str]) -> list[Run]:
    """Find runs by name. A sweep stands for itself, and not for its winner."""
    by_id = {run.id: run for run in reversed(lookup.all_runs(workspace))}
    return list(dict.fromkeys(by_id.get(name) or lookup.find_run(workspace, name, sweeps=True) for name in names))


def tags_in(texts: Iterable[str]) -> list[str]:
    """Spaces and commas part one tag from the next. Lists show a # before each, which may be typed too."""
    return [word.removeprefix("#") for text in texts for word in text.replace(",", " ").split()]


def retag(runs: Sequence[Run], add: Iterable[str] = (), remove: Iterable[str] = ()) -> None:
    """Put some tags on the runs, and take others off."""
    added, removed = tags_in(add), tags_in(remove)
    for word in added:
        if not re.fullmatch(_TAG, word):
            raise InputError(f"{word!r} cannot be a tag. A tag is up to 40 letters, digits and _ . : = / + -")

    def changed(before: Annotations) -> Annotations:
        return replace(before, tags=sorted({*before.tags, *added}.difference(removed)))

    for run in runs:
        run.annotations()  # so that a damaged one stops this before any is changed
    for run in runs:
        run.annotate(changed)


def require_removable(workspace: Workspace, runs: Collection[Run]) -> None:
    """Refuse runs that are going, or that a run which stays cannot do without.

    A confirmation, a repricing and a sweep's winner have their own copies of the models, so their parent may go.
    """
    doomed, ids, reasons = set(runs), {run.id for run in runs}, []
    for run, state in lookup.glances(lookup.all_runs(workspace)):
        about = state.about
        if run in doomed:
            if state.status in LIVE:
                reasons.append(f"Run {run.id} is {state.status}. Stop it first.")
        elif about.is_sweep:
            with suppress(InputError):  # a sweep that cannot be read needs nothing
                if (won := run.state().won) and run.session.run(won.run) in doomed:
                    reasons.append(f"Run {won.run} is the winner of sweep {run.id}. Remove the two together.")
        elif not about.is_run and about.parent in ids:
            reasons.append(f"Run {run.id} uses the models of run {about.parent}. Remove the two together.")
    if reasons:
        more = [f"And {len(reasons) - 5:,} more."] if len(reasons) > 5 else []
        raise InputError(" ".join(["Nothing was removed.", *reasons[:5], *more]))


def removal_question(runs: Sequence[Run]) -> str:
    if len(runs) == 1:
        return f"Remove run {runs[0].id} for good, with its models and results? Its looks still count."
    return f"Remove {counted(len(runs), 'run')} for good, with their models and results? Their looks still count."


def remove(workspace: Workspace, runs: Collection[Run]) -> None:
    """Remove the runs' folders. The ledger of looks lies with the store, and keeps all that they showed."""
    require_removable(workspace, runs)
    for run in runs:
        if not run.folder.resolve().is_relative_to(workspace.sessions.resolve()):
            raise InputError(
                f"Nothing was removed. Run {run.id} is only linked here: it lies in {run.folder.resolve()}."
            )
    for run in runs:
        if run.folder.is_symlink():
            run.folder.unlink()
        elif run.folder.exists():
            (run.folder / "events.jsonl").unlink(missing_ok=True)  # first, so that no list shows half a run
            shutil.rmtree(run.folder)
