"""Checking a whole workspace: its store, its seal and its runs."""

from dataclasses import replace

from lobtui.data import catalog, holdout, recovery
from lobtui.data.recovery import Repair
from lobtui.errors import DamagedError, InputError
from lobtui.sessions.lookup import all_runs
from lobtui.workspace import Workspace


def repair(workspace: Workspace) -> Repair:
    """Write the manifest and the seal again from what is left of them, and verify all else."""
    found = recovery.repair(catalog.own_store(workspace))
    checked, damaged = found.checked, list(found.damaged)
    try:
        holdout.mend(workspace)
    except DamagedError as error:
        damaged.append(str(error))
    for run in all_runs(workspace):
        try:
            checked += run.verify()
        except InputError as error:
            damaged.append(str(error))
    return replace(found, checked=checked, damaged=damaged)
