"""Databento's binary files, as tables with the columns of its CSV.

Records have one size, so a block of them is an array already. The makers' library gives their layout and the header.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from typing import IO, Any

import numpy as np
import polars as pl

from lobtui.data import table
from lobtui.data.input_files import InputFile
from lobtui.data.intervals import DAY_NS
from lobtui.data.table import LINE, Table, Types
from lobtui.errors import InputError, missing_extra

_RECORDS = {
    "mbo": "MBOMsg",
    "mbp-10": "MBP10Msg",
    "trades": "TradeMsg",
    **dict.fromkeys(("mbp-1", "tbbo"), "MBP1Msg"),
    **dict.fromkeys(("cmbp-1", "tcbbo"), "CMBP1Msg"),
    **dict.fromkeys(("bbo-1s", "bbo-1m"), "BBOMsg"),
    **dict.fromkeys(("cbbo-1s", "cbbo-1m"), "CBBOMsg"),
    **{f"ohlcv-{length}": "OHLCVMsg" for length in ("1s", "1m", "1h", "1d", "eod")},
}
_PRELUDE_BYTES, _MAX_HEADER_BYTES = 8, 1 << 29
_EPOCH, _LATEST_NS = date(1970, 1, 1), 7 * 10**18


@dataclass(frozen=True)
class DbnTable(Table):
    record: np.dtype[Any]
    first_byte: int
    mappings: dict[int, list[tuple[date, date, str]]]  # an instrument id's symbols, each from a UTC date up to another

    @property
    def _time(self) -> str:
        return "ts_recv" if "ts_recv" in self.names else "ts_event"

    def _by_place(self, types: Types, optional: Collection[str]) -> Iterator[pl.DataFrame]:
        size, done = self.record.itemsize, 0
        with self.file.open() as stream:
            self.file.read(stream, self.first_byte)
            while block := self.file.read(stream, max(table.BLOCK_BYTES // size, 1) * size):
                records = np.frombuffer(block, self.record, len(block) // size)
                if len(odd := np.flatnonzero(records["length"] != size // 4)):
                    raise self.fault(done + odd[0] + 1, "it is damaged, or not of the file's schema.")
                if len(block) % size:
                    raise InputError(f"{self.file} is cut short in the middle of a record.")
                if len(odd := np.flatnonzero(records[self._time] > _LATEST_NS)):
                    raise self.fault(done + odd[0] + 1, "its time is missing.")
                columns = {place: self._values(records, self.names[int(place)], kind) for place, kind in types.items()}
                yield pl.DataFrame(columns | {LINE: done + 1 + np.arange(len(records))})
                done += len(records)

    def _values(self, records: np.ndarray, name: str, kind: Any) -> pl.Series:
        if name == "symbol":
            return self._symbols(records)
        values = records[name]
        if values.dtype.kind == "S":
            return _LETTERS.gather(values.view(np.uint8))
        return pl.Series(values.view(np.int64) if values.dtype == np.uint64 else values).cast(kind)

    def _symbols(self, records: np.ndarray) -> pl.Series:
        days = records[self._time] // DAY_NS
        keys = pl.Series(days << 32 | records["instrument_id"])
        names = {}
        for key in keys.unique():
            day, spans = _EPOCH + timedelta(key >> 32), self.mappings.get(key & 0xFFFFFFFF, [])
            names[key] = next((symbol for first, end, symbol in spans if first <= day < end), "")
        return keys.replace_strict(names, return_dtype=pl.String)

    def fault(self, line: int, cause: str) -> InputError:
        return InputError(f"{self.file}, record {line}: {cause}")


_LETTERS = pl.Series(map(chr, range(256)))


def open_dbn(file: InputFile) -> DbnTable:
    try:
        import databento_dbn as dbn
    except ImportError:
        raise missing_extra(f"Reading the DBN file {file}", "databento") from None
    with file.open() as stream:
        header = _header(file, stream)
    try:
        metadata = dbn.Metadata.decode(header)
    except dbn.DBNError as error:
        raise InputError(f"{file} is not a whole DBN file: {error}") from None
    if (kind := _RECORDS.get(str(metadata.schema))) is None:
        held = f"the schema {metadata.schema}" if metadata.schema is not None else "records of several schemas"
        raise InputError(f"{file} holds {held}. lobtui reads MBO, MBP, BBO, TBBO, trades and OHLCV.")
    message = getattr(dbn, kind)
    record = np.dtype([*message._dtypes, *([("ts_out", "u8")] if metadata.ts_out else [])])
    names = [*message._ordered_fields, "symbol"]
    return DbnTable(file, names, True, [], record, len(header), _mappings(metadata))


def _header(file: InputFile, stream: IO[bytes]) -> bytes:
    prelude = file.read(stream, _PRELUDE_BYTES)
    length = int.from_bytes(prelude[4:], "little")
    if not prelude.startswith(b"DBN") or length > _MAX_HEADER_BYTES:
        raise InputError(f"{file} is not a DBN file. If it is compressed, end its name with .zst.")
    return prelude + file.read(stream, length)


def _mappings(metadata: Any) -> dict[int, list[tuple[date, date, str]]]:
    found: dict[int, list[tuple[date, date, str]]] = {}
    for asked, spans in metadata.mappings.items():
        for span in spans:
            number, symbol = (
                (span["symbol"], asked) if str(metadata.stype_out) == "instrument_id" else (asked, span["symbol"])
            )
            if number.isdecimal():
                found.setdefault(int(number), []).append((span["start_date"], span["end_date"], symbol))
    return found
