"""Runs what the manual shows. CONTRIBUTING.md says how a page marks a block that cannot run."""

import os
import re
import shlex
import signal
import subprocess
import tempfile
import unittest
from pathlib import Path

from dibs_case import DIBS, TIMEOUT_SECONDS, DibsCase
from loopback import free_port
from pages import PAGES, ROOT, anchors, blocks, relative_links, steps

SAMPLES = {
    "users.txt": "alice\nBob\ncarol.k\n",
    "users.csv": "id,username\n1,alice\n2,Bob\n3,carol.k\n",
    "candidates.txt": "bob\ndave\n",
}
DEFAULT_ADDRESS = r"(?:127\.0\.0\.1|localhost):8080"

# What would reach beyond the scratch folder and the page's own server, if it were run.
OUTSIDE = re.compile(
    rf"""://(?!{DEFAULT_ADDRESS})
      | --listen[ =](?!{DEFAULT_ADDRESS})
      | \bcurl\b(?!(?:.*\\\n)*.*{DEFAULT_ADDRESS})
      | (?<![\w-])(?:sudo|apt|apt-get|dpkg|systemctl|git|make|cmake|psql|mysql|mongosh)\s
      | [\s=>](?:~/|/(?:etc|var|usr|opt|srv|run)/)""",
    re.VERBOSE,
)

# A C block with no main() is the body of this function, and may use its parameters.
FRAGMENT = """#include <dibs/dibs.h>
#include <stdio.h>
{includes}
static void fragment(dibs_checker *checker, dibs_name name, dibs_name owner) {{ {{
{body}
}} }}

int main(void) {{
    dibs_checker *checker = NULL;
    if (dibs_open(&checker, "dibs.db", NULL, NULL) != DIBS_OK) {{
        return 1;
    }}
    fragment(checker, (dibs_name){{"marta", 5}}, (dibs_name){{"42", 2}});
    dibs_close(checker);
}}
"""


def as_pattern(shown):
    """`...` stands for anything, and the amount of white space does not matter."""
    parts = (re.escape(" ".join(part.split())) for part in shown.split("..."))
    return re.compile("^" + ".*".join(parts) + "$")


def without_comments(script):
    return re.sub(r"(^|\s)#.*", "", script)


def arguments_of(program, script):
    """The arguments of each call of a program in a script, up to any redirection."""
    for line in script.replace("\\\n", " ").splitlines():
        start = rf"(?:^|[|;&]|sudo) *(?:\w+=\S+ +)*(?:build/)?{program} ([^|;&<>]*)"
        for arguments in re.findall(start, without_comments(line)):
            yield shlex.split(arguments)


class Docs(DibsCase):
    def enter_scratch_folder(self, with_store):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="dibs-docs-")))
        (self.folder / "build").symlink_to(Path(DIBS).parent)
        for name, content in SAMPLES.items():
            self.write(name, content)
        if with_store:
            self.finish("import", "users.txt")

    def run_script(self, script, **variables):
        """Gives the exit status and the output. Nothing that it starts outlives it."""
        with tempfile.TemporaryFile("w+") as output, subprocess.Popen(
            ["bash", "-c", script],
            cwd=self.folder,
            env={**os.environ, "DIBS": DIBS, **variables},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        ) as shell:
            try:
                shell.wait(TIMEOUT_SECONDS)
            except subprocess.TimeoutExpired:
                os.killpg(shell.pid, signal.SIGKILL)
            output.seek(0)
            return shell.wait(), output.read()

    def run_session(self, session):
        port = str(free_port())
        address = f"127.0.0.1:{port}"
        script = [Path(__file__).with_name("session.sh").read_text()]
        for step in session:
            outside = OUTSIDE.search(without_comments(step.command))
            self.assertIsNone(outside, f"{step.place} needs <!-- not run: REASON -->")
            on_error = "'judge $?'" if step.output is None else "-"
            command = re.sub(DEFAULT_ADDRESS, address, step.command)
            script += [f"trap {on_error} ERR", r"printf '\0'", re.sub(r" &$", "", command, 0, re.M)]
        status, printed = self.run_script("\n".join([*script, "exit 0"]), PORT=port, ROOT=str(ROOT))

        outputs = printed.replace(address, "127.0.0.1:8080").split("\0")[1:]
        for step, output in zip(session, outputs):
            if step.output is not None:
                pattern = as_pattern(step.output)
                self.assertRegex(" ".join(output.split()), pattern, f"{step.place}: {step.command}")
        self.assertEqual(status, 0, f"{session[len(outputs) - 1].place}: {outputs[-1]}")

    def test_commands_succeed_and_print_what_the_page_shows(self):
        for page in PAGES:
            session = [step for block in blocks(page) if block.runs for step in steps(block)]
            if session:
                with self.subTest(page=page.name):
                    first = re.search(r"dibs (\w+)", "\n".join(step.command for step in session))
                    self.enter_scratch_folder(first and first[1] not in ("init", "import"))
                    self.run_session(session)

    def test_commands_that_cannot_run_name_real_options_and_targets(self):
        targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
        marked = [block for page in PAGES for block in blocks(page) if not block.runs]
        for step in (step for block in marked for step in steps(block)):
            with self.subTest(place=step.place):
                for arguments in arguments_of("dibs", step.command):
                    self.dibs("--help", *arguments)  # reads every option, and does nothing
                for arguments in arguments_of("make", step.command):
                    named = {word for word in arguments if re.fullmatch(r"[a-z][\w-]*", word)}
                    self.assertLessEqual(named, set(targets))

    def test_c_examples_compile_and_run(self):
        flags = f"-I {shlex.quote(str(ROOT / 'include'))} -L build -ldibs -ldibs-sets"
        for block in (block for page in PAGES for block in blocks(page)):
            if block.language == "c" and block.runs and not block.source_path:
                with self.subTest(place=block.place):
                    self.enter_scratch_folder(with_store=True)
                    include = re.compile(r"^#include.*", re.MULTILINE)
                    fragment = FRAGMENT.format(
                        includes="\n".join(include.findall(block.text)),
                        body=include.sub("", block.text),
                    )
                    self.write("example.c", block.text if "main(" in block.text else fragment)
                    status, output = self.run_script(
                        f"cc -std=c11 -Werror example.c {flags} && LD_LIBRARY_PATH=build ./a.out"
                    )
                    self.assertEqual(status, 0, output)

    def test_blocks_that_show_a_file_equal_that_file(self):
        for block in (block for page in PAGES for block in blocks(page)):
            if block.source_path:
                self.assertEqual(block.text, block.source_path.read_text(), block.place)

    def test_troubleshooting_quotes_messages_that_exist_in_the_source(self):
        paths = [path for path in ROOT.glob("src/**/*") if path.suffix in (".c", ".h", ".sql")]
        source = "\n".join(path.read_text() for path in paths)
        source = re.sub(r"""(["'])[\s\\]+\1""", "", source)  # joins adjacent string literals
        page = (ROOT / "docs/troubleshooting.md").read_text()
        messages = re.findall(r"^\| `([^`]+)` \|", page, re.MULTILINE)
        self.assertTrue(messages)
        for message in messages:
            for fragment in message.split("..."):
                with self.subTest(message=message):
                    self.assertTrue(fragment.strip() in source, f"src/ lacks {fragment!r}")

    def test_no_block_escapes_for_want_of_its_language(self):
        for block in (block for page in PAGES for block in blocks(page)):
            self.assertNotIn(block.language, ("", "bash", "shell"), block.place)

    def test_relative_links_lead_to_a_file_and_a_heading(self):
        for page in PAGES:
            for link in relative_links(page):
                with self.subTest(page=page.name, link=link):
                    path, _, anchor = link.partition("#")
                    target = page.parent / path if path else page
                    self.assertTrue(target.exists(), "no such file")
                    if anchor:
                        self.assertIn(anchor, anchors(target))


if __name__ == "__main__":
    unittest.main()
