"""Child processes that restart when they die and never outlive the launcher."""

import ctypes
import os
import pwd
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import psutil

PR_SET_PDEATHSIG = 1
LONGEST_RESTART_DELAY = 10.0


def run_as(account: pwd.struct_passwd | None) -> dict[str, Any]:
    """Arguments for `subprocess` that start the child under another account."""
    if account is None:
        return {}
    return {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}


@dataclass
class Service:
    name: str
    command: Sequence[str | Path]
    options: dict[str, Any] = field(default_factory=dict)
    stop_signal: signal.Signals = signal.SIGTERM
    before_start: Callable[[], None] = lambda: None
    process: subprocess.Popen[bytes] | None = None
    started_at: float = 0
    restart_delay: float = 0

    def start(self) -> None:
        self.before_start()
        self.started_at = time.monotonic()
        # In its own session, a child does not see Ctrl-C, so the database can stop last.
        self.process = subprocess.Popen(
            self.command,
            stdin=subprocess.DEVNULL,
            start_new_session=True,
            preexec_fn=self._stop_with_parent,
            **self.options,
        )

    def _stop_with_parent(self) -> None:
        if sys.platform == "linux":
            ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, int(self.stop_signal))

    @property
    def running(self) -> bool:
        return self.process is not None and self.process.poll() is None

    def revive(self) -> None:
        lifetime = time.monotonic() - self.started_at
        if self.running or lifetime < self.restart_delay:
            return
        with suppress(OSError):  # The log may be on a full disk too.
            print(f"The {self.name} stopped. Starting it again.", file=sys.stderr)
        settled = lifetime > 2 * LONGEST_RESTART_DELAY
        self.restart_delay = 0 if settled else min(self.restart_delay + 1, LONGEST_RESTART_DELAY)
        self._kill_group()
        self.start()

    def ask_to_stop(self) -> None:
        if self.process:
            self.process.send_signal(self.stop_signal)

    def wait(self, seconds: float) -> None:
        if self.process:
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(seconds)
            self._kill_group()

    def _kill_group(self) -> None:
        if self.process:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()


def end_leftovers(is_ours: Callable[[psutil.Process], bool]) -> None:
    """Kills what an earlier launcher left behind when it was itself killed."""
    leftovers = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.pid != os.getpid() and is_ours(process):
                process.kill()
                leftovers.append(process)
    deadline = time.monotonic() + 10
    for process in leftovers:
        with suppress(psutil.Error):
            # Nothing may ever reap an orphan in a container, so a zombie counts as gone.
            while process.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
                time.sleep(0.02)
