"""Approvals, interrupts and sub-agents, with no server."""

import pytest

from threadwire import (
    AgentFinished,
    AgentStarted,
    AgentTool,
    BaseAgent,
    Context,
    Function,
    LiteLLMAgent,
    Message,
    Nested,
    ScriptedModel,
    StepBoundary,
    TextDelta,
    ToolCall,
    run_calls,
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


class Survey(BaseAgent):
    """Asks for two answers at a time, in the same words, until it has saved three pairs."""

    resumable = True

    async def stream(self, messages, ctx=None):
        for _ in range(len(messages), 4):
            yield TextDelta(f"{ctx.interrupt('Next?')}{ctx.interrupt('Next?')}")
            yield StepBoundary()


async def count_answers(agent):
    """Answers each question with its number."""
    result, asked = await agent.invoke("go"), []
    while result.interrupts:
        asked += result.interrupts
        result = await agent.resume(result, {asked[-1].id: len(asked)})
    assert len({question.id for question in asked}) == len(asked)
    return result, [question.payload for question in asked]


async def test_a_question_asked_again_in_the_same_words_gets_its_own_answer():
    result, _ = await count_answers(Survey())
    assert [message.content for message in result.messages] == ["go", "12", "34", "56"]

    model = ScriptedModel(call("survey", task="go"), "Done.")
    result, _ = await count_answers(LiteLLMAgent(model, tools=[AgentTool(Survey(), name="survey")]))
    assert result.messages[2].content == "56"


async def test_a_question_on_the_way_back_to_a_later_one_is_not_asked_again(pay):
    class Gated(LiteLLMAgent):
        async def stream(self, messages, ctx=None):
            assert ctx.interrupt("Proceed?") == 1
            async for event in super().stream(messages, ctx):
                yield event

    result, asked = await count_answers(Gated(ScriptedModel(call("pay", amount=1), "Done."), tools=[pay]))

    assert (result.text, len(asked)) == ("Done.", 2)


@pytest.mark.parametrize("amounts", [(5, 5), (5, 900)])
async def test_an_approval_does_not_cover_a_later_call_with_the_same_id(pay, paid, amounts):
    class OwnLoop(BaseAgent):
        resumable = True

        async def stream(self, messages, ctx=None):
            for number in range(sum(message.role == "tool" for message in messages), 2):
                asked = ToolCall("call_0", Function("pay", f'{{"amount": {amounts[number]}}}'))
                if len(messages) < 2 * number + 2:
                    yield asked
                async for event in run_calls([asked], {"pay": pay}, ctx):
                    yield event

    paused = await OwnLoop().invoke("go")
    result = await OwnLoop().resume(paused, {paused.interrupts[0].id: "approve"})

    assert (paid, result.interrupts[0].payload["args"]) == ([5], {"amount": amounts[1]})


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
