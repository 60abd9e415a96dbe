"""Any provider that LiteLLM knows."""

import asyncio
import functools
import os
from collections.abc import AsyncGenerator, Sequence
from typing import Any

import msgspec

from threadwire.agents.errors import ModelError
from threadwire.agents.messages import Message
from threadwire.agents.models.base import Model, status_error
from threadwire.agents.models.chunks import Chunk
from threadwire.agents.models.request import chat_messages

_ENVIRONMENT = {
    # Without these, importing LiteLLM downloads a price list and loads whichever .env file it finds.
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_OFFLINE_MODE": "true",
    "LITELLM_MODE": "PRODUCTION",
    # It would queue all but 500 requests to a host. The worker limits them instead. Zero here would mean 100.
    "AIOHTTP_CONNECTOR_LIMIT": "100000",
    "AIOHTTP_CONNECTOR_LIMIT_PER_HOST": "100000",
}


@functools.cache
def _import_litellm() -> Any:
    for variable, value in _ENVIRONMENT.items():
        os.environ.setdefault(variable, value)
    import litellm

    litellm.suppress_debug_info = True
    return litellm


def _has_finished(stream: Any) -> bool:
    """Whether the provider itself has said that its answer is complete."""
    reason = stream.received_finish_reason or stream.intermittent_finish_reason
    return bool(reason or stream.received_any_finish_reason or stream.is_mock)


class LiteLLMModel(Model):
    """`options` go to `litellm.acompletion`: `api_base`, `api_key`, `temperature`, `timeout` and so on."""

    def __init__(self, name: str, *, retries: int = 3, backoff: float = 0.5, **options: Any) -> None:
        super().__init__(name, retries=retries, backoff=backoff)
        self._options = {"stream_options": {"include_usage": True}, "max_retries": 0, **options}
        self._litellm: Any = None

    async def prepare(self) -> None:
        if self._litellm is None:
            # The import takes seconds, which the event loop cannot spare.
            self._litellm = await asyncio.to_thread(_import_litellm)

    async def chunks(
        self, messages: Sequence[Message], tools: Sequence[dict[str, Any]]
    ) -> AsyncGenerator[Sequence[Chunk], None]:
        await self.prepare()
        request = {**self._options, "model": self.name, "messages": chat_messages(messages), "stream": True}
        if tools:
            request["tools"] = list(tools)
        stream = None
        try:
            stream = await self._litellm.acompletion(**request)
            async for received in stream:
                chunk = msgspec.convert(received, Chunk, from_attributes=True)
                # LiteLLM ends a stream that was cut with a "stop" of its own making.
                if not _has_finished(stream):
                    for choice in chunk.choices or ():
                        choice.finish_reason = None
                yield (chunk,)
        except Exception as error:  # LiteLLM lets the errors of many SDKs through.
            raise self._failure(error, connected=stream is not None) from error
        finally:
            if stream is not None:
                await stream.aclose()

    def _failure(self, error: Exception, *, connected: bool) -> ModelError:
        if connected:
            return ModelError("the model's stream ended before its answer did", retryable=True)
        if isinstance(error, self._litellm.ContextWindowExceededError):
            return ModelError("the conversation is too long for the model")
        if not isinstance(status := getattr(error, "status_code", None), int):
            return ModelError("the model could not be called; the worker's log has the details")
        return status_error(status, getattr(error, "litellm_response_headers", None) or {})
