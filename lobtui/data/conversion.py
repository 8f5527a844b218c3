"""Turning other containers and encodings into UTF-8 CSV or Parquet, which is all that a `Table` reads."""

import csv
import io
import json
import secrets
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from lobtui.data.input_files import TEXT_SUFFIXES, InputFile
from lobtui.data.notes import Notes
from lobtui.errors import InputError

MAX_WHOLE_BYTES = 256 << 20  # of JSON or a workbook, which are read whole


def readable(file: InputFile, encoding: str | None, scratch: Path) -> list[InputFile]:
    """The file itself or its conversion, or a file for each sheet of a workbook."""
    if file.suffix in (".xlsx", ".xls", ".ods"):
        return _sheets(file, scratch)
    if file.suffix in (".feather", ".arrow"):
        return [_from_feather(file, scratch)]
    if file.suffix in (".json", ".jsonl", ".ndjson"):
        return [_from_json(file, encoding or "utf-8-sig", scratch)]
    return [_in_utf8(file, encoding, scratch) if encoding and file.suffix in (*TEXT_SUFFIXES, "") else file]


def stand_in(file: InputFile, scratch: Path, suffix: str) -> tuple[InputFile, Path]:
    """A scratch file that goes by the same name, and the path at which to write it."""
    path = scratch / f"{secrets.token_hex(8)}{suffix}"
    return replace(file, stream=partial(path.open, "rb"), path=path, packed=0), path


def _whole(file: InputFile) -> bytes:
    with file.open() as stream:
        content = file.read(stream, MAX_WHOLE_BYTES + 1)
    if len(content) > MAX_WHOLE_BYTES:
        raise InputError(f"{file} is over {MAX_WHOLE_BYTES >> 20} MB. Save it as CSV or Parquet, or split it.")
    return content


def _in_utf8(file: InputFile, encoding: str, scratch: Path) -> InputFile:
    converted, path = stand_in(file, scratch, ".csv")
    with file.open() as stream, file.reporting_damage(), path.open("w", encoding="utf-8") as target:
        try:
            shutil.copyfileobj(io.TextIOWrapper(stream, encoding), target)
        except UnicodeError:
            raise InputError(f"{file} is not {encoding} text.") from None
    return converted


def _from_rows(file: InputFile, rows: list[list[Any]], scratch: Path) -> InputFile:
    converted, path = stand_in(file, scratch, ".csv")
    with path.open("w", encoding="utf-8", newline="") as target:
        csv.writer(target).writerows(map(_cell, row) for row in rows)
    return converted


def _cell(value: object) -> object:
    """A spreadsheet holds 20230103 as a float, and may break a heading over two lines."""
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return " ".join(value.splitlines()) if isinstance(value, str) else value


def _sheets(file: InputFile, scratch: Path) -> list[InputFile]:
    """Several sheets are read as files named after them, in a folder named after the workbook."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(_whole(file)))
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
            for name in book.sheet_names
        }
    except CalamineError as error:
        raise InputError(f"{file} is not a whole workbook: {error}") from None
    filled = {name: rows for name, rows in sheets.items() if rows}
    if len(filled) < 2:
        return [_from_rows(file, next(iter(filled.values()), []), scratch)]
    return [
        _from_rows(replace(file, name=name + file.suffix, folder=str(file), named=False, notes=Notes()), rows, scratch)
        for name, rows in filled.items()
    ]


def _from_feather(file: InputFile, scratch: Path) -> InputFile:
    converted, path = stand_in(file, scratch, ".parquet")
    try:
        pl.scan_ipc(file.path or _whole(file), glob=False).sink_parquet(path, compression="lz4")
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise InputError(f"{file} is not a whole Feather file: {str(error).splitlines()[0]}") from None
    return converted


def _from_json(file: InputFile, encoding: str, scratch: Path) -> InputFile:
    """Read arrays as rows with no header, and objects as rows with one. Nested values stay JSON, for `--select`."""
    try:
        text = _whole(file).decode(encoding)
        if file.suffix == ".json":
            document = json.loads(text)
        else:
            document = [json.loads(line) for line in text.split("\n") if line.strip()]
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file} is not whole JSON: {error}.") from None
    rows = _rows_in(file, document)
    if all(isinstance(row, list) for row in rows):
        return _from_rows(file, [list(map(_json_cell, row)) for row in rows], scratch)
    if not all(isinstance(row, dict) for row in rows):
        return _from_rows(file, [], scratch)
    names = list(dict.fromkeys(name for row in rows for name in row))
    return _from_rows(file, [names, *([_json_cell(row.get(name)) for name in names] for row in rows)], scratch)


def _json_cell(value: object) -> object:
    return json.dumps(value) if isinstance(value, dict | list) else value


def _by_index(objects: dict[str, dict[str, Any]]) -> list[dict[str, Any]]:
    """Rows from objects that are keyed by their times, or from columns whose cells are, as pandas writes them."""
    if len(objects) < 2 or any(isinstance(cell, dict | list) for own in objects.values() for cell in own.values()):
        return []
    if all(key[:1].isdecimal() for key in objects):
        return [{"": key} | row for key, row in objects.items()]
    index = [key for key in next(iter(objects.values())) if key[:1].isdecimal()]
    return [{"": key} | {name: column.get(key) for name, column in objects.items()} for key in index]


def _rows_in(file: InputFile, document: object) -> list[Any]:
    """A list itself, the columns of an object, or the one list of rows that an API's answer wraps."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else []
    lists = {name: value for name, value in document.items() if isinstance(value, list) and value}
    flat = {name: value for name, value in lists.items() if not isinstance(value[0], dict | list)}
    if len(flat) > 1 and len(set(map(len, flat.values()))) == 1:
        return [dict(zip(flat, row, strict=True)) for row in zip(*flat.values(), strict=True)]
    inner = {name: value for name, value in document.items() if isinstance(value, dict)}
    if rows := _by_index(inner):
        return rows
    wrapped = {name: rows for name, value in inner.items() if (rows := _rows_in(file, value))}
    wrapped |= {name: value for name, value in lists.items() if name not in flat}
    if len(wrapped) > 1 and file.named:
        raise InputError(f"{file} holds several tables, such as {' and '.join(list(wrapped)[:2])}. Save each alone.")
    return next(iter(wrapped.values())) if len(wrapped) == 1 else []
