"""Errors that end a command in one line, with no traceback. This imports no Django."""

from importlib.util import find_spec


class OperatorError(Exception):
    """Something that the person who runs the server can put right."""


def need_scale_extra(module: str, variable: str) -> None:
    if not find_spec(module):
        raise OperatorError(f"This {variable} needs Evals installed with its `scale` extra.")
