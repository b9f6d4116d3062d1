"""A store of generated names, and timing the shell commands that use it."""

import shlex
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from measure import Sample, format_seconds, timed, verify

MOST_QUERIES = 10**7


def report(job: str, samples: Sequence[Sample]) -> None:
    seconds = statistics.median(sample.seconds for sample in samples)
    peak = max(sample.peak_bytes for sample in samples)
    memory = f"{peak >> 20:,} MiB" if peak > 64 << 20 else ""
    print(f"{job:<58}{format_seconds(seconds):>12}{memory:>14}", flush=True)


@dataclass
class Store:
    program: Path
    folder: Path
    style: str
    count: int
    rounds: int

    @property
    def path(self) -> Path:
        return self.folder / "dibs.db"

    def shell(self, script: str, status: int = 0) -> Sample:
        """Runs a script in the store's folder, where `dibs` is the program."""
        folder, programs = shlex.quote(str(self.folder)), shlex.quote(str(self.program.parent))
        setting = f"cd {folder}; PATH={programs}:$PATH; unset DIBS_STORE"
        return timed(["bash", "-euo", "pipefail", "-c", f"{setting}; {script}"], status=status)

    def time(self, job: str, script: str, status: int = 0, before: str = ":") -> None:
        samples = []
        for _ in range(self.rounds):
            self.shell(before)
            samples.append(self.shell(script, status))
        report(job, samples)

    def generate(self, count: int) -> str:
        return f"dibs gen --style {self.style} --count {count}"

    def fill(self) -> None:
        """Also writes queries.txt, in which every second name is taken."""
        report("gen | import", [self.shell(f"{self.generate(self.count)} | dibs import -")])
        half = self.generate(min(self.count, MOST_QUERIES) // 2)
        self.shell(rf"paste -d '\n' <({half}) <({half} --absent) > queries.txt")

    @cached_property
    def queries(self) -> list[str]:
        """The start of queries.txt."""
        with (self.folder / "queries.txt").open(encoding="utf-8") as names:
            return [name.rstrip("\n") for _, name in zip(range(1000), names)]

    def verify_answers(self) -> None:
        """Those in answers.txt, to queries.txt."""
        self.shell("cut -f 1 answers.txt | paste - - | uniq > pairs.txt")
        verify("check --file", (self.folder / "pairs.txt").read_text(), "taken\tfree\n")
