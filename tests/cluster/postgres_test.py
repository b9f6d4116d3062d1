"""dibs on PostgreSQL behind PgBouncer, through crashes, and across a failover."""

import os
import subprocess
from pathlib import Path

from dibs_case import DIBS, DibsCase
from loopback import eventually
from postgres_server import PgBouncer, Postgres, url
from race import ask, race, start_node

PROGRAMS = Path(DIBS).parent / "tests/postgres"


class PostgresCluster(DibsCase):
    def setUp(self):
        super().setUp()
        self.primary = self.enterContext(Postgres())

    def create(self, location):
        self.finish("--store", location, "import", self.write("names.txt", "ada\n"))
        return location

    def crash_and_recover(self):
        self.primary.stop()
        self.primary.start()

    def test_the_suites_pass_through_pgbouncer(self):
        pooler = self.enterContext(PgBouncer(self.primary))
        for program, *arguments in (["store_test", "conformance"], ["nodes_threads_test"]):
            done = subprocess.run(
                [PROGRAMS / f"postgres_{program}", *arguments],
                env={**os.environ, "DIBS_TEST_POSTGRES": pooler.location},
                capture_output=True,
                text=True,
            )
            self.assertEqual(done.returncode, 0, done.stdout + done.stderr)

    def test_nodes_race_through_a_crash(self):
        race(self, self.create(self.primary.location), self.crash_and_recover)

    def test_nodes_race_through_a_crash_behind_pgbouncer(self):
        pooler = self.enterContext(PgBouncer(self.primary))
        race(self, self.create(pooler.location), self.crash_and_recover)

    def test_nodes_race_while_a_synchronous_standby_is_promoted(self):
        standby = self.enterContext(Postgres(standby_of=self.primary))
        self.enterContext(Postgres(standby_of=standby))  # synchronous after the promotion
        standby.configure("synchronous_standby_names", "*")
        self.primary.configure("synchronous_standby_names", "*")
        state = "SELECT sync_state FROM pg_stat_replication"
        eventually(lambda: self.primary.sql(state) == "sync", "the standby to be synchronous")
        self.primary.sql("ALTER ROLE site SET synchronous_commit = off")  # dibs overrides it

        def fail_over():
            self.primary.stop()
            standby.sql("SELECT pg_promote()")

        race(self, self.create(url(standby.port, self.primary.port)), fail_over)

    def test_a_node_follows_a_promotion_behind_pgbouncer(self):
        self.create(self.primary.location)
        standby = self.enterContext(Postgres(standby_of=self.primary))
        poolers = [self.enterContext(PgBouncer(server)) for server in (standby, self.primary)]
        location = url(*(pooler.port for pooler in poolers)) + "?dibs_durability=unchecked"
        node = start_node(self, location, "--store-timeout", "5s")
        self.assertEqual(ask(node, "ada"), "taken")
        # PgBouncer now has in_hot_standby=on cached, and keeps it.
        self.assert_error(["--store", poolers[0].location, "check", "ada"], "standby")
        self.primary.stop()
        standby.sql("SELECT pg_promote()")
        self.assert_answer(f"--store {poolers[0].location} check ada", "taken ada")
        eventually(lambda: ask(node, "grace", "1") == "claimed", "the node to find the primary")

    def test_a_promoted_server_without_a_synchronous_standby_is_not_written(self):
        self.create(self.primary.location)
        standby = self.enterContext(Postgres(standby_of=self.primary))
        location = url(self.primary.port, standby.port)
        self.primary.stop()
        standby.sql("SELECT pg_promote()")
        self.assert_answer(f"--store {location} check ada", "taken ada")
        self.assert_error(["--store", location, "claim", "marta"], "dibs_durability=unchecked")

    def test_a_frozen_server_fails_requests_by_their_deadline_and_never_says_free(self):
        location = self.create(self.primary.location)
        node = start_node(self, location, "--store-timeout", "1s")
        self.assertEqual(ask(node, "grace"), "free")
        with self.primary.frozen():
            self.assertEqual(ask(node, "grace"), "failed")
            self.assertEqual(ask(node, "grace", "1"), "failed")
            self.assertEqual(node.get("/metrics").status, 200)
        self.assertEqual(ask(node, "grace", "1"), "claimed")

    def test_a_write_that_timed_out_says_so_and_its_retry_settles_it(self):
        node = start_node(self, self.create(self.primary.location), "--store-timeout", "1s")
        self.assertEqual(ask(node, "grace"), "free")
        self.primary.configure("synchronous_standby_names", "missing")
        self.primary.sql("CHECKPOINT")  # the checkpointer is who passes the setting on
        reply = node.post("/v1/claim", {"name": "grace", "owner": "1"})
        self.assertEqual((reply.status, reply.json["outcome"]), (503, "unknown"))
        self.primary.configure("synchronous_standby_names", "")
        self.assertEqual(ask(node, "grace", "2"), "taken")
        self.assertEqual(ask(node, "grace", "1"), "claimed")
