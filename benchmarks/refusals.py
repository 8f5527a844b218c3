"""Commands just past each limit in docs/limits.md, and far past it, with memory and time capped."""

import contextlib
import os
import resource
import shlex
import subprocess
import time
import zipfile
from datetime import date
from pathlib import Path

import polars as pl

from benchmarks.extremes import CAP_BYTES
from benchmarks.harness import LOBTUI, scratch
from lobtui import memory
from lobtui.data.simulate import Market, write_days
from lobtui.errors import InputError
from tests.helpers import write_pair

CAP_SECONDS = 30
JOIN = "FROM book a, book b, book c"
COMMANDS = f"""
paper last --speed nan
paper last --speed=-1
paper last --live --seconds inf
run imbalance --set models.lstm.hidden=2048 --set models.lstm.layers=8 --set seeds=256
run imbalance --set models.lstm.hidden=512 --set train.batch=4000
run imbalance --set models.t.kind=transformer --set models.t.heads=32 --set features.window=10000
run imbalance --set models.logistic.lags=1000 --set features.window=1000 --set features.groups=raw_book
run imbalance --set models.forest.trees=5000 --set models.forest.depth=40 --set samples.clock=events
run ppo --set models.ppo.environments=4096 --set models.ppo.horizon=2048
run imbalance --set features.window=10001
run imbalance --set seeds=257
run imbalance --set features.window=257 --set train.batch=65536
run ltsf --set label.horizon=5000
run long.toml
run imbalance --set "features.sql=SELECT a.symbol, a.date, a.seq, b.mid AS x {JOIN}"
run imbalance --set "label.sql=SELECT a.symbol, a.date, a.seq, b.mid AS label, a.ts AS known_ts FROM book a, book b"
sweep imbalance --set sweep.trials=2001 --set sweep.train.rate=[0.1,0.2]
sweep imbalance --set sweep.train.batch={{low=1,high=99}} --set sweep.seed={{low=1,high=99}} --set sweep.search=grid
sql "SELECT a.seq, b.seq, c.seq {JOIN} ORDER BY hash(a.seq + b.seq + c.seq)"
sql "SELECT list(a.mid) {JOIN}"
sql "SELECT range(10000000000)"
simulate out --minutes 840 --levels 200 --activity 20
simulate out --minutes nan
simulate out --price inf
simulate out --seed {10**30}
simulate out --kind bars --interval 1s --days 232
simulate out --kind bars --interval 1s --days 200
simulate out --kind panel --stocks 10000 --days 10000
simulate out --kind panel --reversal nan
simulate out --kind series --start 9999-01-01
resample 1ms
resample {10**30}d
resample 0s
import bomb.zip
import big.json
import line.csv
import columns.csv
import symbols.csv
import deep
import rows.parquet
import symbols.csv --select "SELECT a.* FROM file a, file b, file c"
record BTCUSDT --levels 101
record BTCUSDT --seconds nan
record {" ".join(f"S{number}USDT" for number in range(51))}
"""


def write_inputs() -> None:
    Path("long.toml").write_text("#" * (2**20 + 1))
    head = b"date,symbol,open,high,low,close\n"
    with zipfile.ZipFile("bomb.zip", "w", zipfile.ZIP_LZMA) as archive, archive.open("bomb.csv", "w") as member:
        member.writelines([head, *[b"\n" * 2**20] * 256])
    with Path("big.json").open("wb") as file:
        file.write(b'[{"date": "2024-01-02", "close": 1}')
        file.writelines([b" " * 2**20] * 256 + [b"]"])
    Path("line.csv").write_bytes(head + b"2024-01-02,A,1,1,1," + b"1" * (2**20 + 1) + b"\n")
    Path("columns.csv").write_text("date" + "".join(f",c{k}" for k in range(20_000)) + "\n2024-01-02" + ",1" * 20_000)
    Path("symbols.csv").write_bytes(head + b"".join(b"2024-01-02,S%d,1,1,1,1\n" % k for k in range(50_001)))
    book = [value for level in range(201) for value in (1_000_100 + 100 * level, 5, 1_000_000 - 100 * level, 5)]
    write_pair(Path("deep"), [(34200.1, 1, 1, 5, 1_000_000, 1)], [book])
    times = pl.from_epoch(pl.int_range(20_000_001) + 10**9, "s")
    pl.select(ts=times, **dict.fromkeys(("open", "high", "low", "close"), 1.0)).write_parquet("rows.parquet")


def ending(command: str) -> str:
    """Run it in a process of its own, so that the cap is not spent on what earlier commands left."""
    try:
        done = subprocess.run([*LOBTUI, *shlex.split(command)], capture_output=True, text=True, timeout=CAP_SECONDS)
    except subprocess.TimeoutExpired:
        return "TOO SLOW"
    message = " ".join(done.stderr.rpartition("lobtui: ")[2].split())
    return {0: "ACCEPTED", InputError.exit_code: message}.get(done.returncode, f"FAILED {message}")


def main() -> None:
    # No command should connect, and if one did, nothing listens here.
    os.environ |= {"LOBTUI_STREAM_URL": "ws://127.0.0.1:1", "LOBTUI_BINANCE_URL": "http://127.0.0.1:1"}
    with scratch() as folder, contextlib.chdir(folder):
        write_inputs()
        write_days(Path("day"), Market(minutes=90), ["SIM"], date(2024, 1, 2), 1)
        resource.setrlimit(resource.RLIMIT_DATA, (CAP_BYTES, CAP_BYTES))
        os.environ[memory.VARIABLE] = "0.5"
        assert ending("run imbalance --data day --set only=logistic") == "ACCEPTED"
        for command in COMMANDS.strip().splitlines():
            started = time.perf_counter()
            said = ending(command)
            print(f"{command[:110]}\n  {time.perf_counter() - started:.1f} s: {said[:260]}", flush=True)
