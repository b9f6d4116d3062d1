"""The service: one request at a time, on one connection."""

import json
import socket
import time
from collections.abc import Callable
from typing import BinaryIO
from urllib.parse import urlencode

from http_server import HttpServer, serving
from measure import Sample, verify
from store import Store, report

REQUESTS = 500


def request_bytes(server: HttpServer, target: str, body: dict | str | None = None) -> bytes:
    kind = "application/json" if isinstance(body, dict) else "text/plain"
    content = (json.dumps(body) if isinstance(body, dict) else body or "").encode()
    head = (
        f"{'GET' if body is None else 'POST'} {target} HTTP/1.1\r\nHost: localhost\r\n"
        f"Authorization: Bearer {server.token}\r\n"
        f"Content-Type: {kind}\r\nContent-Length: {len(content)}\r\n\r\n"
    )
    return head.encode() + content


def exchange(stream: BinaryIO, request: bytes) -> Sample:
    """By hand, since http.client takes longer than most routes do."""
    start = time.perf_counter()
    stream.write(request)
    stream.flush()
    status, size = stream.readline(), 0
    while (line := stream.readline()) != b"\r\n":
        if line.startswith(b"Content-Length:"):
            size = int(line.split()[1])
    stream.read(size)
    seconds = time.perf_counter() - start
    verify(request.split(b"\r")[0].decode(), status.split()[1][:2], b"20")
    return Sample(seconds)


def every_route(store: Store) -> None:
    names = store.queries

    def check(name: str, **more: int) -> tuple[str]:
        return ("/v1/check?" + urlencode({"name": name, **more}),)

    def write(route: str, name: str, **more: str) -> tuple[str, dict]:
        return f"/v1/{route}", {"name": name, "owner": "42", **more}

    jobs: dict[str, Callable[[int], tuple]] = {
        "GET /v1/check, taken": lambda i: check(names[2 * i % len(names)]),
        "GET /v1/check, free": lambda i: check(names[(2 * i + 1) % len(names)]),
        "GET /v1/check, suggest=3": lambda i: check(names[2 * i % len(names)], suggest=3),
        f"POST /v1/check, {len(names):,} names": lambda _: ("/v1/check", {"names": names}),
        f"POST /v1/check, {len(names):,} lines": lambda _: ("/v1/check", "\n".join(names)),
        "POST /v1/hold": lambda i: write("hold", f"want-{i}x"),
        "POST /v1/claim": lambda i: write("claim", f"want-{i}x"),
        "POST /v1/rename": lambda i: write("rename", f"want-{i}x", to=f"best-{i}x"),
        "POST /v1/release": lambda i: write("release", f"best-{i}x"),
    }
    for target in ("/", "/dibs.js", "/openapi.json", "/healthz", "/readyz", "/metrics"):
        jobs[f"GET {target}"] = lambda _, target=target: (target,)

    start = time.perf_counter()
    with serving(store.program, "--store", store.path) as server:
        report("serve, until it listens", [Sample(time.perf_counter() - start)])
        with socket.create_connection(server.address) as link, link.makefile("rwb") as stream:
            for job, arguments in jobs.items():
                requests = [request_bytes(server, *arguments(i)) for i in range(REQUESTS)]
                report(job, [exchange(stream, request) for request in requests])
