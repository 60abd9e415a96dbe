"""A message as a provider will accept it: no bookkeeping keys, and its own kinds of content block."""

import re
from base64 import b64encode
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from threadwire.agents.messages import Content, Message, ToolCall

# Clients may store any key on a message, and strict providers refuse those that they do not know.
_PROVIDER_KEYS = (
    "thinking_blocks",
    "reasoning_details",
    "reasoning_items",
    "extra_content",
    "provider_specific_fields",
    "cache_control",
)
# LangChain clients repeat these in the content, beside the message's own fields.
_REPEATED_BLOCKS = ("reasoning", "tool_call", "tool_call_chunk", "invalid_tool_call")
_PARTICIPANT = re.compile(r"[A-Za-z0-9_-]{1,64}")


def chat_form(message: "Message") -> dict[str, Any]:
    if message.role == "tool":
        return {"role": "tool", "tool_call_id": message.tool_call_id, "content": _content(message.content)}
    chat: dict[str, Any] = {"role": message.role, "content": _content(message.content)}
    if message.tool_calls:
        chat["content"] = chat["content"] or None
        chat["tool_calls"] = [_chat_call(call) for call in message.tool_calls]
        # Thinking models want their reasoning back while they use tools, and ignore or refuse it otherwise.
        if message.reasoning_content:
            chat["reasoning_content"] = message.reasoning_content
    if message.name and _PARTICIPANT.fullmatch(message.name):
        chat["name"] = message.name
    if message.extra:
        chat.update(_provider_keys(message.extra))
    return chat


def _chat_call(call: "ToolCall") -> dict[str, Any]:
    # Many providers parse past arguments, so broken ones would fail every later turn. The tool error quotes them.
    arguments = call.function.arguments if call.args else "{}"
    function = {"name": call.function.name, "arguments": arguments}
    return {"id": call.id, "type": "function", "function": function, **_provider_keys(call.extra or {})}


def _provider_keys(source: dict[str, Any]) -> dict[str, Any]:
    return {key: source[key] for key in _PROVIDER_KEYS if source.get(key)}


def _content(content: "Content") -> "Content":
    if not isinstance(content, list):
        return content or ""
    blocks = [_block(block) | _provider_keys(block) for block in content if block.get("type") not in _REPEATED_BLOCKS]
    if all(len(block) == 2 and isinstance(block.get("text"), str) for block in blocks) and len(blocks) < 2:
        return blocks[0]["text"] if blocks else ""
    return blocks


def _block(block: dict[str, Any]) -> dict[str, Any]:
    kind = block.get("type")
    if kind in ("text", "text-plain") and "text" in block:
        return {"type": "text", "text": block["text"]}
    if kind == "non_standard" and isinstance(block.get("value"), dict):
        return dict(block["value"])
    mime_type = str(block.get("mime_type") or block.get("mimeType") or "application/octet-stream")
    data = block.get("base64") or block.get("data")
    data = b64encode(data).decode() if isinstance(data, bytes) else data
    url = f"data:{mime_type};base64,{data}" if data else block.get("url")
    file_id = block.get("file_id") or block.get("fileId")
    if kind in ("image", "video") and url:
        return {"type": f"{kind}_url", f"{kind}_url": {"url": url}}
    if kind == "audio" and data:
        subtype = mime_type.rpartition("/")[2].removeprefix("x-")
        return {"type": "input_audio", "input_audio": {"data": data, "format": subtype.replace("mpeg", "mp3")}}
    if kind in ("file", "text-plain") and data:
        return {"type": "file", "file": {"file_data": url, "filename": _filename(block)}}
    if kind in ("file", "text-plain", "image", "video", "audio") and (file_id or url):
        return {"type": "file", "file": {"file_id": file_id or url}}
    return {key: value for key, value in block.items() if key not in ("id", "index", "metadata")}


def _filename(block: dict[str, Any]) -> Any:
    for source in (block, block.get("extras"), block.get("metadata")):
        if isinstance(source, dict) and source.get("filename"):
            return source["filename"]
    return "file"
