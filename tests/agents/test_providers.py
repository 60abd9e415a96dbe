"""What real providers do, through both model classes."""

import asyncio
import copy
import dataclasses
import json

import pytest

from tests.support.provider import DROP, Gate, Status, calls, chunk, finish, fragment, says, text, usage
from tests.support.stack import free_port
from tests.support.waiting import wait_until
from threadwire import (
    Function,
    LiteLLMAgent,
    LiteLLMModel,
    Message,
    ModelError,
    OpenAICompatibleModel,
    ScriptedModel,
    TextDelta,
    ToolCall,
    tool,
)


@pytest.fixture(params=["litellm", "direct"])
def make_model(request):
    def make(url, **options):
        options = {"api_key": "secret-key", "backoff": 0.01} | options
        if request.param == "litellm":
            return LiteLLMModel("openai/small", api_base=url, **options)
        return OpenAICompatibleModel("small", base_url=url, **options)

    return make


@pytest.fixture
def ran():
    return []


@pytest.fixture
def agent(make_model, provider, ran):
    @tool
    async def weather(city: str = "here") -> str:
        """Today's weather."""
        ran.append(city)
        return f"rain in {city}"

    return LiteLLMAgent(make_model(provider.url, temperature=0.5), system="Be brief.", tools=[weather])


async def test_a_tool_loop_sends_a_well_formed_history(agent, provider):
    provider.script(calls(weather={"city": "Oslo"}), says("It rains."))

    result = await agent.invoke("Rain?")

    assert result.text == "It rains."
    request = provider.requests[1]
    assert (request["model"], request["temperature"]) == ("small", 0.5)
    assert request["tools"][0]["function"]["name"] == "weather"
    assert provider.headers[1]["Authorization"] == "Bearer secret-key"
    call = {"id": "call_0", "type": "function", "function": {"name": "weather", "arguments": '{"city": "Oslo"}'}}
    assert [{key: value for key, value in sent.items() if value} for sent in request["messages"]] == [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Rain?"},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "call_0", "content": "rain in Oslo"},
    ]


OSLO, ROME = '{"city": "Oslo"}', '{"city": "Rome"}'


def two_calls(first, second):
    """Each call's head carries the given fields, and its tail only the index among them."""
    return [
        part
        for fields, arguments in ((first, OSLO), (second, ROME))
        for part in (
            fragment("weather", arguments[:5], **fields),
            fragment(None, arguments[5:], **{key: fields[key] for key in fields.keys() & {"index"}}),
        )
    ]


PARALLEL = {
    "share index 0": two_calls({"index": 0, "id": "a"}, {"index": 0, "id": "b"}),
    "start at 1": two_calls({"index": 1, "id": "a"}, {"index": 2, "id": "b"}),
    "no index": two_calls({"id": "a"}, {"id": "b"}),
    "no id": two_calls({"index": 0}, {"index": 1}),
    "no id or index": two_calls({}, {}),
    "share an id": two_calls({"index": 0, "id": "a"}, {"index": 1, "id": "a"}),
    "interleaved": [
        fragment("weather", index=0, id="a"),
        fragment("weather", index=1, id="b"),
        *(fragment(None, piece, index=i) for i, piece in ((0, OSLO[:5]), (1, ROME[:5]), (0, OSLO[5:]), (1, ROME[5:]))),
    ],
    "repeat their heads": [
        fragment("weather", piece, index=index, id=f"c{index}")
        for index, arguments in enumerate((OSLO, ROME))
        for piece in (arguments[:5], arguments[5:], "")
    ],
}


@pytest.mark.parametrize("quirk", PARALLEL)
async def test_parallel_calls_stay_apart(agent, provider, ran, quirk):
    provider.script([*PARALLEL[quirk], finish("tool_calls")], says("Done."))

    step = (await agent.invoke("Rain?")).steps[0]

    assert ran == ["Oslo", "Rome"]
    assert len({call.id for call in step.tool_calls} - {"", None}) == 2
    assert [message.tool_call_id for message in step.tool_messages] == [call.id for call in step.tool_calls]


async def test_a_call_id_reused_by_a_later_step_is_replaced(agent, provider):
    provider.script(calls(weather={}), calls(weather={}), says("Done."))

    first, second, _ = (await agent.invoke("Rain?")).steps

    assert first.tool_calls[0].id == "call_0" != second.tool_calls[0].id


async def test_empty_arguments_are_no_arguments(agent, provider, ran):
    provider.script([fragment("weather", index=0, id="a"), finish("tool_calls")], says("Done."))

    await agent.invoke("Rain?")

    assert ran == ["here"]


async def test_broken_arguments_go_back_as_a_tool_error_in_a_history_that_parses(agent, provider, ran):
    provider.script([fragment("weather", '{"city": Oslo', index=0, id="a"), finish("tool_calls")], says("Sorry."))

    result = await agent.invoke("Rain?")

    assert (ran, result.steps[0].tool_messages[0].status) == ([], "error")
    *_, asked, answered = provider.requests[1]["messages"]
    assert json.loads(asked["tool_calls"][0]["function"]["arguments"]) == {}
    assert '{"city": Oslo' in answered["content"]


async def test_thinking_and_signatures_survive_storage_and_go_back_intact(agent, provider):
    signed = {"google": {"thought_signature": "c2ln"}}
    provider.script(
        [
            chunk(reasoning_content="Let me ", thinking_blocks=[{"type": "thinking", "thinking": "Let me "}]),
            chunk(reasoning_content="look.", thinking_blocks=[{"type": "thinking", "thinking": "look."}]),
            chunk(thinking_blocks=[{"type": "thinking", "thinking": "", "signature": "sig=="}]),
            chunk(thinking_blocks=[{"type": "redacted_thinking", "data": "opaque"}]),
            fragment("weather", OSLO, index=0, id="a", extra_content=signed),
            finish("tool_calls"),
        ],
        says("Rain."),
        says("Yes."),
    )

    result = await agent.invoke("Rain?")
    stored = json.loads(json.dumps([message.to_dict() for message in result.messages]))
    await agent.invoke([*map(Message.from_dict, stored), Message("user", "Sure?")])

    assert result.steps[0].reasoning == stored[1]["reasoning_content"] == "Let me look."
    for request in provider.requests[1:]:
        sent = request["messages"][2]
        assert sent["thinking_blocks"] == [
            {"type": "thinking", "thinking": "Let me look.", "signature": "sig=="},
            {"type": "redacted_thinking", "data": "opaque"},
        ]
        assert sent["tool_calls"][0]["extra_content"] == signed


async def test_usage_in_a_last_chunk_with_no_choices_is_saved(agent, provider):
    provider.script([text("Hi"), finish(), usage(17, 3)])

    reply = (await agent.invoke("Hi")).messages[-1]

    assert reply.metadata == {
        "usage": {"input_tokens": 17, "output_tokens": 3, "total_tokens": 20},
        "model": agent.model.name,
    }


async def test_rate_limits_and_server_errors_are_retried(agent, provider, caplog):
    provider.script(Status(429, headers={"Retry-After": "0.2"}), Status(500), Status(503), says("At last."))

    assert (await agent.invoke("Hi")).text == "At last."
    assert len(provider.requests) == 4
    assert "retrying in 0.2 s" in caplog.text


@pytest.mark.parametrize(("code", "requests"), [(400, 1), (401, 1), (500, 4)])
async def test_an_error_body_is_in_the_cause_and_not_in_the_message(agent, provider, code, requests):
    provider.script(*[Status(code, "your account acct-42 is broke")] * 4)

    with pytest.raises(ModelError, match=f"HTTP {code}") as failure:
        await agent.invoke("Hi")

    assert "acct-42" not in str(failure.value)
    assert "acct-42" in str(failure.value.__cause__)
    assert len(provider.requests) == requests


async def test_an_unreachable_provider_is_a_model_error(make_model):
    with pytest.raises(ModelError, match="provider"):
        await LiteLLMAgent(make_model(f"http://127.0.0.1:{free_port()}/v1", retries=0)).invoke("Hi")


@pytest.mark.parametrize("ending", [[], [DROP], [b"data: [DONE]\n\n"], [b'data: {"cho'], [{"error": {"message": "x"}}]])
@pytest.mark.parametrize("start", [text("The answer is"), fragment("weather", OSLO, index=0, id="a")])
async def test_a_cut_stream_fails_and_runs_nothing(agent, provider, ran, start, ending):
    provider.script([start, 0.05, *ending], says("A retry would repeat what was shown."))

    with pytest.raises(ModelError):
        await agent.invoke("Hi")

    assert (ran, len(provider.requests)) == ([], 1)


async def test_a_call_cut_by_the_token_limit_never_runs(agent, provider, ran):
    provider.script([fragment("weather", index=0, id="a"), finish("length")])

    with pytest.raises(ModelError, match="max_tokens"):
        await agent.invoke("Hi")

    assert ran == []


async def test_text_cut_by_the_token_limit_says_so(agent, provider):
    provider.script([text("Once upon"), finish("length")])

    assert (await agent.invoke("Hi")).messages[-1].to_dict()["finish_reason"] == "length"


async def test_chunks_may_be_split_anywhere(agent, provider):
    line = f": ping\r\n\r\ndata:{json.dumps(text('sjø ☔'), ensure_ascii=False)}\r\n\r\n".encode()
    provider.script([*(part for at in range(0, len(line), 7) for part in (line[at : at + 7], 0.001)), finish()])

    assert (await agent.invoke("Hi")).text == "sjø ☔"


@pytest.mark.parametrize("how", ["cancel", "close"])
async def test_stopping_closes_the_connection(agent, provider, how):
    provider.script([text("One "), Gate()])
    events = agent.stream([Message("user", "Count")])
    while not isinstance(await anext(events), TextDelta):
        pass
    assert provider.streaming == 1

    if how == "cancel":
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(anext(events), 0.01)
    else:
        await events.aclose()

    await wait_until(lambda: provider.streaming == 0, timeout=10)


async def test_clients_blocks_are_translated_and_their_own_keys_stay_behind(agent, provider):
    provider.script(says("A cat."))
    content = [
        {"type": "text", "text": "What is it?", "index": 0},
        {"type": "image", "base64": "AAAA", "mime_type": "image/png"},
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,BBBB"}},
        {"type": "audio", "base64": "CCCC", "mime_type": "audio/mpeg"},
        {"type": "file", "base64": "DDDD", "mime_type": "application/pdf", "filename": "a.pdf"},
    ]
    stored = {"role": "user", "content": content, "id": "m1", "name": "A B", "metadata": {"a": 1}, "mood": "fine"}

    await agent.invoke([Message.from_dict(stored)])

    assert provider.requests[0]["messages"][1] == {
        "role": "user",
        "content": [
            {"type": "text", "text": "What is it?"},
            {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}},
            content[2],
            {"type": "input_audio", "input_audio": {"data": "CCCC", "format": "mp3"}},
            {"type": "file", "file": {"file_data": "data:application/pdf;base64,DDDD", "filename": "a.pdf"}},
        ],
    }


async def test_the_direct_model_reuses_its_connection(provider):
    provider.script(says("One."), says("Two."))
    agent = LiteLLMAgent(OpenAICompatibleModel("small", base_url=provider.url))

    assert [(await agent.invoke("Hi")).text for _ in range(2)] == ["One.", "Two."]
    assert len(provider.peers) == 1
    assert "Authorization" not in provider.headers[0]


async def test_a_step_saved_in_two_lines_goes_to_litellm_untranslated(provider):
    scripted = ScriptedModel(ScriptedModel.call("weather"), "Rain.")
    step = (await LiteLLMAgent(scripted, tools=[tool(lambda: "rain", name="weather")]).invoke("Rain?")).steps[0]
    history = [Message(role="user", content="Rain?")]
    history.append(Message(role="assistant", tool_calls=step.tool_calls))
    history.extend(step.tool_messages)
    provider.script(says("Rain."))

    await LiteLLMModel("openai/small").prepare()
    import litellm

    stream = await litellm.acompletion("openai/small", history, api_base=provider.url, api_key="k", stream=True)

    assert "".join([part.choices[0].delta.content or "" async for part in stream]) == "Rain."
    _, asked, answered = provider.requests[0]["messages"]
    assert asked["tool_calls"][0]["function"] == {"name": "weather", "arguments": "{}"}
    assert answered == {"role": "tool", "tool_call_id": asked["tool_calls"][0]["id"], "content": "rain"}
    assert history[1].tool_calls == step.tool_calls


async def test_litellm_gets_a_message_as_it_was_last_changed(provider):
    question, reply = Message("user", "Rain"), Message("assistant", tool_calls=[])
    question.content += "?"
    reply.tool_calls.append(ToolCall("c1", Function("weather")))
    provider.script(says("Rain."))

    await LiteLLMModel("openai/small").prepare()
    import litellm

    history = copy.deepcopy([question, reply, Message("tool", "rain", tool_call_id="c1")])
    stream = await litellm.acompletion("openai/small", history, api_base=provider.url, api_key="k", stream=True)

    assert [part async for part in stream]
    sent = provider.requests[0]["messages"]
    assert (sent[0]["content"], sent[1]["tool_calls"][0]["id"]) == ("Rain?", "c1")
    assert history[0] == question != dataclasses.replace(question, id="another")


async def test_litellms_own_mock_is_not_taken_for_a_cut_stream(provider):
    agent = LiteLLMAgent("openai/small", api_base=provider.url, mock_response="Hello there")

    assert (await agent.invoke("Hi")).text == "Hello there"


async def test_open_calls_are_closed_and_images_come_only_from_the_user(agent, provider):
    provider.script(says("Fine."))
    image = {"type": "image", "base64": "AAAA", "mime_type": "image/png"}
    calls = [ToolCall(name, Function("draw")) for name in ("drawn", "forgotten")]
    drawn = Message("tool", [image], tool_call_id="drawn")

    await agent.invoke([Message("assistant", [image], tool_calls=calls), drawn, Message("user", "never mind")])

    sent = provider.requests[0]["messages"]
    assert [message["tool_call_id"] for message in sent if message["role"] == "tool"] == ["drawn", "forgotten"]
    assert [message["role"] for message in sent if "AAAA" in str(message)] == ["user"]
