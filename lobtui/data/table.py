"""The one way that a table is opened: as people save it, in blocks, with the line of any fault."""

import csv
import io
import re
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import zip_longest
from typing import Any

import duckdb
import numpy as np
import polars as pl

from lobtui.data.sources import SourceFile
from lobtui.errors import InputError, unknown

BLOCK_BYTES = 16 << 20
MAX_LINE_BYTES = 1 << 20
LINE = "_line"  # every batch carries each row's place in the file, for messages
_HEAD_BYTES, _SAMPLE_ROWS = 1 << 16, 50
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_DATE = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{2,4}|\d\d?[- ][A-Za-z]{3,9}[- ]\d{2,4}|"
    r"[A-Za-z]{3,9} \d\d?,? \d{2,4})([T _,].*)?"
)
_STAMP = re.compile(r"(1[7-9]|20)\d\d[01]\d[0-3]\d|[12]\d{9}(\d{3}){0,3}(\.\d+)?")  # 19260701, or an epoch
MISSING = ["", ".", "nan", "NaN", "NA", "N/A", "#N/A", "null", "NULL", "None"]

Types = Mapping[str, Any]  # column name to polars type


class NoRows(InputError):
    """The file is text, but not a table of numbers."""


def plain_name(name: str) -> str:
    """A column name without regard to case, spaces or punctuation."""
    return re.sub(r"[^a-z0-9]", "", name.lower())


@dataclass(frozen=True)
class Table:
    file: SourceFile
    names: list[str]  # "0", "1", ... where there is no header
    has_header: bool
    sample: list[list[str]]  # the first rows

    @cached_property
    def named(self) -> list[str]:
        """Without nameless ones: the index that pandas writes, or what follows a delimiter at the end of each line."""
        return [name for name in self.names if not re.fullmatch(r"_\d+", name)]

    @cached_property
    def _cells(self) -> dict[str, list[str]]:
        columns = zip(self.names, zip_longest(*self.sample, fillvalue=""), strict=False)
        return {name: [cell for cell in map(str.strip, cells) if cell not in MISSING] for name, cells in columns}

    def first(self, name: str) -> str:
        return next(iter(self._cells.get(name, ())), "")

    def holds_dates(self, name: str) -> bool:
        return bool(_DATE.fullmatch(self.first(name)) or _STAMP.fullmatch(self.first(name)))

    def is_numeric(self, name: str) -> bool:
        """Going by the first rows, where it may as well be empty."""
        cells = self._cells.get(name, [])
        return not cells or any(map(_NUMBER.fullmatch, cells))

    @cached_property
    def _by_plain_name(self) -> dict[str, str]:
        return {plain_name(name): name for name in self.names}

    def mapped(self, spellings: Mapping[str, Sequence[str]], given: Mapping[str, str] | None = None) -> dict[str, str]:
        """Our names to the file's: as the user has `given` them, or else by the first spelling that it has."""
        found = {ours: name for ours, names in spellings.items() if (name := self.find(*names))}
        for ours, theirs in (given or {}).items():
            by_place = self.names[int(theirs) - 1 :][:1] if theirs.isdecimal() and not self.has_header else []
            name = by_place[0] if by_place else theirs if theirs in self.names else self.find(theirs)
            if name is None:
                raise InputError(f"--column, in {self.file}: {unknown('column', theirs, self.names)}")
            found = {key: value for key, value in found.items() if value != name} | {ours: name}
        return found

    def find(self, *spellings: str) -> str | None:
        """The file's name for the first of the spellings that it has."""
        names = self._by_plain_name
        return next((names[key] for key in map(plain_name, spellings) if key in names), None)

    def batches(self, types: Types, optional: Collection[str] = ()) -> Iterator[pl.DataFrame]:
        """The columns in `types`, and `LINE`. Only `optional` columns may have empty cells."""
        raise NotImplementedError

    def need(self, name: str) -> str:
        if (found := self.find(name)) is None:
            raise InputError(f"{self.file} has no column {name}.")
        return found

    def renamed(
        self, texts: Mapping[str, str], numbers: Mapping[str, str], optional: Collection[str] = ()
    ) -> Iterator[pl.DataFrame]:
        """Batches under our own names. `texts` and `numbers` map those to the file's."""
        ours = {theirs: name for name, theirs in {**texts, **numbers}.items()}
        types = dict.fromkeys(texts.values(), pl.String) | dict.fromkeys(numbers.values(), pl.Float64)
        for batch in self.batches(types, [theirs for theirs, name in ours.items() if name in optional]):
            yield batch.rename(ours)

    def fault(self, line: int, cause: str) -> InputError:
        return InputError(f"{self.file}, line {line}: {cause}")

    def require(self, batch: pl.DataFrame, sound: pl.Expr, cause: str) -> None:
        """Refuse the first row that is not sound. `cause` may name the row's values, as `{price}`."""
        row = batch.select(sound.not_().arg_true().first()).item()
        if row is not None:
            raise self.fault(batch[LINE][row], cause.format(**batch.row(row, named=True)))


@dataclass(frozen=True)
class TextTable(Table):
    delimiter: str
    decimal_comma: bool
    first_line: int
    first_byte: int

    def batches(self, types: Types, optional: Collection[str] = ()) -> Iterator[pl.DataFrame]:
        line = self.first_line
        for block in self._blocks():
            batch = self._parse_clean(block, line, types, optional)
            if batch is None:
                batch = self._parse_carefully(block, line, types, optional)
                line += block.count(b"\n")
            else:
                line += batch.height
            if batch.height:
                yield batch

    def _blocks(self) -> Iterator[bytes]:
        with self.file.open() as stream:
            self.file.read(stream, self.first_byte)
            rest = b""
            while block := self.file.read(stream, BLOCK_BYTES):
                end = block.rfind(b"\n") + 1
                if end:
                    yield b"".join((rest, memoryview(block)[:end]))
                rest = block[end:] if end else rest + block
                if len(rest) > MAX_LINE_BYTES:
                    raise InputError(f"{self.file} has a line of over {MAX_LINE_BYTES:,} bytes.")
            if rest:
                yield rest

    def _parse_clean(self, block: bytes, line: int, types: Types, optional: Collection[str]) -> pl.DataFrame | None:
        """Parse straight into the types, or give up at any sign of a blank, a short line or a stray character."""
        try:
            batch = pl.read_csv(
                block,
                has_header=False,
                separator=self.delimiter,
                decimal_comma=self.decimal_comma and self.delimiter != ",",
                schema={name: types.get(name, pl.String) for name in self.names},
            )
        except pl.exceptions.PolarsError:
            return None
        if any(batch[name].has_nulls() for name in types if name not in optional):
            return None
        # polars pads a short line with nulls, so an empty last cell needs the delimiters counted.
        delimiters = batch.height * (len(self.names) - 1)
        if batch[self.names[-1]].has_nulls() and block.count(self.delimiter.encode()) != delimiters:
            return None
        if not all(batch[name].is_finite().all() for name, kind in types.items() if kind == pl.Float64):
            return None
        columns = [batch[name].str.strip_chars() if kind == pl.String else batch[name] for name, kind in types.items()]
        return pl.DataFrame([*columns, pl.Series(LINE, np.arange(line, line + batch.height))])

    def _parse_carefully(self, block: bytes, line: int, types: Types, optional: Collection[str]) -> pl.DataFrame:
        """Allow blank lines, padding and `1.0` for 1, and name the line of anything else."""
        try:
            lines = pl.Series("text", block.decode().split("\n"))
        except UnicodeDecodeError as error:
            raise self.fault(line + block.count(b"\n", 0, error.start), "this is not UTF-8 text.") from None
        text, width = pl.col("text"), len(self.names)
        rows = lines.to_frame().with_row_index(LINE, line).filter(text.str.contains(r'[^\s,;|"]'))
        if rows.is_empty():
            return rows
        rows = rows.with_columns(
            fields=text.str.replace_all('"[^"]*"', "").str.count_matches(self.delimiter, literal=True) + 1
        )
        self.require(rows, text.str.count_matches('"') % 2 == 0, "a quote is not closed. Is the file cut short?")
        self.require(rows, pl.col("fields") >= width, f"the line is cut off after {{fields}} of {width} fields.")
        self.require(rows, pl.col("fields") == width, f"{{fields}} fields, where the first row has {width}.")
        cells = pl.read_csv(
            rows["text"].str.join("\n").item().encode(),
            has_header=False,
            separator=self.delimiter,
            schema=dict.fromkeys(self.names, pl.String),
        )
        places = rows[LINE].cast(pl.Int64)
        columns = [self._typed(cells[name], kind, places, name in optional) for name, kind in types.items()]
        return pl.DataFrame([*columns, places])

    def _typed(self, cells: pl.Series, kind: Any, lines: pl.Series, optional: bool) -> pl.Series:
        cells = cells.str.strip_chars(' \t\r"').replace("", None)
        values = cells
        if kind != pl.String:
            cells = cells.replace(MISSING, None)
            values = (cells.str.replace(",", ".") if self.decimal_comma else cells).cast(pl.Float64, strict=False)
            values = values.zip_with(values.is_finite(), values.clear(len(values)))
        if kind == pl.Int64:
            whole = values.zip_with(values == values.round(), values.clear(len(values))).cast(kind, strict=False)
            values = cells.cast(kind, strict=False).fill_null(whole)
        wrong = values.is_null() & (cells.is_not_null() | (not optional))
        if wrong.any():
            row = wrong.arg_true()[0]
            column = f"column {cells.name!r}" if self.has_header else f"column {int(cells.name) + 1}"
            expected = "a whole number" if kind == pl.Int64 else "a number"
            cause = "is empty" if cells[row] is None else f"holds {cells[row][:40]!r}, which is not {expected}"
            raise self.fault(lines[row], f"{column} {cause}.")
        return values


@dataclass(frozen=True)
class ParquetTable(Table):
    @cached_property
    def _scan(self) -> pl.LazyFrame:
        return _scan_parquet(self.file)

    def batches(self, types: Types, optional: Collection[str] = ()) -> Iterator[pl.DataFrame]:
        times = [pl.col(name).dt.to_string() for name in types if self._scan.collect_schema()[name].is_temporal()]
        typed = self._scan.with_columns(times).select(pl.col(name).cast(kind) for name, kind in types.items())
        numbered = typed.fill_nan(None).with_row_index(LINE, 1)
        try:
            for batch in numbered.collect_batches(chunk_size=200_000):
                for name in types.keys() - set(optional):
                    if batch[name].has_nulls():
                        raise self.fault(batch[LINE][batch[name].is_null().arg_true()[0]], f"{name!r} is empty.")
                if batch.height:
                    yield batch
        except pl.exceptions.PolarsError as error:
            raise InputError(f"{self.file}: {str(error).splitlines()[0]}") from None

    def fault(self, line: int, cause: str) -> InputError:
        return InputError(f"{self.file}, row {line}: {cause}")


def read_ahead(batches: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Make the next batch in a thread while this one is in use."""
    with ThreadPoolExecutor(1) as reader:
        upcoming = reader.submit(next, batches, None)
        while (batch := upcoming.result()) is not None:
            upcoming = reader.submit(next, batches, None)
            yield batch


def open_table(file: SourceFile) -> Table:
    if file.name.lower().endswith(".parquet"):
        try:
            head = _scan_parquet(file).head(_SAMPLE_ROWS).collect()
            cells = [["" if value is None else str(value) for value in row] for row in head.rows()]
            return ParquetTable(file, head.columns, True, cells)
        except pl.exceptions.PolarsError as error:
            raise InputError(f"{file} is not a whole Parquet file: {error}") from None
    lines = _head(file)
    start = _first_row(lines)
    if start is None:
        raise NoRows(f"{file} holds no rows of data.")
    sample = [line for line in lines[start : start + _SAMPLE_ROWS] if line.strip()]
    delimiter = _sniff_delimiter(sample)
    rows = list(csv.reader(sample, delimiter=delimiter, skipinitialspace=True))
    above = [row for row in csv.reader(lines[:start], delimiter=delimiter, skipinitialspace=True) if any(row)]
    header = [name.strip().lstrip("\ufeff") for name in above[-1]] if above else []
    width = max((k + 1 for row in rows for k, cell in enumerate(row[: len(rows[0])]) if cell.strip()), default=0)
    has_header = len(header) >= width and (sum(map(bool, header)) > 1 or any(header[1:]))
    given = header if has_header else map(str, range(width))
    names = [name or f"_{k}" for k, (name, _) in enumerate(zip_longest(given, rows[0]))]
    if len(set(names)) < len(names):
        raise InputError(f"{file} has two columns named {max(names, key=names.count)!r}.")
    numbers = [cell for row in rows for cell in row if _NUMBER.fullmatch(cell.strip())]
    # In a comma-separated file, "1,234" could as well be a thousand; it takes another spelling to settle it.
    decimal_comma = not any("." in number for number in numbers) and (
        delimiter != "," or any(re.search(r",(\d{1,2}|\d{4,})$", number) for number in numbers)
    )
    first_byte = len("".join(lines[:start]).encode())
    return TextTable(file, names, has_header, rows, delimiter, decimal_comma, start + 1, first_byte)


def _scan_parquet(file: SourceFile) -> pl.LazyFrame:
    if file.path:
        return pl.scan_parquet(file.path, glob=False)
    with file.open() as stream:
        return pl.scan_parquet(io.BytesIO(file.read(stream)))


def _head(file: SourceFile) -> list[str]:
    with file.open() as stream:
        head = file.read(stream, _HEAD_BYTES)
    if len(head) == _HEAD_BYTES:
        head = head[: head.rfind(b"\n") + 1]
        if not head:
            raise InputError(f"{file} has no line break in its first {_HEAD_BYTES:,} bytes, so it is not a table.")
    try:
        text = head.decode()
    except UnicodeDecodeError:
        raise InputError(f"{file} is not UTF-8 text. Save it as CSV UTF-8.") from None
    if re.search("\r[^\r\n]|\0", text):
        raise InputError(f"{file} is not UTF-8 text with LF or CRLF line ends. Save it as CSV UTF-8.")
    return list(io.StringIO(text, newline="\n"))


def _fields(line: str) -> list[str]:
    return [field.strip('\ufeff "\r\n') for field in re.split(r"[,;\t|]", line)]


def _first_row(lines: list[str]) -> int | None:
    """The first line with a number or a date, unless it is a title; or the one after the header of a list of stocks."""
    filled = [(k, fields) for k, line in enumerate(lines[:200]) if any(fields := _fields(line))]
    start = None
    for (k, fields), (after, below) in zip_longest(filled, filled[1:], fillvalue=(-1, [""])):
        if _has_value(fields) and not _is_counting(lines[k]):
            is_title = sum(map(bool, fields)) < sum(map(bool, below)) and not _has_value(below) and start is None
            if not is_title:
                return k if start is None else start
        words = set(map(plain_name, fields))
        if words & {"symbol", "ticker", "tickersymbol"} and words & {"sector", "gicssector", "start", "startdate"}:
            start = after if after > 0 else None
    return start


def _has_value(fields: list[str]) -> bool:
    """A header may number its columns after the one for dates."""
    return plain_name(fields[0]) not in ("date", "timestamp") and any(
        _NUMBER.fullmatch(field) or _DATE.fullmatch(field) for field in fields
    )


def _is_counting(line: str) -> bool:
    """pandas heads a table that had no names with 0, 1, 2, ..."""
    fields = [field for field in _fields(line) if field]
    return len(fields) > 3 and fields == [str(i) for i in range(len(fields))]


@cache
def _sniffer() -> duckdb.DuckDBPyConnection:
    return duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})


def _sniff_delimiter(sample: list[str]) -> str:
    text = sample[0].lstrip("\ufeff")
    if not re.search(r"[;\t|]", text):
        return ","
    text = re.sub(r"(?<=\d),(?=\d)", ".", text)  # or decimal commas would outvote the delimiter
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".csv") as file, _sniffer().cursor() as cursor:
        file.write(text)
        file.flush()
        query = "SELECT Delimiter FROM sniff_csv(?, header = false, all_varchar = true, ignore_errors = true)"
        return str(cursor.execute(query, [file.name]).fetchall()[0][0])
