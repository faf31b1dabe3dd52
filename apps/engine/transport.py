"""The HTTP client for outside calls: no redirects, and no link-local address however reached."""

import atexit
import errno
import socket
import ssl
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
import httpx2
from httpx_aiohttp.httpx2 import AiohttpTransport

from apps.core.addresses import FORBIDDEN, is_forbidden
from apps.engine import loop

CONNECT_SECONDS = 10
# Callers set their own deadline for a whole call. This one only has to be longer.
READ_SECONDS = 3600


def guarded_socket(address: tuple[Any, ...]) -> socket.socket:
    """Sees each address after resolution, so a name cannot be pointed somewhere else later."""
    family, kind, protocol, _, (ip, *_) = address
    if is_forbidden(ip):
        raise OSError(errno.EACCES, FORBIDDEN)
    return socket.socket(family, kind, protocol)


def session(*, reuses_connections: bool = True, **options: Any) -> aiohttp.ClientSession:
    context = ssl.create_default_context()
    connector = aiohttp.TCPConnector(
        limit=0, ssl=context, socket_factory=guarded_socket, force_close=not reuses_connections
    )
    # A cookie would carry one attempt's conversation into the next.
    opened = aiohttp.ClientSession(
        connector=connector, cookie_jar=aiohttp.DummyCookieJar(), **options
    )
    atexit.register(lambda: opened.closed or loop.submit(opened.close()).result(timeout=5))
    return opened


def proxy_for(url: str) -> str | None:
    address = urlsplit(url)
    is_local = address.hostname in ("localhost", "127.0.0.1", "::1")
    return None if is_local or proxy_bypass(address.netloc) else getproxies().get(address.scheme)


def http_client(base_url: str, *, reuses_connections: bool = True) -> httpx2.AsyncClient:
    proxy = proxy_for(base_url)
    return httpx2.AsyncClient(
        transport=AiohttpTransport(
            client=lambda: session(reuses_connections=reuses_connections),
            proxy=httpx2.Proxy(proxy) if proxy else None,
        ),
        cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
        follow_redirects=False,
        timeout=httpx2.Timeout(READ_SECONDS, connect=CONNECT_SECONDS),
    )
