"""What an operation works with: who is asking, their data, and what the gateway's requests share."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from gateway.agents import AgentDirectory, VisibleAgents
from gateway.dialect import Dialect
from gateway.streaming.hub import Hub
from threadwire.protocol.tenants import Tenant
from threadwire.settings import Settings
from threadwire.storage import Storage, TenantStorage

if TYPE_CHECKING:
    from gateway.auth.gate import Gate
    from gateway.auth.passes import Pass


@dataclass(frozen=True, slots=True)
class Services:
    settings: Settings
    storage: Storage
    agents: AgentDirectory
    hub: Hub
    gate: "Gate"


@dataclass(frozen=True, slots=True)
class Caller:
    services: Services
    admission: "Pass"
    data: TenantStorage
    """The only way to storage, bound to the credential's tenant and user."""
    dialect: Dialect

    @property
    def agents(self) -> VisibleAgents:
        return VisibleAgents(self.services.agents, self.tenant)

    async def tenant(self) -> Tenant:
        return await self.services.gate.tenant_of(self.admission)
