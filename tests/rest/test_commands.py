"""Every command, on both transports and in both dialects. A command without a scenario here fails."""

import functools

import pytest

from gateway.commands import COMMANDS
from tests.rest.calls import contents, converse, create_thread, get_thread, result, start_held
from tests.support.puppet import Latch
from tests.support.wire import SDK_PATH, SPEC_PATH, new_thread, open_socket, post_command, say
from threadwire.protocol.commands import snake_case


class Wire:
    """A thread, and commands to it that are written in camelCase and sent as the dialect spells them."""

    def __init__(self, stack, http, thread, send, is_spec):
        self.stack, self.http, self.thread, self.is_spec = stack, http, thread, is_spec
        self.spell = str if is_spec else snake_case
        self._send = send

    async def reply(self, method, **params):
        return await self._send(method, **{self.spell(name): value for name, value in params.items()})

    async def result(self, method, **params):
        reply = await self.reply(method, **params)
        assert reply["type"] == "success", reply
        return reply["result"]

    async def error(self, method, **params):
        reply = await self.reply(method, **params)
        assert reply["type"] == "error" and reply["message"], reply
        return reply["error"]

    async def finished(self, method, **params):
        return await result(self.http, (await self.result(method, **params))[self.spell("runId")])

    async def converse(self, script):
        return await converse(self.http, self.thread, script)


@pytest.fixture(params=["ws-spec", "ws-sdk", "http-spec", "http-sdk"])
async def wire(request, stack, http, other):
    thread, is_spec = await create_thread(http), request.param.endswith("spec")
    if request.param.startswith("ws"):
        async with open_socket(stack.gateways[1], thread, SPEC_PATH if is_spec else SDK_PATH) as socket:
            yield Wire(stack, http, thread, socket.command, is_spec)
    else:
        other.base_url = other.base_url.join("/" if is_spec else "/langgraph")
        yield Wire(stack, http, thread, functools.partial(post_command, other, thread), is_spec)


async def run_start(wire):
    finished = await wire.finished("run.start", assistantId="puppet", input=say("ask why"), metadata={"snake_Camel": 1})
    assert (finished["run"]["metadata"], finished["run"]["multitask_strategy"]) == ({"snake_Camel": 1}, "inject")
    assert contents(await wire.finished("run.start", assistantId="puppet", input="because"))[-1] == "because"
    assert await wire.error("run.start", assistantId="nobody", input=say("hi")) == "invalid_argument"


async def run_cancel(wire):
    assert await wire.error("run.cancel") == "no_such_run"
    await start_held(wire.http, wire.thread, f"{Latch(wire.stack)}")
    assert (await wire.finished("run.cancel"))["status"] == "interrupted"
    assert await wire.error("run.cancel", runId=new_thread()) == "no_such_run"


async def input_respond(wire):
    async def pending():
        (asked,) = (await get_thread(wire.http, wire.thread))["interrupts"]
        return asked["interrupt_id"]

    await wire.converse("ask first; ask second")
    answer = {"namespace": [], "interruptId": await pending(), "response": "one"}
    assert (await wire.finished("input.respond", **answer))["status"] == "interrupted"
    assert await wire.error("input.respond", **answer) == "no_such_interrupt"

    answers = [{"namespace": [], wire.spell("interruptId"): await pending(), "response": "two"}]
    finished = await wire.finished("input.respond", responses=answers, update={"x": 1})
    assert (contents(finished)[-1], finished["values"]) == ("one two", {"x": 1})


async def input_inject(wire):
    message, latch = {"role": "user", "content": "say more"}, Latch(wire.stack)
    assert await wire.error("input.inject", namespace=[], message=message) == "no_such_run"
    await start_held(wire.http, wire.thread, f"{latch}; say first")
    run = (await wire.result("input.inject", namespace=[], message=message))[wire.spell("runId")]
    latch.open()
    assert contents(await result(wire.http, run))[1:] == ["first", "say more", "more"]
    assert await wire.error("input.inject", namespace=[], message={**message, "role": "tool"}) == "invalid_argument"


async def agent_get_tree(wire):
    failed = (await wire.converse("fail"))["run"]["run_id"]
    await wire.converse("say hi")
    tree = (await wire.result("agent.getTree"))["tree"]
    assert (tree["namespace"], tree["status"], tree[wire.spell("graphName")]) == ([], "completed", "puppet")
    assert (await wire.result("agent.getTree", runId=failed))["tree"]["status"] == "failed"


async def state_get(wire):
    await wire.converse("set snake_Camel 1; say hi")
    state = await wire.result("state.get", namespace=[])
    reply = state["values"]["messages"][-1]
    assert reply["role"] == "assistant" if wire.is_spec else reply["type"] == "ai"
    chosen = await wire.result("state.get", namespace=[], keys=["snake_Camel", "absent"])
    assert chosen == {"values": {"snake_Camel": "1"}, "checkpoint": state["checkpoint"]}
    assert await wire.error("state.get", namespace=["nobody"]) == "no_such_namespace"


async def state_list_checkpoints(wire):
    await wire.converse("say one; step; say two")
    newest, *earlier = (await wire.result("state.listCheckpoints"))["checkpoints"]
    assert newest["metadata"][wire.spell("parentId")] == earlier[0]["id"]
    assert (await wire.result("state.listCheckpoints", before=newest["id"], limit=1))["checkpoints"] == earlier[:1]
    assert await wire.error("state.listCheckpoints", before="nothing") == "no_such_checkpoint"


async def state_fork(wire):
    await wire.converse("say one")
    checkpoint = (await wire.result("state.get", namespace=[]))["checkpoint"]["id"]
    await wire.converse("say two")
    fork = await wire.result("state.fork", checkpointId=checkpoint, input=say("say other"))
    finished = await result(wire.http, fork[wire.spell("runId")])
    assert finished["run"]["thread_id"] == fork[wire.spell("threadId")] != wire.thread
    assert contents(finished) == ["say one", "one", "say other", "other"]
    assert contents(await get_thread(wire.http, wire.thread))[-1] == "two"
    assert await wire.error("state.fork", checkpointId="nothing") == "no_such_checkpoint"


@pytest.mark.parametrize("method", COMMANDS)
async def test_a_command_works_and_names_a_parameter_that_it_does_not_know(wire, method):
    await globals()[snake_case(method).replace(".", "_")](wire)

    assert "surprise" in (await wire.reply(method, surprise=1))["message"]


async def test_subscriptions_belong_to_sockets_and_other_methods_are_unknown(request, wire):
    assert await wire.error("run.sideways") == "unknown_command"
    if "http" in request.node.callspec.id:
        for verb in ("subscribe", "unsubscribe", "reconnect"):
            assert await wire.error(f"subscription.{verb}") == "not_supported"
        return
    run = (await wire.converse("say hi"))["run"]["run_id"]
    subscription = (await wire.result("subscription.subscribe", channels=["values"]))[wire.spell("subscriptionId")]
    await wire.result("subscription.unsubscribe", subscriptionId=subscription)
    assert await wire.error("subscription.unsubscribe", subscriptionId=subscription) == "no_such_subscription"
    assert (await wire.result("subscription.reconnect", runId=run, subscriptions=[subscription]))["restored"]
