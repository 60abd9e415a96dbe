"""Agents and their schemas."""

from typing import Any

from gateway.auth.gate import Access
from gateway.rest.paging import Paged
from gateway.routing import Call, Routes
from threadwire.protocol.views import Agent, AgentSchema

routes = Routes()


class AgentSearchRequest(Paged, kw_only=True):
    name: str = ""
    metadata: dict[str, Any] = {}


@routes.add("POST /agents/search", Access.READ)
async def search_agents(call: Call, body: AgentSearchRequest) -> list[Agent]:
    """List agents, the default one first. `name` matches any part of a name, in any case."""
    found = [
        Agent.of(info)
        for info in await call.agents.all()
        if body.name.casefold() in info.id.casefold() and body.metadata.items() <= info.metadata.items()
    ]
    return found[body.offset : body.offset + body.limit]


@routes.add("GET /agents/{agent_id}", Access.READ)
async def get_agent(call: Call, agent_id: str) -> Agent:
    """Get an agent."""
    return Agent.of((await call.agents.get(agent_id)).info)


@routes.add("GET /agents/{agent_id}/schemas", Access.READ)
async def get_agent_schemas(call: Call, agent_id: str) -> AgentSchema:
    """Get the JSON Schemas of an agent's input, output, state and config."""
    info = (await call.agents.get(agent_id)).info
    return AgentSchema(info.id, info.input_schema, info.output_schema, info.state_schema, info.config_schema)
