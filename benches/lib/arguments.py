"""The command line that the benchmarks share."""

import argparse
from collections.abc import Collection


def parse_names(
    parser: argparse.ArgumentParser, names: Collection[str], usual: Collection[str] = ()
) -> argparse.Namespace:
    """Adds `names`, which picks some of a script's jobs or measures, and parses."""
    about = f"any of {', '.join(names)}; default: {', '.join(usual) or 'all'}"
    parser.add_argument("names", nargs="*", default=list(usual or names), help=about)
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(names):
        parser.error(f"unknown: {', '.join(sorted(unknown))}")
    return arguments
