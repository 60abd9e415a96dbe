"""What every model shares: assembling its chunks, and retrying."""

import asyncio
import logging
import random
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing, suppress
from itertools import count
from typing import Any

from threadwire.agents.errors import ModelError
from threadwire.agents.events import Event, Usage
from threadwire.agents.messages import Message
from threadwire.agents.models.assembler import Assembler
from threadwire.agents.models.chunks import Chunk
from threadwire.telemetry import tracing

logger = logging.getLogger(__name__)

LONGEST_WAIT = 60.0

_CAUSES = {
    400: "refused the request",
    401: "refused the key",
    403: "refused the key",
    404: "does not know the model or the URL",
    429: "is limiting requests",
}


class Model(ABC):
    """A failed request is tried `retries` more times, after `backoff` seconds and then twice as long each time.

    One that has already produced output is never repeated, since watchers have seen that output.
    """

    def __init__(self, name: str, *, retries: int = 3, backoff: float = 0.5) -> None:
        self.name = name
        self.retries = retries
        self.backoff = backoff

    async def prepare(self) -> None:  # noqa: B027
        """Do slow set-up, such as imports, ahead of the first request."""

    @abstractmethod
    def chunks(
        self, messages: Sequence[Message], tools: Sequence[dict[str, Any]]
    ) -> AsyncGenerator[Sequence[Chunk], None]:
        """Make one request and yield its chunks, as many at a time as have arrived. Fail with `ModelError`."""

    async def stream(
        self, messages: Sequence[Message], tools: Sequence[dict[str, Any]] = ()
    ) -> AsyncGenerator[Event, None]:
        """One reply. Closing or cancelling the generator closes the provider's connection."""
        for attempt in count():
            assembler = Assembler(self.name, messages)
            began = False
            try:
                with tracing.model_span(self.name) as span:
                    async with aclosing(self.chunks(messages, tools)) as batches:
                        async for batch in batches:
                            for chunk in batch:
                                for event in assembler.feed(chunk):
                                    began = True
                                    yield event
                    closing = assembler.finish()
                    if closing and isinstance(usage := closing[-1], Usage):
                        span.describe(tracing.token_counts(usage.input_tokens, usage.output_tokens))
                for event in closing:
                    yield event
                return
            except ModelError as error:
                if began or not error.retryable or attempt >= self.retries:
                    raise
                wait = min(
                    max(self.backoff * 2**attempt * random.uniform(1, 1.5), error.retry_after or 0), LONGEST_WAIT
                )
                logger.warning("%s: %s; retrying in %.1f s", self.name, error, wait)
            await asyncio.sleep(wait)


def status_error(status: int, headers: Mapping[str, str]) -> ModelError:
    retry_after = None
    with suppress(ValueError):
        retry_after = float(headers.get("retry-after", ""))
    return ModelError(
        f"the model's provider {_CAUSES.get(status, 'failed')} (HTTP {status}); the worker's log has the details",
        retryable=status in (408, 429) or status >= 500,
        retry_after=retry_after,
    )
