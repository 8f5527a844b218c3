"""Commands just past each limit in docs/limits.md, and far past it, with memory and time capped."""

import contextlib
import os
import resource
import shlex
import signal
import time
import zipfile
from datetime import date
from pathlib import Path

import polars as pl

from benchmarks.extremes import CAP_BYTES, OutOfTime, out_of_time
from benchmarks.harness import scratch
from lobtui import memory
from lobtui.cli import invoke
from lobtui.data.simulate import Market, write_days
from lobtui.errors import LobtuiError, explain
from lobtui.jobs import process
from tests.helpers import spawn_inline, write_pair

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


def main() -> None:
    process.spawn = spawn_inline
    signal.signal(signal.SIGPROF, out_of_time)
    # No command should connect, and if one did, nothing listens here.
    os.environ |= {"LOBTUI_STREAM_URL": "ws://127.0.0.1:1", "LOBTUI_BINANCE_URL": "http://127.0.0.1:1"}
    with scratch() as folder, contextlib.chdir(folder):
        write_inputs()
        write_days(Path("day"), Market(minutes=90), ["SIM"], date(2024, 1, 2), 1)
        resource.setrlimit(resource.RLIMIT_DATA, (CAP_BYTES, CAP_BYTES))
        os.environ[memory.VARIABLE] = "0.5"
        with Path(os.devnull).open("w") as nowhere, contextlib.redirect_stdout(nowhere):
            invoke(["run", "imbalance", "--data", "day", "--set", "only=logistic"])
        for command in COMMANDS.strip().splitlines():
            started = time.process_time()
            signal.setitimer(signal.ITIMER_PROF, CAP_SECONDS)
            try:
                with Path(os.devnull).open("w") as nowhere, contextlib.redirect_stdout(nowhere):
                    invoke(shlex.split(command))
                ending = "ACCEPTED"
            except OutOfTime:
                ending = "TOO SLOW"
            except Exception as error:
                ending = ("" if isinstance(error, LobtuiError) else "FAILED ") + " ".join(explain(error)[0].split())
            signal.setitimer(signal.ITIMER_PROF, 0)
            print(f"{command[:110]}\n  {time.process_time() - started:.1f} s: {ending[:260]}", flush=True)
