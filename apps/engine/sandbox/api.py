"""Runs untrusted Python in CPython compiled to WebAssembly, in a fresh instance for each call."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from . import cache, pool
from .messages import Call, Folders, Limits, SandboxError

__all__ = [
    "Checked",
    "Folders",
    "Limits",
    "Ran",
    "SandboxError",
    "prepare",
    "run_check",
    "run_script",
]

DEFAULT_LIMITS = Limits()


@dataclass(frozen=True)
class Checked:
    value: bool | float | None  # None when the check erred.
    reason: str


@dataclass(frozen=True)
class Ran:
    printed: str
    error: str
    output_files: dict[str, bytes]


async def run_check(
    code: str,
    answer: str,
    task: Mapping[str, Any],
    folders: Folders,
    limits: Limits = DEFAULT_LIMITS,
) -> Checked:
    """Calls the `check(answer, task)` that `code` defines. Every folder is read-only."""
    mounted = {name: dict(files) for name, files in folders.items() if files}
    request = {
        "kind": "check",
        "code": code,
        "directory": "/tmp",
        "answer": answer,
        "task": dict(task),
        "files": {name: list(files) for name, files in mounted.items()},
    }
    outcome = await pool.run(Call(json.dumps(request), mounted, limits, writes_output=False))
    return Checked(outcome.value, outcome.reason)


async def run_script(
    code: str, folders: Folders, limits: Limits = DEFAULT_LIMITS, *, writes_output: bool = True
) -> Ran:
    """Runs `code` as a script. A limit or a crash leaves the output files as they were given."""
    mounted = {name: dict(files) for name, files in folders.items()}
    mounted.setdefault("output", {})
    request = {"kind": "script", "code": code, "directory": "/output" if writes_output else "/tmp"}
    outcome = await pool.run(Call(json.dumps(request), mounted, limits, writes_output))
    files = mounted["output"] if outcome.output_files is None else outcome.output_files
    return Ran(outcome.printed, outcome.reason, files)


def prepare() -> None:
    """Builds the sandbox unless it is cached, so that the first call need not wait."""
    cache.compiled_component()
