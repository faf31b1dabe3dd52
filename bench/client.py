"""How soon the client answers `--help`."""

import subprocess
import sys
from functools import partial
from pathlib import Path

from bench import kit
from bench.measuring import median_seconds, print_table

HELP = [Path(sys.executable).with_name("context"), "evals", "--help"]


def measure(with_peers):
    show_help = partial(subprocess.check_output, HELP)
    show_help()  # Like the peer's first, it only warms the caches.
    ours = median_seconds(show_help, 5)
    row = ["`--help`", f"{ours * 1000:.0f} ms", "—", "—"]
    if with_peers:
        peer = kit.report_of("peers.py", "startup", "promptfoo")["wall_s"]
        row[2:] = [f"{peer * 1000:,.0f} ms", f"{peer / ours:.0f}"]
    print_table(["Median of 5", "Evals", "promptfoo", "Times as fast"], [row])
