"""Tests of mongodump and mongorestore, which mongodb_test.py runs on its deployments."""

import contextlib
import itertools
import os
import shutil
import signal
import subprocess
from pathlib import Path

from dibs_case import TIMEOUT_SECONDS
from loopback import eventually
from race import ask, start_node

FIXTURES = Path(__file__).parents[1] / "fixtures/0.1.0"
FIXTURE_DUMP = FIXTURES / "mongodump"
FIXTURE_NAMES = next(FIXTURE_DUMP.glob("dibs.names.*.bson")).stem
ARCHIVE_BLOCK_TERMINATOR = b"\xff" * 4
COMMANDS = ("check nobodys", "claim nobodys", "export", "stats", "verify", "reserve zed*")


class RestoreTests:
    """For any deployment. The fixture is a dump that 0.1.0 wrote in a sharded cluster."""

    def build_command(self, tool, *arguments):
        return [self.home.build / "mongodb/bin" / tool, self.location, *arguments]

    def run_tool(self, tool, *arguments, status=0, stdin=b""):
        command = self.build_command(tool, *arguments)
        result = subprocess.run(command, input=stdin, capture_output=True, check=False)
        self.assertEqual(result.returncode, status, result.stderr.decode())
        return result.stdout

    def restore_fixture(self, *options):
        self.run_tool("mongorestore", FIXTURE_DUMP, *options)

    def count_documents(self, collection):
        return self.mongo(count=collection)["n"]

    @contextlib.contextmanager
    def pause_restore(self, *options, with_header=True):
        """Restores the fixture's first record, and its other records only when the block ends."""
        directory = shutil.copytree(FIXTURE_DUMP, self.folder / "paused")
        if not with_header:
            for path in directory.glob("dibs.store.*"):
                path.unlink()
        fifo_path = directory / f"{FIXTURE_NAMES}.bson"
        documents = fifo_path.read_bytes()
        first_size = int.from_bytes(documents[:4], "little")
        fifo_path.unlink()
        os.mkfifo(fifo_path)
        command = self.build_command("mongorestore", directory, "--batchSize=1", *options)
        process = self.enterContext(subprocess.Popen(command, stderr=subprocess.DEVNULL))
        self.addCleanup(process.kill)
        with open(os.open(fifo_path, os.O_RDWR), "wb", buffering=0) as fifo:
            fifo.write(documents[:first_size])
            eventually(lambda: self.count_documents(FIXTURE_NAMES) == 1, "the first record")
            eventually(lambda: self.count_documents("dibs.store") == with_header, "the header")
            yield process
            fifo.write(documents[first_size:])
        process.wait(TIMEOUT_SECONDS)

    def assert_incomplete(self):
        for command in COMMANDS:
            self.refused(command.split(), "is incomplete", "again with --drop")

    def assert_fixture_restored(self):
        self.finish("import", FIXTURES / "export.jsonl")
        self.assertEqual(self.store("export"), self.dibs("export"))
        self.store("verify")
        node = start_node(self, self.location)
        for name in ("nobodys", "Zoë", "held", "before", "after"):
            self.assertEqual([ask(node, name), ask(node, name, "other")], ["taken"] * 2)
        self.assertEqual(ask(node, "acme1"), "reserved")
        self.assertEqual([ask(node, "released", "8"), ask(node, "held", "5")], ["claimed"] * 2)

    def assert_node_fails(self, node):
        self.assertEqual([ask(node, "nobodys"), ask(node, "nobodys", "other")], ["failed"] * 2)

    def test_a_store_is_rejected_during_a_restore_and_opens_after_it(self):
        with self.pause_restore():
            self.assert_incomplete()
        self.assert_fixture_restored()

    def test_an_interrupted_restore_is_rejected_until_it_is_repeated(self):
        with self.pause_restore() as process:
            process.send_signal(signal.SIGKILL)
        self.assert_incomplete()
        self.restore_fixture("--drop")
        self.assert_fixture_restored()

    def test_a_restore_without_indexes_is_rejected_until_the_index_is_created(self):
        self.restore_fixture("--noIndexRestore")
        self.assert_incomplete()
        index = {"key": {"expires": 1}, "name": "expires_1", "sparse": True}
        self.mongo(createIndexes=FIXTURE_NAMES, indexes=[index])
        self.assert_fixture_restored()

    def test_a_restore_with_drop_fails_the_requests_of_a_running_node(self):
        self.restore_fixture()
        node = start_node(self, self.location)
        with self.pause_restore("--drop"):
            self.assert_node_fails(node)
            self.assert_incomplete()
        self.assert_fixture_restored()

    def test_no_store_is_created_over_a_restore_that_has_no_header_yet(self):
        with self.pause_restore(with_header=False):
            self.refused(("init",), "is incomplete")
            self.refused(("import", self.write("users.txt", "ada\n")), "is incomplete")
        self.assertEqual(self.collections(), [FIXTURE_NAMES])

    def test_a_restore_without_drop_over_another_store_is_rejected(self):
        self.fill()
        node = start_node(self, self.location)
        self.restore_fixture()
        self.refused(("check", "nobodys"), FIXTURE_NAMES, "without --drop")
        eventually(lambda: ask(node, "nobodys") == "failed", "the node to detect the restore", 30)
        self.mongo(drop=FIXTURE_NAMES)
        self.assertEqual(ask(node, "user1"), "taken")

    def test_a_restore_with_drop_over_another_store_replaces_it(self):
        self.fill()
        self.restore_fixture("--drop")
        self.assert_fixture_restored()

    def test_a_running_node_rejects_a_store_that_a_restore_has_replaced_with_another(self):
        self.fill()
        other_archive = self.run_tool("mongodump", "--archive")
        self.mongo(dropDatabase=1)
        self.restore_fixture()
        node = start_node(self, self.location)
        self.assertEqual(ask(node, "ada", "1"), "claimed")
        self.run_tool("mongorestore", "--archive", "--drop", stdin=other_archive)
        self.assertEqual([ask(node, "user1", "1"), ask(node, "user2")], ["failed"] * 2)
        eventually(lambda: ask(node, "ada") == "failed", "the node to detect the restore", 30)
        self.assertEqual(node.post("/v1/release", {"name": "ada", "owner": "1"}).status, 503)

    def test_a_restore_without_drop_over_the_same_store_loses_no_later_write(self):
        self.restore_fixture()
        self.store("claim", "later", "--owner", "1")
        self.store("rename", "later", "latest", "--owner", "1")
        expected = self.store("export")
        self.restore_fixture()
        self.assertEqual(self.store("export"), expected)

    def test_a_restored_empty_store_keeps_its_reserved_list_when_its_index_is_recreated(self):
        self.store("init")
        self.store("reserve", "acme*")
        expected = self.store("export")
        archive = self.run_tool("mongodump", "--archive")
        self.mongo(dropDatabase=1)
        self.run_tool("mongorestore", "--archive", stdin=archive)
        self.refused(("check", "ada"), "restored with no names", "createIndex({expires: 1}")
        (collection,) = self.collections()
        self.mongo(dropIndexes=collection, index={"expires": 1})
        index = {"key": {"expires": 1}, "name": "expires_1", "sparse": True}
        self.mongo(createIndexes=collection, indexes=[index])
        self.assertEqual(self.store("export"), expected)

    def test_a_dropped_database_is_reported_as_such(self):
        self.fill()
        node = start_node(self, self.location)
        self.mongo(dropDatabase=1)
        self.assertIn("removed or replaced", node.check("user1").json["detail"])
        self.refused(("check", "user1"), "its database was dropped")


class ReplicaSetRestoreTests(RestoreTests):
    def test_a_restore_that_preserves_the_uuid_fails_the_requests_of_a_running_node(self):
        self.restore_fixture("--drop", "--preserveUUID")
        self.addCleanup(self.mongo, dropDatabase=1)
        node = start_node(self, self.location)
        self.assertEqual(ask(node, "nobodys"), "taken")
        with self.pause_restore("--drop", "--preserveUUID"):
            self.assert_node_fails(node)
            self.assert_incomplete()
        self.assertEqual(ask(node, "nobodys"), "taken")
        self.assert_fixture_restored()

    def test_a_lookup_validates_the_index_afterwards_unless_every_name_is_claimed(self):
        self.fill()
        self.store("hold", "held", "--owner", "1")

        def count_validations_after_lookup(*names):
            self.mongo(profile=2)
            path = self.write("names.txt", "\n".join(names))
            self.finish("--store", self.location, "check", "--plain", "--file", path, status=1)
            self.mongo(profile=0)
            entries = self.mongo(find="system.profile", batchSize=1000)["cursor"]["firstBatch"]
            self.mongo(drop="system.profile")
            commands = [entry["command"] for entry in entries]
            (lookup_index,) = (i for i, command in enumerate(commands) if "hint" in command)
            until_header_read = itertools.takewhile(
                lambda command: command.get("find") != "dibs.store", commands[lookup_index:]
            )
            # A slow run can add the periodic validation, which ends with listCollections.
            return sum(
                ("listIndexes" in command) - ("listCollections" in command)
                for command in until_header_read
            )

        self.assertEqual(count_validations_after_lookup("user1", "user2", "user1"), 0)
        self.assertEqual(count_validations_after_lookup("user1", "absent"), 1)
        self.assertEqual(count_validations_after_lookup("user1", "held"), 1)

    def test_an_archive_is_rejected_unless_it_is_restored_to_its_end(self):
        self.fill()
        expected = self.store("export")
        archive = self.run_tool("mongodump", "--archive")
        blocks = archive.split(ARCHIVE_BLOCK_TERMINATOR)[:-1]
        prelude, *collection_blocks = (block + ARCHIVE_BLOCK_TERMINATOR for block in blocks)
        # mongodump writes its collections in either order. This one is the harder to detect.
        collection_blocks.sort(key=lambda block: b"dibs.names." in block)
        for block_count in range(len(collection_blocks)):
            self.mongo(dropDatabase=1)
            truncated = b"".join([prelude, *collection_blocks[:block_count]])
            self.run_tool("mongorestore", "--archive", stdin=truncated, status=1)
            self.refused(("check", "user1"), "restore")
        self.run_tool("mongorestore", "--archive", "--drop", stdin=archive)
        self.assertEqual(self.store("export"), expected)


class ShardedRestoreTests(RestoreTests):
    def shard_fixture_collection(self, key):
        self.home.router.admin(shardCollection=f"{self.database}.{FIXTURE_NAMES}", key=key)

    def test_a_restore_into_a_presharded_collection_is_rejected_until_it_ends(self):
        self.shard_fixture_collection({"_id": "hashed"})
        with self.pause_restore():
            self.assert_incomplete()
        self.assert_fixture_restored()

    def test_a_running_node_rejects_an_unsafe_shard_key_given_to_a_restored_store(self):
        self.restore_fixture()
        node = start_node(self, self.location)
        index = {"key": {"owner": "hashed"}, "name": "owner_hashed"}
        self.mongo(createIndexes=FIXTURE_NAMES, indexes=[index])
        self.shard_fixture_collection(index["key"])
        eventually(lambda: ask(node, "nobodys") == "failed", "the node to detect the key", 30)
        self.assert_node_fails(node)
        self.refused(("check", "nobodys"), "shard key")
