"""With real, detached worker processes."""

import os
import signal
import subprocess
import time

import numpy as np
import pytest

from lobtui.errors import InputError
from lobtui.jobs import process, runs
from lobtui.pipeline import artifacts

LONG = {"only": "lstm", "train.patience": 10_000, "train.max_epochs": 10_000, "train.max_steps": 2500}
LONG |= {"features.window": 20, "backtest.enabled": False}


def wait_for(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def training(result):
    return any(fit.step for fit in result.run.state().fits.values())


def test_stop_crash_and_resume_end_with_the_same_weights(detached, day, monkeypatch):
    workers, popen = [], subprocess.Popen
    monkeypatch.setattr(subprocess, "Popen", lambda *a, **k: workers.append(popen(*a, **k)) or workers[-1])
    result = detached.run("imbalance", LONG, data=day, wait=False)
    assert os.getsid(workers[-1].pid) != os.getsid(0)
    wait_for(lambda: training(result))
    with pytest.raises(InputError, match="nothing to resume"):
        runs.resume(detached.workspace, result.run)
    process.stop(result.run)
    stopped = process.follow(result.run)
    assert stopped.status == "stopped" and stopped.fits["lstm"].step < 2500

    runs.resume(detached.workspace, result.run)
    wait_for(lambda: result.run.state().fits["lstm"].step > stopped.fits["lstm"].step)
    workers[-1].send_signal(signal.SIGKILL)
    assert process.follow(result.run).status == detached.runs()[0]["status"] == "crashed"

    runs.resume(detached.workspace, result.run)
    both = (result.wait(), detached.run("imbalance", LONG))
    resumed, unbroken = (artifacts.load(each.run.models / "fold1" / "lstm.safetensors")[0] for each in both)
    assert all(np.array_equal(resumed[name], unbroken[name]) for name in unbroken)


def test_runs_wait_their_turn_and_a_deleted_one_stays_deleted(detached, day, monkeypatch):
    import shutil

    monkeypatch.setenv("LOBTUI_SLOTS", "1")
    first = detached.run("imbalance", LONG | {"train.max_steps": 10**6}, data=day, wait=False)
    wait_for(lambda: first.status == "running")
    second, third = (detached.run("imbalance", {"only": "majority"}, wait=False) for _ in range(2))
    wait_for(lambda: training(first))
    assert (second.status, third.status) == ("queued", "queued")
    process.stop(second.run)
    assert process.follow(second.run).status == "stopped"
    shutil.rmtree(first.run.folder, ignore_errors=True)
    assert third.wait().status == "finished"
    assert [row["run"] for row in detached.runs()] == [second.id, third.id]
