"""Graphs whose model makes several calls at once. Each call leaves a line in a file whenever it does its work."""

import asyncio
import json
import operator
from typing import Annotated

from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.config import get_config
from langgraph.graph import MessagesState
from langgraph.prebuilt import ToolNode, ToolRuntime, tools_condition
from langgraph.types import Command, interrupt

from tests.support.graphs import act, chain


class Errands(MessagesState):
    notes: Annotated[list, operator.add]


async def call_next(state):
    """The message lists rounds of [tool, script]. Each round numbers its calls from 0, as some models do."""
    rounds = json.loads(state["messages"][0].text)[sum(message.type == "ai" for message in state["messages"]) :]
    calls = [
        {"id": f"call{number}", "name": name, "args": {"script": script}}
        for number, (name, script) in enumerate(rounds[0] if rounds else [])
    ]
    return {"messages": [AIMessage("", tool_calls=calls)]}


async def follow(script):
    said = "done"
    for step in script.split(";"):
        match step.split():
            case ["ask", question]:
                said = interrupt(question)
            case ["say", word]:
                said = word
            case ["write", word]:
                get_config()["configurable"]["__pregel_send"]([("notes", [word])])
            case _:
                await act(step)
    return said


async def help_out(state):
    return {"messages": [AIMessage(await follow(state["messages"][0].text))]}


helper = chain(help=help_out).compile()


@tool
async def do(script: str) -> str:
    """Follow a script."""
    return await follow(script)


@tool
def block(script: str) -> str:
    """Follow it in a thread."""
    return asyncio.run(follow(script))


@tool
async def note(script: str, runtime: ToolRuntime) -> Command:
    """Follow it, and update the state."""
    said = await follow(script)
    return Command(update={"notes": [said], "messages": [ToolMessage(said, tool_call_id=runtime.tool_call_id)]})


@tool
async def delegate(script: str) -> str:
    """Have a subgraph follow it."""
    return (await helper.ainvoke({"messages": [script]}))["messages"][-1].text


def loop_through(tools):
    builder = chain(Errands, model=call_next).add_node("tools", tools)
    return builder.add_conditional_edges("model", tools_condition).add_edge("tools", "model").compile()


_tools = ToolNode([do, block, note, delegate], handle_tool_errors="it failed")
errands = loop_through(_tools)
sync_errands = chain(Errands, child=loop_through(lambda state: _tools.invoke(state))).compile()
