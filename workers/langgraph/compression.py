"""Shrinking a graph's records, which are small and consist mostly of the same field names."""

import zlib

MIN_BYTES = 64
MAX_BYTES = 16 * 1024
"""A larger record is stored as it is: it is often an image, and would hold up the loop."""

_PLAIN, _DEFLATED = b"\0", b"\1"
# A small window and table, since setting them up is most of the cost.
_WINDOW_BITS = -11
_MEMORY_LEVEL = 3
# Part of the stored format: records cannot be read with any other.
_COMMON = (
    b"\xbclangchain_core.messages.tool\xabToolMessage\xactool_call_id\xa8artifact\xc0\xa6status\xa7success"
    b"\xadfinish_reason\xa4stop\xaamodel_name\xaemodel_provider\xacinput_tokens\xadoutput_tokens\xactotal_tokens"
    b"\xb3input_token_details\xb4output_token_details\xa4args\xa9tool_call\x91\x83\xa4role\xa4user"
    b"\x05\x94\xbdlangchain_core.messages.human\xacHumanMessage\x86\xa7content\xa4type\xa5human"
    b"\x05\x94\xbalangchain_core.messages.ai\xa9AIMessage\x89\xa7content"
    b"\xb1additional_kwargs\x80\xb1response_metadata\x80\xa4type\xa2ai\xa4name\xc0\xa2id\xd9"
    b"\xaatool_calls\x90\xb2invalid_tool_calls\x90\xaeusage_metadata\xc0\xb3model_validate_json"
    b"~__pregel_pull, __start__\x92\x92\xa8messages\x94\x00\xc4branch:to:\xc4\x02\x91\xc0"
    b"\x91\x92\x86\xa1v\x04\xa2ts\xd9 20+00:00\xa2id\xd9$\xb0channel_versions\x83\xa9__start__"
    b"\xadversions_seen\x83\xa9__input__\x80\xa9__start__\x81\xa9__start__\xb0updated_channels\x91\xa8messages"
    b"\x84\xa6run_id\xd9$\xa6source\xa5input\xa6source\xa4loop\xa4step\xa7parents\x80\x82\xa8messages\x94\x00\xc4"
)


def compress(record: bytes) -> bytes:
    if not MIN_BYTES <= len(record) <= MAX_BYTES:
        return _PLAIN + record
    deflater = zlib.compressobj(1, zlib.DEFLATED, _WINDOW_BITS, _MEMORY_LEVEL, zdict=_COMMON)
    return _DEFLATED + deflater.compress(record) + deflater.flush()


def decompress(stored: bytes) -> bytes:
    if stored.startswith(_PLAIN):
        return stored[1:]
    return zlib.decompressobj(_WINDOW_BITS, _COMMON).decompress(stored[1:])
