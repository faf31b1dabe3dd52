"""The process that holds the model. It ends when it is idle, or when its parent does."""

import os
import sys
from contextlib import suppress
from multiprocessing.connection import Connection

LOWEST_PRIORITY = 19


def main(model: str, descriptor: str, idle_seconds: str) -> None:
    # First, since imports take a while, and a thread keeps the priority that it began with.
    os.nice(LOWEST_PRIORITY)
    from apps.workflows.meaning.discovery import discover
    from apps.workflows.meaning.embedding import Embedder, ModelError

    with suppress(EOFError, ConnectionError), Connection(int(descriptor)) as connection:
        try:
            embedder = Embedder(model)
        except ModelError as error:
            connection.send(error)
            return
        connection.send(embedder.space)
        while connection.poll(float(idle_seconds)):
            action, given = connection.recv()
            is_embedding = action == "embed"
            connection.send(
                embedder.embed(given) if is_embedding else discover(embedder.space, given)
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
