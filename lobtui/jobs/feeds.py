"""Starting a recording, which is listed, followed and stopped as a run is."""

from dataclasses import asdict

from lobtui import files
from lobtui.data import catalog, identity
from lobtui.data.feeds import INTERVALS, Record
from lobtui.errors import InputError
from lobtui.events.types import Launched, Queued
from lobtui.jobs import process
from lobtui.sessions.folders import Run, Session
from lobtui.sessions.paper import PaperRequest
from lobtui.text import counted
from lobtui.workspace import Workspace


def record(workspace: Workspace, session: Session, job: Record) -> Run:
    _require_recordable(workspace, job.symbols)
    run = session.new_run()
    files.write_json(run.folder / "options.json", asdict(job))
    what = ", ".join(job.symbols) if len(job.symbols) <= 3 else counted(len(job.symbols), "symbol")
    process.spawn(workspace, run, Queued(data=what, job="record"))
    session.log(Launched(run.id))
    return run


def require_live_feed(workspace: Workspace, feed: PaperRequest) -> None:
    """Check that a paper run may follow its feed. Its hosts are the user's to name: a stored run could name any."""
    if Record(feed.symbols, feed.levels).hosts != feed.hosts:
        began = " and ".join(f"{variable}={url!r}" for variable, url in feed.hosts.items())
        raise InputError(f"This run followed another host. Resume it as it began, with {began}.")
    if feed.interval and feed.interval not in INTERVALS:
        raise InputError(f"Binance has no bars of {feed.interval!r}.")
    if feed.interval:
        identity.require_spot(catalog.own_store(workspace).parts(), feed.symbols)
    else:
        _require_recordable(workspace, feed.symbols)


def _require_recordable(workspace: Workspace, symbols: list[str]) -> None:
    """Refuse here, and not in a run that then fails."""
    store = catalog.own_store(workspace)
    identity.require_spot_books(store.parts(), symbols)
    for symbol in symbols:
        store.hold_recording(symbol).close()
