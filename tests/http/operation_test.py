"""What an operator relies on: signals, counters for alerts, and the cause of a 503."""

import json
import os
import signal
import unittest
import urllib.request
from pathlib import Path

from http_server import TIMEOUT_SECONDS
from postgres_server import PASSWORD, Postgres
from serve_case import ServeCase

OPENAPI_PATH = Path(__file__).parents[2] / "web" / "openapi.json"


def restore_default_sighup():
    """The tests themselves may run under nohup."""
    signal.signal(signal.SIGHUP, signal.SIG_DFL)


class Sighup(ServeCase):
    def test_a_running_server_survives_it(self):
        server = self.serve_names(["alice"], preexec_fn=restore_default_sighup)
        for _ in range(3):
            server.process.send_signal(signal.SIGHUP)
            self.assertEqual(server.check("alice").json["status"], "taken")

    def test_a_server_that_has_not_loaded_its_index_survives_it(self):
        self.dibs("init")
        os.mkfifo(self.folder / "token", 0o600)
        options = ("--json", "--listen", "127.0.0.1:0", "--token-file", "token")
        process = self.start("serve", *options, preexec_fn=restore_default_sighup)
        # The server blocks on the FIFO before it opens the store.
        with (self.folder / "token").open("w") as fifo:
            process.send_signal(signal.SIGHUP)
            fifo.write("a-token-that-is-long-enough")
        url = json.loads(process.stdout.readline())["listening"]
        with urllib.request.urlopen(f"{url}/readyz", timeout=TIMEOUT_SECONDS) as response:
            self.assertEqual(response.status, 200)


class Counters(ServeCase):
    def test_every_status_code_is_exported_from_zero(self):
        codes = {"204", "404", "405"}  # no operation of the OpenAPI document has these
        for operations in json.loads(OPENAPI_PATH.read_text())["paths"].values():
            for operation in operations.values():
                codes |= operation["responses"].keys()
        self.assertIn("503", codes)
        metrics = self.serve_names([]).metrics()
        for code in codes:
            self.assertEqual(metrics.get(f'dibs_http_responses_total{{code="{code}"}}'), 0, code)

    def test_no_series_appears_only_after_its_first_event(self):
        server = self.serve_names(["alice"], "--index", "bloom")
        initial_series = server.metrics().keys()
        for name in ("marta", "alice", "admin", "?"):
            server.check(name)
            for action in ("hold", "claim", "release"):
                server.post(f"/v1/{action}", {"name": name, "owner": "1"})
        server.post("/v1/rename", {"name": "marta", "to": "bob", "owner": "2"})
        server.post("/v1/check", {"names": ["marta"]})
        server.get("/missing")
        self.assertEqual(server.metrics().keys(), initial_series)


class StoreFailure(ServeCase):
    def test_a_dropped_schema_is_reported_as_a_missing_store(self):
        database = self.enterContext(Postgres())
        for index in ("none", "hash"):
            self.dibs("init", "--store", database.location)
            server = self.serve("--store", database.location, "--index", index)
            database.sql("DROP SCHEMA dibs CASCADE")
            self.assert_missing_store(server, str(database.port))
            server.stop()

    def assert_missing_store(self, server, database_port):
        for reply in (server.check("marta", token=False), server.get("/readyz", token=False)):
            self.assert_problem(reply, 503)
            self.assertEqual(reply.json["detail"], "the store is missing")
        for reply in (server.check("marta"), server.post("/v1/claim", {"name": "marta"})):
            self.assert_problem(reply, 503, "the store no longer exists")
        self.assertIn("503: the store is missing", server.log())
        for secret in ("marta", database_port, PASSWORD):
            self.assertNotIn(secret, server.log())


unittest.main()
