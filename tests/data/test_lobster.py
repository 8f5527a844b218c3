import gzip
import shutil
import zipfile
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import polars as pl
import py7zr
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from lobtui.data import catalog, table
from lobtui.data.store import Pool
from lobtui.errors import InputError
from tests.helpers import STEM, write_pair

MESSAGES = """34200.004241176,1,11,18,5853300,1
34200.5,4,11,8,5853300,1
43002.632812672004,5,0,100,5856350,-1
43002.632812672004,3,12,200,5859400,-1
"""
BOOKS = """5859400,200,5853300,18
5859400,200,5853300,10
5859400,200,5853300,10
9999999999,0,5853300,10
"""
HEADERS = ("Time,Type,Order ID,Size,Price,Direction\n", "Ask Price 1,Ask Size 1,Bid Price 1,Bid Size 1\n")


def each_line(change):
    return lambda text: "".join(change(line) + "\n" for line in text.splitlines())


def with_header(text):
    return HEADERS[text == BOOKS] + text


SAVED_AS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "bom": lambda text: "\ufeff" + text,
    "no final newline": str.rstrip,
    "blank lines": lambda text: "\n" + text.replace("\n", "\n\n"),
    "header": with_header,
    "bom and header": lambda text: "\ufeff" + with_header(text).upper(),
    "title": lambda text: "Exported from LOBSTER\n\n" + with_header(text),
    "reordered": lambda text: each_line(lambda line: ",".join(line.split(",")[::-1]))(with_header(text)),
    "tabs": lambda text: text.replace(",", "\t"),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "quoted": each_line(lambda line: ",".join(f'"{field}"' for field in line.split(","))),
    "quoted decimal commas": each_line(lambda line: ",".join(f'"{f.replace(".", ",")}"' for f in line.split(","))),
    "padded": lambda text: text.replace(",", " , "),
    "floats": each_line(lambda line: ",".join(f if "." in f else f + ".0" for f in line.split(","))),
    "pandas": lambda text: (
        pl.read_csv(text.encode(), has_header=False, infer_schema=False)
        .rename(lambda name: str(int(name.split("_")[1])))
        .pipe(lambda frame: frame.rename(dict(zip(frame.columns, map(str, range(frame.width)), strict=True))))
        .write_csv()
    ),
    "trailing delimiters": lambda text: text.replace("\n", ",\n"),
    "seventh column": lambda text: text.replace("\n", ",null\n") if text == MESSAGES else text,
}


@pytest.fixture
def clean(lab, tmp_path):
    return lab.import_data(write_pair(tmp_path / "clean", MESSAGES, BOOKS))[0]


def test_values_are_exact(lab, clean):
    rows = lab.sql("SELECT *, epoch_ns(ts) AS ns FROM book ORDER BY seq")
    assert rows["ns"].to_list()[::2] == [1340285400_004241176, 1340294202_632812672]
    assert rows["price"].to_list() == [585.33, 585.33, 585.635, 585.94]
    assert rows.select("mid", "spread").rows()[2:] == [(585.635, 0.61), (None, None)]
    assert rows.select("ask_px_1", "ask_sz_1").row(3) == (None, None)
    assert lab.sql("SELECT side, hidden FROM trades ORDER BY seq").rows() == [(-1, False), (1, True)]
    assert (clean.quality.executions, clean.quality.tied_times, clean.quality.gaps) == (2, 1, 1)


@pytest.mark.parametrize("form", SAVED_AS)
def test_files_as_people_save_them(lab, clean, tmp_path, form):
    folder = write_pair(tmp_path / "dé jà vu", SAVED_AS[form](MESSAGES), SAVED_AS[form](BOOKS))
    assert lab.import_data(folder) == [clean]


def test_archives_and_renamed_files(lab, clean, tmp_path):
    files = sorted((tmp_path / "clean").iterdir())
    with zipfile.ZipFile("a.zip", "w") as as_zip, py7zr.SevenZipFile("a.7z", "w") as as_7z:
        as_zip.writestr("ReadMe.txt", "1. Read me")
        for file in files:
            as_zip.write(file, f"inner/{file.name}")
            as_7z.write(file, file.name)
            (tmp_path / f"{file.name}.gz").write_bytes(gzip.compress(file.read_bytes()))
    for paths in ("a.zip", "a.7z", files[0], f"{files[1].name}.gz"):
        assert lab.import_data(paths)[0].id == clean.id
    renamed = [shutil.copy(file, name) for file, name in zip(files, ("a b.csv", "c d.csv"), strict=True)]
    with pytest.raises(InputError, match="--date"):
        lab.import_data(renamed)
    assert lab.import_data(renamed, symbol="XYZ", date="2012-06-21")[0].id == clean.id
    assert len(catalog.own_store(lab.workspace).parts()) == 1


def test_a_date_that_could_be_either_way_round_is_refused(lab, tmp_path):
    assert lab.import_data(write_pair(tmp_path / "a", MESSAGES, BOOKS, "XYZ 21.06.2012"))[0].date == "2012-06-21"
    with pytest.raises(InputError, match="2012-06-07 or 2012-07-06"):
        lab.import_data(write_pair(tmp_path / "b", MESSAGES, BOOKS, "XYZ 07.06.2012"))


@pytest.mark.parametrize(
    ("messages", "books", "cause"),
    [
        (MESSAGES, BOOKS[:-12], r"orderbook_1.csv, line 4: the line is cut off"),
        (MESSAGES, BOOKS[:23], r"Unequal row counts.* 4 rows .* has 1"),
        (MESSAGES[:34], BOOKS, r"Unequal row counts.* 1 rows .* has 4"),
        (MESSAGES.replace(",8,", ",eight,"), BOOKS, r"line 2: column 4 holds 'eight'"),
        (MESSAGES.replace(",8,", ",1.6,"), BOOKS, r"line 2: column 4 holds '1.6'"),
        (MESSAGES.replace(",8,", ",,"), BOOKS, r"line 2: column 4 is empty"),
        (MESSAGES.replace("34200.004241176", "oops"), BOOKS, r"line 1: column 1 holds 'oops'"),
        (MESSAGES.replace("34200.5", "34100.5"), BOOKS, r"line 2: time runs backwards"),
        (MESSAGES.replace(",4,", ",9,"), BOOKS, r"line 2: 9 is not a LOBSTER event type"),
        (MESSAGES, "", r"holds no rows"),
    ],
)
def test_a_broken_file_is_named_and_harms_nothing(lab, clean, tmp_path, messages, books, cause):
    write_pair(tmp_path / "broken", MESSAGES, BOOKS, "AAA_2012-06-20")
    with pytest.raises(InputError, match=cause):
        lab.import_data(write_pair(tmp_path / "broken", messages, books))
    assert catalog.own_store(lab.workspace).parts() == [clean]
    assert [path.stem for path in lab.workspace.store.rglob("*.parquet")] == [clean.id]


def test_a_missing_partner_is_named(lab, tmp_path):
    (tmp_path / f"{STEM}_message_1.csv").write_text(MESSAGES)
    with pytest.raises(InputError, match=f"no partner.*{STEM}_orderbook_1.csv"):
        lab.import_data(f"{STEM}_message_1.csv")


def test_a_halt_lasts_until_trading_resumes(lab, tmp_path):
    codes = [(1, 100), (7, -1), (1, 100), (7, 0), (7, 1), (1, 100), (7, -1), (1, 100)]
    messages = [(34200 + k, kind, 0, 0, price, -1) for k, (kind, price) in enumerate(codes)]
    part = lab.import_data(write_pair(tmp_path / "halt", messages, [(200, 1, 100, 1)] * 8))[0]
    assert lab.sql("SELECT halted::INT FROM book ORDER BY seq").to_series().to_list() == [0, 1, 1, 1, 0, 0, 1, 1]
    assert part.quality.halts == 2


def test_another_depth_of_a_day_is_kept_but_not_doubled(lab, clean, tmp_path):
    lab.import_data(write_pair(tmp_path / "deep", MESSAGES, BOOKS.replace("\n", ",5860000,1,5850000,1\n")))
    assert len(catalog.own_store(lab.workspace).parts()) == 2
    assert lab.sql("SELECT count(*), count(ask_px_2) FROM book").row(0) == (4, 4)


def test_block_size_changes_nothing(lab, day, tmp_path, monkeypatch):
    whole = lab.import_data(day)
    monkeypatch.setattr(table, "BLOCK_BYTES", 700_000)
    assert lab.import_data(shutil.copytree(day, tmp_path / "again"))[0] == whole[0]


def test_imports_at_once_lose_nothing(lab, tmp_path):
    folders = [write_pair(tmp_path / str(k), MESSAGES, BOOKS, f"S{'ABC'[k % 3]}_2012-06-21") for k in range(6)]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lab.import_data, folders))
    assert lab.sql("SELECT count(DISTINCT symbol), count(*) FROM book").row(0) == (3, 12)


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.tuples(st.integers(0, 86_399_999_999_999), st.integers(1, 10**9), st.integers(1, 10**4)), min_size=1)
)
def test_times_and_prices_are_the_nearest_to_their_decimals(lab, tmp_path_factory, rows):
    rows.sort()
    messages = [(f"{ns // 10**9}.{ns % 10**9:09}", 1, 1, 1, bid, 1) for ns, bid, _ in rows]
    folder = write_pair(tmp_path_factory.mktemp("p"), messages, [(bid + gap, 1, bid, 1) for _, bid, gap in rows])
    books = Pool(catalog.own_store(lab.workspace), lab.import_data(folder, replace=True))
    found = books.read(books.parts[0], ["local_time", "price", "mid"]).with_columns(pl.col("local_time").cast(pl.Int64))
    assert found.rows() == [(ns, float(Decimal(b) / 10_000), float(Decimal(2 * b + g) / 20_000)) for ns, b, g in rows]


def test_real_excerpts(lab, real_data):
    shallow, deep = sorted(lab.import_data(real_data / "lobster" / "excerpts"), key=lambda part: part.levels)
    assert (shallow.levels, shallow.rows) == (10, 999)
    assert (deep.levels, deep.rows, deep.quality.empty_levels) == (50, 672, 108)
