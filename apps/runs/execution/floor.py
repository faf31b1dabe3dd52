import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager


class Floor:
    """Lets one attempt have the whole process, so that a crash can be blamed on it alone."""

    def __init__(self) -> None:
        self.present = 0
        self.door, self.is_empty = asyncio.Lock(), asyncio.Event()
        self.is_empty.set()

    @asynccontextmanager
    async def shared(self) -> AsyncIterator[None]:
        async with self.door:
            self.present += 1
            self.is_empty.clear()
        try:
            yield
        finally:
            self.present -= 1
            if not self.present:
                self.is_empty.set()

    @asynccontextmanager
    async def alone(self) -> AsyncIterator[None]:
        async with self.door:
            await self.is_empty.wait()
            yield


floor = Floor()
