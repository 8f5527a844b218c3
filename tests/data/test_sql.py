import io
import json
import os
import signal
import threading
from pathlib import Path

import pyarrow as pa
import pytest

from lobtui import resources
from lobtui.data import export, queries
from lobtui.data.sql import QueryError
from lobtui.errors import InputError


@pytest.mark.parametrize(
    "query",
    [
        "COPY book TO 'out.csv'",
        "SELECT 1; DROP VIEW book",
        "SET enable_external_access = true",
        "ATTACH 'other.db'",
        "SELECT * FROM 'secret.csv'",
        "SELECT * FROM read_text('secret.csv')",
        "SELECT * FROM glob('*')",
    ],
)
def test_a_query_can_only_read_the_views(lab, day, query):
    lab.import_data(day)
    Path("secret.csv").write_text("a\n1\n")
    with pytest.raises(QueryError, match=r"SELECT|only the workspace's views"):
        lab.sql(query)
    assert sorted(path.name for path in Path().iterdir()) == ["secret.csv", lab.workspace.root.name]


def test_an_error_knows_its_place(lab):
    with pytest.raises(QueryError) as caught:
        lab.sql("SELECT 1,\n  2, nonsense")
    assert caught.value.place == (1, 5)


def test_a_trivial_query_makes_no_files(lab):
    assert lab.sql("select 1 AS one").item() == 1
    assert not lab.workspace.root.exists()


def test_every_bundled_query_runs(lab, week):
    lab.import_data(resources.bundled("sample_data") / "timed.7z")
    lab.run("imbalance", {"only": "logistic", "backtest.execution": "passive"}, data=week)
    library = queries.named(lab.workspace)
    assert len(library) >= 12
    for name, path in library.items():
        assert queries.summary(path)
        assert lab.sql(name).height, name
    with pytest.raises(InputError, match=r"Choose from: .*book_shape"):
        lab.sql("book_shap")


def test_a_symbol_is_only_text(lab, day):
    symbol = "../x'; DROP--\x1b[2J"
    lab.import_data(day, symbol=symbol)
    assert lab.sql("SELECT DISTINCT symbol FROM book").item() == symbol
    lab.run("imbalance", {"only": "logistic"})
    assert lab.sql("SELECT data FROM runs").item().startswith(symbol)


def written(table, kind):
    stream = io.BytesIO()
    export.write(table.to_reader(), stream, kind)
    return stream.getvalue().decode()


def test_csv_keeps_formulas_as_text_and_numbers_as_numbers():
    table = pa.table({"=name": ["=1+1", "@x", "-1.5", "+cmd", "-2+3*A1"], "n": [-1.5] * 5})
    assert written(table, "csv").split() == [
        "'=name,n",
        *(f"{t},-1.5" for t in ("'=1+1", "'@x", "-1.5", "'+cmd", "'-2+3*A1")),
    ]


def test_json_keeps_nanoseconds_and_is_valid():
    table = pa.table([pa.array([1], pa.timestamp("ns")), [float("nan")], [2]], ["ts", "x", "x"])
    assert json.loads(written(table, "json")) == [{"ts": "1970-01-01 00:00:00.000000001", "x": None, "x_": 2}]
    assert json.loads(written(table.slice(0, 0), "json")) == []


def test_ctrl_c_interrupts_a_long_query(lab):
    if signal.getsignal(signal.SIGINT) != signal.default_int_handler:  # a shell's background jobs ignore it
        signal.signal(signal.SIGINT, signal.default_int_handler)
    lab.sql("SELECT 1")
    threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        lab.sql("SELECT sum(hash(range)) FROM range(100000000000)")
