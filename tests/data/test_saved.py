"""Every reader, on files as people save them, on damaged ones, and on names that try to be more than text."""

import csv
import gzip
import io
import re
import tempfile
import zipfile
from contextlib import suppress
from datetime import date
from functools import cache
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lobtui.cli import invoke
from lobtui.data import export
from lobtui.data.importer import import_paths
from lobtui.data.store import Pool, Store
from lobtui.errors import InputError
from tests.tui.test_journeys import workstation

CLEAN = {
    "BTCUSDT-1h-2024-03": """open_time,open,high,low,close,volume,close_time,quote_volume,count,taker,taker_quote,ignore
1710374400000,1000.5,1002.25,999.125,1001.5,12.5,1710377999999,12500.5,9,1.5,1500.5,0
1710378000000,1001.5,1003.25,998.125,1000.25,1200.5,1710381599999,1200500.5,8,2.5,2500.5,0""",
    "AAPL": """Date,Open,High,Low,Close,Adj Close,Volume
2024-03-14,1000.5,1002.25,999.125,1001.5,990.75,1200300
2024-03-15,1001.5,1003.25,998.125,1000.25,989.5,1300""",
    "long": """date,ticker,close
2024-03-14,A,10.5
2024-03-14,BRK.B,1400.25
2024-03-15,A,10.75
2024-03-15,BRK.B,1401.125""",
    "wide": "Date,AAPL,MSFT\n2024-03-13,,400.5\n2024-03-14,170.25,401.125\n2024-03-15,171.5,402.25",
    "channels": "date,LOAD,HEAT\n2024-03-14 00:00:00,-1.5,1200.25\n2024-03-14 01:00:00,0.125,1201.5",
    "DGS5": "DATE,DGS5\n1962-03-13,.\n1962-03-14,3.88\n1962-03-15,3.875",
    "factors": ",Mkt-RF,SMB,RF\n19260713,0.48,-0.28,0.009\n19260714,0.04,0.07,0.009",
    "members": "ticker,start_date,end_date\nA,2000-06-15,\nAAL,1996-01-22,1997-01-15",
    "sectors": 'Symbol,Security,GICS Sector\nMMM,"3M, Co",Industrials\nAOS,Smith,Industrials',
    "book": """time,symbol,ask_px_1,ask_sz_1,bid_px_1,bid_sz_1
2024-03-14 09:30:00,X,1000.5,1200,1000.25,300
2024-03-14 09:30:01,X,1000.75,1300,1000.25,30""",
    "tardis": """exchange,symbol,timestamp,local_timestamp,id,side,price,amount
bitmex,XBTUSD,1583020803145000,1583020803307160,a,sell,8531.5,2152
bitmex,XBTUSD,1583020803155000,1583020803309915,b,buy,8532.25,1000""",
    "databento": """ts_recv,ts_event,action,side,price,size,bid_px_00,ask_px_00,bid_sz_00,ask_sz_00,symbol
1729511661221230963,1729511661221064336,A,B,233.62,2,233.62,233.67,1139,200,AAPL
1729511661223936626,1729511661223769812,T,A,233.62,1,233.62,233.67,1137,200,AAPL""",
}
DATES = ["%Y-%m-%d", "%m/%d/%Y", "%d.%m.%Y", "%d-%b-%Y", "%Y/%m/%d", "%b %d, %Y", "%d/%m/%y"]
FLAGS = ["crlf", "bom", "cut", "blank", "title", "shout", "reverse", "comma", "quoted", "grouped", "padded"]


def read(name, content, suffix=".csv"):
    with tempfile.TemporaryDirectory(prefix="é x ") as folder:
        (path := Path(folder) / f"{name}{suffix}").write_bytes(content)
        store = Store(Path(folder) / "store")
        pool = Pool(store, import_paths(store, [path]).parts)
        return [(part.source, part.timezone, pool.scan(part).collect().rows()) for part in pool.parts]


@cache
def clean(name):
    return read(name, CLEAN[name].encode())


def saved(name, flags, delimiter, dates):
    header, *rows = csv.reader(CLEAN[name].splitlines())

    def spelled(cell):
        if re.match(r"\d{4}-", cell):
            return date.fromisoformat(cell[:10]).strftime(dates) + cell[10:]
        if not re.fullmatch(r"-?\d{1,7}(\.\d+)?", cell):
            return cell
        cell = f"{float(cell):,}".removesuffix(".0") if "grouped" in flags else cell
        return cell.translate(str.maketrans(".,", ",.")) if "comma" in flags else cell

    table = [
        [f" {name.upper()} " if "shout" in flags else name for name in header],
        *([*map(spelled, row)] for row in rows),
    ]
    table = [[*(row[::-1] if "reverse" in flags else row), *[""] * ("padded" in flags)] for row in table]
    table = [["Exported", "2024-03-16"] if len(header) > 2 else ["Export"], []] * ("title" in flags) + table
    table[-1:-1] = [[]] * ("blank" in flags)
    text, quoting = io.StringIO(), csv.QUOTE_ALL if "quoted" in flags else csv.QUOTE_MINIMAL
    csv.writer(
        text, delimiter=delimiter, quoting=quoting, lineterminator="\r\n" if "crlf" in flags else "\n"
    ).writerows(table)
    return (
        "\ufeff" * ("bom" in flags) + (text.getvalue().rstrip("\r\n") if "cut" in flags else text.getvalue())
    ).encode()


@pytest.mark.parametrize("name", CLEAN)
@settings(max_examples=10)
@given(
    st.sets(st.sampled_from(FLAGS)), st.sampled_from(",;\t"), st.sampled_from(DATES), st.sampled_from(["", "gz", "zip"])
)
def test_any_way_of_saving_gives_the_clean_rows(name, flags, delimiter, dates, packing):
    content, suffix = saved(name, flags, delimiter, dates), ".csv"
    if packing == "gz":
        content, suffix = gzip.compress(content), ".csv.gz"
    elif packing:
        with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
            archive.writestr(f"folder/{name}.csv", content)
        content, suffix = packed.getvalue(), ".zip"
    assert read(name, content, suffix) == clean(name)


@pytest.mark.parametrize("name", CLEAN)
@settings(max_examples=8)
@given(
    st.integers(0, 400),
    st.integers(0, 400),
    st.sampled_from([b"", b'"', b",", b"\n", b"9e999", b"\xff", b"-", b"9" * 30, b"{x}"]),
)
def test_damage_is_read_or_refused_and_never_a_crash(name, at, length, stray):
    content = CLEAN[name].encode()
    at %= len(content)
    with suppress(InputError):
        found = read(name, content[:at] + stray + content[at + length**2 // 1000 :])
        assert found and all(rows for _, _, rows in found)


@pytest.mark.parametrize(
    "text",
    [
        'Date,Close/Last,Volume\n03/15/2024,$1000.25,1300\n03/14/2024,"$1,001.5",1200300\n',
        "Date,Close,Volume\n-,USD,shares\n2024-03-14,1001.5,1200300\n2024-03-15,1000.25,1300\n",
        ",Date,Close,Volume\n0,2024-03-14,1001.5,1200300\n1,2024-03-15,1000.25,1300\n",
        "Price,Close,Volume\nTicker,AAPL,AAPL\nDate,,\n2024-03-14,1001.5,1200300\n2024-03-15,1000.25,1300\n",
        "Ticker,AAPL,AAPL,B,B\nPrice,Close,Volume,Close,Volume\nDate,,,,\n2024-03-14,1001.5,1200300,,\n2024-03-15,1000.25,1300,1,1\n",
        "date,symbol,close,volume\n2024-03-14,AAPL,1001.5,1200300\n2024-03-15,aapl,1000.25,1300\n",
    ],
    ids=["nasdaq", "units", "pandas", "yfinance", "yfinance of two", "letter case"],
)
def test_other_layouts_of_prices(text):
    rows = read("AAPL", text.encode())[0][2]
    assert [(row[0], row[2].day, *row[9:11]) for row in rows] == [
        ("AAPL", 14, 1001.5, 1200300),
        ("AAPL", 15, 1000.25, 1300),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("date,close\n01/02/2024,1\n02/02/2024,2\n", "--day-first"),
        ('date,close\n2024-01-02,"1,234"\n', "decimals or thousands"),
        ("date,close\n45293,1\n", "spreadsheet"),
        ("time,close\n2024-01-02 10:00,1\n", "--interval"),
    ],
)
def test_what_is_ambiguous_names_its_cause(text, message):
    with pytest.raises(InputError, match=message):
        read("AAPL", text.encode())


NAMES = ["a'b\"c", "../../up", "[red]x[/]", "\x1b[2Jx", "=1+1", "*", "^v.*$", "{line}", "_line", "0"]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_names_stay_text(lab, suffix, capsys):
    days = [date(2024, 3, 14), date(2024, 3, 15)]
    columns = pl.DataFrame({"date": days} | {name: [k + 0.0, k + 0.5] for k, name in enumerate(NAMES)})
    symbols = pl.DataFrame(
        [(day, name, 1.5) for name in NAMES for day in days], ["date", "symbol", "close"], orient="row"
    )
    for name, frame in (("columns", columns), ("symbols", symbols)):
        getattr(frame, f"write_{suffix}")(f"{name}.{suffix}")
        invoke(["import", f"{name}.{suffix}", "-w", str(lab.workspace.root)])
        invoke(["data", "--file", f"{name}.{suffix}", "-w", str(lab.workspace.root)])
    assert dict(lab.sql("SELECT name, min(value) FROM series GROUP BY ALL").rows()) == {
        n: k for k, n in enumerate(NAMES)
    }
    assert set(lab.sql("FROM bars")["symbol"]) == set(NAMES)
    printed = capsys.readouterr().out
    assert "\x1b" not in printed and printed.count("[red]x[/]") == 2
    invoke(["resample", "1d", "-o", "out.csv", "-w", str(lab.workspace.root)])
    assert "\n'=1+1," in Path("out.csv").read_text()
    assert all(re.fullmatch(r"[\w.]+", path.name) for path in lab.workspace.root.rglob("*"))
    assert not Path("../up").exists()


async def test_names_stay_text_on_the_data_screen(lab):
    name = "[b]\x1b[2Jx"
    Path("a.csv").write_text(f"date,symbol,close\n2024-03-14,{name},1\n2024-03-15,{name},9\n")
    Path("b.csv").write_text(f"symbol,sector\n{name},[i]y\n")
    lab.import_data(["a.csv", "b.csv"])
    async with workstation(lab) as user:
        await user.does("1", r"[b]\x1b[2Jx, 1d close")
        assert r"largest jumps: [b]\x1b[2Jx" in user.screen
        await user.does("down", "[i]y")
        assert "\x1b" not in user.screen


def test_csv_cannot_steer_a_terminal():
    class Terminal(io.BytesIO):
        def isatty(self):
            return True

    export.write(pl.DataFrame({"a": ["\x1b[2J"]}).to_arrow().to_reader(), stream := Terminal(), "csv")
    assert stream.getvalue() == b"a\n\\x1b[2J\n"
