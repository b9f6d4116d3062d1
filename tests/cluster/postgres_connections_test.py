"""How a node finds its PostgreSQL server, and how many backends it occupies while that stalls."""

import contextlib
import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

from dibs_case import DibsCase
from loopback import eventually
from postgres_server import PgBouncer, Postgres, url
from race import ask, start_node

MAX_CONNECTIONS = 8  # docs/scaling.md


class ConnectionCase(DibsCase):
    def setUp(self):
        super().setUp()
        self.server = self.enterContext(Postgres())
        self.finish("--store", self.server.location, "import", self.write("names.txt", "ada\n"))

    def start_node(self, location):
        """It has a short timeout, and looks every name up."""

        def try_start():
            with contextlib.suppress(RuntimeError):  # a busy machine can exceed the timeout
                return start_node(self, location, "--store-timeout", "200ms", "--index", "none")

        node = eventually(try_start, "the node to start")
        self.assert_recovers(node)
        return node

    def assert_recovers(self, node):
        eventually(lambda: ask(node, "ada") == "taken", "a check to succeed")
        eventually(lambda: ask(node, "grace", "1") == "claimed", "a claim to succeed")


class DirectBackends(ConnectionCase):
    def setUp(self):
        super().setUp()
        self.location = self.get_location()
        self.node = self.start_node(self.location)

    def get_location(self):
        return self.server.location

    def send_requests(self, owners):
        """Returns the results, of a check for the owner None and otherwise of a claim."""

        def send(index):
            return ask(self.node, f"user{index}", owners[index % len(owners)])

        with ThreadPoolExecutor(4) as threads:
            return set(threads.map(send, range(48)))

    def assert_backends_bounded(self):
        # The backend of a closed connection can take a moment to exit.
        eventually(lambda: len(self.server.get_backend_pids()) <= MAX_CONNECTIONS, "the bound", 20)

    def assert_no_backend_waits(self):
        eventually(lambda: not self.server.get_backend_pids("state = 'active'"), "no wait", 20)

    def test_a_locked_table_leaves_no_backend_waiting(self):
        for table in ("names", "changes"):
            with self.server.open_transaction(f"LOCK dibs.{table}"):
                self.assertEqual(self.send_requests([None, "1"]), {"failed"})
                self.assert_backends_bounded()
                self.assert_no_backend_waits()
            self.assert_recovers(self.node)

    def test_reads_and_writes_run_under_the_timeout_of_dibs_and_not_of_the_role(self):
        self.server.sql(
            "ALTER ROLE site SET statement_timeout = '1h';"
            "CREATE OR REPLACE FUNCTION dibs.now_ms() RETURNS bigint LANGUAGE plpgsql AS $$ BEGIN"
            " IF current_setting('statement_timeout') <> '22500ms'"
            " AND current_query() ~ 'get|write'"
            " THEN RAISE 'wrong statement_timeout'; END IF; RETURN 1; END $$"
        )
        self.assert_answer(f"--store {self.location} claim linus --owner 1", "claimed linus")
        self.assert_answer(f"--store {self.location} check --index none linus", "taken linus")

    def test_a_scan_that_meets_a_lock_leaves_no_backend_waiting(self):
        command = ["--store", self.location, "serve", "--listen", "127.0.0.1:0"]
        with self.server.open_transaction("LOCK dibs.names"):
            self.finish(*command, "--index", "hash", "--store-timeout", "1s", status=2)
            self.assert_no_backend_waits()

    def test_commits_that_wait_for_a_standby_are_cancelled_and_checks_go_on(self):
        self.server.configure("synchronous_standby_names", "missing")
        self.server.sql("CHECKPOINT")  # the checkpointer publishes the setting
        self.assertEqual(self.send_requests(["1"]), {"failed"})
        self.assert_backends_bounded()
        eventually(lambda: ask(self.node, "ada") == "taken", "a check to succeed")
        self.node.stop()
        self.assert_no_backend_waits()

    def test_stopped_backends_count_until_they_continue(self):
        stopped = set()
        with contextlib.ExitStack() as stack:
            for _ in range(2 * MAX_CONNECTIONS):
                for pid in set(self.server.get_backend_pids("state = 'idle'")) - stopped:
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGSTOP)
                        stack.callback(os.kill, pid, signal.SIGCONT)
                        stopped.add(pid)
                for _ in range(2):
                    self.assertIn(ask(self.node, "ada"), ("failed", "taken"))
            self.assertGreater(len(stopped), 1)
            self.assert_backends_bounded()
        self.assert_recovers(self.node)


class PooledBackends(DirectBackends):
    def get_location(self):
        return self.enterContext(PgBouncer(self.server, pool_size=50)).location

    def test_no_timeout_stays_on_a_pooled_backend(self):
        self.node.stop()
        for _ in range(2 * MAX_CONNECTIONS):
            setting = self.server.run("psql", self.location, "-XtAc", "SHOW statement_timeout")
            self.assertEqual(setting.strip(), "0")


class Hosts(ConnectionCase):
    def listen_silently(self):
        """The kernel completes the TCP handshakes, and nothing is ever sent."""
        return self.enterContext(socket.create_server(("127.0.0.1", 0), backlog=128))

    def get_unreachable_port(self):
        """The listener's backlog is full, so the kernel drops each SYN."""
        listener = self.enterContext(socket.create_server(("127.0.0.1", 0), backlog=0))
        self.enterContext(socket.create_connection(listener.getsockname()))
        return listener.getsockname()[1]

    def test_unreachable_and_silent_hosts_do_not_hide_a_live_one(self):
        silent_port = self.listen_silently().getsockname()[1]
        ports = (self.get_unreachable_port(), self.get_unreachable_port(), silent_port)
        location = url(*ports, self.server.port)
        self.assert_answer(f"--store {location} check ada", "taken ada")
        self.start_node(f"{location}?dibs_durability=unchecked")

    def test_the_error_gives_each_hosts_cause(self):
        standby = self.enterContext(Postgres(standby_of=self.server))
        silent_port = self.listen_silently().getsockname()[1]
        unreachable_port = self.get_unreachable_port()
        location = url(unreachable_port, silent_port, standby.port)
        self.assert_error(
            ["--store", location, "serve", "--listen", "127.0.0.1:0", "--store-timeout", "3s"],
            f"127.0.0.1:{unreachable_port}: ",
            f"127.0.0.1:{silent_port}: no response within timeout_ms=3000",
            f"127.0.0.1:{standby.port}: the server is a standby",
        )

    def test_connections_that_are_being_set_up_count(self):
        node = self.start_node(self.server.location)
        self.server.stop()
        with socket.create_server(("127.0.0.1", self.server.port), backlog=128) as listener:
            for _ in range(3 * MAX_CONNECTIONS):
                self.assertEqual(ask(node, "ada"), "failed")
            listener.setblocking(False)
            connection_count = 0
            with contextlib.suppress(BlockingIOError):
                while True:
                    listener.accept()[0].close()
                    connection_count += 1
        self.assertIn(connection_count, range(1, MAX_CONNECTIONS + 1))
        self.server.start()
        self.assert_recovers(node)

    def test_a_frozen_primary_does_not_hide_its_successor(self):
        standby = self.enterContext(Postgres(standby_of=self.server))
        node = self.start_node(url(self.server.port, standby.port) + "?dibs_durability=unchecked")
        with self.server.frozen():
            for _ in range(2 * MAX_CONNECTIONS):
                self.assertEqual(ask(node, "ada"), "failed")
            standby.sql("SELECT pg_promote()")
            self.assert_recovers(node)
