"""A supervisor that hands work to two sub-agents. Each streams under a namespace of its own."""

import os
import statistics

from threadwire import LiteLLMAgent, tool

MODEL = os.environ.get("EXAMPLE_MODEL", "openai/gpt-4o-mini")


@tool
def summarise(numbers: list[float]) -> dict[str, float]:
    """The mean, median and range of some numbers."""
    return {
        "mean": statistics.fmean(numbers),
        "median": statistics.median(numbers),
        "range": max(numbers) - min(numbers),
    }


analyst = LiteLLMAgent(
    model=MODEL,
    name="analyst",
    description="Works out statistics from the numbers in its task.",
    system="Answer with figures from your tool, never from your own arithmetic.",
    tools=[summarise],
)

writer = LiteLLMAgent(
    model=MODEL,
    name="writer",
    description="Turns findings into a short paragraph.",
    system="Write one plain paragraph from the findings that you are given.",
)

supervisor = LiteLLMAgent(
    model=MODEL,
    description="Writes a report on some numbers, with an analyst and a writer.",
    system="Have the analyst work out the figures, then have the writer put them into words.",
    tools=[analyst, writer],
)
