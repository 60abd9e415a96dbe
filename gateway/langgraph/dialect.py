"""The streaming protocol as the SDKs spell it: snake_case keys, and LangChain's messages."""

import functools
from typing import Any

import msgspec

from gateway.caller import Caller
from gateway.dialect import Dialect
from gateway.langgraph.catalog import resolve_assistant
from gateway.langgraph.handles import HandleWatcher
from gateway.langgraph.messages import respell_message, to_langchain
from threadwire.protocol.codec import decode, encode
from threadwire.protocol.commands import snake_case
from threadwire.protocol.events import Batch, Event
from threadwire.protocol.runs import RunSpec

JS_SUBSCRIBING_SECONDS = 0.25

_snake_case = functools.lru_cache(256)(snake_case)


class LangGraphDialect(Dialect):
    name = "langgraph"
    event_id_key = b"event_id"
    run_id_key = b"run_id"
    # With several messages open, the Python SDK routes an event by the first, and the JS SDK by the second.
    message_id_keys = ("message_id", "run_id")
    respell_message = staticmethod(respell_message)

    def respell(self, fields: dict[str, Any]) -> dict[str, Any]:
        return {_snake_case(key): value for key, value in fields.items()}

    def respell_data(self, event: Event) -> bytes | msgspec.Raw:
        if event.channel == "custom":
            return event.data
        if event.channel.startswith("custom:"):
            # The Python SDK yields the whole object, and the JS SDK its payload.
            named = decode(event.data)
            return encode(named["payload"] | named) if is_own_payload(named) else event.data
        data = decode(event.data)
        match event.channel:
            case "values":
                data = with_langchain_messages(data)
            case "updates":
                data["values"] = with_langchain_messages(data["values"])
            case "tasks":
                data |= {key: with_langchain_messages(data[key]) for key in ("input", "result") if key in data}
            case _:
                data = self._respell_fields(event, self.respell(data))
        return encode(data)

    def event_ids(self, batch: Batch, first: int, event: Event) -> list[bytes]:
        event_ids = super().event_ids(batch, first, event)
        # The JS SDK learns from an id of this shape which run a lifecycle event belongs to.
        if event.channel == "lifecycle" and not event.namespace:
            return [b"synth:%b:%b" % (batch.run_id.encode(), event_ids[0])]
        return event_ids

    async def prepare_run(self, caller: Caller, spec: RunSpec) -> RunSpec:
        return await resolve_assistant(caller, spec)

    def _respell_fields(self, event: Event, data: dict[str, Any]) -> dict[str, Any]:
        for key in data.keys() & {"cause", "usage", "metadata"}:
            data[key] = self.respell(data[key])
        if usage := data.get("usage"):
            usage |= {key: self.respell(value) for key, value in usage.items() if isinstance(value, dict)}
        if event.channel == "input":
            data["value"] = data["payload"]  # Where the Python SDK looks.
        elif data.get("event") == "message-start" and event.node:
            data["metadata"] = {"langgraph_node": event.node, **data.get("metadata", {})}
        elif data.get("event") == "tool-finished":
            data["output"] = to_langchain(data["output"])
        return data


class PythonSdkDialect(LangGraphDialect):
    variant = "python"
    watcher = HandleWatcher

    def _respell_fields(self, event: Event, data: dict[str, Any]) -> dict[str, Any]:
        # It would wait for ever on a run that was cancelled, since it takes `interrupted` to mean paused.
        if event.channel == "lifecycle" and not event.namespace and "error" in data:
            data["event"] = "failed"
        return super()._respell_fields(event, data)


class PythonHandleDialect(PythonSdkDialect):
    """That SDK's commands. Unlike its REST calls, they come from a handle that has a watcher."""

    awaits_runs = True


class JsHandleDialect(LangGraphDialect):
    """The JS SDK's commands.

    It subscribes in several steps after starting a run, and ends them all, even those that have had no replay yet, when
    one hears the run end. So a run that is over in a few milliseconds would seem to have said nothing.
    """

    async def prepare_run(self, caller: Caller, spec: RunSpec) -> RunSpec:
        return msgspec.structs.replace(await super().prepare_run(caller, spec), min_seconds=JS_SUBSCRIBING_SECONDS)


class BothSpellings(Dialect):
    """For the reply to a command that does not tell who sent it."""

    name = "both"

    def respell(self, fields: dict[str, Any]) -> dict[str, Any]:
        return fields | DIALECT.respell(fields)

    @staticmethod
    def respell_message(stored: bytes) -> bytes:
        message = decode(stored)
        return encode({**to_langchain(message), **message}) if isinstance(message, dict) else stored


def is_own_payload(named: dict[str, Any]) -> bool:
    """Whether a named custom event's payload is the whole value that a graph wrote, name and all."""
    return isinstance(named["payload"], dict) and named["payload"].get("name") == named["name"]


def with_langchain_messages(values: Any) -> Any:
    if isinstance(values, dict) and isinstance(values.get("messages"), list):
        return {**values, "messages": list(map(to_langchain, values["messages"]))}
    return values


DIALECT = LangGraphDialect()
PYTHON_SDK = PythonSdkDialect()
PYTHON_HANDLE = PythonHandleDialect()
JS_HANDLE = JsHandleDialect()
BOTH = BothSpellings()
