"""Every kind of frame, checked against the specification's CDDL and against the types that the SDKs ship."""

import functools
import os
import re
from pathlib import Path

import cbor2
import pycddl
import pytest
from langchain_protocol import protocol
from pydantic import TypeAdapter, ValidationError

from tests.support.stack import stack_fixture
from tests.support.wire import SDK_PATH, SPEC_PATH, data, new_thread, open_socket
from threadwire import (
    BaseAgent,
    ContentBlock,
    Context,
    LiteLLMAgent,
    ReasoningDelta,
    ScriptedModel,
    TextDelta,
    ToolError,
    Usage,
    tool,
)


@tool
async def report(ctx: Context) -> str:
    """Use every channel that a tool can."""
    ctx.output("working")
    ctx.emit({"done": 1}, "progress")
    ctx.update(mood="calm")
    return "reported"


@tool
async def stumble() -> str:
    """Fail."""
    raise ToolError("no luck")


@tool(approval=True)
async def spend(amount: int) -> str:
    """Ask first."""
    return "spent"


class Painter(BaseAgent):
    name = "painter"
    description = "Paints."

    async def stream(self, messages, ctx=None):
        yield ReasoningDelta("hmm")
        yield TextDelta("look")
        yield ContentBlock({"type": "image", "url": "https://example.com/a.png"})
        yield TextDelta("nice?")
        yield Usage(input_tokens=3, output_tokens=4)


call = ScriptedModel.call
everything = LiteLLMAgent(
    ScriptedModel(["On it.", call("report"), call("stumble"), call("painter", task="paint")], call("spend", amount=1)),
    tools=[report, stumble, Painter(), spend],
)

stack = stack_fixture({"everything": f"{__file__}:everything"}, scope="function")

DATA_RULES = {
    "lifecycle": "LifecycleData",
    "messages": "MessagesData",
    "tools": "ToolsData",
    "input.requested": "InputRequestedData",
    "checkpoints": "Checkpoint",
    "updates": "UpdatesData",
    "custom": "CustomData",
}
EXTENSIONS = {"messageId", "finishReason"}


class Grammar:
    """pycddl mixes up the branches of a choice between maps, so each branch is tried alone.

    The rules' open ends are removed: any field beyond the specification's has to be listed in EXTENSIONS.
    """

    NESTED = {"content": "ContentBlock", "delta": "ContentBlockDelta"}

    def __init__(self, cddl):
        # It also takes a bare key named `text` for the type of that name.
        cddl = cddl.replace("  Extensible,\n", "").replace("  text: text,", '  "text": text,')
        self._cddl = re.sub(r"  (content|delta): \w*ContentBlock\w*,", r"  \1: any,", cddl)
        self._schema = functools.cache(lambda rule: pycddl.Schema(f"root = {rule}\n{self._cddl}"))

    def fits(self, rule, value):
        if choice := re.search(rf"^{rule} = (\w+(\s+/ \w+)+)", self._cddl, re.MULTILINE):
            return any(self.fits(branch.strip(), value) for branch in choice[1].split("/"))
        try:
            self._schema(rule).validate_cbor(cbor2.dumps({key: value[key] for key in value.keys() - EXTENSIONS}))
        except pycddl.ValidationError:
            return False
        return all(self.fits(rule, value[key]) for key, rule in self.NESTED.items() if isinstance(value.get(key), dict))


async def converse(stack, path):
    """The events of a run that uses every channel, and the result of each reading command by its rule's name."""
    async with open_socket(stack.gateway, new_thread(), path) as socket:
        results = {"SubscribeResult": await socket.subscribe()}
        await socket.start("everything", "go")
        events = await socket.until()
        results["StateGetResult"] = await socket.result("state.get", namespace=[])
        results["ListCheckpointsResult"] = await socket.result("state.listCheckpoints")
        results["AgentResult"] = await socket.result("agent.getTree")
        results["ReconnectResult"] = await socket.result("subscription.reconnect")
        results["ErrorResponse"] = await socket.command("run.dance")
        await socket.subscribe(since=10**6)
        events += await socket.until()
    assert {event["method"] for event in events} == {*DATA_RULES, "values", "tasks"}
    return events, results


async def test_frames_follow_the_specification(stack):
    if not (folder := os.environ.get("THREADWIRE_SPEC_DIR")):
        pytest.skip("THREADWIRE_SPEC_DIR does not name a folder with Agent Protocol's protocol.cddl")
    fits = Grammar(Path(folder, "protocol.cddl").read_text()).fits
    events, results = await converse(stack, SPEC_PATH)
    for event in events:
        assert event.keys() <= {"type", "eventId", "seq", "runId", "method", "params"}
        assert event["params"].keys() - {"node"} == {"namespace", "timestamp", "data"}
        assert event["method"] not in DATA_RULES or fits(DATA_RULES[event["method"]], data(event))
    for rule, result in results.items():
        assert fits(rule, result)
    assert not fits("ToolsData", {"event": "tool-started", "tool_call_id": "1", "tool_name": "a"})


async def test_frames_follow_the_sdks_types(stack):
    events, results = await converse(stack, SDK_PATH)

    @functools.cache
    def check(rule):
        return TypeAdapter(getattr(protocol, rule)).validate_python

    for event in events:
        check("Event")(event)
        if rule := DATA_RULES.get(event["method"]):
            check(rule)(data(event))
    for rule, result in results.items():
        check(rule)(result)
    with pytest.raises(ValidationError):
        check("ToolsData")({"event": "tool-started", "toolCallId": "1", "toolName": "a"})


async def test_content_blocks_never_interleave(stack):
    open_blocks, indexes = {}, {}
    for event in (await converse(stack, SPEC_PATH))[0]:
        if event["method"] != "messages":
            continue
        fields = data(event)
        message = fields["messageId"]
        if fields["event"] == "content-block-start":
            assert message not in open_blocks
            assert fields["index"] == indexes.get(message, -1) + 1
            open_blocks[message] = indexes[message] = fields["index"]
        elif fields["event"] == "content-block-delta":
            assert open_blocks[message] == fields["index"]
        elif fields["event"] == "content-block-finish":
            assert open_blocks.pop(message) == fields["index"]
    assert not open_blocks
    assert sorted(indexes.values()) == [0, 3, 3]
