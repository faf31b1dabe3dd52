"""An agent's own address, with the secret headers that were saved for it."""

from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING

from apps.core.secrets import SHORTEST_SECRET
from apps.core.text import excerpt, storable
from apps.engine.failures import CallError, Cause

if TYPE_CHECKING:
    import httpx2

LARGEST_REPLY = 16 * 1024**2


@dataclass(frozen=True)
class Connection:
    url: str
    headers: tuple[tuple[str, str], ...] = field(repr=False)

    @property
    def client(self) -> "httpx2.AsyncClient":
        return _client(self)

    def without_secrets(self, text: str) -> str:
        """Some servers quote what they were sent, with or without a scheme such as Bearer."""
        for _, value in self.headers:
            for secret in (value, value.rpartition(" ")[2]):
                if len(secret) >= SHORTEST_SECRET:
                    text = text.replace(secret, "[secret]")
        return storable(text)

    def error(self, cause: Cause, message: str, retry_after: float | None = None) -> CallError:
        return CallError(cause, excerpt(self.without_secrets(message), 700), retry_after)


def is_wrong_setup(status: int) -> bool:
    """A wrong key or address, which every attempt would meet."""
    return status in (401, 403, 404, 405) or 300 <= status < 400


@cache
def _client(connection: Connection) -> "httpx2.AsyncClient":
    from apps.engine.transport import http_client

    # A request on a connection that has just been closed looks like one that was begun and dropped.
    client = http_client(connection.url, reuses_connections=False)
    client.headers.update(connection.headers)
    return client
