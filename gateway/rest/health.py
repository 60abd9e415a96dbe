"""Probes for load balancers."""

from gateway.auth.gate import Access
from gateway.routing import Call, Routes

routes = Routes()


@routes.add("GET /ok", Access.PUBLIC)
async def live(call: Call) -> dict[str, bool]:
    """The process is alive."""
    return {"ok": True}


@routes.add("GET /ready", Access.PUBLIC)
async def ready(call: Call) -> dict[str, bool]:
    """The gateway can reach Redis."""
    await call.services.storage.ping()
    return {"ok": True}
