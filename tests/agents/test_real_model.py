"""A real model's answer reaches a stock client. Opt-in: set REAL_MODEL_URL to an OpenAI-compatible server's /v1.

A model as small as SmolLM2-135M will do, if its chat template knows tools.
"""

import os
from textwrap import dedent

import pytest
from langgraph_sdk import get_client

from tests.support.stack import Stack

URL = os.environ.get("REAL_MODEL_URL")
NAME = os.environ.get("REAL_MODEL_NAME", "default")

pytestmark = [
    pytest.mark.skipif(not URL, reason="REAL_MODEL_URL is not set"),
    pytest.mark.filterwarnings("ignore:.*threads.stream"),
    pytest.mark.parametrize("transport", ["sse", "websocket"]),
    pytest.mark.parametrize("model", ["litellm", "direct"]),
]

AGENTS = f'''
    from threadwire import LiteLLMAgent, LiteLLMModel, OpenAICompatibleModel

    def get_weather(city: str) -> str:
        """Get the weather in a city."""
        return f"It is sunny in {{city}}."

    options = dict(api_key="none", temperature=0, max_tokens=60)
    litellm = LiteLLMModel({"openai/" + NAME!r}, api_base={URL!r}, **options)
    direct = OpenAICompatibleModel({NAME!r}, base_url={URL!r}, **options)
    litellm_chat, direct_chat = LiteLLMAgent(litellm), LiteLLMAgent(direct)
    litellm_tools, direct_tools = LiteLLMAgent(litellm, tools=[get_weather]), LiteLLMAgent(direct, tools=[get_weather])
'''


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    path = tmp_path_factory.mktemp("real") / "real_agents.py"
    path.write_text(dedent(AGENTS))
    names = ("litellm_chat", "direct_chat", "litellm_tools", "direct_tools")
    with Stack({name: f"{path}:{name}" for name in names}) as stack:
        yield stack


async def converse(stack, agent, transport, messages):
    """The pieces of text that were streamed, and the messages that the run added."""
    async with (
        get_client(url=stack.url, api_key=None) as client,
        client.threads.stream(assistant_id=agent, transport=transport) as thread,
    ):
        await thread.run.start(input={"messages": messages})
        streams = [stream async for stream in thread.messages]
        pieces = [piece for stream in streams async for piece in stream.text]
        added = (await thread.output)["messages"][len(messages) :]
    print(f"{agent} over {transport}, in {len(pieces)} pieces:", *added, sep="\n  ")
    return pieces, added


async def test_a_chat_streams(stack, model, transport):
    question = {"role": "user", "content": "What is the capital of France?"}

    pieces, (answer,) = await converse(stack, f"{model}_chat", transport, [question])

    assert len(pieces) > 1
    assert "".join(pieces) == answer["content"]
    assert "Paris" in answer["content"]


def worked_example(city):
    """A tiny model calls tools only after it has seen how."""
    return [
        {"role": "user", "content": f"What is the weather in {city}?"},
        {"role": "assistant", "tool_calls": [{"id": city, "name": "get_weather", "args": {"city": city}}]},
        {"role": "tool", "tool_call_id": city, "content": f"It is sunny in {city}."},
        {"role": "assistant", "content": f"It is sunny in {city}."},
    ]


async def test_a_tool_is_called(stack, model, transport):
    question = {"role": "user", "content": "What is the weather in Paris?"}

    pieces, (call, result, answer) = await converse(
        stack, f"{model}_tools", transport, [*worked_example("Rome"), *worked_example("Oslo"), question]
    )

    assert call["tool_calls"][0]["args"] == {"city": "Paris"}
    assert result["content"] == "It is sunny in Paris."
    assert "sunny" in answer["content"]
    assert "".join(pieces).endswith(answer["content"])
