import csv
import os
import signal
import unittest

from dibs_case import DibsCase

SETS = ["linear", "sorted", "hash", "bloom", "cuckoo"]
STORES = ["store", "bloom+store", "cuckoo+store"]
MEMORY_BYTES = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE")


class BenchTest(DibsCase):
    def setUp(self):
        super().setUp()
        self.environment = os.environ | {"TMPDIR": str(self.folder)}

    def bench(self, *arguments):
        return self.json("bench", "--time", "0", *arguments, env=self.environment)

    def test_every_structure_is_measured_and_the_store_is_removed(self):
        rows = {row["structure"]: row for row in self.bench("--count", "2000")}
        self.assertEqual(list(rows), SETS + STORES)
        self.assertEqual(self.files(), [])
        for name, row in rows.items():
            for lookup in ("present", "absent", "batch_present", "batch_absent"):
                times = [0] + [row[f"{lookup}{part}_ns"] for part in ("_low", "", "_high")]
                self.assertEqual(times, sorted(times))
            self.assertGreater(min(row["build_seconds"], row["insert_ns"], row["peak_bytes"]), 0)
            self.assertEqual("remove_ns" in row, name != "bloom")
        for name in ("linear", "sorted", "hash"):
            self.assertEqual(rows[name]["error_rate"], 0)
        for name in ("bloom", "cuckoo"):
            self.assertAlmostEqual(
                rows[name]["error_rate"] / rows[name]["formula_error_rate"], 1, delta=0.3
            )

    def test_the_plan_agrees_with_measured_memory(self):
        for row in self.bench("--count", "1e6", "--sweep", "--structures", ",".join(SETS)):
            plan = {
                one["structure"]: one for one in self.json("plan", "--count", str(row["count"]))
            }
            self.assertAlmostEqual(
                plan[row["structure"]]["memory_bytes"] / row["memory_bytes"], 1, delta=0.05, msg=row
            )

    def test_a_sweep_as_csv_with_plots(self):
        output, _ = self.finish(
            "bench",
            "--count",
            "12000",
            "--sweep",
            "--time=0",
            "--structures",
            "bloom",
            "--csv",
            "--plot",
            "it's `here`",
        )
        rows = list(csv.DictReader(output.splitlines()))
        self.assertEqual([row["count"] for row in rows], ["1000", "10000", "12000"])
        self.assertEqual({(row["layout"], row["remove_ns"]) for row in rows}, {("blocked", "")})
        plots = self.folder / "it's `here`"
        page = (plots / "index.html").read_text()
        pictures = list(plots.glob("*.png"))
        self.assertEqual((len(pictures), page.count("<img")), (8, 8))
        for picture in pictures:
            self.assertIn(picture.name, page)
            self.assertTrue(picture.read_bytes().startswith(b"\x89PNG"))

    def test_one_name_is_enough_for_the_table(self):
        output = self.dibs("bench", "--count", "1", "--structures", "sorted", "--time=0")
        self.assertRegex(output, r"\nsorted .* ns ±\d+%")

    def test_a_file_loses_its_repeats_and_gets_names_that_are_absent(self):
        # Every ending of "a" is taken, so an absent name has to be searched for.
        names = [f"a{end}" for end in "abcdefghijklmnopqrstuvwxyz0123456789"] + [
            "мария",
            'o"b,c',
            "x" * 256,
        ]
        self.write("names.txt", "\r\n".join(names + ["AB", "ab"]))
        output, errors = self.finish(
            "bench",
            "--file",
            "names.txt",
            "--structures",
            "hash,bloom+store",
            "--time=0",
            "--csv",
            env=self.environment,
        )
        self.assertIn("left out 2 repeats", errors)
        self.assertEqual(
            [row["count"] for row in csv.DictReader(output.splitlines())], ["39", "39"]
        )

    @unittest.skipIf(MEMORY_BYTES > 300 * 2**30, "this machine could hold them")
    def test_a_size_beyond_memory_is_skipped_with_the_reason(self):
        (row,) = self.bench("--count", "1e10", "--style", "long", "--structures", "linear")
        self.assertIn("GiB of memory", row["skipped"])

    def test_a_store_beyond_the_limit_is_skipped_with_the_reason(self):
        (row,) = self.bench("--count", "2000", "--structures", "store", "--store-limit", "1999")
        self.assertIn("--store-limit", row["skipped"])

    def test_an_interrupted_run_removes_its_store(self):
        run = self.start(
            "bench",
            "--count",
            "5000",
            "--structures",
            ",".join(STORES),
            "--json",
            env=self.environment,
        )
        run.stdout.readline()
        run.terminate()
        self.assertEqual(run.wait(), -signal.SIGTERM)
        self.assertEqual(self.files(), [])

    def test_a_file_takes_the_options_that_its_errors_advise(self):
        self.write("names.txt", "user\nann\nbob\n")
        arguments = ["--file", "names.txt", "--structures", "hash"]
        self.assert_error(["bench", *arguments], "--no-header")
        (row,) = self.bench(*arguments, "--no-header")
        self.assertEqual(row["count"], 3)

    def test_an_option_that_would_have_no_effect_is_refused(self):
        for option in (
            "--error-rate=1%",
            "--bloom-layout=classic",
            "--fingerprint-bits=8",
            "--bucket-size=2",
            "--store-limit=5",
            "--column=1",
        ):
            self.assert_error(["bench", "--structures=hash", option], "has no effect")

    def test_mistakes_are_reported_before_any_measuring(self):
        self.assert_error(
            ["bench", "--plot", "plots"], "gnuplot", env=os.environ | {"PATH": str(self.folder)}
        )
        self.assert_error(["bench", "--plot", self.write("file", "")], "file", "Not a directory")
        self.assert_error(["bench", "--file", "file"], "no names")
        self.assert_error(["bench", "--file", "missing"], "missing")
        self.assert_error(["bench", "--file", self.write("bad", b"good\nb\xffd\n")], "bad:2")
        self.assert_error(["bench", "--file", "bad", "--count", "5"], "--count")
        self.assert_error(["bench", "--csv", "--json"], "not both")
        self.assert_error(["bench", "--structures", "hash,trie"], "trie", "cuckoo+store")
        self.assert_error(["bench", "--fingerprint-bits", "7"], "8, 12, 16 or 32")
        for count in ("0", "-1", "1e11"):
            self.assert_error(["bench", "--count", count], "--count")


if __name__ == "__main__":
    unittest.main()
