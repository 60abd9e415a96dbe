"""Graphs that lean on what LangChain's own server does."""

from typing import Annotated, TypedDict

from langchain_core.messages import AIMessage, ToolMessage
from langgraph.graph import add_messages
from langgraph.types import interrupt
from pydantic import BaseModel

from tests.support.graphs import chain

AGENTS = {name: f"tests.sdk.ported:{name}" for name in ("form", "halting", "chatty", "plain", "labelled")}


class Notes(TypedDict, total=False):
    note: object
    chat: Annotated[list, add_messages]
    messages: list


class Consent(BaseModel):
    ok: bool


def use_tool(_):
    call = AIMessage("", tool_calls=[{"id": "same", "name": "look", "args": {}}])
    return {"chat": [call, ToolMessage("found", tool_call_id="same"), AIMessage("done")]}


form = chain(Notes, ask=lambda _: {"note": interrupt("may I?", response_schema=Consent).ok}).compile()
halting = chain(Notes, one=lambda _: {"note": 1}, two=lambda _: {"note": 2}).compile(interrupt_before=["two"])
chatty = chain(Notes, first=use_tool, second=use_tool).compile()
plain = chain(Notes, reply=lambda _: {"messages": [{"role": "assistant", "content": "hi"}]}).compile()
labelled = chain(Notes, read=lambda _, config: {"note": [config["metadata"].get(key) for key in "abc"]}).compile()
