from types import SimpleNamespace

from lobtui.audit import ledger
from lobtui.streaming.looks import Looks


def test_a_stream_that_is_never_closed_counts_its_last_rows(lab):
    looks, last = Looks(lab.workspace, ledger.Shown("study", frozenset(["model"]))), {"X ": [101, 105]}
    for ts in ([0, 100], [101, 105]):
        looks.enter(SimpleNamespace(predicted=[SimpleNamespace(keys=SimpleNamespace(symbol="X", ts=ts))]), False)
    assert ledger.seen(lab.workspace, last) == 0
    del looks
    assert ledger.seen(lab.workspace, last) == 1
