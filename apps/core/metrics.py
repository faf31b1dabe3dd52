"""What a machine's web processes count together, for Prometheus."""

import os

from prometheus_client import REGISTRY, CollectorRegistry, Counter, Histogram
from prometheus_client.multiprocess import MultiProcessCollector

REQUESTS = Histogram(
    "evals_request_seconds",
    "Time to answer a request, by the part of the site and the class of status",
    ["part", "status"],
    buckets=(0.01, 0.025, 0.05, 0.1, 0.2, 0.5, 1, 2.5, 10),
)
SPANS = Counter("evals_spans", "Spans sent to /v1/traces, by what became of them", ["outcome"])


def registry() -> CollectorRegistry:
    """A new one, to which more may be added."""
    collected = CollectorRegistry()
    shared = os.environ.get("PROMETHEUS_MULTIPROC_DIR")
    collected.register(MultiProcessCollector(None, shared) if shared else REGISTRY)  # type: ignore[no-untyped-call]
    return collected
