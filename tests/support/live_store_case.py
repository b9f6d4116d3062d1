"""A test case with a store that has a backup, and long-running processes that use the store."""

import sqlite3
import subprocess
from contextlib import closing

from dibs_case import DibsCase

INDEXES = ("none", "hash", "bloom")


class LiveStoreCase(DibsCase):
    """old.db is a backup with `user0` to `user1999`. dibs.db has those, and `later` too."""

    def setUp(self):
        super().setUp()
        self.dibs("import", "-", stdin="".join(f"user{number}\n" for number in range(2000)))
        self.dibs("backup", "old.db")
        self.assert_answer("claim later", "claimed later")

    def start_checker(self, index="hash"):
        checker = self.start(
            "check", "--file", "-", "--index", index, stdin=subprocess.PIPE, bufsize=0
        )
        self.assertEqual(self.check_name(checker, "later"), "taken")
        return checker

    def check_name(self, checker, name):
        """Returns the verdict, or an empty string if the checker has failed."""
        checker.stdin.write(f"{name}\n".encode())
        return checker.stdout.readline().decode().partition("\t")[0]

    def stop_checker(self, checker):
        checker.stdin.close()
        checker.wait()

    def kill_checker(self, checker):
        checker.kill()
        checker.wait()

    def run_sql(self, path, sql):
        with closing(sqlite3.connect(self.folder / path, isolation_level=None)) as database:
            return database.execute(sql).fetchall()
