"""A PostgreSQL store during pg_dump and pg_restore, as this release and as 0.1.0 wrote it."""

import contextlib
import itertools
import json
import os
import re
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

from dibs_case import DibsCase
from loopback import eventually
from postgres_server import Postgres, program
from race import ask, start_node

FIXTURE = Path(__file__).parents[1] / "fixtures/0.1.0"
DROP_SCHEMA = "SET client_min_messages = error; DROP SCHEMA IF EXISTS dibs CASCADE"

# Makes the COPY into a table that a restore creates wait for advisory lock 7.
BLOCK_COPY = """
CREATE FUNCTION public.wait_for_lock() RETURNS trigger LANGUAGE plpgsql
AS $$ BEGIN PERFORM pg_advisory_xact_lock(7); RETURN NULL; END $$;
CREATE FUNCTION public.add_trigger() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN
    IF EXISTS (SELECT FROM pg_event_trigger_ddl_commands() WHERE object_identity = '{table}') THEN
        CREATE TRIGGER wait AFTER INSERT ON {table} EXECUTE FUNCTION public.wait_for_lock();
    END IF;
END $$;
CREATE EVENT TRIGGER add_trigger ON ddl_command_end WHEN TAG IN ('CREATE TABLE')
EXECUTE FUNCTION public.add_trigger();
"""
BLOCKED_COPY = "FROM pg_stat_activity WHERE wait_event = 'advisory' AND query LIKE 'COPY%'"


class CurrentStore(DibsCase):
    """The store has the name "Zoë" and the reserved pattern "acme*"."""

    @classmethod
    def setUpClass(cls):
        cls.server = cls.enterClassContext(Postgres({"autovacuum": "off"}))

    def setUp(self):
        super().setUp()
        self.enterContext(mock.patch.dict(os.environ, DIBS_STORE=self.server.location))
        self.server.sql(DROP_SCHEMA)
        self.create_store()
        self.dump_store()

    def create_store(self):
        self.finish("import", FIXTURE / "export.jsonl")
        self.assert_answer("claim marta --owner 8", "claimed marta")

    def create_empty_store(self):
        self.finish("init", "--rule", "exact")
        self.server.sql("SELECT dibs.reserve(ARRAY(SELECT pattern FROM dibs.reserved), '{}')")

    def dump_store(self):
        self.server.run("pg_dump", "-Fc", "--schema=dibs", "--file=store.dump", self.server.admin)

    def restore(self, *options):
        self.server.run("pg_restore", f"--dbname={self.server.admin}", *options, "store.dump")

    def start_program(self, name, *arguments):
        command = [program(name), f"--dbname={self.server.admin}", *arguments]
        streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        process = self.enterContext(subprocess.Popen(command, **streams, **self.server.identity))
        self.addCleanup(process.kill)
        return process

    def list_entries(self, *options):
        listing = self.server.run("pg_restore", "--list", *options, "store.dump")
        return [line for line in listing.splitlines() if not line.startswith(";")]

    def restore_entries(self, entries):
        (self.server.folder / "entries").write_text("\n".join(entries) + "\n")
        self.restore("--use-list=entries")

    def start_nodes(self):
        options = ("--store-timeout", "2s", "--index")
        return [start_node(self, self.server.location, *options, kind) for kind in ("hash", "none")]

    def assert_never_wrong(self, nodes, step):
        for node, (name, owner) in itertools.product(
            nodes, (("Zoë", None), ("acme1", None), ("Zoë", "intruder"), ("acme1", "intruder"))
        ):
            self.assertIn(ask(node, name, owner), ("failed", "taken", "reserved"), (name, step))

    def assert_complete(self, nodes=()):
        for node in nodes:
            eventually(lambda node=node: ask(node, "Zoë") != "failed", "the node to recover")
            self.assertEqual([ask(node, "Zoë"), ask(node, "acme1")], ["taken", "reserved"])
            self.assertEqual(ask(node, "unclaimed"), "free")
        self.assert_export_complete(self.dibs("export"))
        self.finish("verify")

    def assert_export_complete(self, export):
        expected = (FIXTURE / "export.jsonl").read_text().splitlines()
        live = {line for line in expected if "lapsed" not in line and '"end"' not in line}
        self.assertLessEqual(live, set(export.splitlines()))

    def assert_incomplete(self):
        names = self.write("names.txt", "Zoë\n")
        for command in ("check Zoë", "show Zoë", "claim Zoë", "stats", "verify", f"import {names}"):
            self.assertIn("incomplete", self.finish(*command.split(), status=2)[1], command)
        output, errors = self.finish("export", status=2)
        self.assertIn("incomplete", errors)
        self.assertNotIn('"end"', output)

    @contextlib.contextmanager
    def block_restore(self, table, *options):
        """Yields a pg_restore that is in the COPY of `table`."""
        self.server.sql(f"{DROP_SCHEMA}; {BLOCK_COPY.format(table=table)}")
        try:
            with self.server.open_transaction("SELECT pg_advisory_xact_lock(7)"):
                process = self.start_program("pg_restore", *options, "store.dump")
                eventually(lambda: self.server.sql(f"SELECT pid {BLOCKED_COPY}"), "the COPY")
                yield process
            process.wait()
        finally:
            self.server.sql("DROP FUNCTION public.add_trigger, public.wait_for_lock CASCADE")

    def test_every_way_to_restore_gives_the_complete_store(self):
        for steps in (
            [[]],
            [["--jobs=3"]],
            [["--single-transaction"]],
            [["--no-comments"]],
            [["--schema-only"], ["--data-only", "--jobs=3"]],
            [["--section=pre-data"], ["--section=data"], ["--section=post-data"]],
        ):
            with self.subTest(steps):
                self.server.sql(DROP_SCHEMA)
                for options in steps:
                    self.restore(*options)
                self.assert_complete()

    def test_a_plain_dump_with_clean_is_never_wrong_after_any_statement(self):
        nodes = self.start_nodes()
        script = self.server.run("pg_restore", "--clean", "--file=-", "store.dump")
        script = re.sub(r"(?m)^\\(un)?restrict .*$", "", script)
        for step in re.split(r"(?m)^(?=DROP |ALTER TABLE ONLY |-- (?:Data for )?Name: )", script):
            self.server.sql(f"SET check_function_bodies = off; {step}")
            self.assert_never_wrong(nodes, step[:80])
        self.assert_complete(nodes)

    def test_a_plain_dump_that_ends_within_a_copy_is_incomplete(self):
        script = self.server.run("pg_restore", "--file=-", "store.dump")
        settings = re.search(r"(?s)COPY dibs\.settings .*?\n\\\.\n", script)[0]
        prefix = re.search(r"(?s).*COPY dibs\.names [^\n]*\n[^\n]*\n", script)[0]
        self.server.sql(DROP_SCHEMA)
        self.server.sql(prefix)
        self.assert_incomplete()
        self.server.sql(settings)
        self.assert_incomplete()

    def test_a_restore_that_ends_before_its_tables_is_not_taken_for_no_store(self):
        self.server.sql(DROP_SCHEMA)
        self.restore_entries([entry for entry in self.list_entries() if " TABLE " not in entry][:4])
        self.assert_incomplete()
        self.assert_error(["init"], "incomplete")

    def test_tables_are_loaded_in_any_order_before_or_after_their_indexes(self):
        nodes = self.start_nodes()
        data, indexes = (self.list_entries(f"--section={name}") for name in ("data", "post-data"))
        for order, indexes_first in itertools.product(
            itertools.permutations(("names", "reserved", "settings")), (False, True)
        ):
            self.server.sql(DROP_SCHEMA)
            self.restore("--schema-only" if indexes_first else "--section=pre-data")
            for table in ("changes", *order, "feed"):
                entries = data if indexes_first else data + indexes
                self.restore_entries([entry for entry in entries if f" dibs {table}" in entry])
                self.assert_never_wrong(nodes, (order, indexes_first, table))
            self.assert_complete(nodes)

    def test_an_export_during_a_parallel_restore_is_complete(self):
        with self.block_restore("dibs.names", "--jobs=3"):
            eventually(lambda: self.server.sql("SELECT format FROM dibs.settings"), "the settings")
            export = self.start("export")
            eventually(lambda: self.server.get_backend_pids("wait_event = 'relation'"), "a wait")
        output, errors = export.communicate()
        if export.returncode == 0:
            self.assert_export_complete(output.decode())
        else:
            self.assertIn(b"incomplete", errors)
        self.assert_complete()

    def test_an_interrupted_parallel_restore_is_incomplete_until_it_is_repeated(self):
        nodes = self.start_nodes()
        for table in ("dibs.names", "dibs.reserved"):
            self.assertEqual(ask(nodes[0], "unclaimed", "1"), "claimed")  # the restore undoes it
            self.assertEqual(ask(nodes[0], "unclaimed"), "taken")
            with self.block_restore(table, "--jobs=3") as process:
                eventually(lambda: self.server.sql("SELECT format FROM dibs.settings"), "settings")
                process.send_signal(signal.SIGTERM)
                eventually(lambda: not self.server.sql(f"SELECT pid {BLOCKED_COPY}"), "a rollback")
            self.assert_incomplete()
            self.assert_never_wrong(nodes, table)
            self.restore("--clean", "--if-exists", "--jobs=3")
            self.assert_complete(nodes)

    def test_a_restore_that_goes_on_after_a_failed_copy_is_incomplete(self):
        for table, jobs in itertools.product(("dibs.names", "dibs.reserved"), (1, 3)):
            with self.block_restore(table, f"--jobs={jobs}"):
                self.server.sql(f"SELECT pg_cancel_backend(pid) {BLOCKED_COPY}")
                eventually(lambda: not self.server.sql(f"SELECT pid {BLOCKED_COPY}"), "a rollback")
            self.server.sql(f"VACUUM {table}")
            self.assert_incomplete()

    def test_the_dump_of_an_empty_store_is_complete(self):
        self.server.sql(DROP_SCHEMA)
        self.create_empty_store()
        self.dump_store()
        self.assert_answer("check Zoë", "free Zoë")
        for option in ("--jobs=1", "--jobs=3", "--single-transaction"):
            self.restore("--clean", option)
            self.assert_answer("check Zoë", "free Zoë")
            self.server.sql("VACUUM FULL dibs.names, dibs.reserved, dibs.settings")
            self.assert_answer("claim Zoë", "claimed Zoë")

    def test_the_error_for_an_empty_table_gives_the_statement_that_accepts_it(self):
        self.server.sql(DROP_SCHEMA)
        self.restore("--schema-only")
        self.restore("--data-only", "--table=settings", "--table=reserved")
        message = self.assert_error(["check", "Zoë"], "dibs.names is empty")
        self.server.sql(message.partition("run: ")[2])
        self.assert_answer("check Zoë", "free Zoë")

    def test_a_lookup_that_waited_for_a_reloaded_table_is_never_wrong(self):
        node = self.start_nodes()[1]
        self.assertEqual(ask(node, "Zoë"), "taken")
        reload = (
            "CREATE TEMP TABLE copy AS TABLE dibs.names; TRUNCATE dibs.names;"
            "INSERT INTO dibs.names TABLE copy"
        )
        with self.server.open_transaction(reload):
            check = self.start("check", "--index", "none", "Zoë")
            eventually(lambda: self.server.get_backend_pids("wait_event = 'relation'"), "a wait")
        self.assertNotIn(b"free", check.communicate()[0])
        self.assert_complete([node])

    def test_a_waiting_request_holds_no_lock_that_a_restore_needs(self):
        node = start_node(self, self.server.location, "--index", "hash", "--store-timeout", "60s")
        granted_locks = (
            "SELECT relname FROM pg_locks JOIN pg_class ON oid = relation"
            " JOIN pg_stat_activity USING (pid)"
            " WHERE usename = 'site' AND granted AND relnamespace = 'dibs'::regnamespace"
        )
        is_waiting = "wait_event = 'relation'"
        for owner in (None, "intruder"):
            self.assertEqual(ask(node, "Zoë"), "taken")
            # These are the first locks of pg_restore --clean --single-transaction.
            with (
                ThreadPoolExecutor(1) as threads,
                self.server.open_transaction("LOCK dibs.names, dibs.changes"),
            ):
                response = threads.submit(ask, node, "Zoë", owner)
                eventually(lambda: self.server.get_backend_pids(is_waiting), "a lock wait")
                self.assertEqual(self.server.sql(granted_locks), "")
            self.assertEqual(response.result(), "taken")

    def test_a_dump_that_begins_before_the_first_poll_blocks_nothing(self):
        self.server.stop(signal.SIGINT)
        self.server.start()
        # These are the locks and the snapshot that pg_dump holds until it ends.
        with self.server.open_transaction(
            "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; LOCK dibs.changes, dibs.feed,"
            " dibs.names, dibs.reserved, dibs.settings IN ACCESS SHARE MODE"
        ):
            claims = [self.start("claim", "newcomer", "--owner", str(owner)) for owner in range(8)]
            self.assertEqual(sorted(claim.wait() for claim in claims), [0] + [1] * 7)
            self.assert_complete(self.start_nodes())

    def test_an_expired_hold_is_not_purged_by_the_first_write(self):
        self.server.sql("INSERT INTO dibs.names (key, held_until_ms) VALUES ('x', dibs.now_ms())")
        self.assert_answer("claim newcomer", "claimed newcomer")
        self.assertEqual(self.server.sql("SELECT count(*) FROM dibs.names WHERE key = 'x'"), "1")

    def test_the_url_option_accepts_a_server_without_fsync(self):
        self.addCleanup(self.server.configure, "fsync", "on")
        self.server.configure("fsync", "off")
        location = f"{self.server.location}?dibs_durability=unchecked"
        self.assert_answer(f"--store {location} claim newcomer", "claimed newcomer")
        self.assert_error(["claim", "second"], "dibs_durability=unchecked")


class StoreOfRelease010(CurrentStore):
    """postgres.sql is pg_dump's output for what CurrentStore.create_store() does, under 0.1.0."""

    def create_store(self):
        script = (FIXTURE / "postgres.sql").read_text()
        self.server.run("psql", *self.server.client[1:], "-1", "--file=-", stdin=script)

    def create_empty_store(self):
        self.create_store()
        self.server.sql("DELETE FROM dibs.names; DELETE FROM dibs.reserved")

    def test_the_store_keeps_its_owners_holds_cooldowns_and_patterns(self):
        self.assert_complete()
        header = (FIXTURE / "export.jsonl").read_text().splitlines()[0]
        self.assertEqual(self.dibs("export").splitlines()[0], header)
        node = self.start_nodes()[0]
        for name in ("nobodys", "Zoë", "held", "before", "after", "marta"):
            self.assertEqual([ask(node, name), ask(node, name, "other")], ["taken"] * 2)
        self.assertEqual([ask(node, "acme1"), ask(node, "lapsed")], ["reserved", "free"])
        for name, owner in (("marta", "8"), ("held", "5"), ("before", "7")):
            self.assertEqual(ask(node, name, owner), "claimed")

    def test_the_statements_of_release_010_work_after_the_upgrade(self):
        self.assert_answer("check Zoë", "taken Zoë")
        self.assertEqual(self.server.sql("SELECT format FROM dibs.settings"), "1")
        identity = f"'{self.server.sql('SELECT identity FROM dibs.settings')}'"
        poll = f"SELECT count(*) FROM dibs.poll({identity}, 0, 0, '{{}}')"
        lookup = f"SELECT owner FROM dibs.get({identity}, '{{newcomer}}')"
        nulls = ", ".join(["'{NULL}'"] * 5)
        claim = (
            f"BEGIN; SELECT dibs.prepare_commit({identity}, 1000);"
            f"SELECT dibs.write('{{newcomer}}', '{{NULL}}', '{{9}}', {nulls}, '{{1}}', '{{NULL}}',"
            " 99, 0); COMMIT"
        )
        self.server.stop()
        self.server.start()
        self.assertEqual(self.server.sql(poll), "0")
        self.server.sql(f"{lookup}; SELECT dibs.begin_epoch({identity}, 5)")
        self.assertEqual(self.server.sql(poll), "3")
        node = self.start_nodes()[0]
        self.assertEqual(ask(node, "newcomer"), "free")
        self.server.sql(claim)
        self.assertEqual(self.server.sql(lookup), "\\x39")
        self.assertEqual(ask(node, "newcomer"), "taken")
        self.assertEqual(json.loads(self.dibs("--json", "show", "newcomer"))["owner"], "9")

        self.server.sql("TRUNCATE dibs.names")
        for statement in (poll, lookup, claim):
            with self.assertRaisesRegex(AssertionError, "incomplete"):
                self.server.sql(statement)
