"""Following Binance's live depth, best quotes and trades as rows of a book, or its bars. Nothing here stores them."""

import json
import math
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from typing import Any

from websockets.exceptions import InvalidStatus, WebSocketException
from websockets.sync.client import connect

from lobtui.data.feeds import HOSTS, Record, web
from lobtui.data.feeds.book_builder import BookBuilder, Row
from lobtui.data.feeds.full_book import LEAST_SNAPSHOT
from lobtui.data.feeds.klines import Kline, KlineBuilder
from lobtui.errors import LobtuiError

SILENCE_S = 60  # a connection that sends nothing for so long is made again
_PING_S = _SNAPSHOT_TIMEOUT_S = 10
_DEEPEST_SNAPSHOT, _DEEPEST_FOR = 5000, 10  # for more symbols, these would use up a minute's allowance of requests
_UNDOCUMENTED = (AttributeError, KeyError, TypeError, ValueError)


def follow(
    job: Record,
    take: Callable[[str, Any], None],
    stopped: Callable[[], bool],
    remark: Callable[[str], None],
    cut: Callable[[], None] = lambda: None,
    interval: str = "",
) -> None:
    """Give `take` each symbol's `Row`s as they arrive, or with an interval its `Kline`s, until `stopped` or time is up.

    All are called in this thread: `stopped` after each message and ten times a second, and `cut` when a connection
    ends. Rows are stamped when they are read, so slow work belongs in another thread.
    """
    with ThreadPoolExecutor(1) as fetcher, closing(web.Web(_SNAPSHOT_TIMEOUT_S, lambda _: None)) as client:
        _Listener(job, interval, take, stopped, remark, _Snapshots(job, client, fetcher, remark)).run(cut)


class _Snapshots:
    """Fetches one REST snapshot at a time, in a thread, so that the stream is read meanwhile."""

    def __init__(
        self, job: Record, client: web.Web, fetcher: ThreadPoolExecutor, remark: Callable[[str], None]
    ) -> None:
        self._client, self._fetcher, self._remark = client, fetcher, remark
        self._url = f"{job.snapshot_host}/api/v3/depth"
        self._limit = _DEEPEST_SNAPSHOT if len(job.symbols) <= _DEEPEST_FOR else LEAST_SNAPSHOT
        self._asked: tuple[str, Future[web.Reply]] | None = None
        self._not_before_s = dict.fromkeys(job.symbols, 0.0)
        self._has_worked = False

    def ask(self, symbol: str) -> None:
        if not self._asked and time.monotonic() >= self._not_before_s[symbol]:
            query: dict[str, str | int] = {"symbol": symbol, "limit": self._limit}
            self._asked = symbol, self._fetcher.submit(self._client.get, self._url, query)

    def deliver(self, builders: dict[str, BookBuilder], now_ns: Callable[[], int]) -> None:
        """Pass on a snapshot that has come. A failure ends the stream only if none has ever come."""
        if not self._asked or not self._asked[1].done():
            return
        (symbol, reply), self._asked = self._asked, None
        self._not_before_s[symbol] = time.monotonic() + web.wait_s(3)
        try:
            builders[symbol].take_snapshot(now_ns(), json.loads(web.accepted(reply.result(), self._url).body))
            self._has_worked = True
        except (LobtuiError, *_UNDOCUMENTED) as error:
            cause = error if isinstance(error, LobtuiError) else f"What {self._url} sent is not as documented."
            if not self._has_worked:
                raise LobtuiError(f"There is no snapshot of {symbol}'s book. {cause}") from None
            self._remark(f"{cause} The snapshot will be asked for again.")
            self._not_before_s = dict.fromkeys(builders, time.monotonic() + web.wait_s(web.ATTEMPTS + 1))


class _Listener:
    def __init__(
        self,
        job: Record,
        interval: str,
        take: Callable[[str, Any], None],
        stopped: Callable[[], bool],
        remark: Callable[[str], None],
        snapshots: _Snapshots,
    ) -> None:
        self._job, self._take, self._stopped, self._remark, self._snapshots = job, take, stopped, remark, snapshots
        # Held back, so that an error in `take` is not blamed on a message.
        self._rows: list[tuple[str, Row | Kline]] = []
        self._books: dict[str, BookBuilder] = {}
        self._builders: Mapping[str, BookBuilder | KlineBuilder] = self._books
        if interval:
            self._channels = [f"kline_{interval}"]
            self._builders = {symbol: KlineBuilder(partial(self._hold, symbol)) for symbol in job.symbols}
        else:
            self._channels = ["depth@100ms" if job.snapshot_host else f"depth{job.levels}@100ms", "bookTicker", "trade"]
            self._books |= {symbol: BookBuilder(job.levels, partial(self._hold, symbol)) for symbol in job.symbols}
        self._end_s = time.monotonic() + (job.seconds or math.inf)
        self._was_stopped, self._heard, self._last_ns = False, set[str](), 0

    def run(self, cut: Callable[[], None]) -> None:
        streams = "/".join(f"{name.lower()}@{channel}" for name in self._builders for channel in self._channels)
        base, failures, cause = self._job.base_url or HOSTS["stream"], 0, "there was no time"
        while self._goes_on():
            began_s, (cause, retry_after) = time.monotonic(), self._listen(f"{base}/stream?streams={streams}")
            failures = 0 if self._heard and time.monotonic() - began_s > 2 * SILENCE_S else failures + 1
            if not self._heard and (failures >= web.ATTEMPTS or retry_after is None):
                break
            if self._goes_on():
                cut()
                self._remark(f"The connection ended ({cause}). It is made again, and the gap is marked.")
            again_s = time.monotonic() + web.wait_s(max(failures - 1, 0), retry_after or "")
            while self._goes_on() and time.monotonic() < again_s:
                time.sleep(0.05)
        if not self._heard and not self._was_stopped:
            raise LobtuiError(f"Nothing came from {base}: {cause}.")
        for symbol in self._builders.keys() - self._heard if self._heard else ():
            self._remark(f"Nothing came for {symbol}. Is it a Binance symbol?")

    def _listen(self, url: str) -> tuple[str, str | None]:
        """Read one connection. Returns why it ended and its Retry-After, or None if trying again will not help."""
        with ExitStack() as stack:
            for own in self._builders.values():
                stack.callback(own.cut)
            try:
                opening = connect(url, max_queue=4096, ping_interval=_PING_S, ping_timeout=_PING_S, close_timeout=1)
                socket = stack.enter_context(opening)
            except InvalidStatus as error:
                status, asked = error.response.status_code, error.response.headers.get("Retry-After", "")
                return f"status {status}", asked if status in web.TRANSIENT else None
            except (OSError, WebSocketException) as error:
                return str(error), ""
            heard_s = time.monotonic()
            while self._goes_on() and time.monotonic() - heard_s < SILENCE_S:
                self._snapshots.deliver(self._books, self._now_ns)
                try:
                    message = socket.recv(0.1)
                except TimeoutError:
                    continue
                except WebSocketException:
                    return "it was closed", ""
                if not self._read(message):
                    return "Binance is shutting its server down", ""
                heard_s = time.monotonic()
        return "it was silent; check the symbols", None

    def _read(self, message: str | bytes) -> bool:
        """Apply a message. Returns False if it is the notice to connect again."""
        ts_ns, symbol = self._now_ns(), ""
        try:
            wrapped = json.loads(message)
            if wrapped.get("data", wrapped).get("e") == "serverShutdown":
                return False
            if "stream" in wrapped:  # others are replies
                symbol, channel = wrapped["stream"].split("@")[:2]
                self._builders[symbol := symbol.upper()].take(ts_ns, channel, wrapped["data"])
                self._heard.add(symbol)
                if symbol in self._books and self._books[symbol].wants_snapshot:
                    self._snapshots.ask(symbol)
        except _UNDOCUMENTED:
            self._remark("A message was not as documented. It is left out, and marked as a gap.")
            for own in [self._builders[symbol]] if symbol in self._builders else self._builders.values():
                own.cut()
        return True

    def _hold(self, symbol: str, row: Row | Kline) -> None:
        self._rows.append((symbol, row))

    def _now_ns(self) -> int:
        self._last_ns = max(time.time_ns(), self._last_ns + 1)
        return self._last_ns

    def _goes_on(self) -> bool:
        """Pass on the rows so far, and return whether to go on."""
        for symbol, row in self._rows:
            self._take(symbol, row)
        self._rows.clear()
        self._was_stopped = self._was_stopped or self._stopped()
        return not self._was_stopped and time.monotonic() < self._end_s
