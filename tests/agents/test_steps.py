import subprocess
import sys
from dataclasses import dataclass

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from threadwire import (
    BaseAgent,
    ContentBlock,
    Custom,
    Function,
    Message,
    ReasoningDelta,
    StateUpdate,
    Step,
    StepBoundary,
    TextDelta,
    ToolCall,
    Usage,
)
from threadwire.agents.echo import echo


class Replay(BaseAgent):
    def __init__(self, *events):
        self.events = events

    async def stream(self, messages, ctx=None):
        for event in self.events:
            yield event


CALL = ToolCall("c1", Function("look", "{}"))
RESULT = Message("tool", "seen", tool_call_id="c1", id="r1")

words = st.text("ab ", min_size=1, max_size=3)
content = st.one_of(words.map(TextDelta), words.map(ReasoningDelta), st.sampled_from([CALL, RESULT]))
gap = st.lists(st.sampled_from([StepBoundary(), Usage(1, 1), Custom("x"), TextDelta("")]), max_size=3)


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.lists(content, min_size=1, max_size=5), gap), max_size=5), gap, st.booleans())
async def test_steps_depend_only_on_what_lies_between_boundaries(groups, lead, last_boundary):
    events, expected = list(lead), []
    for number, (group, filler) in enumerate(groups):
        events += [*group, *filler, *[StepBoundary()] * (last_boundary or number < len(groups) - 1)]
        reasoning, text = ("".join(e.text for e in group if type(e) is kind) for kind in (ReasoningDelta, TextDelta))
        expected.append(Step(number, reasoning, text, [CALL] * group.count(CALL), [RESULT] * group.count(RESULT)))

    result = await Replay(*events).invoke("go")

    assert result.steps == expected
    assert result.text == next((step.text for step in reversed(expected) if not step.tool_calls), "")


async def test_an_agent_chooses_its_terminal_steps():
    class Submits(Replay):
        def is_terminal_step(self, step):
            return bool(step.tool_calls)

    events = (TextDelta("answer"), CALL, RESULT, StepBoundary(), TextDelta("afterword"))

    assert (await Submits(*events).invoke("go")).text == "answer"
    assert (await Replay(*events).invoke("go")).text == "afterword"
    assert (await Replay(*events[:3]).invoke("go")).text == ""


async def test_the_result_holds_the_history_and_state():
    image = {"type": "image", "url": "data:,"}
    agent = Replay(TextDelta("See "), ContentBlock(image), TextDelta("that"), StateUpdate({"shown": 1}))

    result = await agent.invoke("go")

    assert [message.content for message in result.messages] == [
        "go",
        [{"type": "text", "text": "See "}, image, {"type": "text", "text": "that"}],
    ]
    assert (result.text, result.state) == ("See that", {"shown": 1})


async def test_yielding_something_else_is_explained():
    with pytest.raises(TypeError, match=r"TextDelta.*not str"):
        await Replay("hello").invoke("go")


def test_a_message_keeps_every_stored_key():
    call = {"id": "c", "type": "function", "function": {"name": "f", "arguments": "{}"}, "signature": "s"}
    stored = {"role": "assistant", "content": "", "id": "m", "tool_calls": [call], "metadata": {"a": 1}, "b": [2]}

    assert Message.from_dict(stored).to_dict() == stored


def test_schemas_come_from_the_agents_types():
    @dataclass
    class Order:
        item: str

    class Shop(Replay):
        input_type = state_type = config_type = Order

    schemas = Shop().schemas()

    assert schemas["input"]["required"] == ["item"]
    assert set(schemas["output"]["properties"]) == {"item", "messages"}
    assert schemas["config"]["properties"] == {"item": {"type": "string"}}


async def test_echo_repeats_the_last_user_message():
    assert (await echo.invoke([Message("user", "no"), Message("user", " two  words\n")])).text == " two  words\n"


def test_defining_agents_imports_no_http_client():
    code = (
        "import sys, threadwire; assert 'threadwire.agents' not in sys.modules;"
        "from threadwire import *; LiteLLMAgent('openai/x'); OpenAICompatibleModel('x', base_url='http://127.0.0.1');"
        "assert not {'litellm', 'aiohttp'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
