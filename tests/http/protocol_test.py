"""The Date and Host headers, and the request timeout."""

import contextlib
import http.client
import os
import socket
import time
import unittest
from email.utils import format_datetime, parsedate_to_datetime

from http_server import TIMEOUT_SECONDS, Reply
from loopback import eventually
from serve_case import ServeCase

HEALTH_REQUEST = b"GET /healthz HTTP/1.1\r\nHost: dibs\r\n\r\n"
CLAIM_BODY = b'{"name":"marta","owner":"1"}'
CLAIM_LENGTH = f"Content-Length: {len(CLAIM_BODY)}"
CHUNKED = "Transfer-Encoding: chunked"


class ProtocolCase(ServeCase):
    def start_server(self, *options, **popen):
        self.server = self.serve_names([], "--threads", "1", *options, **popen)

    def open_connection(self, data=b""):
        address = self.server.address
        connection = self.enterContext(socket.create_connection(address, TIMEOUT_SECONDS))
        connection.sendall(data)
        return connection

    def format_claim_head(self, framing_header):
        return (
            "POST /v1/claim HTTP/1.1\r\nHost: dibs\r\n"
            f"Authorization: Bearer {self.server.token}\r\n{framing_header}\r\n\r\n"
        ).encode()

    def format_chunked_claim(self):
        chunks = b"%x\r\n%s\r\n0\r\n\r\n" % (len(CLAIM_BODY), CLAIM_BODY)
        return self.format_claim_head(CHUNKED) + chunks

    def read_reply(self, connection):
        with http.client.HTTPResponse(connection) as response:
            response.begin()
            return Reply(response.status, response.headers, response.read())

    def send_request(self, request):
        return self.read_reply(self.open_connection(request))

    def assert_closed(self, connection):
        with contextlib.suppress(ConnectionResetError):
            self.assertEqual(connection.recv(1), b"")


class DateHeader(ProtocolCase):
    def test_every_response_has_one_date_in_utc(self):
        start_time = int(time.time())
        self.start_server(env={**os.environ, "TZ": "JST-9"})
        for expected_status, request in (
            (200, HEALTH_REQUEST),
            (200, b"GET /dibs.js HTTP/1.0\r\n\r\n"),
            (201, self.format_chunked_claim()),
            (204, b"OPTIONS /v1/check HTTP/1.0\r\n\r\n"),
            (401, b"GET /metrics HTTP/1.0\r\n\r\n"),
            (404, b"GET /missing HTTP/1.0\r\n\r\n"),
            # dibs writes this response to the socket, and libmicrohttpd generates the next.
            (413, self.format_claim_head(CHUNKED) + b"ffffff\r\n" + b" " * 8193),
            (400, b"GET / HTTP/1.1\r\nno colon\r\n\r\n"),
        ):
            with self.subTest(expected_status):
                reply = self.send_request(request)
                self.assertEqual(reply.status, expected_status)
                (text,) = reply.headers.get_all("Date", [])
                date = parsedate_to_datetime(text)
                self.assertEqual(text, format_datetime(date, usegmt=True))
                self.assertTrue(start_time <= date.timestamp() <= time.time(), text)

    def test_the_date_advances(self):
        self.start_server()
        first_date = self.server.get("/healthz").headers["Date"]
        self.assertIsNotNone(first_date)
        eventually(lambda: self.server.get("/healthz").headers["Date"] != first_date, "a new Date")


class HostHeader(ProtocolCase):
    def get_health(self, version, *hosts):
        headers = "".join(f"hOsT: {host}\r\n" for host in hosts)
        return self.send_request(f"GET /healthz HTTP/{version}\r\n{headers}\r\n".encode())

    def test_only_http_1_0_may_omit_it(self):
        self.start_server()
        self.assertEqual(self.get_health("1.0").status, 200)
        self.assert_problem(self.get_health("1.1"), 400, "requires a Host")

    def test_a_repeated_or_invalid_host_is_rejected(self):
        self.start_server()
        for version in ("1.0", "1.1"):
            self.assert_problem(self.get_health(version, "a", "a"), 400, "more than one Host")
            for host in ("a b", "a/b", "user@a", "a:b", "a:65536", "[::1", "::1"):
                self.assert_problem(self.get_health(version, host), 400, "HOST[:PORT]")

    def test_every_form_of_host_is_accepted(self):
        self.start_server()
        for host in ("", "Dibs_1.example.", "a:", "a:8080 ", "127.0.0.1", "[::1]:80", "%2Fsocket"):
            self.assertEqual(self.get_health("1.1", host).status, 200, host)

    def test_a_claim_without_it_is_not_written(self):
        self.start_server()
        head = self.format_claim_head(CLAIM_LENGTH).replace(b"Host: dibs\r\n", b"")
        self.assert_problem(self.send_request(head + CLAIM_BODY), 400, "Host")
        self.assertEqual(self.server.check("marta").json["status"], "free")


class RequestTimeout(ProtocolCase):
    def setUp(self):
        super().setUp()
        self.start_server("--request-timeout", "1s", "--idle-timeout", "1h")

    def open_used_connection(self, request):
        connection = self.open_connection(request)
        self.assertIn(self.read_reply(connection).status, (200, 201))
        return connection

    def test_a_partial_request_is_closed_on_a_new_or_a_reused_connection(self):
        claim_head = self.format_claim_head(CLAIM_LENGTH)
        connections = []
        for partial in (b"G", b"GET /v1/che", HEALTH_REQUEST[:-5], claim_head + CLAIM_BODY[:5]):
            connections.append(self.open_connection(partial))
            connections.append(self.open_used_connection(HEALTH_REQUEST + partial))
            for request in (HEALTH_REQUEST, claim_head + CLAIM_BODY, self.format_chunked_claim()):
                connections.append(self.open_used_connection(request))
                self.server.get("/healthz")  # the loop has now finished the request before
                connections[-1].sendall(partial)
        connections += [self.open_connection(b"GET /") for _ in range(100)]
        for connection in connections:
            self.assert_closed(connection)
        dropped_count = self.server.metrics()["dibs_http_connections_dropped_total"]
        self.assertEqual(dropped_count, len(connections))

    def test_it_does_not_apply_until_an_idle_connection_sends_a_byte(self):
        connections = [self.open_connection()] + [
            self.open_used_connection(request)
            for request in (
                HEALTH_REQUEST,
                b"GET /healthz?a=%20+b HTTP/1.1\nHost: dibs\nCookie: a=b\n\n",
                HEALTH_REQUEST[:-2] + b"Padding: " + b"x" * 12000 + b"\r\n\r\n",
                self.format_claim_head(CLAIM_LENGTH) + CLAIM_BODY,
                self.format_chunked_claim(),
            )
        ]
        self.assert_closed(self.open_connection(b"GET /"))  # one request timeout has now passed
        for connection in connections:
            connection.sendall(HEALTH_REQUEST)
            self.assertEqual(self.read_reply(connection).status, 200)
        self.assert_closed(self.open_connection(b"GET /"))
        for connection in connections:
            connection.sendall(b"G")
        for connection in connections:
            self.assert_closed(connection)

    def test_an_extra_crlf_after_a_body_does_not_start_it(self):
        claim = self.format_claim_head(CLAIM_LENGTH) + CLAIM_BODY
        connections = [self.open_used_connection(claim + b"\r\n") for _ in range(2)]
        for _ in range(3):
            connections[1].sendall(claim + b"\r\n")
            self.assertEqual(self.read_reply(connections[1]).status, 200)
        connections.append(self.open_used_connection(claim))
        connections[2].sendall(b"\r\n")
        for _ in range(2):  # after two request timeouts, a wrongly started one has expired
            self.assert_closed(self.open_connection(b"GET /"))
        for connection in connections:
            connection.sendall(HEALTH_REQUEST)
            self.assertEqual(self.read_reply(connection).status, 200)
            connection.sendall(b"G")
        for connection in connections:
            self.assert_closed(connection)

    def test_completing_the_request_line_or_the_headers_does_not_restart_it(self):
        head = self.format_claim_head(CLAIM_LENGTH)
        earlier = [(self.open_connection(head[:size]), head[size:]) for size in (5, 30)]
        self.server.get("/healthz")
        later = self.open_connection(b"GET /")
        time.sleep(0.6)
        for connection, remainder in earlier:
            with contextlib.suppress(ConnectionError):
                connection.sendall(remainder)
        self.assert_closed(later)
        self.server.get("/healthz")
        for connection, _ in earlier:
            connection.setblocking(False)
            self.assert_closed(connection)


unittest.main()
