"""What the store holds of one fetched symbol, what it lacks, and adding to it. Times are UTC milliseconds."""

import io
import time
from collections.abc import Iterable
from pathlib import Path

from lobtui import resources
from lobtui.data import staging
from lobtui.data.input_files import InputFile
from lobtui.data.intervals import DAY_NS, length_ns
from lobtui.data.options import ImportOptions
from lobtui.data.readers import READERS, Inbox
from lobtui.data.store import Part, Store
from lobtui.errors import LobtuiError

TimeRange = tuple[int, int]  # from, and up to
DAY_MS = DAY_NS // 10**6
_SAVE_SECONDS = 3  # each save writes the whole manifest


class Coverage:
    def __init__(self, store: Store, scratch: Path, source: str, symbol: str, interval: str | None, host: str) -> None:
        self._store, self._scratch, self._source, self.symbol = store, scratch, source, symbol
        self._key, manifest = f"fetched {host} {symbol} {interval} ", store.read()
        stored = [
            part
            for part in manifest.parts
            if (part.source, part.symbol, part.interval) == (source, symbol, interval or part.interval)
            and not part.simulated
        ]
        self.parts = list(filter(store.is_intact, stored))
        self._damaged = list(set(stored) - set(self.parts))  # their times are fetched again
        self.interval = interval or next((part.interval for part in stored), None)
        settled = [key.removeprefix(self._key).split() for key in manifest.seen if key.startswith(self._key)]
        self._settled = [(int(first), int(end)) for first, end in settled]
        self._staged: list[tuple[Part, Path]] = []
        self._marks: dict[str, list[str]] = {}
        self._saved_s, self.new_rows = time.monotonic(), 0
        self.notes: list[str] = []

    def missing(self, wanted: TimeRange) -> list[TimeRange]:
        """List the ranges still to fetch. A gap within a piece is the source's own, and is not asked for again."""
        spans, (first, end) = [], wanted
        for start, stop in sorted([*map(_span, self.parts), *self._settled, (end, end)]):
            if min(start, end) > first:
                spans.append((first, min(start, end)))
            first = max(first, stop)
        return spans

    def add(self, name: str, lines: Iterable[bytes], since: int | None = None) -> None:
        """Store lines of the vendor's CSV. `since` says that the source has nothing from then up to the first."""
        text = b"\n".join(lines)
        folder = "binance/spot" if self._source == "binance" else self._source  # which tells the reader the market
        file = InputFile(name, folder, lambda: io.BytesIO(text))
        options = ImportOptions(self.symbol, interval=self.interval)
        inbox = Inbox([file], options, self._scratch, self._store, lambda _: options)
        pieces = list(resources.load(READERS[self._source])(inbox))
        if len(pieces) != 1:
            raise LobtuiError(f"What came for {name} is not in the documented format.")
        rows = pieces[0].rows
        part = staging.identified(staging.described(self._source, pieces[0]), rows)
        ((part, path),) = staging.write_pieces([(part, rows)], self._scratch)
        self._staged.append((part, path))
        self.parts.append(part)
        self.new_rows += part.rows
        if since is not None:
            self.settle((since, _span(part)[0]), part)
        if time.monotonic() - self._saved_s > _SAVE_SECONDS:
            self.save()

    def settle(self, empty: TimeRange, proof: Part | None = None) -> None:
        """Remember that the source has nothing here."""
        if empty[0] < empty[1]:
            self._settled.append(empty)
            self._marks[f"{self._key}{empty[0]} {empty[1]}"] = [proof.id] if proof else []

    def save(self) -> None:
        if self._staged or self._marks:
            mended = [part for part in self._damaged if not self.missing(_span(part))]
            self._store.add(self._staged, self._marks, lambda: mended)
            self._damaged = [part for part in self._damaged if part not in mended]
        self._staged, self._marks, self._saved_s = [], {}, time.monotonic()


def _span(part: Part) -> TimeRange:
    step = min(length_ns(part.interval), DAY_NS)
    return part.first_ts_ns // step * step // 10**6, (part.last_ts_ns // step + 1) * step // 10**6
