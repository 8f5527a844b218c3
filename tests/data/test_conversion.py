"""Other containers, encodings and `--select` give the rows of the plain CSV file."""

import json
from datetime import date

import polars as pl
import pytest
import xlsxwriter

from lobtui import api
from lobtui.errors import InputError

BARS = pl.DataFrame(
    {
        "date": [date(2023, 1, day) for day in (3, 4, 5, 6)],
        "close": [1.23456789012e-7, 1.3e-7, 1.25e-7, 1.2e-7],
        "volume": [7256, 7233, 7461, 8318],
    }
)
TEXT = BARS.cast({"date": pl.String})


def stored(lab):
    return lab.sql("SELECT date, close, volume FROM bars WHERE symbol = 'ACME' ORDER BY seq").rows()


def workbook(path, sheets=("Sheet1",)):
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yyyy"}) as book:
        for name in sheets:
            sheet = book.add_worksheet(name)
            for place, row in enumerate([["Prices"], [], BARS.columns, *BARS.rows()]):
                sheet.write_row(place, 0, row)
        book.add_worksheet("Empty")


def as_json(value):
    return lambda path: path.write_text(json.dumps(value))


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("ACME.xlsx", workbook),
        ("book.xlsx", lambda path: workbook(path, ["ACME", "BOLT"])),
        ("ACME.feather", BARS.write_ipc),
        ("ACME.json", BARS.write_json),
        ("ACME.jsonl", BARS.write_ndjson),
        ("ACME.json", as_json(TEXT.to_dict(as_series=False))),
        ("ACME.json", as_json({"status": "ok", "result": {"list": TEXT.to_dicts()}})),
        ("ACME.json", as_json([TEXT.columns, *TEXT.rows()])),
    ],
)
def test_containers(lab, tmp_path, name, write):
    write(tmp_path / name)
    lab.import_data(tmp_path / name)
    assert stored(lab) == BARS.rows()
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-40])
    with pytest.raises(InputError, match="whole"):
        lab.import_data(tmp_path / name)


def test_a_vendors_folder_with_its_json_notes(lab, tmp_path):
    (folder := tmp_path / "download").mkdir()
    BARS.write_csv(folder / "ACME.csv")
    as_json({"job_id": "x", "files": [{"filename": "ACME.csv", "size": 5}]})(folder / "manifest.json")
    as_json([{"date": "2023-01-03", "condition": "available"}])(folder / "condition.json")
    assert len(lab.preview_import(folder).passed_over) == 2
    assert [part.symbol for part in lab.import_data(folder)] == ["ACME"]


@pytest.mark.parametrize("encoding", ["gbk", "utf-16"])
def test_an_encoding_is_named_and_never_guessed(lab, tmp_path, encoding):
    path = tmp_path / "ACME.csv"
    path.write_text("行情\n" + BARS.write_csv(), encoding)
    with pytest.raises(InputError, match="--encoding"):
        lab.import_data(path)
    with pytest.raises(InputError, match="not ascii text"):
        lab.import_data(path, encoding="ascii")
    with pytest.raises(InputError, match="--encoding takes"):
        lab.import_data(path, encoding="rot13")
    lab.import_data(path, encoding=encoding)
    assert stored(lab) == BARS.rows()


def test_select_maps_any_table(lab, tmp_path):
    path = tmp_path / "odd.csv"
    path.write_text("Kurse\nTag;Code;Cent\n13.01.2023;000001;1250\n16.01.2023;000001;1.300,5\n16.01.2023;000002;7\n")
    query = "SELECT Tag AS date, Code AS symbol, Cent / 100 AS close FROM file WHERE Code = '000001'"
    lab.import_data(path, select=query)
    expected = [("000001", date(2023, 1, 13), 12.5), ("000001", date(2023, 1, 16), 13.005)]
    assert lab.sql("SELECT symbol, date, close FROM bars ORDER BY seq").rows() == expected


def test_select_counts_nameless_columns_from_one_and_keeps_nanoseconds(lab, tmp_path):
    path = tmp_path / "ACME.csv"
    path.write_text("9.99,1678183200000000001,10.01\n9.98,1678183200000000003,10.01\n")
    lab.import_data(path, select="SELECT column2 ts, column1 bid_px, 1 bid_sz, column3 ask_px, 1 ask_sz FROM file")
    assert lab.sql("SELECT epoch_ns(ts) % 10, bid_px_1 FROM book ORDER BY seq").rows() == [(1, 9.99), (3, 9.98)]


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("SELECT nothing FROM file", "`file` has: date, close, volume"),
        ("COPY file TO 'out.csv'", "Only SELECT"),
        ("SELECT * FROM read_csv('{path}')", "may read only"),
        ("SELECT * FROM file WHERE false", "no rows"),
    ],
)
def test_a_bad_select_is_refused(lab, tmp_path, query, cause):
    BARS.write_csv(path := tmp_path / "ACME.csv")
    with pytest.raises(InputError, match=cause):
        lab.import_data(path, select=query.format(path=path))


@pytest.mark.parametrize("select", [None, "SELECT ts, symbol, close FROM file"])
def test_simulated_data_keeps_its_label_through_resample(lab, day, tmp_path, select):
    lab.import_data(day)
    lab.resample("1m").write_csv(tmp_path / "bars.csv")
    (part,) = api.open(tmp_path / "other").import_data(tmp_path / "bars.csv", select=select)
    assert part.simulated
