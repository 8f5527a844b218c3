"""Loopback servers that follow Binance's and FRED's documented protocols, and fail on request."""

import hashlib
import io
import json
import re
import threading
import time
import zipfile
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import numpy as np
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

HOUR = 3_600_000


def ms(day):
    return int(np.datetime64(day, "ms").astype(np.int64))


def kline(opened, factor=1):
    price = str(100 + opened // HOUR % 1000 / 100)
    return [opened * factor, price, price, price, price, "2.5", (opened + HOUR) * factor - 1, "250", 9, "1", "100", "0"]


class Exchange:
    """Hourly bars of BTCUSDT at `times`. `faults` maps a pattern to what its next requests get instead."""

    def __init__(self, times, archived=lambda month: True):
        self.times, self.archived = list(times), archived
        self.faults, self.asked, self.fred, self.agents, self.unarchived = {}, [], [], set(), ()

    def answer(self, target):
        path, query = urlsplit(target).path, dict(parse_qsl(urlsplit(target).query))
        if path == "/graph/fredgraph.csv":
            rows = [row for row in self.fred if row >= query.get("cosd", "")]
            return (
                (200, "\n".join(["observation_date,DGS5", *rows, ""]).encode()) if query["id"] == "DGS5" else (404, b"")
            )
        if path == "/api/v3/klines":
            if query["symbol"] != "BTCUSDT":
                return 400, b'{"code":-1121,"msg":"Invalid symbol."}'
            later = [t for t in self.times if t >= int(query["startTime"])]
            return 200, json.dumps([kline(t) for t in later[: min(int(query["limit"]), 1000)]]).encode()
        match = re.fullmatch(r"/data/spot/monthly/klines/BTCUSDT/1h/(BTCUSDT-1h-(.{7}))\.zip(\.CHECKSUM)?", path)
        first, end = (ms(np.datetime64(match[2]) + k) for k in (0, 1)) if match else (0, 0)
        rows = [
            kline(t, 1000 if first >= ms("2025") else 1)
            for t in self.times
            if first <= t < end and t not in self.unarchived
        ]
        if not rows or not self.archived(match[2]):
            return 404, b""
        with zipfile.ZipFile(body := io.BytesIO(), "w") as archive:
            archive.writestr(zipfile.ZipInfo(f"{match[1]}.csv"), "".join(",".join(map(str, r)) + "\n" for r in rows))
        digest = f"{hashlib.sha256(body.getvalue()).hexdigest()}  {match[1]}.zip\n".encode()
        return 200, digest if match[3] else body.getvalue()


@contextmanager
def web(exchange):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            exchange.asked.append((time.monotonic(), self.path))
            exchange.agents.add(self.headers["User-Agent"])
            fault = next(
                (own.pop(0) for key, own in exchange.faults.items() if own and re.search(key, self.path)), None
            )
            fault = fault() if callable(fault) else fault
            status, body, *headers = fault if isinstance(fault, tuple) else exchange.answer(self.path)
            with suppress(ConnectionError):
                self.send_response(status)
                for header in [("Content-Length", len(body)), *headers]:
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(body[: len(body) // 2] if fault == "cut" else body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def depth(update, bid=100.0, levels=20):
    bids, asks = (
        [[f"{first + step * k:.2f}", "1.5"] for k in range(levels)]
        for first, step in ((bid, -0.01), (bid + 0.01, 0.01))
    )
    return json.dumps({"stream": "btcusdt@depth20@100ms", "data": {"lastUpdateId": update, "bids": bids, "asks": asks}})


def trade(number, seller_took=True):
    """Its size is its number, so that a test can see which ones were stored."""
    data = {"t": number, "T": 1_700_000_000_000 + number, "p": "100.00", "q": str(number), "m": seller_took}
    return json.dumps({"stream": "btcusdt@trade", "data": data})


def quote(update, bid, ask):
    data = {"u": update, "s": "BTCUSDT", "b": str(bid), "B": "7", "a": str(ask), "A": "8"}
    return json.dumps({"stream": "btcusdt@bookTicker", "data": data})


@contextmanager
def stream(*scripts):
    """Each connection plays the next script: messages, or a status to refuse with. All but the last are then cut."""
    waiting, paths = list(scripts), []

    def greet(connection, request):
        paths.append((time.monotonic(), request.path))
        if waiting and isinstance(waiting[0], int):
            response = connection.respond(waiting.pop(0), "")
            response.headers["Retry-After"] = "1"
            return response
        return None

    def play(connection):
        with suppress(ConnectionClosed):
            for message in waiting.pop(0) if waiting else ():
                connection.send(message)
            if waiting:
                connection.ping().wait(30)  # the answer says that all before it arrived
                connection.socket.shutdown(2)
            connection.recv()

    with serve(play, "127.0.0.1", 0, process_request=greet, close_timeout=0.1) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"ws://127.0.0.1:{server.socket.getsockname()[1]}", paths
