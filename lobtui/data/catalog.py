"""What data a workspace works on: its own, or the bundled sample while it has none."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from lobtui import resources
from lobtui.data import holdout
from lobtui.data.store import Part, Pool, Seal, Store, shown
from lobtui.errors import InputError
from lobtui.workspace import Workspace

SAMPLE_PREFIX = "SIM"  # of every name in the sample


def own_store(workspace: Workspace) -> Store:
    return Store(workspace.store)


def sample_store(workspace: Workspace) -> Store:
    """The sample's store, which lies apart from the user's so that simulated days never mix with real ones."""
    return Store(workspace.cache / "sample")


def seal(workspace: Workspace) -> Seal | None:
    day = holdout.read(workspace).date
    return Seal(day) if day else None


def current(workspace: Workspace) -> Pool | None:
    """What is ready to read, or None while the sample has yet to be unpacked."""
    if parts := shown(own_store(workspace).parts()):
        return Pool(own_store(workspace), parts, seal(workspace))
    store = sample_store(workspace)
    return Pool(store, shown(store.parts()), seal(workspace)) if _unpacked_mark(store).exists() else None


def _archives() -> list[Path]:
    return sorted(resources.bundled("sample_data").glob("*.7z"))


def _unpacked_mark(store: Store) -> Path:
    """A file that says that this release's sample is in the store. An earlier one stays there for the runs on it."""
    return store.root / "-".join(["unpacked", *(str(archive.stat().st_size) for archive in _archives())])


def sample(workspace: Workspace) -> Pool:
    from lobtui.data.importer import import_paths

    store = sample_store(workspace)
    parts = shown(part for archive in _archives() for part in import_paths(store, [archive]).parts)
    _unpacked_mark(store).touch()
    return Pool(store, parts, seal(workspace))


def available(workspace: Workspace) -> Pool:
    return current(workspace) or sample(workspace)


def versions(workspace: Workspace, ids: Iterable[str]) -> Pool:
    """Find exactly these versions of parts. Their order settles ties between pieces."""
    return requested(workspace, [{"id": part_id} for part_id in ids])


def requested(workspace: Workspace, listed: Iterable[Mapping[str, str]]) -> Pool:
    """The versions that a run's request lists: each `id`, with the `symbol`, `date` and `origin` to name it by."""
    wanted = {about["id"]: about for about in listed}
    store = own_store(workspace)
    parts = _found(store.versions(), list(wanted))
    if not parts and all(about.get("symbol", SAMPLE_PREFIX).startswith(SAMPLE_PREFIX) for about in wanted.values()):
        store = sample(workspace).store
        parts = _found(store.versions(), list(wanted))
    if missing := [wanted[part_id] for part_id in sorted(wanted.keys() - {part.id for part in parts})]:
        names = sorted(f"{a['symbol']} {a.get('date', '')} from {a.get('origin')}" for a in missing if "symbol" in a)
        first = [*names[:3], "..."] if len(names) > 3 else names
        which = f": {'; '.join(first)}" if names else ""
        raise InputError(
            f"{len(missing)} of the {len(wanted)} days or pieces that the run read are not in this workspace, or "
            f"their contents differ{which}. Import the same files."
        )
    return Pool(store, shown(parts), seal(workspace))


def for_run(workspace: Workspace, listed: Iterable[Mapping[str, str]], sealed_from: str | None, dev: bool) -> Pool:
    """The versions that a run reads, under the seal that it was made with, whatever the workspace's is now."""
    pool = replace(requested(workspace, listed), seal=Seal(sealed_from) if sealed_from else None)
    return holdout.require_visible(pool) if dev else pool


def _found(parts: list[Part], ids: list[str]) -> list[Part]:
    """Find parts by id. A recorded day that has grown since is cut back to that version."""
    held, found = {part.token: part for part in parts}, []
    for token, *cut in (part_id.split("-") for part_id in ids):
        if token in held and not cut:
            found.append(held[token])
        elif token in held and len(cut) == 2 and all(map(str.isdecimal, cut)) and int(cut[0]) <= held[token].rows:
            found.append(held[token].cut(*map(int, cut)))
    return found
