"""The program on PostgreSQL: as a role with no special rights, and while the server misbehaves."""

import os
import signal
import subprocess
import unittest
from unittest import mock

from dibs_case import INDEXES, DibsCase
from loopback import eventually, free_port
from postgres_server import PASSWORD, Postgres, url

WAITING_FOR_STANDBY = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'"


class PostgresCommands(DibsCase):
    @classmethod
    def setUpClass(cls):
        cls.server = cls.enterClassContext(Postgres())

    def setUp(self):
        super().setUp()
        self.enterContext(mock.patch.dict(os.environ, DIBS_STORE=self.server.location))
        self.server.sql("DROP SCHEMA IF EXISTS dibs CASCADE; ALTER ROLE site RESET ALL")

    def configure(self, name, value):
        self.addCleanup(self.server.configure, name, self.server.sql(f"SHOW {name}"))
        self.server.configure(name, value)

    def follower(self):
        """A node with an index. Gives a function that asks it about a name."""
        process = self.start("check", "--index", "hash", "--file", "-", stdin=subprocess.PIPE)

        def ask(name):
            process.stdin.write(f"{name}\n".encode())
            process.stdin.flush()
            return process.stdout.readline().decode().partition("\t")[0]

        return ask

    def test_every_command_works(self):
        self.assert_error(["check", "ada"], "there is no store")
        self.finish("import", self.write("names.txt", "Ada\ngrace\n"))
        self.assert_error(["init"], "already")
        self.assert_answer("hold linus --owner 1", "held linus")
        self.assert_answer("claim linus --owner 2", "taken linus")
        self.assert_answer("claim linus --owner 1", "claimed linus")
        self.assert_answer("rename linus torvalds --owner 1", "renamed torvalds")
        self.assert_answer("release torvalds --owner 2", "not_owner torvalds")
        self.finish("reserve", "staff*")
        self.finish("import", self.write("more.txt", "ada\nalan\n"))
        for index in INDEXES:
            answers = self.json(
                "check", "--index", index, "ADA", "alan", "linus", "staff1", "nobody7", status=1
            )
            self.assertEqual(
                [answer["status"] for answer in answers], ["taken"] * 3 + ["reserved", "free"]
            )
        self.assertTrue(self.dibs("suggest", "ada"))
        self.assertIn("Ada", self.dibs("show", "ada"))
        (stats,) = self.json("stats")
        self.assertEqual((stats["claimed"], stats["cooling"]), (4, 1))
        self.assertNotIn(PASSWORD, str(stats))
        self.finish("verify")
        self.assert_error(["backup", "copy"], "dibs export")

    def test_a_site_moves_in_and_out_whole(self):
        for command in ("init", "claim Zoë --owner 1", "hold bob --owner 2", "reserve staff*"):
            self.finish("--store", "before.db", *command.split())
        before = self.dibs("--store", "before.db", "export")
        self.finish("import", "-", stdin=before)
        self.finish("--store", "after.db", "import", "-", stdin=self.dibs("export"))
        self.assertEqual(self.dibs("--store", "after.db", "export"), before)

    def test_a_schema_made_by_an_administrator_is_enough(self):
        self.server.sql(
            "CREATE SCHEMA dibs AUTHORIZATION site; REVOKE CREATE ON DATABASE site FROM site"
        )
        self.addCleanup(self.server.sql, "GRANT CREATE ON DATABASE site TO site")
        self.finish("init")
        self.assert_answer("claim ada", "claimed ada")

    def test_a_strict_default_isolation_fails_no_claim(self):
        self.server.sql("ALTER ROLE site SET default_transaction_isolation = serializable")
        self.finish("init")
        racers = [self.start("claim", "ada", "--owner", str(owner)) for owner in range(8)]
        self.assertEqual(sorted(racer.wait() for racer in racers), [0] + [1] * 7)

    def test_no_message_shows_a_password(self):
        place = f"127.0.0.1:{self.server.port}/site"
        for password in ("hush", "hush%zz", "hush@hush", "hush/hush", "hush?hush", "hush&hush"):
            for location in (
                f"postgres://site:{password}@{place}",
                f"postgresql://{place}?user=site&password={password}",
            ):
                for command in (["check", "ada"], ["init"]):
                    self.assertNotIn("hush", self.assert_error(["--store", location, *command]))

    def test_a_location_that_is_nearly_a_url_is_refused_without_its_password(self):
        place = f"127.0.0.1:{self.server.port}/site"
        for location in (
            f'"postgres://site:hush@{place}"',
            f" postgres://site:hush@{place}",
            f"jdbc:postgresql://{place}?user=site&password=hush",
            f"postgres://{place}&password=hush",
            f"host=127.0.0.1 port={self.server.port} user=site password=hush",
        ):
            for command in (["check", "ada"], ["init"]):
                message = self.assert_error(["--store", location, *command], "nor a URL")
                self.assertNotIn("hush", message)

    def test_a_server_that_is_down_is_an_error_and_a_node_comes_back_with_it(self):
        self.finish("init")
        ask = self.follower()
        self.assertEqual(ask("ada"), "free")
        self.server.stop(signal.SIGINT)
        try:
            self.assert_error(["check", "ada"], f"127.0.0.1:{self.server.port}")
            self.assert_error(["claim", "ada"])
        finally:
            self.server.start()
        self.assert_answer("claim ada", "claimed ada")
        self.assertEqual(ask("ada"), "taken")

    def test_a_crash_that_hands_transaction_ids_out_again_hides_no_change(self):
        self.finish("init")
        ask = self.follower()
        self.assertEqual(ask("ada"), "free")
        self.server.sql("CHECKPOINT")
        started = self.server.sql("SELECT pg_postmaster_start_time()")
        # Stopped, the WAL writer cannot put the next ids on disk. The server outlives its death,
        # and recovers as from a crash.
        writer = int(
            self.server.sql("SELECT pid FROM pg_stat_activity WHERE backend_type = 'walwriter'")
        )
        os.kill(writer, signal.SIGSTOP)
        try:
            used = int(self.server.sql("SELECT pg_current_xact_id();" * 50).split()[-1])
            self.assertEqual(ask("ada"), "free")
        finally:
            os.kill(writer, signal.SIGKILL)
        eventually(lambda: "reinitializing" in (self.server.folder / "log").read_text(), "a crash")
        eventually(lambda: self.start("claim", "ada", "--owner", "1").wait() == 0, "recovery")
        self.assertEqual(self.server.sql("SELECT pg_postmaster_start_time()"), started)
        self.assertLess(int(self.server.sql("SELECT xmin FROM dibs.names")), used)
        self.assertEqual(ask("ada"), "taken")

    def test_a_restored_dump_is_noticed_by_a_running_node(self):
        self.finish("init")
        ask = self.follower()
        self.assertEqual(ask("ada"), "free")
        dump = self.server.run("pg_dump", "--clean", "--schema=dibs", self.server.admin)
        self.assert_answer("claim ada", "claimed ada")
        self.assertEqual(ask("ada"), "taken")
        self.server.sql(dump)
        self.assertEqual(ask("ada"), "free")

    def test_an_acknowledged_claim_outlives_a_crash_whatever_the_default(self):
        self.server.sql("ALTER ROLE site SET synchronous_commit = off")
        self.configure("wal_writer_delay", "10s")
        self.finish("init")
        self.assert_answer("claim ada", "claimed ada")
        self.server.stop()
        self.server.start()
        self.assert_answer("check ada", "taken ada")

    def test_a_server_without_fsync_is_not_written_to(self):
        self.finish("init")
        self.configure("fsync", "off")
        self.assert_error(["claim", "ada"], "fsync", "dibs_durability=unchecked")

    def test_the_url_option_accepts_a_server_without_fsync(self):
        self.configure("fsync", "off")
        self.assert_error(["init"], "fsync", "dibs_durability=unchecked")
        queries = (
            "dibs_durability=unchecked",
            "sslmode=disable&dibs_durability=unchecked",
            "dibs_durability=unchecked&sslmode=disable",
        )
        self.finish("--store", f"{self.server.location}?{queries[0]}", "init")
        for index, query in enumerate(queries):
            command = f"--store {self.server.location}?{query} claim user{index}"
            self.assert_answer(command, f"claimed user{index}")
        self.assert_answer("check user0", "taken user0")
        misspelled = f"{self.server.location}?dibs_durability=off"
        self.assert_error(["--store", misspelled, "claim", "ada"], "dibs_durability is unchecked")

    def test_several_hosts_without_a_synchronous_standby_are_read_but_not_written(self):
        hosts = url(self.server.port, free_port())
        expected = ("no synchronous standby", "dibs_durability=unchecked")
        self.assert_error(["--store", hosts, "init"], *expected)
        self.finish("init")
        for command in ("claim ada", "hold ada --owner 1", "reserve staff*"):
            message = self.assert_error(["--store", hosts, *command.split()], *expected)
            self.assertNotIn("may or may not", message)
        with mock.patch.dict(os.environ, PGHOST="127.0.0.1,127.0.0.1", PGPORT=str(self.server.port)):
            without_host = f"postgres://site:{PASSWORD}@/site"
            self.assert_error(["--store", without_host, "claim", "ada"], *expected)
        self.assert_answer(f"--store {hosts} check ada", "free ada")
        self.assert_answer(f"--store {hosts}?dibs_durability=unchecked claim ada", "claimed ada")

    def test_a_host_name_and_a_unix_socket_are_reached(self):
        self.finish("init")
        by_name = self.server.location.replace("127.0.0.1", "localhost")
        self.assert_answer(f"--store {by_name} claim ada", "claimed ada")
        self.assert_answer(f"--store {self.server.admin} check ada", "taken ada")

    def test_a_connection_error_names_every_host_and_not_the_user(self):
        closed_port = free_port()
        hosts = f"127.0.0.1:{closed_port},127.0.0.1:{self.server.port}"
        message = self.assert_error(
            ["--store", f"postgres://marguerite:hush@{hosts}/site", "check", "ada"],
            f"127.0.0.1:{closed_port}: Connection refused",
            f"127.0.0.1:{self.server.port}: FATAL:  password authentication failed",
        )
        self.assertNotIn("marguerite", message)
        self.assertNotIn("hush", message)

    def test_a_commit_that_no_standby_confirmed_is_unknown_and_so_is_its_repeat(self):
        self.finish("init")
        self.server.sql(
            "ALTER ROLE site SET synchronous_commit = local; ALTER ROLE site SET client_min_messages = error"
        )
        self.configure("synchronous_standby_names", "missing")
        self.server.sql("CHECKPOINT")  # the checkpointer is who passes the setting on
        for command in ["claim ada --owner 1"] * 2 + [
            "release bob --owner 1",
            "reserve --remove admin",
        ]:
            process = self.start(*command.split())
            cancel = f"SELECT pg_cancel_backend(pid) {WAITING_FOR_STANDBY}"
            eventually(lambda: self.server.sql(cancel), f"{command} to wait for the standby", 20)
            self.assertIn(b"may or may not have committed", process.communicate()[1])
            self.assertEqual(process.returncode, 2)
        self.server.configure("synchronous_standby_names", "")
        self.assert_answer("claim ada --owner 1", "claimed ada")

    def test_a_standby_is_refused_and_passed_over(self):
        self.finish("init")
        with Postgres(standby_of=self.server) as standby:
            insisting = f"{standby.location}?target_session_attrs=any"
            self.assert_error(["--store", insisting, "check", "ada"], "standby")
            both = url(standby.port, self.server.port) + "?dibs_durability=unchecked"
            self.assert_answer(f"--store {both} claim ada", "claimed ada")


unittest.main()
