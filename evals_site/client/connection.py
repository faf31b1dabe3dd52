"""Requests to the server, with safe retries."""

import json
import os
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from http.client import HTTPException, IncompleteRead
from pathlib import Path
from typing import IO, Any
from urllib import request
from urllib.error import HTTPError
from urllib.parse import quote, urlencode, urlsplit

from evals_site.client.command import ClientError, file_errors

TRIES = 6
RETRIED = (429, 500, 502, 503, 504)
TIMEOUT_SECONDS = 900  # An import of a gigabyte answers only when it is stored.
LARGEST_UPLOAD = 1024**3
LOCAL_ORIGIN = re.compile(r"https?://(localhost|127\.[\d.]+|\[::1\])([:/]|$)")
NEEDED = {
    "CONTEXT_APP_ORIGIN": "the server's address, such as http://127.0.0.1:8000",
    "CONTEXT_API_KEY": "a key from Settings, API keys",
}


class _NoRedirects(request.HTTPRedirectHandler):
    def redirect_request(self, *_: Any, **__: Any) -> None:
        """Following one would hand the key to another address."""


class Server:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self.environment = environment
        self.has_answered, self.uploaded_bytes = False, 0
        is_local = LOCAL_ORIGIN.match(self._variable("CONTEXT_APP_ORIGIN"))
        proxies = request.ProxyHandler({} if is_local else None)
        self.opener = request.build_opener(_NoRedirects, proxies)

    def _variable(self, name: str) -> str:
        return self.environment.get(name, "").strip()

    @property
    def origin(self) -> str:
        origin = self._required("CONTEXT_APP_ORIGIN").rstrip("/")
        if not origin.startswith(("http://", "https://")):
            raise ClientError(f"Set CONTEXT_APP_ORIGIN to {NEEDED['CONTEXT_APP_ORIGIN']}.")
        return origin

    def _required(self, name: str) -> str:
        value = self._variable(name)
        if not (value and value.isascii() and value.isprintable()):
            raise ClientError(f"Set {name} to {NEEDED[name]}.")
        return value

    @property
    def is_named(self) -> bool:
        return bool(self._variable("CONTEXT_APP_ORIGIN"))

    def public(self, path: str) -> Any:
        """With no key."""
        return self._request("GET", self.origin + path, {})

    def workspace(self, given: str | None) -> str | None:
        return given or self._variable("CONTEXT_WORKSPACE_ID") or None

    def scope(self, given: str | None) -> dict[str, Any]:
        """The query that narrows a list to one workspace, if one is named."""
        chosen = self.workspace(given)
        return {"workspaceScope": chosen and json.dumps({"kind": "one", "workspaceId": chosen})}

    def get(self, path: str, **query: Any) -> Any:
        return self._send("GET", _read_path(path, query))

    def download(self, path: str, into: IO[bytes], **query: Any) -> None:
        self._send("GET", _read_path(path, query), into=into)

    def walk(self, path: str, limit: int = 100, **query: Any) -> Iterator[Any]:
        while True:
            page = self.get(path, limit=limit, **query)
            yield from page["items"]
            if page["nextCursor"] is None:
                return
            query["cursor"] = page["nextCursor"]

    def write(self, path: str, method: str = "POST", /, **fields: Any) -> Any:
        return self._write(path, method, fields, is_paid=False)

    def write_paid(self, path: str, /, **fields: Any) -> Any:
        """For a request that calls models. If its reply is lost, it is not sent again."""
        return self._write(path, "POST", fields, is_paid=True)

    def _write(self, path: str, method: str, fields: Mapping[str, Any], *, is_paid: bool) -> Any:
        body = json.dumps(_given(fields))
        # With one key for every try, a repeat after a lost reply creates nothing twice.
        headers = {"Content-Type": "application/json", "Idempotency-Key": os.urandom(16).hex()}
        return self._send(method, f"/api/v1/manage{path}", body.encode(), headers, is_paid=is_paid)

    def replace(self, path: str, method: str, body: Mapping[str, Any]) -> Any:
        """Like `write`, but a null is sent, since it clears the field."""
        headers = {"Content-Type": "application/json"}
        return self._send(method, f"/api/v1/manage{path}", json.dumps(body).encode(), headers)

    def upload(self, path: str) -> str:
        """Sends a file, or standard input for `-`, and returns its id."""
        with ExitStack() as stack:
            with file_errors("read", path):
                file = (
                    sys.stdin.buffer if path == "-" else stack.enter_context(Path(path).open("rb"))
                )
            if path == "-" or not file.seekable():
                source, file = file, stack.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(source, file)
            self.uploaded_bytes = size = file.seek(0, os.SEEK_END)
            if size > LARGEST_UPLOAD:  # The server would hang up before the reason could be read.
                raise ClientError(f"{path} is larger than the limit of {LARGEST_UPLOAD >> 30} GiB.")
            headers = {"Content-Type": "application/octet-stream", "Content-Length": str(size)}
            name = quote(os.fsencode(Path(path).name), safe="")
            return str(
                self._send("POST", f"/api/v1/manage/uploads?name={name}", file, headers)["id"]
            )

    def _send(
        self,
        method: str,
        path: str,
        body: bytes | IO[bytes] | None = None,
        headers: Mapping[str, str] | None = None,
        into: IO[bytes] | None = None,
        is_paid: bool = False,
    ) -> Any:
        url = self.origin + path
        sent = {"Authorization": f"Bearer {self._required('CONTEXT_API_KEY')}", **(headers or {})}
        if organization := self._variable("CONTEXT_ORG_ID"):
            sent["X-Organization-Id"] = quote(organization)
        return self._request(method, url, sent, body, into, is_paid)

    def _request(
        self,
        method: str,
        url: str,
        sent: dict[str, str],
        body: bytes | IO[bytes] | None = None,
        into: IO[bytes] | None = None,
        is_paid: bool = False,
    ) -> Any:
        for tries in range(1, TRIES + 1):
            if body is not None and not isinstance(body, bytes):
                body.seek(0)
            pause = 0.25 * 2**tries
            try:
                call = request.Request(url, body, sent, method=method)
                with self.opener.open(call, timeout=TIMEOUT_SECONDS) as reply:
                    self.has_answered = True
                    if into is None:
                        return self._document(reply.read())
                    into.seek(0)
                    into.truncate()
                    shutil.copyfileobj(reply, into)
                    if reply.length:  # Read in pieces, a body that is cut short raises nothing.
                        raise IncompleteRead(b"", reply.length)
                    return None
            except HTTPError as error:
                problem = _refusal(error)
                if error.code not in ((429,) if is_paid else RETRIED):
                    break
                invited = error.headers.get("Retry-After", "")
                pause = min(int(invited), 60) if invited.isdecimal() else pause
            except (OSError, HTTPException, ValueError) as error:
                problem = ClientError(
                    f"Cannot reach {self.origin} ({getattr(error, 'reason', error)}). "
                    "Start the server, or correct CONTEXT_APP_ORIGIN."
                )
                # With no answer yet, a wrong address is more likely than a restart.
                if is_paid or not self.has_answered:
                    break
            if tries < TRIES:
                time.sleep(pause)
        raise problem

    def _document(self, body: bytes) -> Any:
        try:
            return json.loads(body)
        except ValueError:
            host = urlsplit(self.origin).netloc
            raise ClientError(f"{host} did not answer in JSON. Check CONTEXT_APP_ORIGIN.") from None


def _given(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _read_path(path: str, query: Mapping[str, Any]) -> str:
    encoded = urlencode(_given(query))
    return f"/api/v1/evals{path}" + (f"?{encoded}" if encoded else "")


def _refusal(error: HTTPError) -> ClientError:
    code = None
    try:
        body = json.loads(error.read())
        code = body.get("code")
        details = (f"  {each['path']}: {each['message']}" for each in body.get("details", []))
        message = "\n".join([str(body["error"]), *details])
    except (ValueError, KeyError, TypeError, AttributeError, OSError, HTTPException):
        moved = error.headers.get("Location")
        reason = f"It points to {moved}" if moved else error.reason
        message = f"{reason}. Check CONTEXT_APP_ORIGIN."
    return ClientError(f"Benchmark API error {error.code}: {message}", code)
