"""Agents that log, block, and call a model and tools."""

import logging
import os
import time
import warnings

from threadwire import BaseAgent, LiteLLMAgent, TextDelta, tool
from threadwire.agents import OpenAICompatibleModel

logger = logging.getLogger("shop")


@tool
def weather(city: str) -> str:
    """Today's weather."""
    logger.info("looking up %s", city)
    if city == "Atlantis":
        raise LookupError(f"no such place as {city}")
    return "rain"


@tool
async def audited() -> str:
    """Makes a span of its own."""
    from opentelemetry import trace

    with trace.get_tracer("shop").start_as_current_span("audit"):
        return "done"


class Chatty(BaseAgent):
    async def stream(self, messages, ctx=None):
        text = messages[-1].content
        logger.info("heard %s", text, extra={"order": 7, "ratio": float("nan"), "run_id": "mine"})
        warnings.warn(f"careful with {ctx.run_id}", stacklevel=1)
        yield TextDelta("noted")
        raise ValueError(text)


class Blocker(BaseAgent):
    async def stream(self, messages, ctx=None):
        logger.info("blocking")
        while not os.path.exists(messages[-1].content):
            time.sleep(0.01)
        yield TextDelta("done")


chatty, blocker = Chatty(), Blocker()
forecaster = LiteLLMAgent(
    OpenAICompatibleModel("small", base_url=os.environ.get("PROVIDER_URL", "http://127.0.0.1"), backoff=0.01),
    tools=[weather, audited],
)
