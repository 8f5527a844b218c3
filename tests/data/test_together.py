"""Small files are read together, and each must give what it gives alone."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

from lobtui.data.importer import import_paths
from lobtui.data.readers import together
from lobtui.data.store import Store
from lobtui.errors import InputError

HEADER = "date,open,high,low,close,volume"
DAY, MINUTE = timedelta(days=1), timedelta(minutes=1)


def lines(start=datetime(2024, 1, 1), step=DAY, form="%Y-%m-%d", count=30, weekends=False, symbol=""):
    times = [start + k * step for k in range(count)]
    closes = (100 + np.random.default_rng(0).normal(size=count).cumsum()).round(2)
    return [
        f"{time:{form}},{close},{close + 1:.2f},{close - 1:.2f},{close},100{symbol and ',' + symbol}"
        for time, close in zip(times, closes, strict=True)
        if weekends or time.weekday() < 5
    ]


def minutes(hour, minute, count, form="%Y-%m-%d %H:%M:%S", step=30):
    return lines(datetime(2024, 1, 2, hour, minute), step * MINUTE, form, count)


def changed(rows, place, column, text):
    cells = rows[place].split(",")
    cells[column] = text
    return [*rows[:place], ",".join(cells), *rows[place:][1:]]


def panel(lacking):
    return [row for name in "ABC" for k, row in enumerate(lines(symbol=name + lacking)) if k != 7 or name != lacking]


PLAIN = lines()
ODD = {
    "PLAIN": PLAIN,
    "NEWEST": PLAIN[::-1],
    "TWICE": [*PLAIN, PLAIN[-1]],
    "ZERO": changed(PLAIN, 3, 4, "0"),
    "EMPTY": changed(PLAIN, 3, 4, "null"),
    "JUMP": changed(PLAIN, 3, 4, "300"),
    "BLANKS": [*PLAIN[:5], "", "", *PLAIN[5:], "", ",,,,,"],
    "QUOTED": changed(PLAIN, 3, 4, '"100.5"'),
    "LONE": PLAIN[:1],
    "COIN": lines(weekends=True),
    "7203.T": PLAIN,
    "MONDAY": lines(step=7 * DAY),
    "FRIDAY": lines(datetime(2024, 1, 5), 7 * DAY),
    "EUROPE": lines(form="%d/%m/%Y"),
    "USA": lines(form="%m/%d/%Y"),
    "USB": lines(form="%m/%d/%Y"),
    "NYSE": minutes(9, 30, 13),
    "SIXTY": minutes(9, 30, 6, step=60),
    "INDIA": minutes(9, 15, 25, step=15),
    "LONDON": minutes(8, 0, 17),
    "NIGHT": minutes(0, 0, 20),
    "BERLIN": minutes(9, 0, 17, "%Y-%m-%d %H:%M:%S+01:00"),
    "TOKYO": minutes(9, 0, 12, "%Y-%m-%d %H:%M:%S+09:00"),
    "ZULU": minutes(9, 0, 12, "%Y-%m-%d %H:%M:%S+00:00"),
}


def written(folder, files, header=HEADER):
    folder.mkdir(exist_ok=True)
    for name, rows in files.items():
        (folder / f"{name}.csv").write_text("\n".join([header, *rows]))
    return folder


def outcome(store, folder):
    try:
        imported = import_paths(store, [folder])
    except InputError as error:
        return str(error)
    return [vars(part) | {"checksum": ""} for part in imported.parts], imported.report(store), imported.notes


@pytest.fixture
def both_ways(tmp_path, monkeypatch):
    """Import a folder as usual and a file at a time. Gives the outcome, and how many files were joined each time."""

    def compare(folder):
        sizes, batches = [], together.Joined.batches
        monkeypatch.setattr(
            together.Joined, "batches", lambda t, *rest: sizes.append(len(t.members)) or batches(t, *rest)
        )
        joined = outcome(Store(tmp_path / "joined" / "store"), folder)
        monkeypatch.setattr(together, "SMALL_BYTES", 0)
        assert joined == outcome(Store(tmp_path / "alone" / "store"), folder)
        return joined, sizes

    return compare


def test_odd_files_among_others_give_what_they_give_alone(tmp_path, both_ways):
    (parts, *_), sizes = both_ways(written(tmp_path / "in", ODD))
    assert sorted(sizes) == [2, 3, 5, 13]
    found = {part["symbol"]: (part["interval"], part["timezone"], part["instrument"]) for part in parts}
    assert found["COIN"] == ("1d", "UTC", "crypto")
    assert found["FRIDAY"] == ("1w", "America/New_York", "shares")
    assert found["INDIA"] == ("15m", "Asia/Kolkata", "shares")
    assert found["BERLIN"] == ("30m", "Europe/Berlin", "shares")


def test_a_gap_is_judged_by_the_other_symbols_of_the_same_file(tmp_path, both_ways):
    files = {"one": panel("A"), "two": panel("B"), "three": [*lines(symbol="D")[:7], *lines(symbol="D")[8:]]}
    (parts, *_), sizes = both_ways(written(tmp_path / "in", files, HEADER + ",symbol"))
    assert sizes == [3]
    assert {part["symbol"] for part in parts if part["quality"].gaps} == {"AA", "BB"}


def test_parquet_files_are_read_together(tmp_path, both_ways):
    folder = written(tmp_path / "in", {name: ODD[name] for name in ("PLAIN", "NEWEST", "COIN")})
    for path in list(folder.iterdir()):
        pl.read_csv(path, try_parse_dates=True).write_parquet(path.with_suffix(".parquet"))
        path.unlink()
    assert both_ways(folder)[1] == [3]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (changed(PLAIN, 3, 4, "abc"), "BAD.csv, line 5: column 'close' holds 'abc'"),
        (changed(PLAIN, 3, 0, "2023-01-02"), "BAD.csv, line 5: time runs backwards"),
        (changed(PLAIN, 3, 5, '1"0'), "BAD.csv, line 5: a quote is not closed"),
        ([row.split(",")[0] + ",,,,,1" for row in PLAIN], "BAD.csv holds no values"),
        (lines(form="%m/%d/%Y", count=9), "BAD.csv, '01/01/2024' could have its day or its month first"),
    ],
)
def test_a_fault_names_the_first_file_that_has_one_and_its_line(tmp_path, both_ways, rows, message):
    files = {"A": PLAIN, "AA": ODD["USA"], "BAD": rows, "C": PLAIN, "D": rows}
    assert message in both_ways(written(tmp_path / "in", files))[0]
    assert not Store(tmp_path / "joined" / "store").parts()
