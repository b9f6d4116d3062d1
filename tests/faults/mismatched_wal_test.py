"""A database file and a WAL that do not belong together give errors, never `free`."""

import os
import shutil
import subprocess
import unittest
from pathlib import Path

from dibs_case import DIBS
from live_store_case import INDEXES, LiveStoreCase

RELEASED_STORE = Path(__file__).parent.parent / "fixtures" / "0.1.0" / "store.db"


class MismatchedWalTest(LiveStoreCase):
    def copy_file(self, source, destination):
        """Overwrites the destination in place, as cp does."""
        shutil.copyfile(self.folder / source, self.folder / destination)

    def move_file(self, source, destination):
        (self.folder / source).rename(self.folder / destination)

    def claim_into_wal(self):
        """Returns the checker that keeps the WAL open."""
        checker = self.start_checker()
        self.assert_answer("claim marta", "claimed marta")
        return checker

    def assert_checker_fails(self, checker):
        """An index may answer from before the overwrite, until its watcher's next look."""
        for _ in range(1_000_000):
            verdict = self.check_name(checker, "later")
            if verdict != "taken":
                break
        self.assertEqual(verdict, "")
        self.assertEqual(checker.wait(), 2)
        self.assertIn(b"overwritten", checker.stderr.read())

    def assert_store_is_rejected(self, path, cause):
        for command in (["check", "marta"], ["claim", "marta"], ["verify"], ["export"]):
            self.assert_error([*command, "--store", path], cause, "dibs restore")

    def test_cp_over_a_live_store_fails_every_process_also_after_a_restart(self):
        checkers = [self.start_checker(index) for index in INDEXES]
        self.assert_answer("claim marta", "claimed marta")
        self.copy_file("dibs.db", "original.db")
        self.copy_file("old.db", "dibs.db")
        self.assert_store_is_rejected("dibs.db", "belongs to another database")
        for checker in checkers:
            self.assert_checker_fails(checker)
        self.assert_store_is_rejected("dibs.db", "belongs to another database")
        self.copy_file("original.db", "dibs.db")
        self.assert_answer("check marta", "taken marta")

    def test_cp_over_a_live_store_with_an_empty_wal_fails_its_checkers(self):
        checkers = [self.start_checker(index) for index in INDEXES]
        self.copy_file("old.db", "dibs.db")
        for checker in checkers:
            self.assert_checker_fails(checker)
        self.assertEqual(self.dibs("verify"), "ok\n")

    def test_every_kind_of_older_copy_is_told_from_the_original(self):
        self.copy_file("dibs.db", "stopped.db")
        checker = self.claim_into_wal()
        self.run_sql("dibs.db", f"VACUUM INTO '{self.folder / 'vacuumed.db'}'")
        subprocess.run(["sqlite3", "dibs.db", ".backup shell.db"], cwd=self.folder, check=True)
        self.dibs("init", "--store", "other.db")
        self.write("empty.db", "")
        self.kill_checker(checker)
        for copy in ("stopped.db", "vacuumed.db", "shell.db", "other.db", "empty.db"):
            with self.subTest(copy):
                self.move_file(copy, "dibs.db")
                self.assert_store_is_rejected("dibs.db", "belongs to another database")

    def test_a_store_from_the_first_release_is_protected_from_its_first_write(self):
        self.copy_file(RELEASED_STORE, "dibs.db")
        self.assert_answer("claim later", "claimed later")
        self.copy_file(RELEASED_STORE, "dibs.db")
        checker = self.start("check", "--file", "-", stdin=subprocess.PIPE, bufsize=0)
        self.assertEqual(self.check_name(checker, "newcomer"), "free")
        self.assert_answer("claim newcomer", "claimed newcomer")
        self.copy_file(RELEASED_STORE, "dibs.db")
        self.assert_store_is_rejected("dibs.db", "belongs to another database")

    def test_mv_of_a_live_store_keeps_its_claims_through_a_clean_stop(self):
        checker = self.claim_into_wal()
        self.move_file("dibs.db", "site.db")
        self.assert_store_is_rejected("site.db", "WAL that is missing")
        self.stop_checker(checker)
        self.assert_answer("check marta --store site.db", "taken marta")
        self.assertEqual(self.dibs("verify", "--store", "site.db"), "ok\n")

    def test_mv_without_the_wal_is_rejected_until_the_wal_follows(self):
        self.kill_checker(self.claim_into_wal())
        self.move_file("dibs.db", "site.db")
        self.assert_store_is_rejected("site.db", "WAL that is missing")
        self.move_file("dibs.db-wal", "site.db-wal")
        self.assert_answer("check marta --store site.db", "taken marta")

    def test_a_clean_stop_leaves_a_store_that_is_in_use_under_its_new_name(self):
        checker = self.claim_into_wal()
        self.move_file("dibs.db", "site.db")
        self.move_file("dibs.db-wal", "site.db-wal")
        self.assert_answer("claim nadia --store site.db", "claimed nadia")
        self.stop_checker(checker)
        for name in ("marta", "nadia"):
            self.assert_answer(f"check {name} --store site.db", f"taken {name}")

    def test_a_clean_stop_keeps_the_wal_of_a_file_that_left_the_file_system(self):
        checker = self.claim_into_wal()
        self.copy_file("dibs.db", "site.db")
        (self.folder / "dibs.db").unlink()
        self.stop_checker(checker)
        self.move_file("dibs.db-wal", "site.db-wal")
        self.assert_answer("check marta --store site.db", "taken marta")

    def test_a_new_store_keeps_the_wal_of_one_that_was_moved(self):
        self.kill_checker(self.claim_into_wal())
        self.move_file("dibs.db", "site.db")
        self.dibs("init")
        [kept_wal] = self.folder.glob("dibs.db.replaced-*-wal")
        self.move_file(kept_wal, "site.db-wal")
        self.assert_answer("check marta --store site.db", "taken marta")

    def test_a_wal_without_a_token_is_bound_on_opening(self):
        script = (".dbconfig no_ckpt_on_close on", "UPDATE names SET owner = '7'")
        subprocess.run(["sqlite3", "dibs.db", *script], cwd=self.folder, check=True)
        self.kill_checker(self.start_checker())
        self.move_file("dibs.db", "site.db")
        self.assert_store_is_rejected("site.db", "WAL that is missing")

    def test_cp_over_an_unwritten_store_from_the_first_release_is_noticed(self):
        self.copy_file(RELEASED_STORE, "dibs.db")
        os.utime(self.folder / "dibs.db", (1, 1))
        checker = self.start(
            "check", "--file", "-", "--index", "none", stdin=subprocess.PIPE, bufsize=0
        )
        self.assertEqual(self.check_name(checker, "newcomer"), "free")
        self.copy_file(RELEASED_STORE, "dibs.db")
        self.assertEqual(self.check_name(checker, "newcomer"), "")

    def test_a_copy_of_a_live_store_is_rejected_but_can_be_salvaged(self):
        self.claim_into_wal()
        self.copy_file("dibs.db", "copy.db")
        self.assert_store_is_rejected("copy.db", "WAL that is missing")
        subprocess.run(["sqlite3", "copy.db", ".backup salvaged.db"], cwd=self.folder, check=True)
        self.assert_answer("check later --store salvaged.db", "taken later")

    def test_other_sqlite_programs_raise_no_false_alarm(self):
        checker = self.start_checker("none")
        for number, sql in enumerate(
            (
                "PRAGMA wal_checkpoint",
                "PRAGMA wal_checkpoint(TRUNCATE)",
                "CREATE VIEW owners AS SELECT owner FROM names",
                "CREATE INDEX by_owner ON names(owner)",
                "ANALYZE",
                "VACUUM",
            )
        ):
            self.assert_answer(f"claim marta{number}", f"claimed marta{number}")
            self.run_sql("dibs.db", sql)
            self.assertEqual(self.check_name(checker, f"marta{number}"), "taken", sql)
        self.assert_answer("claim marta", "claimed marta")
        self.kill_checker(checker)
        self.run_sql("dibs.db", "SELECT * FROM settings")
        self.assertNotIn("dibs.db-wal", self.files())
        self.assert_answer("check marta", "taken marta")

    def test_a_restore_by_the_sqlite_shell_is_followed(self):
        checker = self.claim_into_wal()
        subprocess.run(["sqlite3", "dibs.db", ".restore old.db"], cwd=self.folder, check=True)
        self.assertEqual(self.check_name(checker, "later"), "free")
        self.assert_answer("claim later", "claimed later")
        self.assertEqual(self.check_name(checker, "later"), "taken")


class TwoPathsTest(LiveStoreCase):
    def test_a_hard_link_is_rejected_under_both_names(self):
        os.link(self.folder / "dibs.db", self.folder / "link.db")
        for path in ("dibs.db", "link.db"):
            self.assert_error(["claim", "marta", "--store", path], "2 hard links", "symbolic")
        (self.folder / "link.db").unlink()
        self.assert_answer("claim marta", "claimed marta")

    def test_a_symbolic_link_shares_the_wal(self):
        self.start_checker()
        (self.folder / "link.db").symlink_to("dibs.db")
        self.assert_answer("claim marta --store link.db", "claimed marta")
        self.assert_answer("claim marta", "taken marta")

    def claim_through_mount(self, source, target, path):
        script = 'mount --bind "$1" "$2" && exec "$3" claim marta --store "$4"'
        command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh"]
        return subprocess.run(
            [*command, source, target, DIBS, path],
            cwd=self.folder,
            capture_output=True,
            text=True,
            check=False,
        )

    def test_a_mounted_file_is_rejected_and_a_mounted_directory_is_not(self):
        if subprocess.run(
            ["unshare", "--map-root-user", "--mount", "true"], check=False
        ).returncode:
            self.skipTest("user namespaces are not available")
        (self.folder / "data").mkdir()
        self.write("data/dibs.db", "")
        result = self.claim_through_mount("dibs.db", "data/dibs.db", "data/dibs.db")
        self.assertEqual(result.returncode, 2)
        self.assertIn("Mount the directory", result.stderr)
        result = self.claim_through_mount(".", "data", "data/dibs.db")
        self.assertEqual(result.stdout, "claimed\tmarta\n", result.stderr)


unittest.main()
