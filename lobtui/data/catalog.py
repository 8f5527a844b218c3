"""What data a workspace works on: its own, or the bundled sample while it has none."""

from collections.abc import Iterable
from typing import get_args

from lobtui import resources
from lobtui.data.store import Kind, Part, Pool, Store, shown
from lobtui.errors import InputError
from lobtui.workspace import Workspace


def own_store(workspace: Workspace) -> Store:
    return Store(workspace.store)


def sample_store(workspace: Workspace) -> Store:
    """Apart from the user's store, so that simulated days never mix with real ones."""
    return Store(workspace.cache / "sample")


def current(workspace: Workspace) -> Pool | None:
    """What is ready to read, or None while the sample has yet to be unpacked."""
    if parts := shown(own_store(workspace).parts()):
        return Pool(own_store(workspace), parts)
    parts = shown(sample_store(workspace).parts())
    whole = {part.kind for part in parts} == set(get_args(Kind))  # an earlier release's sample held only the book
    return Pool(sample_store(workspace), parts) if whole else None


def sample(workspace: Workspace) -> Pool:
    from lobtui.data.importer import import_paths

    store, archives = sample_store(workspace), sorted(resources.bundled("sample_data").glob("*.7z"))
    return Pool(store, shown(part for archive in archives for part in import_paths(store, [archive]).parts))


def available(workspace: Workspace) -> Pool:
    return current(workspace) or sample(workspace)


def versions(workspace: Workspace, ids: Iterable[str]) -> Pool:
    """Exactly the versions that a run read. Their order settles ties between pieces, as it did then."""
    wanted = list(dict.fromkeys(ids))
    store = own_store(workspace)
    if not (parts := _found(store.parts(), wanted)):
        store = sample(workspace).store
        parts = _found(store.parts(), wanted)
    if len(parts) < len(wanted):
        raise InputError(
            f"{len(wanted) - len(parts)} of the {len(wanted)} days or pieces that the run read are not in this "
            "workspace, or their contents differ. Import the same files."
        )
    return Pool(store, shown(parts))


def _found(parts: list[Part], ids: list[str]) -> list[Part]:
    """A recorded day may have grown since."""
    held, found = {part.token: part for part in parts}, []
    for token, *cut in (part_id.split("-") for part_id in ids):
        if token in held and not cut:
            found.append(held[token])
        elif token in held and len(cut) == 2 and all(map(str.isdecimal, cut)) and int(cut[0]) <= held[token].rows:
            found.append(held[token].cut(*map(int, cut)))
    return found
