"""Every PostgreSQL test again on conda-forge's newest server, and what only that server has."""

import json
import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

from dibs_case import DIBS, DibsCase
from loopback import eventually
from postgres_server import Postgres

BUILD = Path(DIBS).parent
TESTS = Path(__file__).resolve().parents[1]


class NewestPostgres(DibsCase):
    def setUp(self):
        super().setUp()
        environment = {
            "DIBS": DIBS,
            "DIBS_TEST_POSTGRES_BIN": str(BUILD / "postgresql/bin"),
            "PYTHONPATH": f"{TESTS}/support:{TESTS}/cluster",
        }
        self.enterContext(mock.patch.dict(os.environ, environment))

    def run_python(self, *arguments):
        command = [sys.executable, "-B", *arguments]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)

    def test_the_store(self):
        for name in ("store_test", "nodes_threads_test"):
            program = BUILD / f"tests/postgres/postgres_{name}"
            self.run_python(TESTS / "support/postgres_server.py", program)

    def test_the_commands(self):
        self.run_python(TESTS / "postgres/commands_test.py")

    def test_failovers(self):
        self.run_python("-m", "unittest", "postgres_test")

    def test_connections(self):
        self.run_python("-m", "unittest", "postgres_connections_test")

    def test_restores(self):
        self.run_python("-m", "unittest", "postgres_restore_test")

    def test_the_servers_timeouts_end_no_import_or_export(self):
        server = self.enterContext(Postgres())
        os.environ["DIBS_STORE"] = server.location
        for name in ("transaction", "statement", "idle_in_transaction_session"):
            server.sql(f"ALTER ROLE site SET {name}_timeout = '2s'")
        is_overdue = "xact_start < now() - interval '3s'"
        name_count = 20000
        names = self.write("names.txt", "".join(f"user{n}\n" for n in range(name_count)))

        # The import waits to create its functions.
        with server.open_transaction("LOCK pg_proc IN SHARE MODE"):
            process = self.start("import", names)
            eventually(lambda: server.get_backend_pids(is_overdue), "a long import", 30)
        self.assertEqual(process.wait(), 0, process.stderr.read())

        # The export waits for its output to be read.
        process = self.start("export")
        eventually(lambda: server.get_backend_pids(is_overdue), "a long export", 30)
        output, errors = process.communicate()
        self.assertEqual(process.returncode, 0, errors)
        self.assertEqual(json.loads(output.splitlines()[-1])["records"], name_count)
