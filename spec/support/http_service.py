"""An HTTP/1.1 service on loopback for specs and benchmarks, with keep-alive. It prints its port.

    http_service.py [--port N] [--delay-ms N] [--tls FOLDER [--mutual]]

It answers any request with its echo, as JSON: {"method", "path", "query", "headers", "body"}. The query and the
headers are lists of [name, value], in the order sent. These parameters of the query change the answer:

    delay_ms=N           how long it takes
    status=N
    header=NAME:VALUE    a header more; it may be repeated
    body=TEXT, size=N    this text, or that many bytes, in place of the echo
    gzip=1               the body is compressed
    hints=1              an interim 103 with a header comes first
    drop=1               the connection is closed with no answer
    times=N              the others hold only for the first N requests with this path and query

/_set?QUERY makes those parameters the defaults. /_counts gives {"requests", "connections", "most_at_once"}. These two
are answered at once, and are not counted.
"""

import argparse
import asyncio
import gzip
import json
import ssl
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import cast
from urllib.parse import parse_qsl

Pairs = list[tuple[str, str]]


@dataclass
class Request:
    method: str
    target: str
    headers: Pairs
    body: bytes

    def header(self, wanted: str) -> str | None:
        return next((value for name, value in self.headers if name == wanted), None)


class Connection(asyncio.Protocol):
    """Gives each whole request to `handle`, which replies then or later."""

    def __init__(self, handle: Callable[["Connection", Request], None]) -> None:
        self.handle, self.received, self.is_counted = handle, b"", False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self.received += data
        while (end := self.received.find(b"\r\n\r\n")) >= 0:
            # A bare line feed ends a line too, as it does for a lenient server.
            first, *lines = (line.decode("latin-1") for line in self.received[:end].splitlines())
            method, target, _ = first.split(" ")
            headers = [(name.lower(), value.strip()) for name, _, value in (line.partition(":") for line in lines)]
            request = Request(method, target, headers, b"")
            size = end + 4 + int(request.header("content-length") or 0)
            if len(self.received) < size:
                return
            request.body, self.received = self.received[end + 4 : size], self.received[size:]
            self.handle(self, request)

    def write(self, data: bytes) -> None:
        if not self.transport.is_closing():
            self.transport.write(data)

    def reply(self, request: Request, status: int, body: bytes, headers: list[str]) -> None:
        head = "\r\n".join([f"HTTP/1.1 {status} Status", f"Content-Length: {len(body)}", *headers, "\r\n"])
        self.write(head.encode() + (b"" if request.method == "HEAD" or status in (204, 304) else body))


def tls_context(folder: Path, is_mutual: bool) -> ssl.SSLContext:
    """The folder has server.crt, server.key and client.crt."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "server.crt", folder / "server.key")
    if is_mutual:
        context.load_verify_locations(folder / "client.crt")
        context.verify_mode = ssl.CERT_REQUIRED
    return context


async def listen(handle: Callable[[Connection, Request], None], tls: ssl.SSLContext | None, port: int = 0) -> int:
    loop = asyncio.get_running_loop()
    server = await loop.create_server(lambda: Connection(handle), "127.0.0.1", port, ssl=tls, backlog=4096)
    return int(server.sockets[0].getsockname()[1])


class Service:
    def __init__(self, delay_ms: float) -> None:
        self.delay_ms, self.at_once = delay_ms, 0
        self.defaults: Pairs = []
        self.counts = {"requests": 0, "connections": 0, "most_at_once": 0}
        self.seen: Counter[str] = Counter()

    def handle(self, connection: Connection, request: Request) -> None:
        path, _, text = request.target.partition("?")
        query = parse_qsl(text, keep_blank_values=True) if text else []
        if path == "/_set":
            self.defaults = query
        if path in ("/_set", "/_counts"):
            connection.reply(request, 200, json.dumps(self.counts).encode(), [])
            return
        self.at_once += 1
        self.counts["requests"] += 1
        self.counts["connections"] += not connection.is_counted
        self.counts["most_at_once"] = max(self.counts["most_at_once"], self.at_once)
        connection.is_counted = True

        asked = self.defaults + query
        if times := dict(asked).get("times"):
            self.seen[request.target] += 1
            asked = asked if self.seen[request.target] <= int(times) else []
        delay_s = float(dict(asked).get("delay_ms", self.delay_ms)) / 1000
        asyncio.get_running_loop().call_later(delay_s, self.answer, connection, request, path, query, asked)

    def answer(self, connection: Connection, request: Request, path: str, query: Pairs, asked: Pairs) -> None:
        self.at_once -= 1
        options, headers = dict(asked), [value for name, value in asked if name == "header"]
        if "drop" in options:
            connection.transport.close()
            return
        if "hints" in options:
            connection.write(b"HTTP/1.1 103 Early Hints\r\nLink: </early>\r\n\r\n")
        if "body" in options or "size" in options:
            body = options.get("body", "x").encode() * int(options.get("size", 1))
        else:
            echo = {"method": request.method, "path": path, "query": query, "headers": request.headers}
            body = json.dumps(echo | {"body": request.body.decode(errors="replace")}).encode()
            headers.append("Content-Type: application/json")
        if "gzip" in options:
            body = gzip.compress(body, 1)
            headers.append("Content-Encoding: gzip")
        connection.reply(request, int(options.get("status", 200)), body, headers)


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--port", type=int, default=0)
    parser.add_argument("--delay-ms", type=float, default=0)
    parser.add_argument("--tls", type=Path)
    parser.add_argument("--mutual", action="store_true")
    options = parser.parse_args()
    tls = options.tls and tls_context(options.tls, options.mutual)
    print(await listen(Service(options.delay_ms).handle, tls, options.port), flush=True)
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(main())
