"""A process that runs calls one after another, each in a fresh WebAssembly instance.

Its stdout and stderr are one file, which the guest inherits and the parent can read after a kill.
"""

import json
import os
import resource
import sys
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path

from wasmtime import Store, WasiConfig, WasmtimeError
from wasmtime.component import Component, Linker

from . import folders
from .compiler import make_engine
from .messages import Call, Limits, Outcome, Passed
from .text import read_printed, tidy
from .watchdog import Watchdog

REASON_CHARACTERS = 20_000
OPEN_FILES = 1024


class Runner:
    def __init__(self, component: str, home: Path, parent: int) -> None:
        self._engine = make_engine()
        self._component = Component.deserialize_file(self._engine, component)
        self._linker = Linker(self._engine)
        self._linker.add_wasip2()
        self._home = home
        self._scratch = home / "tmp"
        self._mounts = home / "mounts"
        self._watchdog = Watchdog(home, parent)
        self._scratch.mkdir()

    def run(self, call: Call, store: Store) -> Outcome:
        if call.folders:
            self._mounts.mkdir()
            try:
                folders.write(self._mounts, call.folders)
            except ValueError as error:
                return Outcome(reason=f"A file could not be given to the code: {error}.")
        output = self._mounts / "output"
        writable = [self._scratch, output] if call.writes_output else [self._scratch]
        store.set_wasi(self._wasi(call, writable))
        store.set_limits(memory_size=call.limits.memory_bytes)
        with self._watchdog.watching(call.limits, writable):
            outcome, finished = self._enter(call, store)
        if finished and call.writes_output:
            outcome = replace(outcome, output_files=folders.read(output))
        if os.fstat(1).st_size:
            printed = read_printed(self._home / "printed", call.limits.printed_characters)
            outcome = replace(outcome, printed=printed)
        return outcome

    def serve(self, connection: Connection) -> None:
        call: Call = connection.recv()
        # The reply goes first, so that the caller does not wait for the tidying.
        with Store(self._engine) as store:
            connection.send(self.run(call, store))
        if os.fstat(1).st_size:
            os.ftruncate(1, 0)
        if call.folders:
            folders.remove(self._mounts)
        if any(self._scratch.iterdir()):
            folders.remove(self._scratch)
            self._scratch.mkdir()

    def _wasi(self, call: Call, writable: list[Path]) -> WasiConfig:
        """Whatever is not granted here is denied: the network, the environment, other files."""
        wasi = WasiConfig()
        wasi.inherit_stdout()
        wasi.inherit_stderr()
        for folder in (self._scratch, *(self._mounts / name for name in call.folders)):
            wasi.preopen_dir(str(folder), f"/{folder.name}", fs_mutable=folder in writable)
        return wasi

    def _enter(self, call: Call, store: Store) -> tuple[Outcome, bool]:
        """The outcome, and whether the code came to an end of its own."""
        try:
            function = self._linker.instantiate(store, self._component).get_func(store, "run")
            assert function is not None
            reply = function(store, call.request)
        except WasmtimeError as error:
            return Outcome(reason=_describe_trap(str(error), call)), False
        return _read_reply(reply, call.limits)


def _read_reply(reply: str, limits: Limits) -> tuple[Outcome, bool]:
    # The code shares an interpreter with the harness, so the reply may be anything.
    with suppress(ValueError, RecursionError):
        match json.loads(reply) if len(reply) < 100 * REASON_CHARACTERS else None:
            case {"out_of_memory": True}:
                return Outcome(reason=Passed.MEMORY.describe(limits)), False
            case {"value": None | bool() | float() as value, "reason": str(reason)}:
                if value is None or 0 <= value <= 1:
                    return Outcome(value, tidy(reason, REASON_CHARACTERS)), True
    return Outcome(reason="The code left a result that could not be read."), False


def _describe_trap(message: str, call: Call) -> str:
    if "call stack exhausted" in message:
        return "The code passed the limit on recursion: the call stack is full."
    # With no room for the copies of a huge request, the guest traps without saying why.
    if "exceeds memory limits" in message or 4 * len(call.request) > call.limits.memory_bytes:
        return Passed.MEMORY.describe(call.limits)
    cause = message.rpartition("Caused by:")[2].strip().splitlines()[-1].strip()
    return f"The code stopped the Python interpreter ({cause[:300]})."


def main(component: str, home: str, parent: str, descriptor: str, idle_seconds: str) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(soft, OPEN_FILES), hard))
    connection = Connection(int(descriptor))
    runner = Runner(component, Path(home), int(parent))
    with suppress(EOFError, ConnectionError):
        connection.send("ready")
        while connection.poll(float(idle_seconds)):
            runner.serve(connection)
    folders.remove(Path(home))


if __name__ == "__main__":
    main(*sys.argv[1:])
