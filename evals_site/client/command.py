"""How a command is declared."""

import argparse
import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from evals_site.client.connection import Server

Options = argparse.Namespace
Action = Callable[["Server", Options], Any]


class ClientError(Exception):
    """A usage or API error: its message goes to standard error, and the exit code is 2."""

    def __init__(self, message: str, code: str | None = None) -> None:
        super().__init__(message)
        self.code = code


class Outcome(NamedTuple):
    document: Any
    exit_code: int


class Argument:
    def __init__(self, name: str, help: str, **settings: Any) -> None:
        self.name, self.settings = name, {"help": help, **settings}


class OneOf(tuple[Argument, ...]):
    """Exactly one of these must be given."""


class Command(NamedTuple):
    name: str
    summary: str
    example: str
    arguments: tuple[Argument | OneOf, ...]
    action: Action

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        for each in self.arguments:
            if isinstance(each, OneOf):
                group = parser.add_mutually_exclusive_group(required=True)
                for member in each:
                    group.add_argument(member.name, **member.settings)
            else:
                parser.add_argument(each.name, **each.settings)


def command(name: str, *arguments: Argument | OneOf, example: str) -> Callable[[Action], Command]:
    return lambda action: Command(name, action.__doc__ or "", example, arguments, action)


def repeated(name: str, help: str, **settings: Any) -> Argument:
    """Takes `--flag a b` and `--flag a --flag b` alike."""
    return Argument(name, help, nargs="+", action="extend", **settings)


def is_id(value: str) -> bool:
    return len(value) in (32, 36) and not value.lower().strip("0123456789abcdef-")


def identifier(value: str) -> str:
    """An id goes into a path, where other text could name another endpoint."""
    if not is_id(value):
        raise argparse.ArgumentTypeError(f"“{value}” is not an id")
    return value


class Name(NamedTuple):
    """Given in place of an id. It is looked up once all the arguments have been read."""

    kind: str
    text: str


def id_or_name(kind: str) -> Callable[[str], str | Name]:
    return lambda value: value if is_id(value) else Name(kind, value)


WORKSPACE = Argument(
    "--workspace",
    "default: CONTEXT_WORKSPACE_ID, else the key's",
    metavar="ID",
    type=id_or_name("workspace"),
)


@contextmanager
def file_errors(verb: str, name: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ClientError(f"Cannot {verb} {name}: {error.strerror}.") from None


def read_text(path: str) -> str:
    with file_errors("read", path):
        data = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
    try:
        # JSON's own rule reads the byte-order marks that Windows editors and PowerShell write.
        return data.decode(json.detect_encoding(data))
    except UnicodeError:
        raise ClientError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def read_json(path: str) -> Any:
    try:
        return json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise ClientError(f"{path} is not valid JSON: {error}.") from None


def read_object(path: str, example: str = "...") -> dict[str, Any]:
    if not isinstance(document := read_json(path), dict):
        raise ClientError(f"{path} must look like {{{example}}}.")
    return document


def read_criteria(path: str) -> Any:
    document = read_json(path)
    if isinstance(document, list):
        return document
    if not isinstance(document, dict) or "definitions" not in document:
        raise ClientError(f'{path} must look like {{"definitions": [...]}}.')
    return document["definitions"]


def one_line(text: str) -> str:
    """A name, a prompt or a provider's message must not send escape codes to the terminal."""
    return "".join(each if each.isprintable() else " " for each in text)


def say(text: str) -> None:
    print(*map(one_line, text.split("\n")), sep="\n", file=sys.stderr, flush=True)
