"""Options, help, the choice of store, and failures to write."""

import os
import re
import shlex
import sqlite3
import unittest

from dibs_case import DibsCase

STORE_COMMANDS = (
    "check marta",
    "check --file -",
    "claim marta",
    "hold marta --owner 1",
    "release marta --force",
    "rename marta bob --owner 1",
    "suggest marta",
    "reserve acme",
    "show marta",
    "export",
    "backup copy.db",
    "stats",
    "verify",
)


class Help(DibsCase):
    def commands(self):
        listing = self.dibs("--help").split("Commands:\n")[1].split("\n\n")[0]
        return [line.split()[0] for line in listing.splitlines()]

    def test_the_overview_has_four_spellings(self):
        pages = {self.dibs(*words) for words in ([], ["help"], ["--help"], ["-h"])}
        self.assertEqual(len(pages), 1)
        self.assertLessEqual({"init", "import", "check", "claim", "gen"}, set(self.commands()))

    def test_each_command_has_a_page_with_examples_that_fits_a_terminal(self):
        for command in self.commands():
            page = self.dibs(command, "--help")
            self.assertEqual(page, self.dibs("help", command))
            self.assertIn(f"dibs {command}", page.split("Examples:")[1])
            self.assertLessEqual(max(map(len, page.splitlines())), 80, page)
        self.assertEqual(self.files(), [])

    def test_a_long_option_stays_apart_from_its_help(self):
        for command in self.commands():
            options = self.dibs("help", command).split("Options:")[1].split("Examples:")[0]
            for line in re.findall(r"^  --.*", options, re.MULTILINE):
                self.assertRegex(line, r"^  --[a-z-]+( [A-Z]+)?($|  )")

    def test_the_options_of_every_example_are_accepted(self):
        for command in self.commands():
            examples = self.dibs("help", command).split("Examples:")[1]
            for line in re.findall(r"(?:^ +|\| )dibs ([^|<>\n]*)", examples, re.MULTILINE):
                self.assertRegex(
                    self.dibs("--version", *shlex.split(line)), r"^dibs \d+\.\d+\.\d+\n$"
                )


class Mistakes(DibsCase):
    def test_a_mistake_is_named_and_creates_nothing(self):
        for line, message in {
            "chekc marta": "unknown command 'chekc'",
            "--json": "a command is needed",
            "check --fiel x": "unknown option --fiel",
            "check -marta": "put -- before a name",
            "check --file": "--file needs a value",
            "check --json=yes x": "--json takes no value",
            "check --file a --file b": "--file is given twice",
            "check": "either NAME... or --file",
            "check marta --file a": "either NAME... or --file",
            "check x --index btree": "'btree' is not auto, none, linear, sorted, hash, bloom or cuckoo",
            "claim": "claim needs NAME",
            "claim marta bob": "'bob' is one operand too many",
            "claim marta --owner=": "--owner: the value is empty",
            "hold marta": "--owner ID is needed",
            "rename marta --owner 1": "rename needs OLD NEW",
            "import": "import needs FILE...",
            "init --rule latin": "'latin' is not unicode, ascii, email or exact",
            "init --min-length 9 --max-length 3": "length",
            "gen": "--count N is needed",
        }.items():
            with self.subTest(line):
                self.assert_error(line.split(), message)
                self.assertEqual(self.files(), [])

    def test_an_option_that_would_have_no_effect_is_named(self):
        self.dibs("import", "-", stdin="marta\n")
        for line, message in {
            "check marta --column 1": "--column has no effect without --file",
            "check marta --encoding latin1": "--encoding has no effect without --file",
            "check marta --no-header": "--no-header has no effect without --file",
            "check marta --plain": "--plain has no effect without --file",
            "check marta --error-rate 1%": "--error-rate has no effect",
            "check --file - --index hash --error-rate 1%": "--error-rate has no effect",
            "stats --index sorted --error-rate 1%": "--error-rate has no effect",
            "verify --index none --error-rate 1%": "--error-rate has no effect",
            "release marta --owner 1 --force": "either --owner ID or --force",
            "import - --cooldown 0": "cool",
        }.items():
            with self.subTest(line):
                self.assert_error(line.split(), message, stdin="bob\n")
        self.dibs("check", "--file", "-", "--error-rate", "1%")  # auto can be a filter

    def test_a_users_text_cannot_drive_the_terminal_through_an_error(self):
        for arguments in (["\x1b[2J"], ["import", "\x1b[2J"], ["stats", "--store", "\x1b[2J"]):
            self.assertNotIn("\x1b", self.assert_error(arguments, r"\x1b[2J"))


class Location(DibsCase):
    def test_the_option_comes_before_the_variable_and_that_before_the_default(self):
        environment = {**os.environ, "DIBS_STORE": "variable.db"}
        self.dibs("init", "--store", "after.db", env=environment)
        self.dibs("--store", "before.db", "init", env=environment)
        self.assertEqual(self.files(), ["after.db", "before.db"])
        self.dibs("init", env=environment)
        self.dibs("init")
        self.assertEqual(self.files(), ["after.db", "before.db", "dibs.db", "variable.db"])

    def test_a_missing_store_is_an_error_and_is_not_created(self):
        for command in STORE_COMMANDS:
            self.assert_error(command.split(), "dibs.db", stdin="marta\n")
        self.assertEqual(self.files(), [])

    def test_a_foreign_store_is_an_error_and_is_left_alone(self):
        database = sqlite3.connect(self.folder / "other.db")
        database.execute("CREATE TABLE users (name TEXT)")
        database.close()
        for name in ("other.db", self.write("notes.txt", "marta\n" * 100), self.write("empty", "")):
            before = (self.folder / name).read_bytes()
            for command in (*STORE_COMMANDS, "init", "import -"):
                self.assert_error([*command.split(), "--store", name], name, stdin="marta\n")
            self.assertEqual((self.folder / name).read_bytes(), before)
        self.assertEqual(self.files(), ["empty", "notes.txt", "other.db"])


class FailedOutput(DibsCase):
    COMMANDS = (
        "--help",
        "check marta",
        "check --file -",
        "export",
        "stats",
        "reserve --list",
        "gen --count 1e10",
        "gen --count 1e10 --json",
    )

    def assert_all_fail(self, descriptor, cause):
        self.addCleanup(os.close, descriptor)
        self.dibs("init")
        for command in self.COMMANDS:
            self.assert_error(command.split(), cause, stdin="marta\n", stdout=descriptor)

    def test_a_full_disk_is_an_error(self):
        self.assert_all_fail(os.open("/dev/full", os.O_WRONLY), "No space left")

    def test_a_closed_pipe_ends_the_command_with_an_error(self):
        reader, writer = os.pipe()
        os.close(reader)
        self.assert_all_fail(writer, "Broken pipe")


unittest.main()
