"""Binance's bars, from its monthly archives and then its REST API, and FRED's series. Only what the store lacks."""

import hashlib
import io
import json
import re
import time
import zipfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np

from lobtui import files
from lobtui.data import identity
from lobtui.data.feeds import HOSTS, Fetch
from lobtui.data.feeds.coverage import DAY_MS, Coverage, TimeRange
from lobtui.data.feeds.web import MAX_BYTES, Reply, Unreachable, Web, accepted
from lobtui.data.intervals import length_ns
from lobtui.data.store import Store
from lobtui.errors import InputError, LobtuiError, Stopped
from lobtui.results.tasks import FetchedSymbol, FetchReport

PAGE_ROWS, DOWNLOADS = 1000, 4
_PIECE_ROWS = 50_000
_EARLIEST = {"binance": "2017-07-01", "fred": "1700-01-01"}
Progress = Callable[[str, int, int], None]  # what is being done, symbols done, and their number


def _ms(day: object) -> int:
    return int(np.datetime64(str(day), "ms").astype(np.int64))


def _day(ms: int) -> str:
    return str(np.datetime64(ms, "ms").astype("M8[D]"))


def fetch(store: Store, job: Fetch, progress: Progress = lambda *_: None) -> FetchReport:
    """Download what the store lacks of each symbol. What came before a failure is kept."""
    now = round(time.time() * 1000)
    wanted = max(_ms(job.start or "0001"), _ms(_EARLIEST[job.source])), min(_ms(job.end or "9999") + DAY_MS, now)
    report: list[FetchedSymbol] = []
    with files.scratch(store.root / "staging") as scratch, ThreadPoolExecutor(DOWNLOADS) as pool:

        def say(text: str) -> None:
            progress(f"{job.symbols[min(len(report), len(job.symbols) - 1)]}: {text}", len(report), len(job.symbols))

        web = Web(job.timeout_s, say)
        try:
            for symbol in job.symbols:
                interval = job.interval if job.source == "binance" else None
                coverage, error = Coverage(store, scratch, job.source, symbol, interval, job.base_url or ""), None
                try:
                    if interval:
                        identity.require_spot(store.parts(), [symbol])
                    source = _Downloader(web, job, coverage, wanted, say)
                    source.binance(pool) if interval else source.fred()
                except Unreachable as failure:
                    raise LobtuiError(f"{failure} What came so far is kept: fetch again for the rest.") from None
                except Stopped:
                    raise
                except LobtuiError as failure:
                    error = failure
                finally:
                    coverage.save()
                report.append(
                    FetchedSymbol(
                        symbol=symbol,
                        new_rows=coverage.new_rows,
                        notes=coverage.notes,
                        error=str(error) if error else None,
                        bad_input=isinstance(error, InputError),
                        last_date=max((part.last_date for part in coverage.parts), default=None),
                    )
                )
        finally:
            web.close()
    return FetchReport(symbols=report)


@dataclass
class _Downloader:
    web: Web
    job: Fetch
    coverage: Coverage
    wanted: TimeRange
    say: Callable[[str], None]

    def _url(self, host: str, path: str) -> str:
        return f"{self.job.base_url or HOSTS[host]}/{path}"

    def binance(self, pool: ThreadPoolExecutor) -> None:
        coverage, step = self.coverage, length_ns(self.job.interval) // 10**6
        self.wanted = self.wanted[0], self.wanted[1] // step * step  # the last bar must have closed
        this_month = np.datetime64(round(time.time()), "s").astype("M8[M]")
        first, last = (np.datetime64(ms, "ms").astype("M8[M]") for ms in (self.wanted[0], self.wanted[1] - 1))
        months = [month for month in np.arange(first, min(last + 1, this_month)) if self._lacks(month)]
        for k in range(0, len(months), DOWNLOADS):
            batch = months[k : k + DOWNLOADS]
            self.say(str(batch[0]))
            for month, lines in zip(batch, pool.map(self._archive, batch), strict=True):
                for span in self._lacks(month):
                    for own in _unbroken(lines, span, step):
                        coverage.add(f"{coverage.symbol}-{self.job.interval}-{month}.csv", own)
        for span in coverage.missing(self.wanted):
            if not self._rest(span, step):
                break
        if not coverage.parts:
            raise InputError(f"Binance has no {self.job.interval} bars of {coverage.symbol} in those dates.")

    def _lacks(self, month: np.datetime64) -> list[TimeRange]:
        return self.coverage.missing((max(_ms(month), self.wanted[0]), min(_ms(month + 1), self.wanted[1])))

    def _archive(self, month: np.datetime64) -> list[bytes]:
        """A month's rows, or none if it has no archive that can be trusted. The REST API is then asked instead."""
        symbol, interval = self.coverage.symbol, self.job.interval
        name = f"{symbol}-{interval}-{month}.zip"
        url = self._url("archives", f"data/spot/monthly/klines/{symbol}/{interval}/{name}")
        for _ in range(2):
            if (reply := self.web.get(url)).status == 404:
                return []
            body, checksum = accepted(reply, url).body, self.web.get(f"{url}.CHECKSUM")
            if checksum.status == 200 and checksum.body.lower().startswith(hashlib.sha256(body).hexdigest().encode()):
                return _unzipped(name, body)
        self.coverage.notes.append(f"{name} does not match its checksum, so it was not used")
        return []

    def _rest(self, span: TimeRange, step: int) -> bool:
        """Download a range from the REST API. Returns whether there may be more after it."""
        coverage, (start, end), lines = self.coverage, span, list[bytes]()

        def keep() -> None:
            if lines:
                coverage.add(f"{coverage.symbol}-{self.job.interval}-{_day(int(lines[0][:13]))}.csv", lines)
                lines.clear()

        try:
            for page in self._pages(start, step):
                if page[0][0] > start:
                    coverage.settle((start, min(page[0][0], end)))
                lines += [",".join(map(str, row)).encode() for row in page if row[0] < end]
                if (start := (page[-1][0] // step + 1) * step) >= end:
                    beyond = [row[0] for row in page if row[0] >= end]
                    if lines and beyond:
                        coverage.settle(((int(lines[-1][:13]) // step + 1) * step, end))
                    return True
                if len(lines) >= _PIECE_ROWS:
                    keep()
        finally:
            keep()
        if coverage.parts and end - start > step and start >= _ms(max(part.last_date for part in coverage.parts)):
            coverage.notes.append(f"there are no bars after {_day(start - 1)}; it may be delisted or renamed")
        elif coverage.parts and end - start > step:
            coverage.notes.append(f"there are no bars from {_day(start)} to {_day(end - 1)}")
            return True
        return False

    def _pages(self, start: int, step: int) -> Iterator[list[list[Any]]]:
        """Closed bars from `start` on. It takes two empty pages in a row to end them."""
        url, empty = self._url("api", "api/v3/klines"), 0
        while empty < 2:
            self.say(_day(start))
            query: dict[str, str | int] = {"symbol": self.coverage.symbol, "interval": self.job.interval}
            reply = self.web.get(url, query | {"startTime": start, "limit": PAGE_ROWS})
            if reply.status == 400 and b"-1121" in reply.body:
                if not self.coverage.parts:
                    raise InputError(f"Binance has no symbol {self.coverage.symbol}.")
                return
            rows = [row for row in _klines(accepted(reply, url), url) if row[0] >= start]
            closed = [row for row in rows if row[0] + step <= reply.sent_s * 1000]
            empty = 0 if rows else empty + 1
            if closed:
                yield closed
                start = closed[-1][0] + 1
            if len(closed) < len(rows):
                return

    def fred(self) -> None:
        coverage, url = self.coverage, self._url("fred", "graph/fredgraph.csv")
        if not (spans := coverage.missing(self.wanted)):
            return
        self.say("values")
        since = {"cosd": _day(spans[0][0])} if spans[0][0] > _ms(_EARLIEST["fred"]) else {}
        if (reply := self.web.get(url, {"id": coverage.symbol} | since)).status == 404:
            raise InputError(f"FRED has no series {coverage.symbol}.")
        header, *lines = accepted(reply, url).body.splitlines() or [b""]
        if not re.fullmatch(rb"\W*(observation_)?date,\w+", header, re.IGNORECASE):
            raise InputError(f"FRED did not send a table for {coverage.symbol}. Is that the series' id?")
        rows = [re.fullmatch(rb"(\d{4}-[01]\d-[0-3]\d),(.*)", line) for line in lines if line]
        if not all(rows):
            raise LobtuiError(f"What {url} sent is not in the documented format.")
        dated = [(_ms(row[1].decode()), row[0], row[2] not in (b"", b".")) for row in rows if row]
        for start, end in spans:
            own = [(line, observed) for ms, line, observed in dated if start <= ms < end]
            if not coverage.interval and sum(observed for _, observed in own) == 1:
                raise InputError(f"One value does not show how often {coverage.symbol} comes out. Take more dates.")
            if any(observed for _, observed in own):
                coverage.add(f"{coverage.symbol}.csv", [b"observation_date,id", *(line for line, _ in own)], start)
            elif end < self.wanted[1] and any(ms >= end for ms, _, _ in dated):
                coverage.settle((start, end))
        if not coverage.parts:
            raise InputError(f"FRED has no values of {coverage.symbol} in those dates.")


def _unbroken(lines: list[bytes], span: TimeRange, step: int) -> list[list[bytes]]:
    """An archive's bars within a range, cut wherever it lacks a whole day, so that the REST API is asked for that."""
    runs, last_ms = list[list[bytes]](), 0
    for line in lines:
        if span[0] <= (ms := int(line[:13])) < span[1]:  # milliseconds, whether or not microseconds follow
            if ms - last_ms - step >= DAY_MS:
                runs.append([])
            runs[-1].append(line)
            last_ms = ms
    return runs


def _klines(reply: Reply, url: str) -> list[list[Any]]:
    try:
        rows = json.loads(reply.body)
        if isinstance(rows, list) and all(len(row) == 12 and 10**12 <= row[0] < 10**13 for row in rows):
            return rows
    except (ValueError, TypeError, KeyError):
        pass
    raise LobtuiError(f"What {url} sent is not in the documented format.")


def _unzipped(name: str, body: bytes) -> list[bytes]:
    try:
        with zipfile.ZipFile(io.BytesIO(body)) as archive:
            (member,) = archive.infolist()
            if member.file_size <= 2 * MAX_BYTES:
                lines = [line for line in archive.read(member).splitlines() if line and not line.startswith(b"open")]
                if all(line[:13].isdigit() for line in lines):
                    return lines
    except (zipfile.BadZipFile, ValueError):
        pass
    raise LobtuiError(f"{name} is not in the documented format.")
