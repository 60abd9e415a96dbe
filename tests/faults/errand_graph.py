"""The errand agent as a LangGraph graph: a chat model, and the prebuilt tool node."""

import json

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from tests.faults.errands import Errand


class ErrandModel(BaseChatModel):
    @property
    def _llm_type(self):
        return "errands"

    def _generate(self, *args, **kwargs):
        raise NotImplementedError("this model only streams")

    async def _astream(self, messages, *args, **kwargs):
        asked = max(index for index, message in enumerate(messages) if message.type == "human")
        errand = Errand.read(messages[asked].content)
        step = sum(message.type == "ai" for message in messages[asked:])
        async for word in errand.speak(step):
            yield ChatGenerationChunk(message=AIMessageChunk(word))
        if step < len(errand.tools):
            arguments = json.dumps({"errand": errand.text, "step": step})
            call = {"id": errand.call_id(step), "name": "perform", "args": arguments, "index": 0}
            yield ChatGenerationChunk(message=AIMessageChunk("", tool_call_chunks=[call]))


@tool
async def perform(errand: str, step: int) -> str:
    """Do one step of an errand."""
    return await Errand.read(errand).perform(step)


async def speak(state: MessagesState):
    message = await ErrandModel().ainvoke(state["messages"])
    errand = Errand.read(next(one for one in reversed(state["messages"]) if one.type == "human").content)
    if errand.linger:
        await errand.released()
    return {"messages": [message]}


graph = (
    StateGraph(MessagesState)
    .add_node(speak)
    .add_node("tools", ToolNode([perform]))
    .add_edge(START, "speak")
    .add_conditional_edges("speak", tools_condition)
    .add_edge("tools", "speak")
    .compile()
)


def repeat(state: MessagesState):
    return {"messages": [AIMessage(state["messages"][-1].content)]}


echo = StateGraph(MessagesState).add_node(repeat).add_edge(START, "repeat").compile()
