"""Limits, kills, a disk that takes no more, a workspace that cannot be written, and two imports at once."""

import ctypes
import gzip
import os
import random
import resource
import subprocess
import zipfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import polars as pl
import pyarrow as pa
import pytest

from benchmarks import data_faults
from benchmarks.harness import LOBTUI
from lobtui.data import catalog, input_files
from lobtui.data.readers import dated
from lobtui.data.simulate import timed
from lobtui.errors import InputError

HEAD = b"time,ask_px_1,ask_sz_1,bid_px_1,bid_sz_1\n2024-01-02 09:30:00,2,1,1,1\n"


def command(lab, *arguments, before=None):
    done = subprocess.run(
        [*LOBTUI, *arguments, "-w", lab.workspace.root], capture_output=True, text=True, preexec_fn=before
    )
    return done.returncode, done.stdout + done.stderr


def test_a_file_that_unpacks_without_end_is_refused_under_a_cap(lab):
    def capped():
        resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))

    blank = pa.compress(b"\n" * (1 << 24), "zstd", asbytes=True)
    Path("X.csv.zst").write_bytes(pa.compress(HEAD, "zstd", asbytes=True) + blank * 2000)  # 32 GB
    status, said = command(lab, "import", "X.csv.zst", before=capped)
    assert status == 2 and "over 1000 times its size" in said


def packed(name, content):
    if name.endswith(".zip"):
        with zipfile.ZipFile(name, "w", zipfile.ZIP_BZIP2) as archive:
            archive.writestr("X.csv", content)
    else:
        Path(name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    return name


LEVELS = ",".join(f"{side}_{k}" for k in range(1, 202) for side in ("ask_px", "ask_sz", "bid_px", "bid_sz"))
MANY = "".join(f"2024-01-02 09:30,S{k},2,1,1,1\n" for k in range(50_001))
PAST_LIMITS = {
    "zip": ("X.zip", HEAD + b"\n" * (1 << 22), "times its size"),
    "gzip": ("X.csv.gz", HEAD + b"\n" * (1 << 23), "times its size"),
    "first line": ("X.csv", b"1" * (3 << 20), "a line of over"),
    "later line": ("X.csv", HEAD + HEAD[41:] * 3000 + b"1" * (3 << 20), "a line of over"),
    "columns": ("X.csv", b"2024-01-02" + b",1" * 20_000, "20,001 columns"),
    "levels": ("X.csv", f"time,{LEVELS}\n2024-01-02 09:30{',1' * 804}".encode(), "201 levels"),
    "symbols": ("X.csv", f"time,symbol,close,a,b,c\n{MANY}".encode(), "50,001 symbols"),
    "days": ("X.csv", f"time,symbol,ask_px_1,ask_sz_1,bid_px_1,bid_sz_1\n{MANY}".encode(), "50,000 days"),
    "matrix": ("X.txt.gz", b"1.0 1.0 1.0 1.0\n" * 1000, "149 lines"),
}


@pytest.mark.parametrize("case", PAST_LIMITS)
def test_past_a_limit(lab, case, monkeypatch):
    monkeypatch.setattr(input_files, "SAFE_BYTES", 1 << 20)
    name, content, message = PAST_LIMITS[case]
    with pytest.raises(InputError, match=message):
        lab.import_data(packed(name, content))
    assert not catalog.own_store(lab.workspace).parts()


def test_too_many_values(lab, monkeypatch):
    monkeypatch.setattr(dated, "MAX_ROWS", 100)
    pl.read_csv(timed.write_channels(Path("data"), days=2)[0]).write_parquet("values.parquet")
    for path in ("data", "values.parquet"):
        with pytest.raises(InputError, match="over 100 bars or values"):
            lab.import_data(path)


def test_kills(tmp_path, monkeypatch):
    monkeypatch.delenv("LOBTUI_BINANCE_URL")  # a recorder that is given only a stream asks no REST API
    data_faults.kill_imports(tmp_path, 1, random.Random(0), stocks=20)
    data_faults.kill_recordings(tmp_path, 2, random.Random(0))


@pytest.mark.parametrize("kind", ["book", "bars"])
def test_a_disk_that_takes_no_more_leaves_the_store_as_it_was(lab, day, kind):
    before = {part.id for part in lab.import_data(timed.write_rate(Path("rate")))}
    data = day if kind == "book" else timed.write_klines(Path("bars"))[0]
    status, said = command(lab, "import", data, before=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9999, 9999)))
    assert status == 1 and "File too large" in said and "Internal" not in said
    assert data_faults.checked(lab.workspace.root) == before and not list(lab.workspace.store.glob("staging/*/"))


@contextmanager
def read_only(lab):
    """Gives what runs a command on the workspace while it cannot be written."""

    def unprivileged():
        if os.geteuid() == 0:  # root must give up CAP_DAC_OVERRIDE to be held to permissions
            ctypes.CDLL(None).prctl(24, 1)

    subprocess.run(["chmod", "-R", "a-w", lab.workspace.root], check=True)
    try:
        yield partial(command, lab, before=unprivileged)
    finally:
        subprocess.run(["chmod", "-R", "u+w", lab.workspace.root], check=True)


def test_a_read_only_workspace_can_be_queried(lab, day):
    lab.import_data(timed.write_rate(Path("rate"), days=3))
    with read_only(lab) as lobtui:
        assert lobtui("sql", "SELECT count(*) AS n FROM series", "--format", "csv")[1][:4] == "n\n3\n"
        status, said = lobtui("import", day)
    assert status == 1 and "Permission denied" in said and "Internal" not in said


def test_a_model_is_exported_whole_from_a_read_only_workspace(lab, day):
    lab.import_data(day)
    expected = lab.export_model(lab.run("imbalance", {"only": "logistic"}), "expected")
    with read_only(lab) as lobtui:
        status, said = lobtui("export", "model", "-o", "found")
    assert status == 0, said
    found = {path.name: path.read_bytes() for path in Path("found").iterdir()}
    assert "plan.json" in found and found == {path.name: path.read_bytes() for path in expected}


def test_two_processes_import_the_same_day(lab, day):
    other = timed.write_rate(Path("rate"))[0]
    commands = [[*LOBTUI, "import", day, *extra, "-w", lab.workspace.root] for extra in ([], [other])]
    processes = [subprocess.Popen(own, stdout=subprocess.DEVNULL) for own in commands]
    assert [process.wait() for process in processes] == [0, 0]
    assert len(data_faults.checked(lab.workspace.root)) == len(catalog.own_store(lab.workspace).parts()) == 2


@pytest.mark.parametrize("arguments", [["sql", "FROM range(99999)", "--format", "csv"], ["holdout"]])
def test_a_closed_pipe_ends_a_command_in_silence(lab, arguments, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([*LOBTUI, *arguments, "-w", lab.workspace.root], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (1, b"")


def test_an_ascii_locale(lab, monkeypatch):
    lab.workspace.studies.mkdir(parents=True)
    (lab.workspace.studies / "mine.toml").write_bytes("# 5 µs\n".encode())
    for name, value in {"LC_ALL": "C", "PYTHONUTF8": "0"}.items():
        monkeypatch.setenv(name, value)
    assert command(lab, "studies", "mine")[1].startswith("# 5 ?s")
    assert command(lab, "sql", "SELECT length('é') AS n", "--format", "csv") == (0, "n\n1\n")
