"""Granian's command, with the site loaded once and shared by all its processes."""

from granian.cli import entrypoint
from granian.server.mp import WorkerProcess

import evals_site.wsgi  # noqa: F401 (it opens no connection and starts no thread)

# Left to itself, Granian starts each process afresh: a second of work and 100 MB for each.
WorkerProcess._spawn_method = "fork"
entrypoint()
