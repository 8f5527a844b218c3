"""A stream shows its model's scores and profit, so it is a look at the rows that are pushed to it."""

import weakref

from lobtui.audit import ledger
from lobtui.streaming.update import Update
from lobtui.workspace import Workspace

# Rows are entered again once their span has grown by this share, so that a long stream makes few entries.
_GROWTH, _LEAST_GROWTH_NS = 0.1, 60 * 10**9


class Looks:
    def __init__(self, workspace: Workspace, shown: ledger.Shown) -> None:
        self._workspace, self._shown = workspace, shown
        self._spans: dict[str, list[int]] = {}
        self._entered_ns: dict[str, int] = {}
        weakref.finalize(self, _enter_the_rest, workspace, shown, self._spans)  # a stream need not be closed

    def enter(self, update: Update, is_last: bool) -> None:
        is_due = is_last
        for own in update.predicted:
            key, last_ns = f"{own.keys.symbol} ", int(own.keys.ts[-1])
            span = self._spans.setdefault(key, [int(own.keys.ts[0]), last_ns])
            span[1], entered_ns = last_ns, self._entered_ns.get(key)
            is_due |= entered_ns is None or last_ns - entered_ns > _GROWTH * (entered_ns - span[0]) + _LEAST_GROWTH_NS
        if is_due and self._spans:
            ledger.record(self._workspace, self._shown, self._spans)
            self._entered_ns = {key: last_ns for key, (_, last_ns) in self._spans.items()}


def _enter_the_rest(workspace: Workspace, shown: ledger.Shown, spans: dict[str, list[int]]) -> None:
    if spans and workspace.store.exists():  # a temporary workspace may have gone first
        ledger.record(workspace, shown, spans)
