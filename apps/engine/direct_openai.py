"""OpenAI's client, with its one call that runs make posted straight through aiohttp.

The SDK's way there, through its own layers and httpx's, is a third of a worker's time on a run.
The address, the headers, the reply and the errors are still the SDK's.
"""

import json
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import aiohttp
import httpx2
import orjson
from openai import APIConnectionError, AsyncOpenAI, NotGiven, Omit
from openai.types.chat import ChatCompletion
from yarl import URL

from apps.engine import transport


class DirectOpenAI(AsyncOpenAI):
    @cached_property
    def chat(self) -> Any:
        return SimpleNamespace(completions=SimpleNamespace(create=self._complete))

    @cached_property
    def _url(self) -> URL:
        return URL(str(self._prepare_url("/chat/completions")))

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        headers = {**self.default_headers, **self.auth_headers}
        return transport.session(
            headers={name: value for name, value in headers.items() if isinstance(value, str)},
            proxy=transport.proxy_for(str(self._url)),
            timeout=aiohttp.ClientTimeout(connect=transport.CONNECT_SECONDS),
        )

    async def _complete(
        self, *, extra_headers: dict[str, str], extra_body: dict[str, Any] | None, **fields: Any
    ) -> ChatCompletion | str:
        del fields["timeout"]  # Callers set their own deadline.
        given = {k: v for k, v in fields.items() if not isinstance(v, (Omit, NotGiven))}
        body = orjson.dumps(given | (extra_body or {}))
        try:
            async with self._session.post(
                self._url, data=body, headers=extra_headers, allow_redirects=False
            ) as reply:
                content = await reply.read()
        except aiohttp.ClientError as error:
            raise APIConnectionError(request=httpx2.Request("POST", str(self._url))) from error
        if reply.status >= 300:
            raise self._refusal(reply, content)
        try:
            return ChatCompletion.construct(**json.loads(content))
        except (ValueError, TypeError):
            return content.decode(errors="replace")  # As the SDK gives what is not a completion.

    def _refusal(self, reply: aiohttp.ClientResponse, content: bytes) -> Exception:
        # The content has been decompressed already.
        headers = [pair for pair in reply.raw_headers if pair[0].lower() != b"content-encoding"]
        request = httpx2.Request("POST", str(self._url))
        response = httpx2.Response(reply.status, headers=headers, content=content, request=request)
        return self._make_status_error_from_response(response)
