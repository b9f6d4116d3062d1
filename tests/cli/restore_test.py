"""`dibs restore`, and exports that are read slowly."""

import shutil
import unittest
from pathlib import Path

from live_store_case import INDEXES, LiveStoreCase

RELEASED_STORE = Path(__file__).parent.parent / "fixtures" / "0.1.0" / "store.db"


class RestoreTest(LiveStoreCase):
    def restore(self, *arguments):
        """Returns the path of the replaced store, or None."""
        [report] = self.json("restore", *arguments)
        self.assertEqual(report["status"], "restored")
        return report.get("replaced")

    def assert_restored(self):
        self.assert_answer("check later", "free later")
        self.assert_answer("check user1999", "taken user1999")
        self.assertEqual(self.dibs("verify"), "ok\n")

    def read_file(self, name):
        return (self.folder / name).read_bytes()

    def test_running_checkers_follow_and_the_replaced_store_is_kept(self):
        checkers = [self.start_checker(index) for index in INDEXES]
        self.assert_answer("claim marta", "claimed marta")
        backup = self.read_file("old.db")
        replaced = self.restore("old.db")
        for checker in checkers:
            self.assertEqual(self.check_name(checker, "later"), "free")
            self.assertEqual(self.check_name(checker, "user7"), "taken")
        self.assert_restored()
        self.assertEqual(self.read_file("old.db"), backup)
        self.restore(replaced)
        for checker in checkers:
            self.assertEqual(self.check_name(checker, "marta"), "taken")

    def test_a_bad_backup_changes_nothing(self):
        backup = self.read_file("old.db")
        self.write("empty.db", "")
        self.write("truncated.db", backup[: len(backup) // 2])
        self.write("damaged.db", backup[:-8192] + b"\xa5" * 4096 + backup[-4096:])
        self.write("export.jsonl", self.dibs("export"))
        self.run_sql("foreign.db", "CREATE TABLE names(key)")
        for name, sql in (
            ("newer.db", "PRAGMA user_version = 99"),
            ("newer-rule.db", "UPDATE settings SET rule_version = 99"),
            ("edited.db", "DELETE FROM names WHERE key = 'user1'"),
        ):
            self.write(name, backup)
            self.run_sql(name, sql)
        self.dibs("init", "--store", "other.db")
        files, store = self.files(), self.read_file("dibs.db")
        for name, cause in (
            ("mistyped.db", "No such file"),
            ("empty.db", "not a dibs store"),
            ("truncated.db", "damaged"),
            ("damaged.db", "damaged"),
            ("export.jsonl", "not a dibs store"),
            ("foreign.db", "not a dibs store"),
            (".", "not a dibs store"),
            ("newer.db", "format 99"),
            ("newer-rule.db", "version 99"),
            ("edited.db", "behind the change log"),
            ("other.db", "another store"),
            ("dibs.db", "the store itself"),
        ):
            with self.subTest(name):
                self.assert_error(["restore", name], cause)
                self.assertEqual((self.files(), self.read_file("dibs.db")), (files, store))

    def test_a_copy_that_lacks_its_wal_is_not_a_backup(self):
        self.start_checker()
        self.assert_answer("claim marta", "claimed marta")
        shutil.copyfile(self.folder / "dibs.db", self.folder / "copy.db")
        self.assert_error(["restore", "copy.db"], "WAL that is missing")

    def test_force_restores_another_store_and_stops_the_old_checkers(self):
        checkers = [self.start_checker(index) for index in INDEXES]
        self.restore(str(RELEASED_STORE), "--force")
        for checker in checkers:
            self.assertEqual(self.check_name(checker, "later"), "")
        self.assert_answer("claim later", "claimed later")
        self.assertEqual(self.dibs("verify"), "ok\n")

    def test_a_missing_or_empty_store_is_restored(self):
        (self.folder / "dibs.db").unlink()
        self.assertIsNone(self.restore("old.db"))
        self.assert_restored()
        (self.folder / "dibs.db").unlink()
        self.dibs("init")
        self.restore("old.db")
        self.assert_restored()

    def test_a_store_that_cannot_be_opened_is_moved_aside_with_its_wal(self):
        checker = self.start_checker()
        self.assert_answer("claim marta", "claimed marta")
        self.kill_checker(checker)
        shutil.copyfile(self.folder / "old.db", self.folder / "dibs.db")
        (self.folder / "dibs.db").chmod(0o660)
        wal = self.read_file("dibs.db-wal")
        self.assert_error(["restore", str(RELEASED_STORE)], "another store")
        replaced = self.restore("old.db")
        self.assertEqual(self.read_file(f"{replaced}-wal"), wal)
        self.assertEqual((self.folder / "dibs.db").stat().st_mode & 0o777, 0o660)
        self.assert_restored()

    def test_a_file_that_is_not_a_store_is_replaced_only_by_force(self):
        self.write("dibs.db", "username\nmarta\n")
        self.assert_error(["restore", "old.db"], "--force")
        self.assertEqual(self.read_file(self.restore("old.db", "--force")), b"username\nmarta\n")
        self.assert_restored()

    def test_any_path_can_name_the_backup(self):
        (self.folder / "old.db").rename(self.folder / "file:100% ?mode=memory#.db")
        self.restore("file:100% ?mode=memory#.db")
        self.assert_restored()


class PausedExportTest(LiveStoreCase):
    def test_a_paused_reader_lets_the_wal_be_checkpointed_and_gets_one_snapshot(self):
        self.dibs("import", "-", stdin="".join(f"more{number}\n" for number in range(50_000)))
        expected = self.dibs("export").encode()
        export = self.start("export", bufsize=0)
        first_byte = export.stdout.read(1)
        self.assert_answer("claim marta", "claimed marta")
        # A checkpoint in this mode waits for the export's snapshot, and reports if it stayed.
        results = (self.run_sql("dibs.db", "PRAGMA wal_checkpoint(TRUNCATE)") for _ in range(6))
        self.assertIn([(0, 0, 0)], results)
        self.assertIsNone(export.poll())
        self.assertEqual(first_byte + export.stdout.read(), expected)
        self.assertEqual(export.wait(), 0)


unittest.main()
