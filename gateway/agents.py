"""The agents that workers have announced, and the check of a run's input against their schemas."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Container
from typing import Any

import jsonschema_rs

from threadwire.protocol.agents import AgentInfo
from threadwire.protocol.errors import InvalidArgument, NoSuchAgent, NotSupported, Unavailable
from threadwire.protocol.messages import check_message_count, normalize_messages
from threadwire.protocol.runs import TEXT_KEYS, RunSpec, has_messages, is_conversation
from threadwire.protocol.tenants import Tenant
from threadwire.storage.agents import AgentRegistry

FRESH_SECONDS = 0.5
STALE_SECONDS = 1.0
STALE_WAIT_SECONDS = 0.1


class Agent:
    def __init__(self, info: AgentInfo) -> None:
        self.info = info
        self._declared = info.input_schema.get("properties", {})
        self._validators: dict[str, jsonschema_rs.Validator] = {}

    def check(self, spec: RunSpec) -> None:
        """Refuse what the agent could not take, and bring its input into the stored form."""
        if self.info.kind == "graph" and "messages" in self._declared and self._is_conversation(spec.input):
            said = {"role": "user", "content": spec.input} if isinstance(spec.input, str) else spec.input
            spec.input = {"messages": said if isinstance(said, list) else [said]}
        for given in filter(has_messages, (spec.input, spec.update)):
            check_message_count(given["messages"])
        if self.info.kind == "native":
            if spec.goto is not None:
                raise NotSupported("goto applies to LangGraph graphs only")
            spec.input = self._native_input(spec.input, "input")
            spec.update = self._native_input(spec.update, "update")
        if spec.input is not None:
            self._validate("input", self.info.input_schema, spec.input)
        self._validate("config.configurable", self.info.config_schema, spec.configurable)

    def _is_conversation(self, given: Any) -> bool:
        return is_conversation(given) and not ("role" in self._declared and isinstance(given, dict))

    def _native_input(self, given: Any, name: str) -> Any:
        if given is None:
            return None
        if self._is_conversation(given):
            given = {"messages": given}
        if not isinstance(given, dict):
            raise InvalidArgument(f"{name} must be an object, a list of messages or text")
        for key in TEXT_KEYS:
            if "messages" not in given and key not in self._declared and isinstance(given.get(key), str):
                given = {**given}
                given["messages"] = given.pop(key)
        return {**given, "messages": normalize_messages(given["messages"])} if "messages" in given else given

    def _validate(self, name: str, schema: dict[str, Any], value: Any) -> None:
        if name not in self._validators:
            self._validators[name] = jsonschema_rs.validator_for(schema)
        try:
            self._validators[name].validate(value)
        except jsonschema_rs.ValidationError as error:
            where = ".".join([name, *map(str, error.instance_path)])
            raise InvalidArgument(f"{where:.200} does not fit the agent's schema: {error.message[-300:]}") from None


class AgentDirectory:
    """A copy of the registry, refreshed in the background so that a busy gateway's runs never wait for it."""

    def __init__(self, registry: AgentRegistry) -> None:
        self._registry = registry
        self._agents: dict[str, Agent] = {}
        self._read_at = 0.0
        self._refreshing: asyncio.Task[None] | None = None

    async def all(self) -> list[AgentInfo]:
        """The default agent comes first."""
        await self._refresh()
        return [agent.info for agent in self._agents.values()]

    async def get(self, agent_id: str | None, among: Container[str] | None = None) -> Agent:
        """The agent of that id, or the default one. Any that is not `among` those given is as good as missing."""
        if time.monotonic() - self._read_at > STALE_SECONDS:
            # After a quiet spell the copy may be of any age. It still serves if the registry is slow to answer.
            await asyncio.wait([self._start_refresh()], timeout=STALE_WAIT_SECONDS)
        if agent := self._find(agent_id, among):
            if time.monotonic() - self._read_at > FRESH_SECONDS:
                self._start_refresh()
            return agent
        await self._refresh()
        if agent := self._find(agent_id, among):
            return agent
        if not self._agents and not agent_id:
            raise Unavailable("no worker has announced an agent yet; start one with `threadwire worker`")
        raise NoSuchAgent(agent_id)

    def _find(self, agent_id: str | None, among: Container[str] | None) -> Agent | None:
        names = [agent_id] if agent_id else self._agents
        return next((self._agents.get(name) for name in names if among is None or name in among), None)

    async def _refresh(self) -> None:
        await asyncio.shield(self._start_refresh())

    def _start_refresh(self) -> asyncio.Task[None]:
        if not self._refreshing or self._refreshing.done():
            self._refreshing = asyncio.create_task(self._read())
            # In the background, an outage only means that the copy stays as it is.
            self._refreshing.add_done_callback(lambda task: task.cancelled() or task.exception())
        return self._refreshing

    async def _read(self) -> None:
        known, infos = self._agents, await self._registry.all()
        self._agents = {
            info.id: known[info.id] if info.id in known and known[info.id].info == info else Agent(info)
            for info in infos
        }
        self._read_at = time.monotonic()


class VisibleAgents:
    """The directory as one tenant sees it."""

    def __init__(self, directory: AgentDirectory, tenant: Callable[[], Awaitable[Tenant]]) -> None:
        self._directory = directory
        self._tenant = tenant

    async def all(self) -> list[AgentInfo]:
        among = (await self._tenant()).agents
        return [info for info in await self._directory.all() if among is None or info.id in among]

    async def get(self, agent_id: str | None) -> Agent:
        return await self._directory.get(agent_id, (await self._tenant()).agents)
