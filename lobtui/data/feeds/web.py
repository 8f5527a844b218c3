"""HTTP with time-outs, and a bounded number of retries that honour Retry-After."""

import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import NamedTuple

import httpx

from lobtui.errors import LobtuiError, Stopped

ATTEMPTS = 5
FIRST_WAIT_S, MAX_WAIT_S = 0.5, 300
MAX_BYTES = 512 << 20
TRANSIENT = (403, 408, 418, 429, 500, 502, 503, 504)  # Binance's firewall answers too many requests with 403


class Unreachable(LobtuiError):
    """The host did not answer, so there is no use in asking it for the next symbol."""


class Reply(NamedTuple):
    status: int
    body: bytes
    sent_s: float  # no later than the reply was made, by our clock or the host's


def accepted(reply: Reply, url: str) -> Reply:
    if reply.status != 200:
        why = " It does not serve this region." if reply.status == 451 else ""
        raise LobtuiError(f"{url} gave status {reply.status}.{why}")
    return reply


def _moment(text: str) -> float | None:
    with suppress(ValueError):
        return parsedate_to_datetime(text).timestamp()
    return None


def wait_s(attempt: int, retry_after: str = "") -> float:
    """How long to wait before trying again. Retry-After is a number of seconds or a date."""
    asked = float(retry_after) if retry_after.strip().isdecimal() else (_moment(retry_after) or 0) - time.time()
    return max(asked, FIRST_WAIT_S * 2 ** min(attempt, 6))


class Web:
    """An HTTP client that retries. Threads may share it, and then all of them wait when one is told to."""

    def __init__(self, timeout_s: float, waiting: Callable[[str], None]) -> None:
        # It keeps httpx's own user agent, since FRED is reported to stall on one that it does not know.
        self._client = httpx.Client(timeout=timeout_s, follow_redirects=True)
        self._waiting, self._not_before, self._closed = waiting, 0.0, threading.Event()

    def close(self) -> None:
        self._closed.set()
        self._client.close()

    def get(self, url: str, params: Mapping[str, str | int] | None = None) -> Reply:
        """Request a URL until there is a reply that asking again would not change."""
        cause = "a limit on requests"
        for attempt in range(ATTEMPTS):
            while (left := self._not_before - time.monotonic()) > 0 and not self._closed.is_set():
                self._waiting(f"waiting {left:.0f} s after {cause}")
                self._closed.wait(min(left, 1))
            retry_after = ""
            try:
                reply, retry_after = self._once(url, params)
                if reply.status not in TRANSIENT:
                    return reply
                cause = f"status {reply.status}"
            except httpx.HTTPError as error:
                cause = "a time-out" if isinstance(error, httpx.TimeoutException) else f"a lost connection ({error})"
            if (wait := wait_s(attempt, retry_after)) > MAX_WAIT_S:
                raise Unreachable(f"{url} gave {cause}, and asks for a wait of {wait / 60:.0f} minutes.")
            self._not_before = max(self._not_before, time.monotonic() + wait)
        raise Unreachable(f"{url} failed {ATTEMPTS} times, lastly with {cause}.")

    def _once(self, url: str, params: Mapping[str, str | int] | None) -> tuple[Reply, str]:
        if self._closed.is_set():
            raise Stopped("The fetch was stopped.")
        asked_s, body = time.time(), bytearray()
        with self._client.stream("GET", url, params=params) as response:
            for block in response.iter_bytes():
                body += block
                if len(body) > MAX_BYTES:
                    raise LobtuiError(f"{url} sent over {MAX_BYTES >> 20} MB.")
        host_s = (_moment(response.headers.get("Date", "")) or float("inf")) - (time.time() - asked_s)
        return Reply(response.status_code, bytes(body), min(asked_s, host_s)), response.headers.get("Retry-After", "")
