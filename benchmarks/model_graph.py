"""A LangGraph agent that asks provider.py through `ChatOpenAI`: the same file runs on every server compared."""

import functools
import os

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage
from langgraph.graph import START, MessagesState, StateGraph


@functools.cache
def model() -> BaseChatModel:
    # Imported on first use, so that it does not count towards a server's time to start.
    from langchain_openai import ChatOpenAI

    return ChatOpenAI(model="paced", base_url=os.environ["BENCHMARK_PROVIDER_URL"], api_key=lambda: "none")


async def speak(state: MessagesState) -> dict[str, list[BaseMessage]]:
    return {"messages": [await model().ainvoke(state["messages"])]}


graph = StateGraph(MessagesState).add_node(speak).add_edge(START, "speak").compile()
