"""Requests that are in flight at the same time."""

import json
import socket
import unittest
from concurrent.futures import ThreadPoolExecutor

from http_server import TIMEOUT_SECONDS
from loopback import eventually
from postgres_server import Postgres
from serve_case import ServeCase


class WritePipeline(ServeCase):
    def test_a_claim_commits_while_another_waits_for_a_row_lock(self):
        database = self.enterContext(Postgres())
        self.dibs("init", "--store", database.location)
        server = self.serve("--store", database.location, "--store-timeout", "5m")
        marta = {"name": "marta", "owner": "1"}
        self.assertEqual(server.post("/v1/hold", marta).status, 201)
        executor = self.enterContext(ThreadPoolExecutor(1))
        with database.open_transaction("SELECT FROM dibs.names FOR UPDATE"):
            blocked_claim = executor.submit(server.post, "/v1/claim", marta)
            eventually(lambda: database.get_backend_pids("wait_event_type = 'Lock'"), "a lock wait")
            self.assertEqual(server.post("/v1/claim", {"name": "alice"}).status, 201)
            self.assertEqual(server.check("alice").json["status"], "taken")
            self.assertFalse(blocked_claim.done())
        self.assertEqual(blocked_claim.result().status, 201)
        self.assertEqual(server.metrics()['dibs_writes_total{status="claimed"}'], 2)


class ResponseCache(ServeCase):
    def test_responses_of_equal_size_keep_their_own_bodies(self):
        """The responses to one batch of writes are all queued before any of them is sent."""
        server = self.serve_names([], "--threads", "1", "--store-timeout", "1m")
        streams = {}
        for index in range(100, 300):
            name = f"user{index}"
            body = json.dumps({"name": name})
            connection = self.enterContext(
                socket.create_connection(server.address, TIMEOUT_SECONDS)
            )
            connection.sendall(
                f"POST /v1/claim HTTP/1.0\r\nAuthorization: Bearer {server.token}\r\n"
                f"Content-Length: {len(body)}\r\n\r\n{body}".encode()
            )
            streams[name] = self.enterContext(connection.makefile("rb"))
        for name, stream in streams.items():
            _, _, body = stream.read().partition(b"\r\n\r\n")
            self.assertEqual(json.loads(body), {"status": "claimed", "name": name})

    def test_responses_of_equal_size_keep_their_own_cors_headers(self):
        origins = ("https://example.com", "https://example.org")
        server = self.serve_names([], "--threads", "1", "--allow-origin", ",".join(origins))
        for origin in (None, *origins, "https://example.net") * 5:
            reply = server.check("marta", headers={"Origin": origin} if origin else {})
            expected_headers = [origin] if origin in origins else None
            self.assertEqual(reply.headers.get_all("Access-Control-Allow-Origin"), expected_headers)


unittest.main()
