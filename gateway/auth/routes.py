"""What a tenant's own credentials may ask for: tickets, and its usage."""

import time
from datetime import UTC, datetime
from typing import Annotated

import msgspec
from msgspec.structs import replace

from gateway.auth.gate import Access
from gateway.auth.tickets import write_ticket
from gateway.routing import Call, Routes
from threadwire.protocol.commands import Closed
from threadwire.protocol.errors import PermissionDenied
from threadwire.protocol.tenants import MAX_USAGE_DAYS, Usage
from threadwire.protocol.views import Ticket

routes = Routes()

Days = Annotated[int, msgspec.Meta(ge=1, le=MAX_USAGE_DAYS)]


class TicketRequest(Closed, kw_only=True):
    seconds: Annotated[float, msgspec.Meta(gt=0, le=3600)] = 60
    read_only: bool = False


@routes.add("POST /threads/{thread_id}/tickets", Access.READ)
async def create_ticket(call: Call, thread_id: str, body: TicketRequest) -> Ticket:
    """Get a ticket, to pass as `?ticket=` to this thread's socket, event stream or commands.

    It opens connections until it expires. They then last as long as the credential that asked for it.
    """
    admission = replace(call.admission, role="read_only") if body.read_only else call.admission
    expires_at = min(time.time() + body.seconds, admission.expires_at or float("inf"))
    ticket = write_ticket(call.services.gate.directory.secrets, admission, thread_id, expires_at)
    return Ticket(ticket, datetime.fromtimestamp(expires_at, UTC))


@routes.add("GET /usage", Access.READ)
async def get_usage(call: Call, days: Days = 30) -> Usage:
    """Get what this tenant holds, and its runs and tokens by day."""
    if call.data.scope.user is not None:
        raise PermissionDenied("usage is the whole tenant's, so a user's credential cannot read it")
    return await call.services.storage.meters.usage(call.data.scope.tenant, days)
