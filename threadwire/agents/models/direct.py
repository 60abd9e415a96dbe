"""Streaming straight from an OpenAI-compatible endpoint, at a small fraction of LiteLLM's cost per token."""

import asyncio
import importlib
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import msgspec

from threadwire.agents.errors import ModelError
from threadwire.agents.messages import Message
from threadwire.agents.models.assembler import ProviderReply
from threadwire.agents.models.base import Model, status_error
from threadwire.agents.models.chunks import Chunk
from threadwire.agents.models.request import chat_messages

if TYPE_CHECKING:
    import aiohttp

MAX_LINE_BYTES = 64 << 20
CONNECT_SECONDS = 15
GOODBYE_SECONDS = 0.25

_decode_chunk = msgspec.json.Decoder(Chunk).decode


class OpenAICompatibleModel(Model):
    """For vLLM, llama.cpp, Ollama, a LiteLLM proxy, OpenAI itself and the like.

    `base_url` usually ends in `/v1`. No key is sent but `api_key`. `timeout` is the longest silence allowed, in
    seconds. `options`, such as `temperature`, go into the request's body, and None removes one of ours.
    """

    def __init__(
        self,
        name: str,
        *,
        base_url: str,
        api_key: str | None = None,
        headers: Mapping[str, str] | None = None,
        timeout: float = 600,
        retries: int = 3,
        backoff: float = 0.5,
        **options: Any,
    ) -> None:
        if not base_url.startswith(("http://", "https://")):
            raise ValueError("base_url must start with http:// or https://")
        super().__init__(name, retries=retries, backoff=backoff)
        self._url = base_url.rstrip("/") + "/chat/completions"
        authorization = {"Authorization": f"Bearer {api_key.strip()}"} if api_key else {}
        self._headers = {"Content-Type": "application/json", **authorization, **(headers or {})}
        self._timeout = timeout
        options = {"stream_options": {"include_usage": True}, **options, "model": name, "stream": True}
        self._options = {key: value for key, value in options.items() if value is not None}
        self._sessions: dict[asyncio.AbstractEventLoop, tuple[aiohttp.ClientSession, object]] = {}

    async def prepare(self) -> None:
        importlib.import_module("aiohttp")

    async def chunks(
        self, messages: Sequence[Message], tools: Sequence[dict[str, Any]]
    ) -> AsyncGenerator[Sequence[Chunk], None]:
        import aiohttp

        request = {**self._options, "messages": chat_messages(messages, media_in_results=False)}
        if tools:
            request["tools"] = tools
        session = await self._session()
        try:
            # Leaving this block with the body unread closes the connection, which is what stops the provider.
            async with session.post(self._url, data=msgspec.json.encode(request), allow_redirects=False) as response:
                if response.status != 200:
                    reply = ProviderReply(await response.content.read(4096))
                    raise status_error(response.status, response.headers) from reply
                parser = _ChunkParser()
                while not parser.done and (data := await response.content.readany()):
                    yield parser.feed(data)
                if not parser.done:
                    yield parser.feed(b"\n")
                elif not response.content.at_eof():
                    # A connection can be reused only once its body has ended, which normally follows at once.
                    with suppress(TimeoutError, aiohttp.ClientError):
                        await asyncio.wait_for(response.content.readany(), GOODBYE_SECONDS)
        except aiohttp.ClientPayloadError:
            return  # The assembler knows whether the answer was complete.
        except TimeoutError as error:
            raise ModelError("the model's provider did not answer in time", retryable=True) from error
        except aiohttp.ClientError as error:
            raise ModelError("the connection to the model's provider failed", retryable=True) from error

    async def _session(self) -> "aiohttp.ClientSession":
        loop = asyncio.get_running_loop()
        if loop not in self._sessions:
            keeper = self._keep_session(loop)
            self._sessions[loop] = await anext(keeper), keeper
        return self._sessions[loop][0]

    async def _keep_session(self, loop: asyncio.AbstractEventLoop) -> AsyncGenerator["aiohttp.ClientSession", None]:
        """A generator, because a loop closes those as it shuts down. So users have nothing to close."""
        import aiohttp

        try:
            async with aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0),
                cookie_jar=aiohttp.DummyCookieJar(),
                headers=self._headers,
                timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS, sock_read=self._timeout),
            ) as session:
                yield session
        finally:
            self._sessions.pop(loop, None)


class _ChunkParser:
    """Server-sent events as these endpoints write them: one JSON chunk on each `data:` line."""

    def __init__(self) -> None:
        self.done = False
        self._unfinished = bytearray()

    def feed(self, data: bytes) -> list[Chunk]:
        *lines, rest = data.split(b"\n")
        if lines and self._unfinished:
            lines[0] = bytes(self._unfinished) + lines[0]
            self._unfinished.clear()
        self._unfinished += rest
        if len(self._unfinished) > MAX_LINE_BYTES:
            raise ModelError(f"the model's provider sent a chunk of over {MAX_LINE_BYTES >> 20} MB")
        chunks = []
        for line in lines:
            if not line.startswith(b"data:"):
                continue
            try:
                chunks.append(_decode_chunk(line[5:]))
            except msgspec.DecodeError as error:
                if (payload := line[5:].strip()) == b"[DONE]":
                    self.done = True
                elif payload:
                    chunks.append(Chunk(error=f"unreadable chunk ({error}): {payload[:500]!r}"))
        return chunks
