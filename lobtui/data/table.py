"""The one way that a table is opened: as people save it, in blocks, with the line of any fault."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, islice, zip_longest
from typing import Any

import numpy as np
import polars as pl

from lobtui.data import dialect
from lobtui.data.columns import MAYBE_LATE, SIMULATED
from lobtui.data.dialect import DATE, MISSING, NUMBER, plain_name
from lobtui.data.input_files import InputFile
from lobtui.errors import InputError, unknown

BLOCK_BYTES = 16 << 20
MAX_LINE_BYTES = 1 << 20
MAX_COLUMNS = 20_000
LINE = "\nline"  # every batch carries each row's place in the file, for messages
_HEAD_BYTES, _HEAD_LINES, _SAMPLE_ROWS = 1 << 16, 8, 50
_MISSING = frozenset(MISSING)
_WORDS_IN_CELL = 6  # more make a sentence
_STAMP = re.compile(r"(1[7-9]|20)\d\d[01]\d[0-3]\d|[12]\d{9}(\d{3}){0,3}(\.\d+)?")  # 19260701, or an epoch

Types = Mapping[str, Any]  # column name to polars type


class NoRows(InputError):
    """The file is text, but not a table of numbers."""


@dataclass(frozen=True)
class Table:
    file: InputFile
    names: list[str]  # "1", "2", ... where there is no header
    has_header: bool
    sample: list[list[str]]  # the first rows
    height: int | None = field(default=None, kw_only=True)  # where it is known without reading them
    symbols: Sequence[str] = field(default=(), kw_only=True)  # of each column, where the header has a row of them
    matched: dict[int, bool] = field(
        default_factory=dict, kw_only=True
    )  # with each layout that was tried, by its place

    @cached_property
    def named(self) -> list[str]:
        """Drop nameless columns: the index that pandas writes, or what follows a delimiter at each line's end."""
        return [name for name in self.names if not (name.startswith("_") and name[1:].isdecimal())]

    @cached_property
    def _columns(self) -> dict[str, tuple[str, ...]]:
        return dict(zip(self.names, zip_longest(*self.sample, fillvalue=""), strict=False))

    def cells(self, name: str) -> list[str]:
        """A column's values in the first rows."""
        return [cell for cell in map(str.strip, self._columns.get(name, ())) if cell not in _MISSING]

    def first(self, name: str) -> str:
        return next((cell for cell in map(str.strip, self._columns.get(name, ())) if cell not in _MISSING), "")

    def holds_dates(self, name: str) -> bool:
        return bool(DATE.fullmatch(self.first(name)) or _STAMP.fullmatch(self.first(name)))

    def is_numeric(self, name: str) -> bool:
        """Whether a column holds numbers, going by the first rows, where it may as well be empty."""
        first = self.first(name)
        return not first or bool(NUMBER.fullmatch(first)) or any(map(NUMBER.fullmatch, self.cells(name)))

    @cached_property
    def _by_plain_name(self) -> dict[str, str]:
        return {plain_name(name): name for name in self.names}

    def mapped(self, spellings: Mapping[str, Sequence[str]], given: Mapping[str, str] | None = None) -> dict[str, str]:
        """Map our names to the file's: as the user has `given` them, or else by the first spelling that it has."""
        found = {ours: name for ours, names in spellings.items() if (name := self.find(*names))}
        for ours, theirs in (given or {}).items():
            name = theirs if theirs in self.names else self.find(theirs)
            if name is None:
                raise InputError(f"--column, in {self.file}: {unknown('column', theirs, self.names)}")
            found = {key: value for key, value in found.items() if value != name} | {ours: name}
        return found

    def find(self, *spellings: str) -> str | None:
        """The file's name for the first of the spellings that it has."""
        for spelling in spellings:
            if (name := self._by_plain_name.get(plain_name(spelling))) is not None:
                return name
        return None

    def batches(self, types: Types, optional: Collection[str] = ()) -> Iterator[pl.DataFrame]:
        """The columns in `types`, and `LINE`. Only `optional` columns may have empty cells."""
        self.file.notes.columns = self.named
        self.file.notes.read.update(types)
        places = {name: str(k) for k, name in enumerate(self.names)}  # polars would take a name like * for a pattern
        by_place = {places[name]: kind for name, kind in types.items()}
        for batch in self._by_place(by_place, {places[name] for name in optional}):
            batch.columns = [*types, LINE]
            yield batch

    def _by_place(self, types: Types, optional: Collection[str]) -> Iterator[pl.DataFrame]:
        raise NotImplementedError

    def _column(self, place: str) -> str:
        return f"column {self.names[int(place)]!r}" if self.has_header else f"column {int(place) + 1}"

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
        for batch in self.batches(types, {theirs for theirs, name in ours.items() if name in optional}):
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
    numbers: dialect.Numbers
    first_line: int
    first_byte: int
    block_bytes: int | None = None  # where a reader does better with less than `BLOCK_BYTES`

    def _by_place(self, types: Types, optional: Collection[str]) -> Iterator[pl.DataFrame]:
        line = self.first_line
        for block in self._blocks():
            # polars would pad blank or short lines to the table's width, however many there are.
            lines = np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n"))
            batch = self._parse_clean(block, line, types, optional) if lines * len(self.names) <= len(block) else None
            if batch is None:
                batch = self._parse_carefully(block, line, types, optional)
            line += int(lines)
            if batch.height:
                yield batch

    def _blocks(self) -> Iterator[bytes]:
        with self.file.open() as stream:
            self.file.read(stream, self.first_byte)
            rest = b""
            while block := self.file.read(stream, min(self.block_bytes or BLOCK_BYTES, BLOCK_BYTES)):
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
        comma = self.numbers.decimal_comma
        has_quotes = b'"' in block
        if has_quotes and block.count(b'"') % 2:  # polars panics on a quote that is not closed
            return None
        if comma and re.search(rb"(?<![\d.:])\d{1,3}\.\d{3}(?!\d)", block):  # polars would take it for a decimal point
            return None
        try:
            batch = pl.read_csv(
                block,
                has_header=False,
                separator=self.delimiter,
                quote_char='"' if has_quotes else None,  # which parses a third faster
                decimal_comma=comma and self.delimiter != ",",
                schema={str(k): types.get(str(k), pl.String) for k in range(len(self.names))},
            )
        except pl.exceptions.PolarsError:
            return None
        if any(batch[name].has_nulls() for name in types if name not in optional):
            return None
        # polars pads a short line with nulls, so an empty last cell needs the delimiters counted.
        delimiters = batch.height * (len(self.names) - 1)
        if batch[batch.columns[-1]].has_nulls() and block.count(self.delimiter.encode()) != delimiters:
            return None
        if not all(batch[name].is_finite().all() for name, kind in types.items() if kind == pl.Float64):
            return None
        columns = [batch[name].str.strip_chars() if kind == pl.String else batch[name] for name, kind in types.items()]
        return pl.DataFrame([*columns, pl.Series(LINE, np.arange(line, line + batch.height))])

    def _parse_carefully(self, block: bytes, line: int, types: Types, optional: Collection[str]) -> pl.DataFrame:
        """Allow blank lines, padding and `1.0` for 1, and name the line of anything else."""
        if block.isspace():
            return pl.DataFrame()
        try:
            lines = pl.Series("text", block.rstrip(b"\r\n").decode().split("\n"))
        except UnicodeDecodeError as error:
            raise self.fault(
                line + block.count(b"\n", 0, error.start), "this is not UTF-8 text. Name its --encoding."
            ) from None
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
        try:
            joined = rows["text"].str.join("\n").item().encode()
            schema = dict.fromkeys(map(str, range(width)), pl.String)
            cells = pl.read_csv(joined, has_header=False, separator=self.delimiter, schema=schema)
        except pl.exceptions.PolarsError as error:
            stray = text.str.contains(f'[^{self.delimiter}"]"[^{self.delimiter}"]')
            self.require(rows, ~stray, "a quote stands in the middle of a field.")
            raise InputError(f"{self.file}: {str(error).splitlines()[0]}") from None
        places = rows[LINE].cast(pl.Int64)
        columns = [self._typed(cells[name], kind, places, name in optional) for name, kind in types.items()]
        return pl.DataFrame([*columns, places])

    def _typed(self, cells: pl.Series, kind: Any, lines: pl.Series, optional: bool) -> pl.Series:
        cells = cells.str.strip_chars(' \t\r"').replace("", None)
        values = cells
        if kind != pl.String:
            cells = cells.replace(MISSING, None)
            plain = self.numbers.plain(cells)
            values = plain.cast(pl.Float64, strict=False)
            values = values.zip_with(values.is_finite(), values.clear(len(values)))
        if kind == pl.Int64:
            whole = values.zip_with(values == values.round(), values.clear(len(values))).cast(kind, strict=False)
            values = plain.cast(kind, strict=False).fill_null(whole)
        wrong = values.is_null() & (cells.is_not_null() | (not optional))
        if wrong.any():
            row = wrong.arg_true()[0]
            expected = "a whole number" if kind == pl.Int64 else "a number"
            cause = "is empty" if cells[row] is None else f"holds {cells[row][:40]!r}, which is not {expected}"
            if kind != pl.String and re.fullmatch(r"\d{1,3},\d{3}", cells[row] or ""):
                cause = f"holds {cells[row]!r}, whose comma could mark decimals or thousands. Save it with no thousands"
            raise self.fault(lines[row], f"{self._column(cells.name)} {cause}.")
        return values


@dataclass(frozen=True)
class ParquetTable(Table):
    @cached_property
    def _scan(self) -> pl.LazyFrame:
        return scan_parquet(self.file)

    def _by_place(self, types: Types, optional: Collection[str]) -> Iterator[pl.DataFrame]:
        stored = self._scan.collect_schema().dtypes()
        columns = {place: pl.nth(int(place)) for place in types}
        columns |= {place: own.dt.to_string() for place, own in columns.items() if stored[int(place)].is_temporal()}
        typed = self._scan.select(columns[place].cast(kind).alias(place) for place, kind in types.items())
        floats = pl.col(pl.Float64)
        numbered = typed.with_columns(pl.when(floats.is_finite()).then(floats)).with_row_index(LINE, 1)
        try:
            for batch in numbered.select(*types, LINE).collect_batches(
                chunk_size=min(200_000, BLOCK_BYTES // len(types))
            ):
                for place in types.keys() - set(optional):
                    if batch[place].has_nulls():
                        raise self.fault(
                            batch[LINE][batch[place].is_null().arg_true()[0]], f"{self._column(place)} is empty."
                        )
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


def open_table(file: InputFile) -> Table:
    table = _open_parquet(file) if file.suffix == ".parquet" else _open_text(file)
    if len(set(table.names)) < len(table.names):
        raise InputError(f"{file} has two columns named {Counter(table.names).most_common(1)[0][0]!r}.")
    if _is_labelled(table, SIMULATED):
        return replace(table, file=replace(file, simulated=True))
    return replace(table, file=replace(file, maybe_late=True)) if _is_labelled(table, MAYBE_LATE) else table


def _is_labelled(table: Table, label: str) -> bool:
    if (name := table.find(label)) and table.first(name).lower() in ("true", "1"):
        table.file.notes.read.add(name)
        return True
    return False


def _check_width(file: InputFile, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"{file} has {columns:,} columns, and the limit is {MAX_COLUMNS:,}.")


def _open_parquet(file: InputFile) -> Table:
    try:
        scan = scan_parquet(file)
        _check_width(file, len(scan.collect_schema()))
        head, height = scan.head(_SAMPLE_ROWS).collect(), scan.select(pl.len()).collect().item()
        cells = [["" if value is None else str(value) for value in row] for row in head.rows()]
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OverflowError, ValueError) as error:
        raise InputError(f"{file} is not a whole Parquet file: {error}") from None
    return ParquetTable(file, head.columns, True, cells, height=height)


def _open_text(file: InputFile) -> Table:
    lines = _head(file)
    mark = len(codecs.BOM_UTF8) * lines[0].startswith("\ufeff") if lines else 0
    lines[:1] = [line.removeprefix("\ufeff") for line in lines[:1]]
    start = dialect.first_row(lines)
    if start is None:
        raise NoRows(f"{file} holds no rows of data.")
    sample = [line for line in lines[start : start + _SAMPLE_ROWS] if line.strip()]
    delimiter = dialect.delimiter(sample[0])
    try:
        rows = list(csv.reader(sample, delimiter=delimiter, skipinitialspace=True))
        above = [row for row in csv.reader(lines[:start], delimiter=delimiter, skipinitialspace=True) if any(row)]
    except csv.Error as error:
        raise InputError(f"{file} is not a table: {error}.") from None
    header, symbols = dialect.header(above)
    _check_width(file, max(len(header), len(rows[0])))
    filled = (k for k in range(len(rows[0]), 0, -1) if any(len(row) >= k and row[k - 1].strip() for row in rows))
    width = next(filled, 0)
    has_header = len(header) >= width and (sum(map(bool, header)) > 1 or any(header[1:]))
    if not (has_header or file.named) and any(len(cell.split()) > _WORDS_IN_CELL for cell in chain(*rows)):
        raise NoRows(f"{file} holds no rows of data.")  # a read-me, which --column and --select must not be held to
    given = header if has_header else map(str, range(1, width + 1))
    names = [name or f"_{k}" for k, (name, _) in enumerate(zip_longest(given, rows[0]))]
    numbers, first_byte = dialect.Numbers.of(list(chain(*rows)), delimiter), mark + len("".join(lines[:start]).encode())
    return TextTable(file, names, has_header, rows, delimiter, numbers, start + 1, first_byte, symbols=symbols)


def scan_parquet(file: InputFile) -> pl.LazyFrame:
    if file.path:
        return pl.scan_parquet(file.path, glob=False)
    with file.open() as stream:
        return pl.scan_parquet(io.BytesIO(file.read(stream)))


def _head(file: InputFile) -> list[str]:
    with file.open() as stream:
        head = more = file.read(stream, _HEAD_BYTES)
        while (
            more
            and len(head.split(b"\n", _HEAD_LINES)) <= _HEAD_LINES
            and len(head) < 2 * MAX_LINE_BYTES
            and b"\0" not in more
        ):
            head += (more := file.read(stream, _HEAD_BYTES))
        if more and file.read(stream, 1) and b"\0" not in head:
            head = head[: head.rfind(b"\n") + 1] or head
    if len(head) > MAX_LINE_BYTES and max(map(len, head.split(b"\n"))) > MAX_LINE_BYTES:
        raise InputError(f"{file} has a line of over {MAX_LINE_BYTES:,} bytes.")
    try:
        text = head.decode()
    except UnicodeDecodeError:
        raise InputError(f"{file} is not UTF-8 text. Name its encoding, as with --encoding gbk or cp1252.") from None
    if "\0" in text or ("\r" in text and re.search("\r[^\r\n]", text)):
        raise InputError(f"{file} is not UTF-8 text with LF or CRLF line ends. Name its --encoding, such as utf-16.")
    return list(islice(io.StringIO(text, newline="\n"), dialect.TITLE_LINES + _SAMPLE_ROWS))
