"""dibs on real MongoDB servers: a sharded cluster, and a plain replica set."""

import contextlib
import itertools
import json
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from dibs_case import DIBS, DibsCase
from loopback import eventually
from mongodb_cluster import Cluster, Deployment, ReplicaSet, Server
from mongodb_restore import FIXTURE_NAMES, ReplicaSetRestoreTests, ShardedRestoreTests
from race import ask, race, start_node

BUILD = Path(DIBS).parent
NAMES = [f"user{number}" for number in range(40)]  # enough for both shards
MANY_NAMES = [f"user{number:04}" for number in range(1000)]
WEAK = "?w=0&journal=false&readPreference=secondary&readConcernLevel=local"
NUMBERS = itertools.count()
UNAUTHORIZED = 13
MS_PER_DAY = 24 * 60 * 60 * 1000


@contextlib.contextmanager
def fail_point(servers, name, mode="alwaysOn", **data):
    """Gives a function that says how often it has struck."""

    def strikes(new_mode):
        replies = (s.admin(configureFailPoint=name, mode=new_mode, data=data) for s in servers)
        return sum(reply["count"] for reply in replies)

    before = strikes(mode)
    try:
        yield lambda: strikes("off") - before
    finally:
        strikes("off")


class AnyDeployment:
    """What must hold with or without shards. `trio` is a replica set of three, which holds some of
    the names, and `front` is what a location leads to."""

    def setUp(self):
        super().setUp()
        self.trio.primary()
        self.database = f"test{next(NUMBERS)}"
        self.location = self.front.location(self.database)

    def store(self, *arguments, **options):
        return self.dibs("--store", self.location, *arguments, **options)

    def refused(self, arguments, *parts, location=None):
        return self.assert_error(("--store", location or self.location, *arguments), *parts)

    def mongo(self, **command):
        return self.home.command(self.location, self.database, **command)

    def collections(self):
        found = self.mongo(listCollections=1)["cursor"]["firstBatch"]
        return [each["name"] for each in found if each["name"] != "dibs.store"]

    def fill(self, *options):
        """Makes a store in which each of NAMES is its own owner's, and gives its collection."""
        self.store("init", *options)
        rows = "name,id\n" + "".join(f"{name},{name}\n" for name in NAMES)
        self.finish(
            *("--store", self.location, "import", self.write("users.csv", rows)),
            *("--column", "name", "--owner-column", "id"),
        )
        return self.collections()[0]

    def without_majority(self):
        """The primary goes on as a deposed one would: it answers, but nobody follows it."""
        primary = self.trio.primary()
        secondaries = [member for member in self.trio.members if member is not primary]
        return fail_point(secondaries, "stopReplProducer")

    def test_the_conformance_suite_passes(self):
        program = BUILD / "tests/cluster/mongodb_conformance"
        done = subprocess.run([program, f"{self.location}-"], capture_output=True, text=True)
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)

    def test_nodes_that_race_while_the_primary_is_killed_keep_every_promise(self):
        self.store("init")
        primary = self.trio.primary()
        self.addCleanup(primary.restart)
        race(self, self.location, primary.kill)

    def test_nodes_that_race_while_a_deposed_primary_wakes_keep_every_promise(self):
        self.store("init")
        primary = self.trio.primary()
        others = [member for member in self.trio.members if member is not primary]

        def depose():
            with primary.frozen():
                eventually(
                    lambda: any(member.hello().get("isWritablePrimary") for member in others),
                    "a new primary",
                )
                time.sleep(1)

        race(self, self.location, depose)

    def test_without_a_majority_nothing_is_answered_whatever_the_location_asks(self):
        self.fill()
        node = start_node(self, self.location + WEAK, "--store-timeout", "1s")
        with self.without_majority():
            for names in (NAMES, [f"free-{name}" for name in NAMES]):
                self.assertEqual(node.post("/v1/check", {"names": names}).status, 503)
        eventually(lambda: ask(node, "user1") == "taken", "the node to recover")

    def test_a_write_that_timed_out_is_unknown_and_its_repeat_waits_for_a_majority_too(self):
        self.store("init")
        node = start_node(self, self.location + WEAK, "--store-timeout", "1s")
        primaries = [each.primary() for each in self.replica_sets]
        timed_out = {"code": 64, "errmsg": "waiting for replication timed out"}
        claim = {"name": "ada", "owner": "1"}
        with fail_point(
            primaries,
            "failCommand",
            failCommands=["insert", "update"],
            failInternalCommands=True,
            namespace=f"{self.database}.{self.collections()[0]}",
            writeConcernError=timed_out,
        ):
            for _ in range(2):
                self.assertEqual(node.post("/v1/claim", claim).json["outcome"], "unknown")
                self.assertEqual(ask(node, "ada"), "taken")
        self.assertEqual(node.post("/v1/claim", claim).status, 200)

    def test_timed_out_requests_leave_no_operations_or_connections_on_the_servers(self):
        self.fill()
        node = start_node(self, self.location, "--store-timeout", "100ms")
        primaries = [each.primary() for each in self.replica_sets]
        servers = [*primaries, self.home.router] if self.front is self.home else primaries

        def count_operations():
            namespace = {"$regex": f"^{self.database}[.]"}
            replies = (server.admin(currentOp=1, ns=namespace) for server in primaries)
            return sum(len(reply["inprog"]) for reply in replies)

        def count_connections():
            return sum(server.admin(serverStatus=1)["connections"]["current"] for server in servers)

        def send_requests(name):
            node.post("/v1/rename", {"name": name, "to": f"new-{name}", "owner": name})
            ask(node, name)
            return ask(node, f"other-{name}", "1")

        @contextlib.contextmanager
        def lock_writes():
            for server in primaries:
                server.admin(fsync=1, lock=True)
            try:
                yield
            finally:
                for server in primaries:
                    server.admin(fsyncUnlock=1)

        for block_requests in (lock_writes, self.without_majority):
            max_connections = count_connections() + len(NAMES) // 2
            with block_requests(), ThreadPoolExecutor(4) as threads:
                self.assertIn("failed", list(threads.map(send_requests, NAMES)))
                eventually(lambda: count_operations() == 0, "the operations to end", 30)
                self.assertLess(count_connections(), max_connections)

    def test_a_claim_with_no_owner_knows_its_own_write_when_the_reply_is_lost(self):
        self.store("init")
        with fail_point(
            [each.primary() for each in self.replica_sets],
            "failCommand",
            {"times": 1},
            failCommands=["insert"],
            failInternalCommands=True,
            namespace=f"{self.database}.{self.collections()[0]}",
            writeConcernError={"code": 91, "errmsg": "shutting down"},
        ) as strikes:
            self.assertEqual(self.store("claim", "ada"), "claimed\tada\n")
            self.assertEqual(strikes(), 1)

    def advance_clock(self, days):
        """Moves every stored time back, which is equivalent to moving the server's clock ahead."""
        for collection, fields in (
            (FIXTURE_NAMES, ("held", "cooling", "expires")),
            ("dibs.store", ("purge.sample", "purge.cutoff")),
        ):
            updates = [
                {
                    "q": {field: {"$exists": True}},
                    "u": [{"$set": {field: {"$subtract": [f"${field}", days * MS_PER_DAY]}}}],
                    "multi": True,
                }
                for field in fields
            ]
            self.mongo(update=collection, updates=updates)

    def wait_for_ttl_pass(self, server):
        def count_passes():
            return server.admin(serverStatus=1)["metrics"]["ttl"]["passes"]

        start_count = count_passes()
        eventually(lambda: count_passes() >= start_count + 2, "a full pass of the TTL monitor")

    def trigger_purge(self):
        """A process purges after its first write."""
        self.store("claim", f"trigger{next(NUMBERS)}")

    def list_expiring_keys(self):
        reply = self.mongo(find=FIXTURE_NAMES, filter={"expires": {"$exists": True}})
        return {document["_id"] for document in reply["cursor"]["firstBatch"]}

    def test_a_record_is_purged_only_if_it_is_expired_at_two_times_a_day_apart(self):
        self.restore_fixture()
        self.store("hold", "live", "--owner", "1", "--for", "30m")
        (hold,) = self.mongo(find=FIXTURE_NAMES, filter={"_id": "live"})["cursor"]["firstBatch"]
        # The same hold as 0.1.0 stores it, with a date for the fixture's TTL index.
        expires = {"$date": {"$numberLong": str(hold["held"])}}
        self.mongo(insert=FIXTURE_NAMES, documents=[{**hold, "_id": "old", "expires": expires}])
        self.trigger_purge()

        self.advance_clock(40)
        self.trigger_purge()
        self.trigger_purge()
        for replica_set in self.replica_sets:
            self.wait_for_ttl_pass(replica_set.primary())
        self.advance_clock(-40)
        for name in ("live", "old"):
            self.store("claim", name, "--owner", "2", status=1)

        self.trigger_purge()
        self.advance_clock(2)
        self.trigger_purge()
        self.assertLessEqual({"live", "old"}, self.list_expiring_keys())
        self.advance_clock(2)
        self.trigger_purge()
        self.assertEqual(self.list_expiring_keys(), {"held", "before"})

    def fill_past_one_reply(self):
        """Makes a store whose scan needs a getMore, and gives its export."""
        self.finish("--store", self.location, "import", "-", stdin="\n".join(MANY_NAMES))
        return self.store("export")

    @contextlib.contextmanager
    def stalled_export(self):
        """Gives the future of an export that has had its first reply, and waits for its second."""
        server = self.home.router if self.front is self.home else self.trio.primary()
        stall = {"failCommands": ["getMore"], "blockConnection": True, "blockTimeMS": 5000}
        before = server.admin(configureFailPoint="failCommand", mode={"times": 1}, data=stall)
        with ThreadPoolExecutor() as threads:
            export = threads.submit(self.store, "export")
            struck = before["count"] + 1
            server.admin(waitForFailPoint="failCommand", timesEntered=struck, maxTimeMS=30000)
            yield export

    def test_an_export_goes_on_where_it_was_after_a_failover(self):
        whole = self.fill_past_one_reply()
        primary = self.trio.primary()
        with self.stalled_export() as export:
            primary.restart()
        self.assertEqual(export.result(), whole)

    def test_an_export_that_outlasts_its_snapshot_goes_on_with_a_later_one(self):
        self.fill_past_one_reply()
        node = start_node(self, self.location)
        for primary in (each.primary() for each in self.replica_sets):
            primary.admin(setParameter=1, minSnapshotHistoryWindowInSeconds=1)
            self.addCleanup(primary.admin, setParameter=1, minSnapshotHistoryWindowInSeconds=300)
        with self.stalled_export() as export:
            self.assertEqual(ask(node, "zz-late", "1"), "claimed")
            while not export.done():  # a snapshot ages only while its server is written to
                ask(node, f"aa{next(NUMBERS)}", "1")
        lines = map(json.loads, export.result().splitlines())
        names = [line["name"] for line in lines if "name" in line]
        self.assertEqual(names, [*MANY_NAMES, "zz-late"])


class ReplicaSetTest(AnyDeployment, ReplicaSetRestoreTests, DibsCase):
    @classmethod
    def setUpClass(cls):
        cls.home = cls.enterClassContext(Deployment(BUILD))
        cls.front = cls.trio = ReplicaSet(cls.home, "trio", 3)
        cls.replica_sets = [cls.trio]
        cls.trio.initiate()

    def secondary(self):
        primary = self.trio.primary()
        return next(member for member in self.trio.members if member is not primary)

    def test_a_secondary_leads_to_its_primary_or_is_refused(self):
        self.location = f"mongodb://{self.secondary().address}/{self.database}"
        self.assertEqual(self.store("init"), "created\n")
        direct = f"{self.location}?directConnection=true"
        self.refused(("check", "ada"), "is a secondary", location=direct)

    def test_a_write_asks_for_a_journaled_majority_whatever_the_location_asks(self):
        self.store("init")
        self.mongo(profile=2)
        self.dibs("--store", self.location + WEAK, "claim", "ada")
        (write,) = self.mongo(find="system.profile", filter={"op": "insert"})["cursor"][
            "firstBatch"
        ]
        concern = write["command"]["writeConcern"]
        self.assertEqual((concern["w"], concern["j"]), ("majority", True))

    def test_a_standalone_server_is_refused(self):
        server = Server(self.home, "mongod")
        self.addCleanup(server.kill)
        eventually(server.hello, "a mongod to start")
        self.refused(("init",), "standalone", location=f"mongodb://{server.address}/test")

    def test_a_collation_is_refused(self):
        names = self.fill()
        self.mongo(drop=names)
        self.mongo(create=names, collation={"locale": "en", "strength": 1})
        self.refused(("check", "ada"), "collation")

    def test_a_later_format_and_a_strangers_record_are_refused(self):
        self.mongo(insert=self.fill(), documents=[{"_id": "ada"}])
        self.refused(("verify",), '"ada" was not written by dibs')
        self.mongo(update="dibs.store", updates=[{"q": {}, "u": {"$inc": {"format": 1}}}])
        self.refused(("check", "bob"), "a later release of dibs")

    def test_a_password_is_never_shown_and_the_driver_never_prints(self):
        self.mongo(createUser="dibs", pwd="s3cret/", roles=["readWrite"])
        place = self.location.removeprefix("mongodb://")
        self.location = f"mongodb://dibs:s3cret%2F@{place}?noSuchOption=1"
        self.store("init")
        self.assertNotIn("s3cret", self.store("stats"))
        for password in ("s3cret", "s3cret/", "s3cret%", "s3:cret", "s3cret@"):
            errors = self.refused(("check", "ada"), location=f"mongodb://dibs:{password}@{place}")
            self.assertNotIn("cret", errors)
            self.assertEqual(errors.count("\n"), 1)

    def test_while_every_server_is_down_requests_fail_and_then_recover(self):
        self.fill()
        node = start_node(self, self.location, "--store-timeout", "1s")
        for member in self.trio.members:
            member.kill()
        try:
            self.assertEqual(ask(node, "ada"), "failed")
            reply = node.post("/v1/claim", {"name": "ada"})
            self.assertEqual(reply.json["outcome"], "not_written")
        finally:
            for member in self.trio.members:
                member.start()
        eventually(lambda: ask(node, "ada") == "free", "the node to recover")
        self.assertEqual(ask(node, "user1"), "taken")


class ShardedTest(AnyDeployment, ShardedRestoreTests, DibsCase):
    @classmethod
    def setUpClass(cls):
        cls.front = cls.home = cls.enterClassContext(Cluster(BUILD))
        cls.trio = cls.home.trio
        cls.replica_sets = [cls.trio, cls.home.solo]

    def test_every_command_answers_as_on_an_embedded_store(self):
        self.write("users.txt", "Ada\nGrace\nZoë\n")
        script = (
            "check ada; import users.txt --dry-run; import users.txt; init; import users.txt; "
            "check ada bob admin zoË x; check --file users.txt --index bloom; claim Bob --owner 1; "
            "claim bob --owner 1; claim bob; hold eve --owner 2; release eve --owner 1; "
            "release eve --owner 2; claim eve --owner 3; rename bob rob --owner 1; "
            "rename bob rob --owner 1; rename rob eve --owner 1; check bob rob; "
            "reserve $pat* zed*; check zed1; reserve --remove zed*; claim zed1; reserve --list; "
            "show grace; show nobody1; verify"
        )

        def transcript(location):
            for command in script.split("; "):
                process = self.start("--store", location, *command.split())
                yield command, process.communicate()[0].decode(), process.returncode

        self.assertEqual(list(transcript(self.location)), list(transcript("dibs.db")))
        suggestions = self.store("suggest", "ada").split()
        self.store("check", *suggestions)
        stats = json.loads(self.store("--json", "stats"))
        self.assertEqual((stats["claimed"], stats["cooling"], stats["index"]), (6, 1, "none"))
        self.refused(("backup", "copy.db"), "dibs export")

    def test_an_export_moves_a_site_there_and_back_whole(self):
        self.finish("import", "-", stdin=self.dibs("gen", "--count", "20000"))
        for command in ("hold eve9x --owner 1", "claim Zoë9x --owner 2", "reserve pat*"):
            self.dibs(*command.split())
        self.dibs("rename", "Zoë9x", "zoey9x", "--owner", "2")
        export = self.dibs("export")
        self.finish("--store", self.location, "import", "-", stdin=export)
        self.assertEqual(self.store("export"), export)

    def test_names_are_spread_by_the_hash_of_the_key(self):
        names = self.fill()
        entry = {"find": "collections", "filter": {"_id": f"{self.database}.{names}"}}
        found = self.home.command(self.location, "config", **entry)["cursor"]["firstBatch"]
        self.assertEqual(found[0]["key"], {"_id": "hashed"})
        shards = self.mongo(collStats=names)["shards"]
        self.assertTrue(shards["trio"]["count"] and shards["solo"]["count"])

    def test_another_shard_key_is_refused_also_by_a_node_that_is_running(self):
        names = self.fill()
        node = start_node(self, self.location)
        self.mongo(drop=names)
        self.assertEqual([ask(node, "user1"), ask(node, "user1", "thief")], ["failed"] * 2)
        self.refused(("check", "user1"), "is missing")
        self.home.router.admin(shardCollection=f"{self.database}.{names}", key={"owner": "hashed"})
        self.assertEqual([ask(node, "user1"), ask(node, "user1", "thief")], ["failed"] * 2)
        self.refused(("claim", "user1"), "shard key", "owner")

    def test_a_shard_is_not_taken_for_the_cluster(self):
        self.fill()
        for shard in self.replica_sets:
            self.refused(("check", "ada"), "is a shard", location=shard.location(self.database))

    def test_a_batch_that_one_shard_refuses_for_good_and_another_takes_is_unknown(self):
        self.store("init")
        (names,) = self.collections()
        with fail_point(
            [self.home.solo.primary()],
            "failCommand",
            failCommands=["insert"],
            failInternalCommands=True,
            namespace=f"{self.database}.{names}",
            errorCode=UNAUTHORIZED,
        ):
            users = self.write("users.txt", "\n".join(NAMES))
            self.refused(("import", users), "may or may not have committed", "lacks a privilege")
        self.assertIn(self.mongo(count=names)["n"], range(1, len(NAMES)))

    def test_a_first_import_whose_last_insert_fails_leaves_no_store(self):
        self.write("users.txt", self.dibs("gen", "--count", "20000"))
        refusal = {"failCommands": ["insert"], "errorCode": UNAUTHORIZED}
        with fail_point([self.home.router], "failCommand", {"skip": 2}, **refusal):
            self.refused(("import", "users.txt"), "lacks a privilege")
        self.assertEqual(self.collections(), [])

    def test_an_idle_shard_delays_no_change(self):
        self.store("init")
        writer, reader = (start_node(self, self.location, "--index", "hash") for _ in range(2))
        for name in NAMES:
            answers = [ask(reader, name), ask(writer, name, "1"), ask(reader, name)]
            self.assertEqual(answers, ["free", "claimed", "taken"])

    def test_a_hold_ends_without_waiting_for_its_purge(self):
        names = self.fill()
        self.store("hold", "ada", "--owner", "1", "--for", "1s")
        time.sleep(1)
        self.assertEqual(self.store("check", "ada"), "free\tada\n")
        self.assertEqual(self.mongo(count=names, query={"_id": "ada"})["n"], 1)
        self.assertEqual(self.store("claim", "ada", "--owner", "2"), "claimed\tada\n")

    def test_renames_across_shards_are_whole_in_every_export_and_through_a_failover(self):
        self.fill("--cooldown", "0")
        node = start_node(self, self.location)
        primary = self.trio.primary()
        over = []

        def keep_renaming(owner):
            name = owner
            while not over:
                wish = {"name": name, "to": f"{owner}-{next(NUMBERS)}", "owner": owner}
                while (reply := node.post("/v1/rename", wish)).status == 503:
                    pass
                self.assertEqual(reply.status, 200, reply.body)
                name = wish["to"]
                self.assertNotEqual(ask(node, name), "free")
            return name

        def assert_one_name_each():
            lines = [json.loads(line) for line in self.store("export").splitlines()]
            self.assertCountEqual([line["owner"] for line in lines if "name" in line], NAMES)

        with ThreadPoolExecutor(8) as threads:
            last_names = threads.map(keep_renaming, NAMES[:8])
            try:
                for _ in range(3):
                    assert_one_name_each()
                primary.restart()
                self.trio.primary()
                eventually(lambda: ask(node, "ada", "ada") != "failed", "the node to recover")
            finally:
                over.append(True)
        self.assertFalse(set(last_names) & set(NAMES))
        self.store("release", "ada", "--force")
        assert_one_name_each()

    def test_a_killed_first_import_refuses_everything_and_the_next_clears_it_away(self):
        self.write("users.txt", self.dibs("gen", "--count", "20000"))
        stall = {"failCommands": ["insert"], "errorCode": 91}
        with fail_point([self.home.router], "failCommand", {"skip": 1}, **stall):
            process = self.start("--store", self.location, "import", "users.txt")
            (draft,) = eventually(self.collections, "a draft")
            eventually(lambda: self.mongo(count=draft)["n"], "the first names")
            process.kill()
        for command in ("check", "claim"):
            self.refused((command, "ada"), "first import has not finished")
        self.finish("--store", self.location, "import", "-", stdin="ada\n")
        self.assertNotIn(draft, self.collections())
        self.assertEqual(json.loads(self.store("--json", "stats"))["claimed"], 1)
