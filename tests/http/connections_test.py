import contextlib
import http.client
import json
import resource
import select
import socket
import sqlite3
import time
import unittest
from concurrent.futures import ThreadPoolExecutor

from http_server import TIMEOUT_SECONDS
from loopback import eventually
from serve_case import ServeCase


class ConnectionCase(ServeCase):
    def connect(self, server, sent=b""):
        link = self.enterContext(socket.create_connection(server.address, TIMEOUT_SECONDS))
        link.sendall(sent)
        return link

    def head(self, server, path, length):
        return (
            f"POST {path} HTTP/1.1\r\nHost: dibs\r\nAuthorization: Bearer {server.token}\r\n"
            f"Content-Length: {length}\r\n\r\n"
        ).encode()

    def claim(self, server, name):
        body = json.dumps({"name": name, "owner": "1"}).encode()
        return self.head(server, "/v1/claim", len(body)) + body

    def status_of(self, link):
        with http.client.HTTPResponse(link) as response:
            response.begin()
            response.read()
            return response.status

    def assert_closed(self, link):
        with contextlib.suppress(ConnectionResetError):
            self.assertEqual(link.recv(1), b"")

    @contextlib.contextmanager
    def locked_store(self):
        with contextlib.closing(sqlite3.connect(self.folder / "dibs.db")) as store:
            store.execute("BEGIN IMMEDIATE")
            yield


class SlowClients(ConnectionCase):
    def test_an_idle_connection_is_closed(self):
        server = self.serve_names([], "--idle-timeout", "300ms")
        self.assert_closed(self.connect(server))

    def test_trickling_does_not_put_a_deadline_off(self):
        server = self.serve_names([], "--request-timeout", "300ms", "--idle-timeout", "300ms")
        for start in (b"GET /", b"GET / HTTP/1.1\r\nX: ", self.head(server, "/v1/claim", 8000)):
            link = self.connect(server, start)
            with self.assertRaises(ConnectionError):
                for _ in range(1000):
                    link.sendall(b"x")
                    time.sleep(0.02)

    def test_stalled_strangers_make_way_and_a_token_holder_stays(self):
        server = self.serve_names(
            [], "--connections", "20", "--threads", "2", "--request-timeout", "1h"
        )
        holder = self.connect(server, self.claim(server, "first"))
        self.assertEqual(self.status_of(holder), 201)
        stalled = [self.connect(server, b"GET / HTTP/1.1\r\n" * (i % 3 == 0)) for i in range(200)]
        self.assertEqual(server.check("marta", token=False).status, 200)
        self.assert_closed(stalled[0])
        holder.sendall(self.claim(server, "second"))
        self.assertEqual(self.status_of(holder), 201)
        eventually(
            lambda: server.metrics()["dibs_http_connections"] <= 20, "the server to catch up"
        )

    def test_a_token_holder_keeps_its_place_while_it_sends_its_first_body(self):
        server = self.serve_names([], "--connections", "4", "--threads", "1")
        body = b'{"name":"marta"}'
        head = self.head(server, "/v1/claim", len(body))
        holder = self.connect(server, head[:-2] + b"Expect: 100-continue\r\n\r\n")
        self.assertIn(b" 100 ", holder.recv(100))
        idle = [self.connect(server) for _ in range(10)]
        self.assert_closed(idle[0])
        holder.sendall(body)
        self.assertEqual(self.status_of(holder), 201)

    def test_connections_leave_descriptors_for_the_store(self):
        def limit_files():
            resource.setrlimit(resource.RLIMIT_NOFILE, (200, 200))

        server = self.serve_names(
            ["alice"], "--threads", "2", "--index", "none", preexec_fn=limit_files
        )
        for _ in range(400):
            self.connect(server)
        self.assertEqual(server.check("alice").json["status"], "taken")
        self.assertEqual(server.post("/v1/claim", {"name": "marta"}).status, 201)

    def test_bodies_in_progress_are_bounded_together(self):
        server = self.serve_names([], "--request-timeout", "1h")
        links = [self.connect(server, self.head(server, "/v1/check", 1 << 20)) for _ in range(129)]
        refused, _, _ = select.select(links, [], [], TIMEOUT_SECONDS)
        self.assertEqual([self.status_of(link) for link in refused], [503])
        self.assertEqual(server.post("/v1/claim", {"name": "marta"}).status, 201)
        for link in links:
            link.close()
        eventually(
            lambda: server.post("/v1/check", {"names": ["marta"] * 9000}).status == 200,
            "the server to catch up",
        )

    def test_pipelined_requests_are_answered_in_order(self):
        server = self.serve_names([])
        last = b"GET /v1/check?name=marta HTTP/1.1\r\nHost: dibs\r\nConnection: close\r\n\r\n"
        with self.connect(server, self.claim(server, "marta") * 2 + last).makefile("rb") as replies:
            self.assertRegex(replies.read(), rb'(?s)201 Created.*200 OK.*200 OK.*"taken"')

    def test_a_client_that_closes_its_half_gets_every_reply_and_then_the_end(self):
        server = self.serve_names([], "--idle-timeout", "1h")
        check = b"GET /v1/check?name=marta HTTP/1.1\r\nHost: dibs\r\n\r\n"
        claim = self.claim(server, "marta")
        for requests in ([check], [claim], [claim, claim, check], [check, claim]):
            link = self.connect(server)
            link.sendall(b"".join(requests), socket.MSG_MORE)  # so the end comes in one packet
            link.shutdown(socket.SHUT_WR)
            with link.makefile("rb") as replies:
                self.assertEqual(replies.read().count(b"HTTP/1.1 20"), len(requests))

    def test_a_body_in_chunks_is_refused_as_soon_as_it_is_too_large(self):
        server = self.serve_names([], "--request-timeout", "1h")
        head = self.head(server, "/v1/claim", 0)
        head = head.replace(b"Content-Length: 0", b"Transfer-Encoding: chunked")
        link = self.connect(server, head + b"ffffff\r\n" + b" " * 8193)
        self.assertEqual(self.status_of(link), 413)
        self.assert_closed(link)
        self.assertEqual(server.metrics()['dibs_http_responses_total{code="413"}'], 1)


class BusyStore(ConnectionCase):
    def test_checks_go_on_while_writes_wait_and_those_share_a_commit(self):
        server = self.serve_names(["alice"], "--store-timeout", "1m", "--index", "bloom")
        with self.locked_store():
            links = [self.connect(server, self.claim(server, f"user{i}")) for i in range(50)]
            self.assertEqual(server.check("alice").json["status"], "taken")
            self.assertEqual(server.check("user1").json["status"], "free")
            self.assertEqual(select.select(links, [], [], 0.2)[0], [])
        self.assertEqual([self.status_of(link) for link in links], [201] * 50)
        self.assertLess(server.metrics()["dibs_write_groups_total"], 10)

    def test_a_write_that_waits_too_long_is_503_and_not_written(self):
        server = self.serve_names([], "--store-timeout", "200ms")
        with self.locked_store():
            reply = server.post("/v1/claim", {"name": "marta", "owner": "1"})
        self.assert_problem(reply, 503)
        self.assertEqual(
            (reply.json["outcome"], reply.headers["Retry-After"]), ("not_written", "1")
        )
        self.assertEqual(server.check("marta").json["status"], "free")

    def test_a_client_may_leave_while_its_write_waits(self):
        server = self.serve_names([], "--store-timeout", "1m")
        with self.locked_store():
            link = self.connect(server, self.claim(server, "marta"))
            select.select([link], [], [], 0.2)
            link.close()
        eventually(lambda: server.metrics()["dibs_http_connections"] == 1, "the server to catch up")

    def test_sigterm_finishes_the_requests_in_flight(self):
        server = self.serve_names([], "--store-timeout", "1m")
        unfinished = self.claim(server, "bob")
        with self.locked_store():
            idle = self.connect(server)
            waiting = self.connect(server, self.claim(server, "marta"))
            sending = self.connect(server, unfinished[:-5])
            eventually(
                lambda: server.metrics()["dibs_http_connections"] == 4, "the server to catch up"
            )
            server.process.terminate()
            self.assertEqual(select.select([waiting, sending], [], [], 0.5)[0], [])
            sending.sendall(unfinished[-5:])
        self.assertEqual([self.status_of(waiting), self.status_of(sending)], [201, 201])
        server.wait()
        self.assert_closed(idle)

    def test_an_acknowledged_claim_survives_a_kill(self):
        server = self.serve_names([])
        with ThreadPoolExecutor(8) as pool:
            replies = pool.map(lambda i: server.post("/v1/claim", {"name": f"user{i}"}), range(40))
            self.assertEqual([reply.status for reply in replies], [201] * 40)
        server.process.kill()
        server.process.wait()
        self.assertEqual(self.json("stats")[0]["claimed"], 40)


unittest.main()
