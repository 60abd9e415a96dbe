"""JSON Schemas for what the gateway passes along or writes by hand, and so has no type to derive one from."""

from typing import Any

import msgspec

REFERENCE = "#/components/schemas/{name}"


def reference(name: str) -> dict[str, str]:
    return {"$ref": REFERENCE.format(name=name)}


def shaped_like(name: str) -> msgspec.Meta:
    """For `Annotated`, to describe an untyped body or reply."""
    return msgspec.Meta(extra_json_schema=reference(name))


def _object(required: dict[str, Any], **optional: Any) -> dict[str, Any]:
    return {"type": "object", "required": list(required), "properties": required | optional}


def _text(description: str) -> dict[str, str]:
    return {"type": "string", "description": description}


_TEXT = {"type": "string"}
_OBJECT = {"type": "object"}
_NUMBER = {"type": "integer", "minimum": 0}

FIXED_SCHEMAS = {
    "Message": _object(
        {
            "role": _text("Usually user, assistant, system or tool."),
            "content": {"anyOf": [_TEXT, {"type": "array", "items": reference("ContentBlock")}]},
        },
        id=_text("Given by the gateway if missing. A message replaces the one in the thread that has its id."),
        name=_TEXT,
        tool_calls={"type": "array", "items": reference("ToolCall")},
        tool_call_id=_text("On a tool's result, the call that it answers."),
        status=_TEXT,
        reasoning_content=_TEXT,
        metadata=_OBJECT,
    ),
    "ContentBlock": _object({"type": _TEXT}, text=_TEXT, metadata=_OBJECT),
    "ToolCall": _object(
        {"id": _TEXT, "function": _object({"name": _TEXT, "arguments": _text("A JSON object, as text.")})},
        type={"const": "function"},
    ),
    "CommandReply": {"oneOf": [reference("CommandSuccess"), reference("CommandError")]},
    "CommandSuccess": _object(
        {"type": {"const": "success"}, "id": _NUMBER, "result": _OBJECT},
        meta=_object({}, appliedThroughSeq=_NUMBER),
    ),
    "CommandError": _object(
        {"type": {"const": "error"}, "id": {"type": ["integer", "null"]}, "error": _TEXT, "message": _TEXT},
        meta=_object({}, code=_text("As in a REST error."), retryAfter={"type": "number"}),
    ),
    "ServerSentEvent": _object(
        {}, id=_text("For Last-Event-ID."), event=_TEXT, data={"type": "string", "contentMediaType": "application/json"}
    ),
    "ErrorResponse": _object(
        {"code": _text("Stable, such as no_such_thread."), "message": _text("What is wrong, and what to do.")},
        detail=_text("The same as message."),
    ),
}
