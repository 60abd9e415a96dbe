"""The reply that waits for a run's values."""

import asyncio
from operator import attrgetter
from typing import Any

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from gateway.failures import make_public
from gateway.langgraph.messages import respell_message, unwrap
from gateway.langgraph.modes import show_failure
from gateway.langgraph.snapshots import show_interrupts
from gateway.operations.runs import wait_while_connected
from gateway.routing import Call
from threadwire.protocol.codec import encode
from threadwire.protocol.runs import RunRecord


def run_path(run: RunRecord) -> str:
    """The SDKs put their base URL, prefix and all, before it."""
    return f"/threads/{run.thread_id}/runs/{run.id}"


class RunResult(Response):
    """The headers go at once, so that a client can rejoin. Blank lines then keep proxies from timing out."""

    def __init__(self, call: Call, run: RunRecord, cancel_on_disconnect: bool) -> None:
        rejoin = f"{run_path(run)}/join?cancel_on_disconnect={cancel_on_disconnect:d}"
        headers = {"content-location": run_path(run), "location": rejoin, "x-accel-buffering": "no"}
        self.init_headers({"content-type": "application/json", "cache-control": "no-store", **headers})
        self._call = call
        self._run = run
        self._cancel_on_disconnect = cancel_on_disconnect

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        call, outlet = self._call, self._call.outlet
        async with call.services.gate.hold(call.admission, outlet):
            await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
            reading = asyncio.create_task(self._read())
            try:
                while not (await asyncio.wait([reading], timeout=call.services.settings.heartbeat_seconds))[0]:
                    outlet.write(b"\n")
            finally:
                reading.cancel()
        if not outlet.ended.done():
            await send({"type": "http.response.body", "body": encode(reading.result())})
            return
        # Clients rejoin only after an abrupt end.
        outlet.abort()
        while (await receive())["type"] != "http.disconnect":
            pass

    async def _read(self) -> Any:
        call, cancel = self._call, self._cancel_on_disconnect
        try:
            run = await wait_while_connected(call, self._run, call.outlet, cancel_on_disconnect=cancel)
            if run.status in ("error", "timeout"):
                return {"__error__": show_failure(run.reason)}
            values = (await call.data.runs.result(run.id)).only(run.spec.output_keys).raw(respell_message)
            if run.status == "interrupted" and not run.reason:
                # Unlike the thread, its log can still be read after a run that deletes it.
                page = await call.data.log(run.thread_id).read(run.ended_seq, with_state=True)
                if page.run_id == (run.absorbed_by or run.id) and page.interrupts:
                    return {**values, "__interrupt__": show_interrupts(sorted(page.interrupts, key=attrgetter("seq")))}
            return unwrap(values)
        except Exception as error:  # The status has been sent, so the body has to tell.
            refusal = make_public(error)
            return {"__error__": {"error": refusal.code, "message": str(refusal)}}
