"""What a worker publishes about a graph: its schemas and its drawing."""

import logging
import typing
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NotRequired, cast

import typing_extensions
from langgraph.graph.state import CompiledStateGraph
from langgraph.pregel import Pregel
from pydantic import TypeAdapter

from threadwire.protocol.agents import AgentInfo
from threadwire.protocol.codec import decode
from workers.langgraph.messages import to_json
from workers.langgraph.source import Graph

logger = logging.getLogger(__name__)


def describe(agent_id: str, graph: Graph) -> AgentInfo:
    schemas = _schemas(agent_id, graph)
    subgraphs = {
        namespace: _schemas(f"{agent_id}|{namespace}", subgraph)
        for namespace, subgraph in graph.get_subgraphs(recurse=True)
        if isinstance(subgraph, Pregel)
    }
    depths = range(1 + max((namespace.count("|") + 1 for namespace in subgraphs), default=0))
    return AgentInfo(
        id=agent_id,
        kind="graph",
        takes_messages="messages" in graph.channels,
        input_schema=_advisory(schemas["input_schema"], isinstance(graph, CompiledStateGraph)),
        output_schema=schemas["output_schema"] or {},
        output_keys=_output_keys(graph),
        state_schema=schemas["state_schema"] or {},
        config_schema=_advisory(schemas["context_schema"], True),
        details={
            "drawings": _try(agent_id, "drawing", lambda: [graph.get_graph(xray=depth).to_json() for depth in depths]),
            "subgraphs": subgraphs,
            "schemas": schemas,
            "context_schema": schemas["context_schema"],
        },
    )


def _output_keys(graph: Graph) -> list[str] | None:
    output, state = graph.output_channels, graph.stream_channels_asis
    return None if isinstance(output, str) or set(output) >= set(state) else list(output)


def _schemas(name: str, graph: Graph) -> dict[str, Any]:
    makers: dict[str, Callable[[], Any]] = {
        "input_schema": graph.get_input_jsonschema,
        "output_schema": graph.get_output_jsonschema,
        "state_schema": graph.get_output_jsonschema,
        "context_schema": graph.get_context_jsonschema,
    }
    if isinstance(graph, CompiledStateGraph):
        for key in makers:
            declared = getattr(graph.builder, key)
            if key == "state_schema" or typing.is_typeddict(declared):
                makers[key] = partial(_schema_of, declared)
    return {key: _try(name, key, make) for key, make in makers.items()}


def _schema_of(declared: Any) -> dict[str, Any]:
    # Before Python 3.12, pydantic refuses the standard library's TypedDict.
    if typing.is_typeddict(declared):
        fields = {
            key: kind if key in declared.__required_keys__ else NotRequired[kind]
            for key, kind in typing.get_type_hints(declared).items()
        }
        declared = cast(Any, typing_extensions.TypedDict)(declared.__name__, fields)
    return TypeAdapter(declared).json_schema()


def _advisory(schema: dict[str, Any] | None, has_fields: bool) -> dict[str, Any]:
    """A schema that shows the declared types but refuses no value.

    LangGraph takes partial state, coerces or ignores types, and hands a reducer whatever it is given.
    """
    if not schema:
        return {}
    shared: dict[str, Any] = {key: schema[key] for key in ("title", "description", "$defs") if key in schema}
    if not has_fields or "properties" not in schema:
        return {**shared, "anyOf": [{key: value for key, value in schema.items() if key not in shared}, {}]}
    properties = {key: {"anyOf": [declared, {}]} for key, declared in schema["properties"].items()}
    return {**shared, "type": "object", "properties": properties}


def _try(name: str, what: str, make: Callable[[], Any]) -> Any:
    try:
        with warnings.catch_warnings(action="ignore"):
            return decode(to_json(make()))
    except Exception as error:  # Pydantic cannot describe every type, and such a graph runs all the same.
        logger.warning("Graph %s has no %s: %s", name, what.replace("_", " "), str(error).partition("\n")[0])
        return None
