"""The child processes, about one a core.

A thread waits on each busy child. That ties the pool to no event loop, keeps the copying of
files off the caller's loop, and leaves the queue for a free child to the executor.
"""

import asyncio
import os
import subprocess
import tempfile
import threading
from collections import deque
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.connection import Pipe
from pathlib import Path

from . import cache, folders, processes
from .messages import Call, Outcome, Passed, SandboxError
from .text import read_printed

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
SIZE = min(max(CORES or 1, 2), 16)
IDLE_SECONDS = 300.0
START_SECONDS = 60.0
# A child keeps its own time, which leaves out copying files. This is for one that is stuck.
GRACE_SECONDS = 10.0


class Child:
    def __init__(self, component: Path) -> None:
        self.home = Path(tempfile.mkdtemp(prefix="evals-sandbox-"))
        self.connection, theirs = Pipe()
        arguments = (component, self.home, os.getpid(), theirs.fileno(), IDLE_SECONDS)
        with theirs, (self.home / "printed").open("ab") as printed:
            self.process = subprocess.Popen(
                processes.command("child", *arguments),
                env=processes.clean_environment(),
                stdin=subprocess.DEVNULL,
                stdout=printed,
                stderr=printed,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is for the parent, which may finish its calls.
            )
        with suppress(EOFError, OSError):
            if self.connection.poll(START_SECONDS) and self.connection.recv():
                return
        cause = self.end(4000) or f"status {self.process.returncode}"
        raise SandboxError(f"The Python sandbox could not be started: {cause}")

    def ask(self, call: Call) -> Outcome | Passed | None:
        """The outcome, or the time limit if none comes, or None if the child has ended."""
        try:
            self.connection.send(call)
            if not self.connection.poll(call.limits.seconds + GRACE_SECONDS):
                return Passed.TIME
            outcome: Outcome = self.connection.recv()
        except (EOFError, OSError):
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(GRACE_SECONDS)
            return None
        return outcome

    def end(self, printed_characters: int = 0) -> str:
        """Kills the child and removes its files. Returns what it had printed."""
        self.process.kill()
        self.process.wait()
        self.connection.close()
        try:
            return read_printed(self.home / "printed", printed_characters)
        except FileNotFoundError:
            return ""
        finally:
            folders.remove(self.home)


class Ticket:
    """Lets a cancelled call kill its child, but never one that has moved on to another call."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._child: Child | None = None
        self._cancelled = False

    def hold(self, child: Child | None) -> bool:
        """Returns whether the call is still wanted."""
        with self._lock:
            self._child = None if self._cancelled else child
            return not self._cancelled

    def cancel(self) -> None:
        with self._lock:
            self._cancelled = True
            if self._child:
                self._child.process.kill()


class Pool:
    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(SIZE, thread_name_prefix="sandbox")
        self._idle: deque[Child] = deque()

    async def run(self, call: Call) -> Outcome:
        ticket = Ticket()
        try:
            return await asyncio.wrap_future(self._threads.submit(self._run, call, ticket))
        except asyncio.CancelledError:
            ticket.cancel()
            raise

    def _run(self, call: Call, ticket: Ticket) -> Outcome:
        child = self._take()
        if not ticket.hold(child):
            self._idle.append(child)
            raise CancelledError
        reply = child.ask(call)
        if ticket.hold(None) and isinstance(reply, Outcome):
            self._idle.append(child)
            return reply
        printed = child.end(call.limits.printed_characters)
        status = reply if isinstance(reply, Passed) else child.process.returncode
        if status == 0:  # It ended for being idle just as it was taken.
            return self._run(call, ticket)
        if status in tuple(Passed):
            return Outcome(reason=Passed(status).describe(call.limits), printed=printed)
        return Outcome(reason=f"The sandbox ended unexpectedly (status {status}).", printed=printed)

    def _take(self) -> Child:
        with suppress(IndexError):
            # Taking the oldest gives the child that replied last the time to tidy up.
            while (child := self._idle.popleft()).process.poll() is not None:
                child.end()
            return child
        return _start()


def _start() -> Child:
    component = cache.compiled_component()
    try:
        try:
            return Child(component)
        except SandboxError as error:
            if "WasmtimeError" not in str(error):
                raise
        # The cached file is damaged, or was compiled for another processor.
        component.unlink(missing_ok=True)
        return Child(cache.compiled_component())
    except OSError as error:
        raise SandboxError(f"The Python sandbox could not be started: {error}") from error


_pool = Pool()


async def run(call: Call) -> Outcome:
    return await _pool.run(call)


def _start_afresh() -> None:
    """A fork has none of the threads, and must not share the children."""
    global _pool
    _pool = Pool()


os.register_at_fork(after_in_child=_start_afresh)
