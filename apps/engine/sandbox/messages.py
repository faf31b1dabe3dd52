"""What passes between the calling process and its children."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum

Folders = Mapping[str, Mapping[str, bytes]]

MIB = 1024 * 1024
SCRATCH_FILES = 2000
SCRATCH_DEPTH = 32


class SandboxError(Exception):
    """The sandbox itself cannot be built or started."""


@dataclass(frozen=True)
class Limits:
    seconds: float = 10
    memory_bytes: int = 512 * MIB
    printed_characters: int = 100_000
    scratch_bytes: int = 100 * MIB

    @property
    def flood_bytes(self) -> int:
        """Printing past `printed_characters` is cut; printing past this ends the call."""
        return max(50 * self.printed_characters, MIB)


class Passed(IntEnum):
    """A limit that was passed. A child that ends for one uses it as its exit status."""

    TIME = 80
    MEMORY = 81
    PRINTING = 82
    SCRATCH = 83

    def describe(self, limits: Limits) -> str:
        limit = {
            Passed.TIME: f"time limit of {limits.seconds:g} s",
            Passed.MEMORY: f"memory limit of {limits.memory_bytes / MIB:g} MiB",
            Passed.PRINTING: f"printing limit of {limits.printed_characters:,} characters",
            Passed.SCRATCH: (
                f"limit on written files: {limits.scratch_bytes / MIB:g} MiB "
                f"in {SCRATCH_FILES:,} files, {SCRATCH_DEPTH} folders deep"
            ),
        }[self]
        return f"The code passed the {limit}."


@dataclass(frozen=True)
class Call:
    request: str  # JSON, for the guest.
    folders: Folders
    limits: Limits
    writes_output: bool


@dataclass(frozen=True)
class Outcome:
    value: bool | float | None = None
    reason: str = ""
    printed: str = ""
    output_files: dict[str, bytes] | None = None  # None when they are as they were given.
