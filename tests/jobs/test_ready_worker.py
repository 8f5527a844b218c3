"""A worker that is started before its job. These are real processes."""

import os
import subprocess

import pytest

from lobtui import api
from lobtui.jobs import tasks, workers
from lobtui.study import toml

NO_HEAVY_LIBRARIES = """
import sys
assert not {"torch", "sklearn"} & sys.modules.keys()
sys.modules["torch"] = sys.modules["sklearn"] = None  # which makes their import fail
"""


@pytest.fixture
def started(monkeypatch):
    """The workers, but for those of imports."""
    processes, popen = [], subprocess.Popen

    def noted(arguments, **options):
        process = popen(arguments, **options)
        processes.extend([] if "import" in arguments else [process])
        return process

    monkeypatch.setattr(subprocess, "Popen", noted)
    return processes


def test_a_run_without_networks_takes_the_worker_that_was_started_ahead_and_loads_no_torch(detached, day, started):
    workers.start_ahead()
    plugin = detached.workspace.root.parent / "plugin.py"
    plugin.write_text(NO_HEAVY_LIBRARIES)
    lab = api.open(detached.workspace.root, plugin)
    assert lab.run("imbalance", {"only": "logistic"}, data=day).status == "finished"
    assert len(started) == 1 and started[0].wait(30) == 0


def test_it_counts_parameters_and_stays_and_its_run_outlives_the_block(detached, day, started):
    shape = {"window": 5, "outputs": 3, "features": {"lstm": 2}, "book": {"lstm": [0, 0]}}
    with workers.kept_ready(pause_s=60):
        study = toml.load("imbalance", ["only=lstm"])
        assert tasks.count_parameters(detached.workspace, study, shape, [], lambda state: None)["lstm"] > 0
        result = detached.run("imbalance", {"only": "majority", "backtest.enabled": False}, data=day, wait=False)
    assert result.wait().status == "finished"
    assert started[0].wait(30) == 0 and len(started) == 1


def test_it_ends_with_the_block(detached, started):
    with detached.ready_worker():
        assert started[0].poll() is None and os.getsid(started[0].pid) != os.getsid(0)
    assert started[0].wait(30) == 0


@pytest.mark.parametrize("change", ["environment", "death"])
def test_one_that_is_out_of_date_or_dead_is_passed_over(change, started, monkeypatch, tmp_path):
    workers.start_ahead()
    if change == "death":
        started[0].kill()
        started[0].wait()
    else:
        monkeypatch.setenv("LOBTUI_SLOTS", "1")
    with (tmp_path / "log").open("ab") as file:
        workers.start(workers.Job("run", str(tmp_path), str(tmp_path), []), file, file)
    started[1].kill()
    assert started[1].args[4] == "run" and started[0].wait(30) <= 0
