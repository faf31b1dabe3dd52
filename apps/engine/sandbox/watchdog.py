"""Ends a child process whose call passes a limit, or whose parent has died.

Wasmtime's own interruption cannot stop a guest that sleeps, and it slows all other code.
"""

import os
import resource
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from . import folders
from .messages import Limits, Passed

INTERVAL_SECONDS = 0.02


@dataclass(frozen=True)
class Watched:
    limits: Limits
    deadline: float
    writable: list[Path]


class Watchdog:
    def __init__(self, home: Path, parent: int) -> None:
        self._home = home
        self._parent = parent
        self._watched: Watched | None = None
        self._busy = threading.Event()
        self._lock = threading.Lock()
        threading.Thread(target=self._patrol, daemon=True).start()

    @contextmanager
    def watching(self, limits: Limits, writable: list[Path]) -> Iterator[None]:
        # One write or truncate could otherwise pass the limit by any amount between two looks.
        usual = resource.getrlimit(resource.RLIMIT_FSIZE)
        largest = max(limits.scratch_bytes, limits.flood_bytes) + 1
        if usual[0] == resource.RLIM_INFINITY or largest < usual[0]:
            resource.setrlimit(resource.RLIMIT_FSIZE, (largest, usual[1]))
        watched = Watched(limits, time.monotonic() + limits.seconds, writable)
        with self._lock:
            self._watched = watched
            self._busy.set()
        try:
            yield
        finally:
            with self._lock:
                self._watched = None
            resource.setrlimit(resource.RLIMIT_FSIZE, usual)
        _enforce_sizes(watched, unlinked_bytes=0)

    def _patrol(self) -> None:
        while self._busy.wait():
            time.sleep(INTERVAL_SECONDS)
            if os.getppid() != self._parent:
                folders.remove(self._home)
                os._exit(1)
            with self._lock:
                if self._watched is None:
                    self._busy.clear()
                elif time.monotonic() > self._watched.deadline:
                    os._exit(Passed.TIME)
                else:
                    self._look(self._watched)

    def _look(self, watched: Watched) -> None:
        try:
            unlinked = folders.unlinked_bytes()
        except OSError:
            os._exit(Passed.SCRATCH)  # The guest holds every file descriptor there is.
        _enforce_sizes(watched, unlinked)


def _enforce_sizes(watched: Watched, unlinked_bytes: int) -> None:
    if os.fstat(1).st_size > watched.limits.flood_bytes:
        os._exit(Passed.PRINTING)
    if folders.overfull(watched.writable, watched.limits.scratch_bytes - unlinked_bytes):
        os._exit(Passed.SCRATCH)
