"""Replies to a client that may be the JS SDK: the specification's, with what the SDK reads added to them."""

from typing import Any

import msgspec

from gateway.dialect import Dialect
from gateway.langgraph.catalog import default_assistant_id
from gateway.langgraph.messages import to_langchain
from threadwire.protocol.codec import decode
from threadwire.protocol.views import Run, Thread


class Unmarked(Dialect):
    def amend_reply(self, reply: Any) -> Any:
        # Only a thread that an SDK has used pays for a second copy of its messages.
        if isinstance(reply, Thread) and reply.messages is not None and "graph_id" in reply.metadata:
            reply.values["messages"] = list(map(to_langchain, decode(reply.messages)))
        elif isinstance(reply, Run):
            assistant_id = reply.metadata.get("assistant_id") or default_assistant_id(reply.agent_id)
            kwargs = {"input": reply.input, "config": reply.config}
            return {**msgspec.to_builtins(reply), "assistant_id": assistant_id, "kwargs": kwargs}
        return reply


UNMARKED = Unmarked()
