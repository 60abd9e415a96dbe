"""What an `assistant_id` may name: a saved assistant, an agent, or the default assistant that each agent has."""

import functools
import uuid

import msgspec

from gateway.caller import Caller
from threadwire.protocol.agents import AgentInfo
from threadwire.protocol.assistants import Assistant
from threadwire.protocol.codec import convert
from threadwire.protocol.errors import NoSuchAgent, NoSuchAssistant
from threadwire.protocol.ids import is_id
from threadwire.protocol.runs import RunConfig, RunSpec

# LangGraph's servers derive default ids in this namespace, so an id that a front end has kept goes on working.
_DEFAULT_IDS = uuid.UUID("6ba7b821-9dad-11d1-80b4-00c04fd430c8")


@functools.lru_cache(1024)
def default_assistant_id(agent_id: str) -> str:
    return str(uuid.uuid5(_DEFAULT_IDS, agent_id))


def default_assistant(info: AgentInfo) -> Assistant:
    return Assistant(
        id=default_assistant_id(info.id),
        agent_id=info.id,
        name=info.id,
        description=info.description or None,
        metadata={"created_by": "system"},
        created_at=0,
        updated_at=0,
    )


def is_default(assistant: Assistant) -> bool:
    return assistant.id == default_assistant_id(assistant.agent_id)


async def get_assistant(caller: Caller, name: str) -> Assistant:
    if is_id(assistant_id := name.lower()):
        saved = await caller.data.assistants.find(assistant_id)
        if saved and await may_use(caller, saved):
            return saved
        for info in await caller.agents.all():
            if default_assistant_id(info.id) == assistant_id:
                return default_assistant(info)
    try:
        return default_assistant((await caller.agents.get(name)).info)
    except NoSuchAgent:
        if is_id(assistant_id):
            raise NoSuchAssistant(name) from None
        raise


async def may_use(caller: Caller, assistant: Assistant) -> bool:
    allowed = (await caller.tenant()).agents
    return allowed is None or assistant.agent_id in allowed


async def resolve_assistant(caller: Caller, spec: RunSpec) -> RunSpec:
    """The run with an agent's id, and labelled so that the SDKs can find its thread by graph or assistant."""
    if spec.labels:
        return spec
    assistant = await get_assistant(caller, spec.agent_id)
    if is_default(assistant):
        labels = {"graph_id": assistant.agent_id, "assistant_id": assistant.id}
        return msgspec.structs.replace(spec, agent_id=assistant.agent_id, labels=labels)
    convert(spec.config, RunConfig)
    return assistant.configure(spec)
