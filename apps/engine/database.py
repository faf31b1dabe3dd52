"""Queries from the event loop, which may not make them itself."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from django.db import InterfaceError, OperationalError, connection

from apps.core.jobs import ticker

logger = logging.getLogger(__name__)
T = TypeVar("T")

_threads = ThreadPoolExecutor(4, thread_name_prefix="database")


async def in_database(action: Callable[[], T]) -> T:
    """Waits out a database that is away, since results in memory have been paid for."""

    def attempt() -> T:
        try:
            return action()
        finally:
            connection.close()

    while True:
        try:
            return await asyncio.get_running_loop().run_in_executor(_threads, attempt)
        except (OperationalError, InterfaceError) as error:
            if ticker.stopped.is_set():
                raise
            logger.warning("Waiting for the database: %s", error)
            await asyncio.sleep(1)
