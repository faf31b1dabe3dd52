"""Measures Evals beside its peers in one sitting. docs/performance.md explains the method."""

import argparse

from bench import client, criteria, datasets, monitors, review, runs, scale, traces, workflows

SUITES = {
    "runs": runs.measure,
    "criteria": criteria.measure,
    "traces": traces.measure,
    "datasets": datasets.measure,
    "review": review.measure,
    "monitors": monitors.measure,
    "workflows": workflows.measure,
    "scale": scale.measure,
    "client": client.measure,
}


def main():
    parser = argparse.ArgumentParser(prog="make bench", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"of: {', '.join(SUITES)}")
    parser.add_argument("--no-peers", action="store_true", help="measure Evals alone")
    options = parser.parse_args()
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"there is no suite {', '.join(unknown)}")
    for name in options.suites or SUITES:
        print(f"\n## {name}\n")
        SUITES[name](with_peers=not options.no_peers)


main()
