"""Lints or formats the given files and directories, by default the whole source tree.

`make lint` and `make format` install the tools, and run this from the root of the tree.
"""

import argparse
import os
import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

EXEMPT_FILES_LIST = Path("lint/exempt-files.txt")
ADDED_CHECKS_LIST = Path("lint/added-clang-tidy-checks.txt")
IGNORED_DIRECTORIES = re.compile(r"(build[^/]*|\.git|\.\w+_cache|node_modules|.*/__pycache__)")
LANGUAGE_BY_SUFFIX = {
    **dict.fromkeys([".c", ".h", ".cpp", ".hpp"], "c"),
    **dict.fromkeys([".py", ".pyi"], "python"),
    **dict.fromkeys([".js", ".mjs", ".cjs"], "javascript"),
    ".sh": "shell",
}
LANGUAGE_BY_SHEBANG = {
    rb"#!.*\b(ba)?sh\b": "shell",
    rb"#!.*\bpython": "python",
    rb"#!.*\bnode\b": "javascript",
}
CLANG_TIDY_DIAGNOSTIC = re.compile(r"(?P<path>.+):\d+:\d+: warning: .* \[(?P<checks>\S+)\]")
TSC_DIAGNOSTIC = re.compile(r"(?P<path>.+)\(\d+,\d+\): error ")


def read_entries(list_path: Path) -> set[str]:
    return {line for line in list_path.read_text().splitlines() if line and line[0] != "#"}


EXEMPT_FILES = {Path(entry) for entry in read_entries(EXEMPT_FILES_LIST)}
ADDED_CHECKS = read_entries(ADDED_CHECKS_LIST)


def make_relative(path: str | Path) -> Path:
    return Path(os.path.relpath(os.path.realpath(path)))


def find_files(path: Path, build_directory: Path) -> Iterator[Path]:
    """Needs no git history, so that an unpacked archive is linted like a clone."""
    if not path.is_dir():
        yield path
    elif not (
        path == build_directory
        or IGNORED_DIRECTORIES.fullmatch(str(path))
        or (path / "CMakeCache.txt").exists()
    ):
        for child in sorted(path.iterdir()):
            if not child.is_symlink():
                yield from find_files(child, build_directory)


def detect_language(path: Path) -> str | None:
    if path.suffix:
        return LANGUAGE_BY_SUFFIX.get(path.suffix)
    content = path.read_bytes()
    matches = (name for shebang, name in LANGUAGE_BY_SHEBANG.items() if re.match(shebang, content))
    return next(matches, None)


def run_tool(command: list[str], files: list[Path]) -> bool:
    """Returns whether `command` accepts `files`. An empty list is accepted without running it."""
    return not files or subprocess.run([*command, *files], check=False).returncode == 0


def capture_tool(command: list[str], files: list[Path]) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [*command, *files], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False
    )


def split_diagnostics(output: str, continuation_pattern: str) -> list[str]:
    """Splits `output` before each line that does not match `continuation_pattern`."""
    return [text for text in re.split(rf"\n(?!{continuation_pattern})", output) if text]


def report_diagnostics(diagnostics: Iterable[str], is_exempt: Callable[[str], bool]) -> bool:
    """Prints each diagnostic that is not exempt, once. Returns whether there was none."""
    reported = [text for text in dict.fromkeys(diagnostics) if not is_exempt(text)]
    for text in reported:
        print(text, flush=True)
    return not reported


def is_exempt_from_clang_tidy(diagnostic: str) -> bool:
    match = CLANG_TIDY_DIAGNOSTIC.match(diagnostic)
    return (
        match is not None
        and make_relative(match["path"]) in EXEMPT_FILES
        and set(match["checks"].split(",")) <= ADDED_CHECKS
    )


def is_exempt_from_tsc(diagnostic: str) -> bool:
    match = TSC_DIAGNOSTIC.match(diagnostic)
    return match is not None and make_relative(match["path"]) in EXEMPT_FILES


def run_clang_tidy(files: list[Path], build_directory: Path) -> bool:
    """Exempts by a diagnostic's location, since old and new files include each other."""
    command = ["clang-tidy-22", f"-p={build_directory}", "--quiet", "--warnings-as-errors=-*"]
    command += ["--extra-arg=-fno-caret-diagnostics"]
    sources = [path for path in files if path.suffix == ".c"]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda source: capture_tool(command, [source]), sources))
    output = "".join(result.stdout for result in results)
    diagnostics = split_diagnostics(output, r".*: note: | ")
    passed = report_diagnostics(diagnostics, is_exempt_from_clang_tidy)
    return passed and all(result.returncode == 0 for result in results)


def run_mypy(files: list[Path]) -> bool:
    """Checks one file per run, since several directories have a module called __main__."""
    exempt_modules = sorted({path.stem for path in EXEMPT_FILES if path.suffix == ".py"})
    command = ["mypy", "--config-file=lint/mypy.ini"]
    command += [f"--untyped-calls-exclude={name}" for name in exempt_modules if name.isidentifier()]
    results = [run_tool(command, [path]) for path in files if path.parts[0] != "tests"]
    return all(results)


def run_tsc(files: list[Path], environment_options: list[str]) -> bool:
    """Ignores errors in the exempt files that `files` import."""
    if not files:
        return True
    command = ["node_modules/.bin/tsc", "--ignoreConfig", "--allowJs", "--checkJs", "--noEmit"]
    command += ["--strict", "--target", "esnext", "--pretty", "false", *environment_options]
    result = capture_tool(command, files)
    diagnostics = split_diagnostics(result.stdout, " ")
    crashed = result.returncode != 0 and not diagnostics
    return report_diagnostics(diagnostics, is_exempt_from_tsc) and not crashed


def check_exempt_files_exist() -> bool:
    missing_files = sorted(path for path in EXEMPT_FILES if not path.is_file())
    for path in missing_files:
        print(f"{EXEMPT_FILES_LIST}: {path} does not exist; rename or delete its entry", flush=True)
    return not missing_files


def lint_files(files: dict[str, list[Path]], build_directory: Path) -> dict[str, bool]:
    """Runs every linter on `files`, which is keyed by language. Returns whether each passed."""
    python, javascript = files["python"], files["javascript"]
    browser_scripts = [path for path in javascript if path.parts[0] == "web"]
    node_scripts = [path for path in javascript if path.parts[0] != "web"]
    browser_options = ["--module", "preserve", "--lib", "esnext,dom"]
    node_options = ["--module", "nodenext", "--lib", "esnext", "--types", "node"]
    return {
        "the list of exempt files": check_exempt_files_exist(),
        "clang-format": run_tool(["clang-format-22", "--dry-run", "--Werror"], files["c"]),
        "shellcheck": run_tool(["shellcheck"], files["shell"]),
        "ruff check": run_tool(["ruff", "check", "--quiet"], python),
        "ruff format": run_tool(["ruff", "format", "--quiet", "--diff"], python),
        "mypy": run_mypy(python),
        "ESLint": run_tool(["node_modules/.bin/eslint", "--max-warnings=0"], javascript),
        "tsc for browsers": run_tsc(browser_scripts, browser_options),
        "tsc for Node.js": run_tsc(node_scripts, node_options),
        "clang-tidy": run_clang_tidy(files["c"], build_directory),
    }


def format_files(files: dict[str, list[Path]]) -> dict[str, bool]:
    return {
        "clang-format": run_tool(["clang-format-22", "-i"], files["c"]),
        "ruff isort": run_tool(
            ["ruff", "check", "--quiet", "--select=I", "--fix"], files["python"]
        ),
        "ruff format": run_tool(["ruff", "format", "--quiet"], files["python"]),
    }


def main() -> str | None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=make_relative, default=[Path()])
    parser.add_argument("--build", type=make_relative, required=True, help="the build directory")
    parser.add_argument("--format", action="store_true", help="rewrite files instead of linting")
    options = parser.parse_args()

    files: dict[str, list[Path]] = defaultdict(list)
    for argument in options.paths:
        if not argument.exists():
            parser.error(f"no such file or directory: {argument}")
        for path in find_files(argument, options.build):
            language = detect_language(path)
            if language == "c" or (language and path not in EXEMPT_FILES):
                files[language].append(path)

    results = format_files(files) if options.format else lint_files(files, options.build)
    failures = [name for name, passed in results.items() if not passed]
    return f"Failed: {', '.join(failures)}." if failures else None


if __name__ == "__main__":
    sys.exit(main())
