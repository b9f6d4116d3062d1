"""Reads the code blocks, links and headings of the project's Markdown pages."""

import re
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])

BLOCK = re.compile(
    r"^(?P<notes>(?:<!-- [^\n]* -->\n+)*)(?P<indent> *)```(?P<language>\w*)\n(?P<text>.*?)^ *```$",
    re.MULTILINE | re.DOTALL,
)


@dataclass
class Block:
    place: str
    language: str
    text: str
    runs: bool
    first: list  # commands that the reader does not see
    source_path: Path | None  # the file of the repository that the block shows


@dataclass
class Step:
    place: str
    command: str
    output: str | None  # None where the page shows none


def blocks(page):
    text = page.read_text()
    for found in BLOCK.finditer(text):
        line = text.count("\n", 0, found.start("text"))
        source = re.search(r"<!-- file: (.*) -->", found["notes"])
        yield Block(
            place=f"{page.relative_to(ROOT)}:{line}",
            language=found["language"],
            text=re.sub(f"^{found['indent']}", "", found["text"], flags=re.MULTILINE),
            runs="<!-- not run: " not in found["notes"],
            first=re.findall(r"<!-- first: (.*) -->", found["notes"]),
            source_path=source and ROOT / source[1],
        )


def steps(block):
    """An sh block is one step. In a console block, each `$ ` begins one, followed by its output."""
    for command in block.first:
        yield Step(block.place, command, None)
    if block.source_path:
        yield Step(block.place, f'cp "$ROOT/{block.source_path.relative_to(ROOT)}" .', None)
    elif block.language == "sh":
        yield Step(block.place, block.text, None)
    elif block.language == "console":
        for part in re.split(r"^\$ ", block.text, flags=re.MULTILINE)[1:]:
            command, output = re.split(r"(?<![\\|])\n", part, maxsplit=1)
            yield Step(block.place, command, output)


def prose(page):
    return BLOCK.sub("", page.read_text())


def relative_links(page):
    targets = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`]*`", "", prose(page)))
    return [target for target in targets if ":" not in target]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
