import errno
import json
import os
import signal
import subprocess
import sys

import pytest

from lobtui import memory
from lobtui.cli import invoke
from lobtui.data import sql
from lobtui.errors import InputError, explain
from lobtui.events.types import Queued
from lobtui.sessions import vitals


def write(root, texts):
    for name, text in texts.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


@pytest.mark.parametrize(
    "groups",
    [
        {"proc/self/cgroup": "0::/a/b\n", "sys/fs/cgroup/a/b/memory.max": "max\n", "sys/fs/cgroup/a/memory.max": "700"},
        {"proc/self/cgroup": "3:cpu:/\n4:memory:/docker/a\n", "sys/fs/cgroup/memory/memory.limit_in_bytes": "700\n"},
    ],
)
def test_a_control_group_lowers_what_is_allowed(tmp_path, groups):
    write(tmp_path, groups)
    assert memory.allowed(tmp_path) == 700 < memory.allowed(tmp_path / "none")


def test_the_limit_is_half_of_that_unless_it_is_set(monkeypatch):
    assert memory.limit() == memory.allowed() // 2
    monkeypatch.setenv(memory.VARIABLE, "2")
    memory.require(2e9, "It", "Lower x")
    with pytest.raises(InputError, match=r"It would take about 250 GB .* limit is 2.0 GB. Lower x, or raise LOBTUI_"):
        memory.require(250e9, "It", "Lower x")
    for wrong in ("8GB", "0", "nan", "inf"):
        monkeypatch.setenv(memory.VARIABLE, wrong)
        with pytest.raises(InputError, match="number of gigabytes"):
            memory.limit()


def test_each_librarys_lack_of_memory_is_explained():
    for error in (MemoryError(), OSError(errno.ENOMEM, "mmap"), RuntimeError("CPUAllocator: can't allocate memory")):
        assert explain(error)[0].startswith("Out of memory. Choose")
    assert explain(RuntimeError("CUDA out of memory. Tried to allocate"))[0].startswith("Out of memory on the GPU")


@pytest.mark.skipif(not vitals.kills(), reason="only Linux counts its kills")
def test_a_killed_worker_is_said_to_have_lacked_memory_only_on_evidence(lab, tmp_path, monkeypatch, capsys):
    run = lab.session.new_run()
    run.log(Queued("study"))
    script = (
        "import os, pathlib, sys, time; from lobtui.sessions import vitals; folder = pathlib.Path(sys.argv[1])\n"
        "with vitals.watched(folder):\n"
        "    while not (folder / 'vitals.json').exists(): time.sleep(0.01)\n"
        "    os.kill(os.getpid(), 9)"
    )
    path = {"PYTHONPATH": os.pathsep.join(sys.path)}
    worker = subprocess.run([sys.executable, "-c", script, run.folder], env=os.environ | path)
    assert worker.returncode == -signal.SIGKILL
    last = vitals.Vitals(*json.loads((run.folder / "vitals.json").read_text()))
    monkeypatch.setattr(vitals, "PROC", tmp_path / "proc")

    def message(boot=last.boot, kills=0, log="", **noted):
        write(tmp_path / "proc", {"vmstat": f"oom_kill {last.kills + kills}\n", "sys/kernel/random/boot_id": boot})
        write(run.folder, {"vitals.json": json.dumps(last._replace(**noted)), "worker.log": log})
        return run.glance().message

    assert "memory" not in message() + message("another boot", kills=1)
    assert "perhaps killed for lack of memory" in message(kills=1)
    assert "probably killed for lack of memory. When last seen it held 7.0 GB of the 8.0" in message(
        kills=1, held=7e9, allowed=8e9
    )
    invoke(["runs", "-w", str(lab.workspace.root)])
    assert f"{run.id}: The worker was probably killed" in " ".join(capsys.readouterr().err.split())
    assert "ran out of memory" in message(log="memory allocation of 8 bytes failed")
    assert "memory" not in message(log="memory allocation of 8 bytes failed", logged=35)  # before it was resumed


def test_a_careless_join_is_refused_and_a_large_sort_spills(lab, day, monkeypatch):
    lab.import_data(day)
    monkeypatch.setenv(memory.VARIABLE, "0.1")
    with pytest.raises(InputError, match=r"result passed its limit of 50.0 MB .* join that lacks a condition"):
        lab.sql("SELECT a.seq, b.seq FROM book a, book b")
    with pytest.raises(InputError, match=r"needs more than its 50.0 MB of memory, and what it may spill"):
        lab.sql("SELECT median(a.mid - b.mid) FROM book a, book b")
    last = lab.sql("SELECT max(n) FROM (SELECT row_number() OVER (ORDER BY hash(range)) AS n FROM range(3000000))")
    assert last.item() == 3_000_000 and not list(lab.workspace.scratch.glob("*/duckdb*"))
    query = "SELECT a.symbol, a.date, a.seq, b.mid AS other FROM book a, book b"
    with pytest.raises(InputError, match=r"features\.sql gives several rows"):
        lab.run("imbalance", {"features.sql": query, "only": "logistic"})


def test_a_careless_join_does_not_fill_the_disk(lab, tmp_path, monkeypatch):
    (tmp_path / "a.csv").write_text("date,close\n" + "2024-01-02,1\n" * 200)
    with pytest.raises(InputError, match="gives over 1,000,000 rows"):
        lab.import_data(tmp_path / "a.csv", select="SELECT a.close FROM file a, file b, file c, file d, file e")
    monkeypatch.setattr(sql, "_disk_bytes", lambda path: 10**6)
    with pytest.raises(InputError, match=r"passed 1.0 MB, which is its limit on this disk"):
        invoke(["sql", "FROM range(1000000) a, range(1000000) b", "-o", "out.csv"])
    assert not list(tmp_path.glob("*out.csv*"))
