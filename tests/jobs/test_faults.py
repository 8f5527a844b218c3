"""Writes that fail in the middle of a run or a sweep. benchmarks/run_faults.py does this with real disks and kills."""

import errno
import resource
import shutil
from itertools import count
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from lobtui import files
from lobtui.errors import LobtuiError, explain
from lobtui.events import log
from lobtui.events.types import Queued, Remark
from lobtui.jobs import runs
from lobtui.pipeline import artifacts
from lobtui.sessions.folders import Session
from tests.helpers import SMALL
from tests.sweeps.conftest import threads  # noqa: F401


@pytest.mark.parametrize(
    "write",
    [
        lambda path, draft: pl.DataFrame({"a": np.random.default_rng(0).random(2**18)}).write_parquet(draft),
        lambda path, draft: pl.DataFrame({"a": np.arange(2**18)}).write_ipc(draft),
        lambda path, draft: artifacts.save(path, {"a": np.arange(2**18)}, {}),
        lambda path, draft: log.append(draft, Remark("x" * 2**21)),
    ],
)
def test_whichever_library_writes_a_refusal_is_an_os_error_and_the_old_file_stays(write, tmp_path):
    (path := tmp_path / "file").write_text("old")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, before[1]))
    try:
        with pytest.raises(OSError) as refusal, files.replacing(path) as draft:
            write(path, draft)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert (refusal.value.errno, refusal.value.filename) == (errno.EFBIG, str(path))
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


@pytest.mark.usefixtures("threads")
def test_a_sweep_whose_every_third_write_fails_resumes_to_the_same_end(lab, day, monkeypatch):
    settings = SMALL | {"backtest.enabled": False, "only": "lstm", "sweep.seed": [1, 2]}
    whole, sync, writes = lab.sweep("imbalance", settings, data=day).summary, files.sync, count(1)

    def failing(path):
        if "trials" in path.parts and next(writes) % 3 == 0:
            raise OSError(errno.ENOSPC, "No space left on device")
        sync(path)

    monkeypatch.setattr(files, "sync", failing)
    sweep, failures = lab.sweep("imbalance", settings, wait=False), 0
    while sweep.status != "finished":
        with pytest.raises(LobtuiError, match="No space left"):
            sweep.wait()
        runs.resume(lab.workspace, sweep.run)
        failures += 1
        assert failures < 9
    scores = [[trial["score"] for trial in found["sweep"]["trials"]] for found in (whole, sweep.summary)]
    assert failures and scores[0] == scores[1]


def test_a_worker_that_could_not_say_why_it_ended_has_the_cause_named(tmp_path, monkeypatch):
    run = Session(tmp_path).new_run()
    run.log(Queued("s"))
    assert "disk" not in run.glance().message
    usage = shutil.disk_usage(tmp_path)._replace(free=0)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    assert "the disk is full" in run.glance().message
    monkeypatch.setattr("os.access", lambda *_: False)
    assert "read-only" in run.state().message


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize(("columns", "message"), [(1, "No space left"), (500, "disk full")])
def test_a_full_disk_is_named_wherever_in_a_parquet_file_it_is_met(columns, message):
    with pytest.raises(pl.exceptions.ComputeError) as raised:
        pl.DataFrame({str(k): [1.0] for k in range(columns)}).write_parquet("/dev/full")
    assert message in explain(raised.value)[0]
