"""The includes and calls of src/ follow the layers of docs/architecture.md."""

import graphlib
import re
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SOURCE_DIRECTORY = ROOT / "src"


def read_layers():
    rows = re.findall(
        r"^\| (\d) \| `src/(\w+)`", (ROOT / "docs/architecture.md").read_text(), re.MULTILINE
    )
    return {directory: int(layer) for layer, directory in rows}


def read_sources():
    """Returns the text of each file, without comments, by its path below src/."""
    return {
        path.relative_to(SOURCE_DIRECTORY): re.sub(
            r"/\*.*?\*/", "", path.read_text(), flags=re.DOTALL
        )
        for path in SOURCE_DIRECTORY.rglob("*.[ch]")
    }


def find_includes(text):
    return [Path(path) for path in re.findall(r'^#include "(\w+/[^"]+)"', text, re.MULTILINE)]


def find_external_functions(text):
    """Returns the names of the functions that `text` defines without `static`."""
    return re.findall(r"^(?!static)[a-z][\w *]*?\b(\w+)\([^;{]*\) \{$", text, re.MULTILINE)


class LayersTest(unittest.TestCase):
    def setUp(self):
        self.sources = read_sources()

    def test_a_directory_includes_only_lower_layers(self):
        layers = read_layers()
        self.assertEqual(set(layers), {path.parts[0] for path in self.sources})
        for path, text in self.sources.items():
            for included in find_includes(text):
                if included.parts[0] != path.parts[0]:
                    with self.subTest(path=path, included=included):
                        self.assertLess(layers[included.parts[0]], layers[path.parts[0]])

    def test_a_private_header_stays_in_its_directory(self):
        for path, text in self.sources.items():
            for included in find_includes(text):
                if included.name == "internal.h":
                    self.assertEqual(included.parts[0], path.parts[0], path)

    def test_no_files_depend_on_each_other(self):
        """A header and its C file count as one. A file depends on what it includes and calls."""
        definitions = {
            name: path.with_suffix("")
            for path, text in self.sources.items()
            for name in find_external_functions(text)
        }
        self.assertGreater(len(definitions), 100)
        graph = {}
        for path, text in self.sources.items():
            module = path.with_suffix("")
            dependencies = {included.with_suffix("") for included in find_includes(text)}
            indented_text = "".join(re.findall(r"^(?:    |#define).*\n", text, re.MULTILINE))
            called_names = re.findall(r"(?<![.>])\b(\w+)\(", indented_text)
            dependencies |= {definitions[name] for name in called_names if name in definitions}
            graph.setdefault(module, set()).update(dependencies - {module})
        graphlib.TopologicalSorter(graph).prepare()


unittest.main()
