import asyncio
import functools
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import jsonschema
import msgspec
import pydantic
import pytest

from threadwire import (
    BaseAgent,
    ContentBlock,
    Context,
    Custom,
    LiteLLMAgent,
    Message,
    ScriptedModel,
    StateUpdate,
    StepLimitReached,
    TextDelta,
    ToolCall,
    ToolError,
    ToolOutputDelta,
    ToolStarted,
    tool,
)

call = ScriptedModel.call


async def results(tools, *calls):
    result = await LiteLLMAgent(ScriptedModel(calls, "done"), tools=tools).invoke("go")
    assert result.text == "done"
    return result.steps[0].tool_messages


def test_the_schema_comes_from_hints_and_docstring():
    @tool
    def forecast(city: str, ctx: Context, unit: Literal["C", "F"] = "C") -> str:
        """The weather ahead.

        Args:
            city: Where.
        """
        return city

    assert forecast.spec["function"] == {
        "name": "forecast",
        "description": "The weather ahead.",
        "parameters": {
            "type": "object",
            "properties": {
                "city": {"type": "string", "description": "Where."},
                "unit": {"enum": ["C", "F"], "default": "C"},
            },
            "required": ["city"],
            "additionalProperties": False,
        },
    }
    assert forecast("Oslo", Context()) == "Oslo"


async def test_arguments_arrive_as_their_types():
    @dataclass
    class Seat:
        row: int

    class Name(pydantic.BaseModel):
        first: str

    class Guest(pydantic.BaseModel):
        name: Name

    @tool
    async def book(seat: Seat, guest: Guest, extras: list[str] = ["tea"]):  # noqa: B006
        return [seat.row + 1, guest.name, extras]

    args = {"seat": {"row": 4}, "guest": {"name": {"first": "A"}}}
    jsonschema.validate(args, book.parameters)
    good, bad = await results([book], call("book", **args), call("book", seat={"row": 4}, guest={"name": 3}))

    assert good.content == '[5,{"first":"A"},["tea"]]'
    assert (bad.status, "guest" in bad.content) == ("error", True)


@pytest.mark.parametrize(
    ("made", "told"),
    [
        (call("divide", a=1, b="many"), "$.b"),
        (call("divide", a=1), "missing required field `b`"),
        (call("divide", a=1, b=1, ctx={}), "unknown field `ctx`"),
        (call("multiply"), "the tools are: divide"),
        (call("divide", a=1, b=-1), "b must be positive"),
        (call("divide", a=1, b=0), "ZeroDivisionError"),
        (call("divide", a=0, b=1), "SystemExit"),
    ],
)
async def test_failures_go_back_to_the_model(made, told):
    def divide(a: int, b: int, ctx: Context):
        if b < 0:
            raise ToolError("b must be positive")
        if a == 0:
            raise SystemExit(2)
        return a / b

    (message,) = await results([divide], made)

    assert message.status == "error"
    assert told in message.content


async def test_an_unexpected_errors_text_goes_only_to_the_log(caplog):
    async def fetch():
        raise OSError("cannot reach /v1?key=hunter2")

    (message,) = await results([fetch], call("fetch"))

    assert "hunter2" not in message.content
    assert "hunter2" in caplog.text


async def test_hundreds_of_sync_tools_run_at_once():
    together = threading.Barrier(200, timeout=60)

    def meet():
        return together.wait()

    assert {message.status for message in await results([meet], *[call("meet")] * 200)} == {"success"}


async def test_calls_are_announced_before_any_runs_and_results_come_as_they_arrive():
    ran, fast_seen = [], asyncio.Event()

    async def slow():
        ran.append("slow")
        await fast_seen.wait()

    async def fast():
        ran.append("fast")

    seen = []
    agent = LiteLLMAgent(ScriptedModel([call("slow"), call("fast")], "done"), tools=[slow, fast])
    async for event in agent.stream([Message("user", "go")]):
        if isinstance(event, ToolCall | ToolStarted):
            await asyncio.sleep(0)
            seen.append((type(event), len(ran)))
        elif isinstance(event, Message):
            seen.append(event.name)
            fast_seen.set()

    assert seen == [(ToolCall, 0), (ToolCall, 0), (ToolStarted, 0), (ToolStarted, 0), "fast", "slow"]


async def test_a_sync_tool_streams_before_its_result():
    def work(ctx: Context):
        ctx.output("half")
        ctx.emit({"done": 0.5}, name="progress")
        ctx.update(count=1)
        return ctx.tool_call_id

    agent = LiteLLMAgent(ScriptedModel(call("work"), "done"), tools=[work])
    events = [event async for event in agent.stream([Message("user", "go")])]

    at, result = next((at, event) for at, event in enumerate(events) if isinstance(event, Message))
    assert events[at - 3 : at] == [
        ToolOutputDelta(result.content, "half"),
        Custom({"done": 0.5}, "progress"),
        StateUpdate({"count": 1}),
    ]


async def test_a_result_that_cannot_be_stored_does_not_fail_the_run():
    tools = [tool(lambda: "caf\udce9", name="file_name"), tool(lambda: object(), name="opaque")]

    answers = {message.name: message.content for message in await results(tools, call("file_name"), call("opaque"))}

    assert answers["file_name"] == "caf?"
    assert "took effect" in answers["opaque"]


async def test_a_tool_may_return_blocks():
    image = {"type": "image", "base64": "AAAA", "mime_type": "image/png"}

    (message,) = await results([tool(lambda: ["Here", ContentBlock(image)], name="draw")], call("draw"))

    assert message.content == [{"type": "text", "text": "Here"}, image]


async def test_cancelling_the_agent_cancels_its_tools():
    started, stopped = asyncio.Event(), asyncio.Event()

    async def hang():
        started.set()
        try:
            await asyncio.Future()
        finally:
            stopped.set()

    running = asyncio.create_task(results([hang], call("hang")))
    await started.wait()
    running.cancel()
    await asyncio.wait([running])

    assert running.cancelled()
    assert stopped.is_set()


async def test_running_out_of_steps_is_an_error():
    model = ScriptedModel(lambda history: call("again"))

    with pytest.raises(StepLimitReached, match="3 steps"):
        await LiteLLMAgent(model, tools=[tool(lambda: "", name="again")], max_steps=3).invoke("go")

    assert len(model.requests) == 3


async def test_the_system_prompt_may_depend_on_the_run():
    async def prompt(ctx):
        return f"Speak {ctx.config['language']}."

    model = ScriptedModel("Hei")
    await LiteLLMAgent(model, system=prompt).invoke("Hi", Context(config={"language": "Norwegian"}))

    assert model.requests[0][0] == Message("system", "Speak Norwegian.")


async def test_pydantics_constraints_and_annotated_descriptions_take_effect():
    @tool
    def refund(
        amount: Annotated[int, pydantic.Field(le=100)],
        reason: Annotated[str, "Why."],
        ctx: Context,
        items: list[pydantic.PositiveInt] = pydantic.Field([1], description="Which."),  # noqa: B008
    ):
        return [amount, reason, items]

    said = await results(
        [refund],
        call("refund", amount=101, reason="torn"),
        call("refund", amount=5, reason="torn", items=[0]),
        call("refund", amount="5", reason="torn"),
    )

    assert [(one.status, one.content) for one in said][2] == ("success", '[5,"torn",[1]]')
    assert [one.status for one in said[:2]] == ["error", "error"]
    properties = refund.parameters["properties"]
    assert properties["amount"]["maximum"] == 100
    assert [properties[name]["description"] for name in ("reason", "items")] == ["Why.", "Which."]


async def test_a_parameter_may_be_a_pydantic_model_or_something_else():
    class Place(pydantic.BaseModel):
        city: str

    @tool
    def kind(where: Place | str) -> str:
        return type(where).__name__

    model = ScriptedModel([call("kind", where={"city": "Oslo"}), call("kind", where="home")], "done")
    step = (await LiteLLMAgent(model, tools=[kind]).invoke("go")).steps[0]
    assert {message.content for message in step.tool_messages} == {"Place", "str"}


def test_what_cannot_be_a_tool_is_explained():
    def read(file: Path): ...

    def mixed(low: Annotated[int, msgspec.Meta(ge=0)], high: Annotated[int, pydantic.Field(le=9)]): ...

    for function, told in [
        (functools.partial(read, "notes.txt"), "not from a partial; wrap it in a function"),
        (read, "tool read cannot take file: pathlib.*Path"),
        (mixed, "ignores msgspec.Meta"),
    ]:
        with pytest.raises(TypeError, match=told):
            tool(function)


def test_events_that_would_mislead_clients_are_refused():
    with pytest.raises(ValueError, match="cannot name a custom event"):
        Custom({}, "threadwire.deleted")
    with pytest.raises(ValueError, match="needs a 'type'"):
        ContentBlock({"url": "x"})


@dataclass
class Basket:
    count: Annotated[int, pydantic.Field(ge=1)]


async def test_a_constraint_within_an_argument_is_checked():
    def buy(basket: Basket): ...

    (refused,) = await results([buy], call("buy", basket={"count": -5}))
    assert refused.status == "error" and "greater than or equal to 1" in refused.content


async def test_a_method_is_bound_and_its_loose_hints_make_a_schema_that_providers_take():
    class Shelf:
        root = Path("/books")

        @tool
        def find(self, words: list, near: tuple[int, int] = (0, 0), author: str = None):  # noqa: RUF013
            return self.root, author

    find = Shelf().find
    assert [find.parameters["properties"][name]["items"] for name in ("words", "near")] == [{}, {}]
    (found,) = await results([find], call("find", words=[], author=None))
    assert found.content == '["/books",null]'


async def test_what_cannot_be_stored_is_the_tools_error():
    def remember(ctx: Context):
        ctx.update(lock=threading.Lock())

    def complain():
        raise ToolError("no file a\udcff")

    told = {one.name: one.content for one in await results([remember, complain], call("remember"), call("complain"))}
    assert "TypeError" in told["remember"] and told["complain"] == "Error: no file a?"


async def test_the_model_hears_of_an_edit_whose_call_failed():
    @tool(approval=True)
    def refund(amount: int):
        raise ToolError("over the limit")

    agent = LiteLLMAgent(ScriptedModel(call("refund", amount=90), "sorry"), tools=[refund])
    paused = await agent.invoke("go")
    result = await agent.resume(paused, {paused.interrupts[0].id: {"decision": "edit", "args": {"amount": 500}}})
    assert result.messages[2].content == 'The user changed the arguments to {"amount":500}.\nError: over the limit'


async def test_a_sub_agent_that_starts_over_updates_the_state_once():
    class Counter(BaseAgent):
        name = "counter"

        async def stream(self, messages, ctx=None):
            yield StateUpdate({"n": ctx.state.get("n", 0) + 1})
            yield TextDelta(f"{ctx.interrupt('ok?')} {ctx.state['n']}")

    agent = LiteLLMAgent(ScriptedModel(call("counter", task="count"), "done"), tools=[Counter()])
    paused = await agent.invoke("go")
    result = await agent.resume(paused, {paused.interrupts[0].id: "yes"})
    assert (result.state, result.messages[2].content) == ({"n": 1}, "yes 1")


async def test_a_runs_own_step_limit_is_kept_before_the_request():
    model = ScriptedModel(lambda _: call("again"))
    with pytest.raises(StepLimitReached, match="recursion_limit"):
        await LiteLLMAgent(model, tools=[tool(lambda: "", name="again")]).invoke("go", Context(step_limit=2))
    assert len(model.requests) == 2


async def test_sub_agents_side_by_side_lose_no_update():
    both_began = asyncio.Barrier(2)

    class Scribe(BaseAgent):
        name = "scribe"

        async def stream(self, messages, ctx=None):
            await both_began.wait()
            yield StateUpdate({"notes": [*ctx.state.get("notes", []), messages[0].text]})

    model = ScriptedModel([call("scribe", task="a"), call("scribe", task="b")], "done")
    assert sorted((await LiteLLMAgent(model, tools=[Scribe()]).invoke("go")).state["notes"]) == ["a", "b"]
