"""A graph that calls a model and then a tool, from a sync node and so in a thread."""

import logging

from langchain_core.language_models import GenericFakeChatModel
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph


@tool
def weather(city: str) -> str:
    """Today's weather."""
    logging.getLogger("shop").info("a graph is looking up %s", city)
    return "rain"


def forecast(state):
    reply = GenericFakeChatModel(messages=iter(["One moment."])).invoke(state["messages"])
    weather.invoke({"type": "tool_call", "id": "call_1", "name": "weather", "args": {"city": "Oslo"}})
    return {"messages": [reply]}


graph = StateGraph(MessagesState).add_node(forecast).add_edge(START, "forecast").compile()
