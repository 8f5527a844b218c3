import threading

from lobtui import files
from lobtui.backtest import engine
from lobtui.backtest.orders import kernel
from lobtui.study import toml
from lobtui.worker import warm


def test_each_set_is_compiled_once_and_one_that_another_process_is_at_is_waited_for(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    compiled, shown = [], []

    def free():
        compiled.append("free")

    def taken():
        compiled.append("taken")

    def finish_elsewhere():
        compiled.append("elsewhere")
        warm._marker(taken).touch()
        lock.close()

    def stage(*progress):
        shown.append(progress)
        if len(shown) == 3:
            threading.Timer(0.05, finish_elsewhere).start()

    monkeypatch.setattr(warm, "_needed_by", lambda study: [taken, free])
    lock = files.hold(warm._lock(taken))
    for _ in range(2):
        warm.for_study(None, stage)
        assert compiled == ["free", "elsewhere"]
    assert shown == [(warm.STAGE, done, 2) for done in (0, 0, 1, 2)]


def test_the_slowest_kernels_are_compiled_for_the_types_that_runs_give_them(lab, day):
    for kernels in warm._needed_by(toml.load("market-making")):
        kernels()
    before = len(engine.aggressive.signatures), len(kernel.advance.signatures)
    lab.run("imbalance", {"only": "last_move", "backtest.execution": "passive"}, data=day)
    assert (len(engine.aggressive.signatures), len(kernel.advance.signatures)) == before
