"""Times every command and every route on stores of several sizes, to show what does not scale.

The median counts. Files go to $TMPDIR, which should be on a disk: a name takes about 100 bytes
there, or 60 with `--rows single lists routes`.
"""

import argparse
import itertools
import tempfile
from pathlib import Path

import commands
import routes
from measure import argument_parser, count
from store import Store

ROWS = {
    "single": commands.on_one_name,
    "lists": commands.on_a_list,
    "routes": routes.every_route,
    "indexes": commands.with_each_index,
    "whole": commands.on_the_whole_store,
    "formats": commands.in_each_format,
}


def parse_arguments() -> argparse.Namespace:
    parser = argument_parser("bench/commands", __doc__)
    parser.add_argument(
        "--sizes", nargs="+", type=count, default=[10**3, 10**7], help="names in the store"
    )
    parser.add_argument("--styles", nargs="+", default=["typical"], help="styles of dibs gen")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS), help="jobs to time")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    program = arguments.build.resolve() / "dibs"
    for size, style in itertools.product(arguments.sizes, arguments.styles):
        print(f"\n{size:,} {style} names")
        with tempfile.TemporaryDirectory(prefix="dibs-bench-") as folder:
            store = Store(program, Path(folder), style, size, arguments.rounds)
            store.fill()
            for row in arguments.rows:
                ROWS[row](store)


main()
