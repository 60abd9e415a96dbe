"""Approvals, interrupts and sub-agents, with no server."""

import pytest

from threadwire import (
    AgentFinished,
    AgentStarted,
    BaseAgent,
    Context,
    LiteLLMAgent,
    Message,
    Nested,
    ScriptedModel,
    StepBoundary,
    TextDelta,
    tool,
)

call = ScriptedModel.call


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    @tool(approval=True)
    async def pay(amount: int):
        paid.append(amount)

    return pay


@pytest.mark.parametrize(
    ("answer", "expected", "told"),
    [
        *((yes, [5], "null") for yes in (True, "approve", {"decision": "approve"})),
        ({"decision": "edit", "args": {"amount": 3}}, [3], 'changed the arguments to {"amount":3}'),
        ({"decision": "edit", "args": {"amount": "lots"}}, [], "invalid arguments"),
        *((no, [], "denied") for no in (False, "deny", {"decision": "deny"})),
        ({"decision": "deny", "reason": "too much"}, [], "too much"),
        *(
            (unclear, [], "did not approve")
            for unclear in (1, None, "yes", [True], {}, {"decision": "edit"}, {"decision": "approve", "args": {}})
        ),
    ],
)
async def test_only_a_clear_approval_runs_the_tool(pay, paid, answer, expected, told):
    agent = LiteLLMAgent(ScriptedModel(call("pay", amount=5), "done"), tools=[pay])

    paused = await agent.invoke("Pay")
    (question,) = paused.interrupts
    assert (question.payload["tool"], question.payload["args"], paid) == ("pay", {"amount": 5}, [])
    result = await agent.resume(paused, {question.id: answer})

    assert (result.text, result.interrupts, paid) == ("done", [], expected)
    assert told in result.messages[2].content


async def test_answered_calls_run_and_the_rest_are_asked_again(pay, paid):
    agent = LiteLLMAgent(ScriptedModel([call("pay", amount=1), call("pay", amount=2)], "done"), tools=[pay])
    paused = await agent.invoke("Pay")
    first, second = paused.interrupts

    paused = await agent.resume(paused, {second.id: True})
    assert (paused.interrupts, paid) == ([first], [2])
    result = await agent.resume(paused, {first.id: True})

    assert (result.text, paid) == ("done", [2, 1])


async def test_a_tool_asks_twice_through_its_own_error_handler():
    def survey(ctx: Context):
        try:
            return [ctx.interrupt("name?"), ctx.interrupt("age?")]
        except Exception:
            return "swallowed"

    agent = LiteLLMAgent(ScriptedModel(call("survey"), lambda history: history[-1].content), tools=[survey])
    result = await agent.invoke("go")
    while result.interrupts:
        result = await agent.resume(result, {asked.id: asked.payload[:-1] for asked in result.interrupts})

    assert result.text == '["name","age"]'


async def test_an_agent_that_cannot_resume_starts_over_and_is_saved_once():
    class Asks(BaseAgent):
        async def stream(self, messages, ctx=None):
            yield TextDelta("Hello, ")
            yield TextDelta(ctx.interrupt("Who is there?"))

    paused = await Asks().invoke("Knock")
    result = await Asks().resume(paused, {paused.interrupts[0].id: "you"})

    assert [message.content for message in result.messages] == ["Knock", "Hello, you"]
    assert (await Asks().invoke(result.messages, result.context)).interrupts


async def test_a_resumable_agent_never_gets_an_earlier_questions_answer():
    class Form(BaseAgent):
        resumable = True

        async def stream(self, messages, ctx=None):
            for question in ("name?", "age?")[len(messages) - 1 :]:
                yield TextDelta(ctx.interrupt(question))
                yield StepBoundary()

    result = await Form().invoke("go")
    while result.interrupts:
        result = await Form().resume(result, {asked.id: asked.payload[:-1] for asked in result.interrupts})

    assert [message.content for message in result.messages] == ["go", "name", "age"]


async def test_a_sub_agent_streams_under_its_call():
    helper = LiteLLMAgent(ScriptedModel("found it"), name="helper")
    boss = LiteLLMAgent(ScriptedModel(call("helper", task="find"), "done"), tools=[helper])

    events = [event async for event in boss.stream([Message("user", "go")])]

    (result,) = (event for event in events if isinstance(event, Message))
    nested = [event for event in events if isinstance(event, Nested)]
    assert result.content == "found it"
    assert {event.segment for event in nested} == {f"helper:{result.tool_call_id}"}
    assert isinstance(nested[0].event, AgentStarted)
    assert [event.event for event in nested[-3:]] == [TextDelta("found "), TextDelta("it"), AgentFinished("completed")]


async def test_an_approval_two_levels_down_resumes_without_asking_any_model_again(pay, paid):
    clerk = LiteLLMAgent(ScriptedModel(call("pay", amount=5), "paid"), tools=[pay], name="clerk")
    manager = LiteLLMAgent(ScriptedModel(call("clerk", task="pay"), "handled"), tools=[clerk], name="manager")
    boss = LiteLLMAgent(ScriptedModel(call("manager", task="pay"), "done"), tools=[manager])

    paused = await boss.invoke("go")
    (question,) = paused.interrupts
    result = await boss.resume(paused, {question.id: True})

    assert [segment.partition(":")[0] for segment in question.namespace] == ["manager", "clerk"]
    assert (result.text, result.messages[2].content, paid) == ("done", "handled", [5])


async def test_a_failing_sub_agent_is_a_tool_error():
    helper = LiteLLMAgent(ScriptedModel(RuntimeError("private")), name="helper")

    result = await LiteLLMAgent(ScriptedModel(call("helper", task="x"), "done"), tools=[helper]).invoke("go")

    assert (result.text, result.messages[2].status) == ("done", "error")
    assert "private" not in result.messages[2].content
