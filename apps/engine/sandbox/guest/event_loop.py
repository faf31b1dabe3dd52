"""Lets `asyncio.run` work, though the usual loop needs a socket pair to wake itself."""

import asyncio
import time
from types import SimpleNamespace


class TimerLoop(asyncio.BaseEventLoop):
    """With no threads, signals or sockets, a timer is all there is to wait for."""

    def __init__(self) -> None:
        super().__init__()
        self._selector = SimpleNamespace(select=_wait)

    def _process_events(self, events: None) -> None:
        pass

    def _write_to_self(self) -> None:
        pass


def _wait(seconds: float | None) -> None:
    if seconds is None:
        raise RuntimeError("Every task is waiting for something that can never happen.")
    time.sleep(seconds)


def install() -> None:
    asyncio.new_event_loop = asyncio.events.new_event_loop = TimerLoop
