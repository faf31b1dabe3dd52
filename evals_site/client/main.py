"""`context evals`. It speaks HTTP only and imports no Django, so it starts at once."""

import argparse
import os
from collections.abc import Sequence

from evals_site.client.command import ClientError, Command, Outcome, say
from evals_site.client.commands import COMMANDS, GROUPS

ABOUT = """\
Build datasets, run evaluations and read their results.

Set CONTEXT_APP_ORIGIN to the server's address and CONTEXT_API_KEY to a key.
A name works in place of an id, if only one thing has it.
Standard output is one JSON document; progress and errors go to standard error.
Exit 0 is success, 1 a missed gate or a failed run, and 2 a usage or API error."""
LAYOUT = argparse.RawDescriptionHelpFormatter


def build_parser() -> argparse.ArgumentParser:
    root = argparse.ArgumentParser(prog="context")
    products = root.add_subparsers(required=True, metavar="evals")
    evals = products.add_parser(
        "evals", help=ABOUT.partition("\n")[0], description=ABOUT, formatter_class=LAYOUT
    )
    groups = {"": evals.add_subparsers(required=True, metavar="COMMAND")}

    def group(name: str) -> "argparse._SubParsersAction[argparse.ArgumentParser]":
        if name not in groups:
            parent, _, word = name.rpartition(" ")
            parser = group(parent).add_parser(
                word,
                help=GROUPS[name],
                description=GROUPS[name],
                epilog=f"example: context evals {name} COMMAND --help",
            )
            groups[name] = parser.add_subparsers(required=True, metavar="COMMAND")
        return groups[name]

    for command in COMMANDS:
        parent, _, word = command.name.rpartition(" ")
        parser = group(parent).add_parser(
            word,
            help=command.summary,
            description=command.summary,
            epilog=f"example:\n  context evals {command.name} {command.example}".rstrip(),
            formatter_class=LAYOUT,
            allow_abbrev=False,
        )
        command.add_arguments(parser)
        parser.set_defaults(command=command)
    return root


def run(arguments: Sequence[str] | None = None) -> int:
    options = build_parser().parse_args(arguments)
    command: Command = options.command
    from evals_site.client.connection import Server
    from evals_site.client.names import look_up_all
    from evals_site.client.output import print_json

    try:
        look_up_all(server := Server(os.environ), options)
        result = command.action(server, options)
        document, code = result if isinstance(result, Outcome) else (result, 0)
        print_json(document)
    except ClientError as error:
        say(str(error))
        return 2
    except KeyboardInterrupt:
        return 130
    return code


def main() -> None:
    try:
        code = run()
    except BrokenPipeError:  # Of standard error, perhaps before there was a verdict.
        code = 141
    os._exit(code)  # A plain exit would flush into a closed pipe, and change the code.
