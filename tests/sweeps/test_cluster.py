"""A real scheduler and two workers on loopback."""

import socket
import subprocess
import sys
import time

import pytest

from lobtui import api
from lobtui.data import catalog
from lobtui.data.options import ImportOptions
from lobtui.errors import InputError
from lobtui.sessions.trials import Trial
from lobtui.sweeps import workers
from lobtui.sweeps.importing import import_across
from tests.helpers import SMALL
from tests.sweeps.test_sweeps import endings, scores

distributed = pytest.importorskip("distributed")

# Holds up the first worker to reach trial 2, until the test has killed that worker.
PLUGIN = """
import os, time
from pathlib import Path
from lobtui.sweeps import ranking

best, mark = getattr(ranking.best, "real", ranking.best), Path(__file__).with_name("pid")

def held_up(fitter, *arguments):
    if fitter.context.run.id == "2" and not mark.exists():
        mark.with_name("draft").write_text(str(os.getpid()))
        mark.with_name("draft").rename(mark)
        time.sleep(600)
    return best(fitter, *arguments)

held_up.real, ranking.best = best, held_up
"""


def until(condition):
    deadline = time.monotonic() + 300
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


@pytest.fixture
def cluster(tmp_path):
    options = {"dashboard_address": None, "scheduler_kwargs": {"dashboard": False}, "host": "127.0.0.1"}
    with distributed.LocalCluster(n_workers=0, processes=True, **options) as scheduler:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", scheduler.scheduler_address]
        command += ["--nthreads", "1", "--no-nanny", "--no-dashboard", "--host", "127.0.0.1", "--memory-limit", "0"]
        command += ["--local-directory", str(tmp_path)]
        started = [subprocess.Popen(command) for _ in range(2)]
        try:
            until(lambda: len(scheduler.scheduler.workers) == 2)
            yield scheduler.scheduler_address, {worker.pid: worker for worker in started}
        finally:
            for worker in started:
                worker.kill()
                worker.wait()


def test_a_cluster_that_loses_a_worker_gives_what_this_machine_does(cluster, detached, week, tmp_path):
    (address, processes), store = cluster, catalog.own_store(detached.workspace)
    (tmp_path / "odd").mkdir()
    (tmp_path / "odd" / "notes 2020-01-01.txt").write_text("bought milk")
    imported = import_across(address, store, [week, tmp_path / "odd"], ImportOptions(), lambda *_: None)
    here = api.open(tmp_path / "here").import_data(week)
    assert imported.new == {part.id for part in store.parts()} == {part.id for part in here} and len(here) == 12
    assert len(imported.passed_over) == 1

    settings = SMALL | {
        "backtest.enabled": False,
        "only": "lstm",
        "sweep.seed": [1, 2, 3],
        "sweep.train.rate": [0.01, 0.03],
    }
    (tmp_path / "plugin.py").write_text(PLUGIN)
    lab = api.open(detached.workspace.root, tmp_path / "plugin.py")
    sweep = lab.sweep("imbalance", settings, dev=True, scheduler=address, wait=False)
    until(lambda: (tmp_path / "pid").exists() or sweep.status not in ("queued", "running"))
    finished = Trial.of(sweep.run, 1).events.read_bytes()  # in the same group as the one that is held up
    assert Trial.of(sweep.run, 1).outcome() and not Trial.of(sweep.run, 2).outcome()
    processes[int((tmp_path / "pid").read_text())].kill()

    local = detached.sweep("imbalance", settings, dev=True)
    assert scores(sweep.wait().run) == scores(local.run) and len({s for _, _, s in scores(local.run).values()}) == 6
    assert endings(sweep.run) == dict.fromkeys(range(1, 7), 1)
    assert Trial.of(sweep.run, 1).events.read_bytes() == finished


def test_a_scheduler_that_is_not_there_is_named(monkeypatch):
    monkeypatch.setattr(workers, "CONNECT_SECONDS", 0.2)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="No Dask scheduler answers at"):
            workers.Cluster(f"tcp://127.0.0.1:{unused.getsockname()[1]}")
