"""What a graph is started with: a run's input, or its answers, update and goto as a command."""

from typing import Any

from langgraph.constants import END
from langgraph.types import Command, Send

from threadwire.protocol.codec import decode
from threadwire.protocol.errors import InvalidArgument
from threadwire.protocol.runs import RunSpec
from workers.langgraph.messages import from_stored, open_calls, refusal
from workers.langgraph.source import Graph

_LEFT_BEHIND = "this call did not finish: the conversation went on without it"


def command(graph: Graph, spec: RunSpec, run_input: Any, resume: Any) -> Command[Any]:
    """Input that comes with a command has no other way in than as part of its update."""
    update = update_pairs(graph, run_input, "input") + update_pairs(graph, spec.update, "update")
    targets = spec.goto if isinstance(spec.goto, list) else [] if spec.goto is None else [spec.goto]
    return Command(resume=resume, update=update or None, goto=[_target(graph, one) for one in targets if one != END])


def update_pairs(graph: Graph, update: Any, field: str) -> list[tuple[str, Any]]:
    listed = list(update.items()) if isinstance(update, dict) else [] if update is None else update
    if not isinstance(listed, list) or not all(_is_pair(pair) for pair in listed):
        raise InvalidArgument(f"{field} must be an object of state keys, or a list of [key, value] pairs")
    keys = graph.stream_channels_list
    if unknown := [key for key, _ in listed if key not in keys]:
        raise InvalidArgument(
            f"{field} has the key {unknown[0]!r:.100}, but the graph's state has only {', '.join(keys)}"
        )
    return [(key, value) for key, value in listed]


def closing_calls(run_input: dict[str, Any], saved: Any, shown: list[bytes]) -> Any:
    """Answer, ahead of new messages, the calls of the step that they abandon. A model would refuse an open one.

    `saved` is the state before that step. The messages that the thread has `shown` include any results that it had.
    """
    history = saved.get("messages") if isinstance(saved, dict) else None
    asked_in, calls = open_calls(history if isinstance(history, list) else [])
    messages = run_input["messages"] if isinstance(run_input["messages"], list) else [run_input["messages"]]
    objects = [message for message in messages if isinstance(message, dict)]
    if not calls or any(one.get("id") == asked_in or "remove" in (one.get("type"), one.get("role")) for one in objects):
        return run_input
    later = [message for message in map(decode, shown[len(history or ()) :]) if isinstance(message, dict)]
    results = {message["tool_call_id"]: from_stored(message) for message in later if "tool_call_id" in message}
    answered = [message.get("tool_call_id") for message in objects]
    closers = [results.get(call["id"]) or refusal(call, _LEFT_BEHIND) for call in calls if call["id"] not in answered]
    return {**run_input, "messages": [*closers, *messages]}


def static_interrupts(graph: Graph, spec: RunSpec, option: str) -> Any:
    nodes = spec.options.get(option)
    if nodes is None or nodes == "*":
        return nodes
    if not isinstance(nodes, list):
        raise InvalidArgument(f'{option} must be "*" or a list of nodes')
    return [_node(graph, node, option) for node in nodes]


def _is_pair(pair: Any) -> bool:
    return isinstance(pair, list | tuple) and len(pair) == 2 and isinstance(pair[0], str)


def _target(graph: Graph, target: Any) -> str | Send:
    if isinstance(target, dict):
        return Send(_node(graph, target.get("node"), "goto"), target.get("input", target.get("args")))
    return _node(graph, target, "goto")


def _node(graph: Graph, name: Any, field: str) -> str:
    if not isinstance(name, str) or name not in graph.nodes:
        nodes = ", ".join(node for node in graph.nodes if not node.startswith("__"))
        raise InvalidArgument(f"{field} names {name!r:.100}, but the graph's nodes are {nodes}")
    return name
