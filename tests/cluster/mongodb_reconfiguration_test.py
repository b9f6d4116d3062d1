"""dibs on a MongoDB replica set of one member that is restarted with other options."""

from pathlib import Path

from dibs_case import DIBS, DibsCase
from loopback import eventually
from mongodb_cluster import Deployment, ReplicaSet, Server
from race import ask, start_node

NAMES = [f"user{number}" for number in range(40)]


class ReconfigurationTest(DibsCase):
    def setUp(self):
        super().setUp()
        self.deployment = self.enterContext(Deployment(Path(DIBS).parent))
        self.replica_set = ReplicaSet(self.deployment, "first", 1)
        self.replica_set.initiate()
        (self.server,) = self.replica_set.members
        self.original_arguments = self.server.arguments
        self.location = self.replica_set.location("dibs")

    def restart_server(self, *options):
        self.server.arguments = [*self.original_arguments, *options]
        self.server.restart()
        self.replica_set.primary()

    def get_names_collection(self):
        reply = self.deployment.command(
            self.location, "dibs", listCollections=1, filter={"name": {"$ne": "dibs.store"}}
        )
        return reply["cursor"]["firstBatch"][0]["name"]

    def assert_rejected(self, location, message):
        for command in ("check user1", "claim user1", "export", "init"):
            self.assert_error(("--store", location, *command.split()), message)

    def assert_node_fails(self, node):
        results = {ask(node, name, owner) for name in NAMES for owner in (None, "other")}
        self.assertEqual(results, {"failed"})

    def test_a_replica_set_that_becomes_a_shard_is_usable_only_through_mongos(self):
        config = ReplicaSet(self.deployment, "config", 1, "--configsvr")
        second = ReplicaSet(self.deployment, "second", 1, "--shardsvr")
        self.finish("--store", self.location, "import", "-", stdin="\n".join(NAMES))
        expected = self.dibs("--store", self.location, "export")
        collection = self.get_names_collection()
        direct_node = start_node(self, self.location)
        self.assertEqual(ask(direct_node, "user1"), "taken")

        self.restart_server("--shardsvr")
        config.initiate()
        second.initiate()
        router = Server(self.deployment, "mongos", f"--configdb=config/{config.hosts}")
        eventually(router.hello, "mongos to start")
        for shard in (self.replica_set, second):
            router.admin(addShard=f"{shard.name}/{shard.hosts}")
        router_location = f"mongodb://{router.address}/dibs"
        router_node = start_node(self, router_location)
        namespace = f"dibs.{collection}"
        router.admin(shardCollection=namespace, key={"_id": 1})
        router.admin(split=namespace, middle={"_id": "user2"})
        self.server.admin(setParameter=1, orphanCleanupDelaySecs=0)
        router.admin(moveChunk=namespace, find={"_id": "user2"}, to="second", _waitForDelete=True)

        self.assert_node_fails(direct_node)
        self.assert_rejected(self.location, "is a shard")
        self.assert_rejected(second.location("dibs"), "is a shard")
        self.assert_rejected(config.location("dibs"), "is a config server")
        self.assertEqual(self.dibs("--store", router_location, "export"), expected)
        self.assertEqual({ask(router_node, name, "other") for name in NAMES}, {"taken"})
        self.assertEqual(ask(router_node, "zoe", "1"), "claimed")

        self.restart_server()
        self.assert_node_fails(direct_node)
        self.assert_error(("--store", self.location, "check", "user2"), "without --shardsvr")

    def test_the_read_write_role_suffices_to_use_a_store_and_to_detect_a_shard(self):
        user = {"createUser": "dibs", "pwd": "password", "roles": ["readWrite"]}
        self.deployment.command(self.location, "dibs", **user)
        key_path = self.folder / self.write("key", "replicasetkey")
        key_path.chmod(0o600)
        self.restart_server(f"--keyFile={key_path}")
        location = self.location.replace("//", "//dibs:password@")
        self.finish("--store", location, "import", "-", stdin="\n".join(NAMES))
        node = start_node(self, location)
        self.assertEqual([ask(node, "user1"), ask(node, "zoe", "1")], ["taken", "claimed"])

        self.restart_server(f"--keyFile={key_path}", "--shardsvr")
        self.assert_node_fails(node)
        self.assert_rejected(location, "is a shard")
