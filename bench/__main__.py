"""Measures Evals beside its peers in one sitting. docs/performance.md explains the method."""

import argparse
from importlib import import_module

SUITES = (
    *("runs", "large_run", "scale", "criteria", "traces", "million", "footprint"),
    *("datasets", "review", "monitors", "workflows", "client"),
)


def main():
    parser = argparse.ArgumentParser(prog="make bench", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"of: {', '.join(SUITES)}")
    parser.add_argument("--no-peers", action="store_true", help="measure Evals alone")
    options = parser.parse_args()
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"there is no suite {', '.join(unknown)}")
    for name in options.suites or SUITES:
        print(f"\n## {name}\n")
        import_module(f"bench.{name}").measure(with_peers=not options.no_peers)


main()
