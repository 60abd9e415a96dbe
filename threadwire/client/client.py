"""The way in."""

import os
from typing import Self
from uuid import UUID

from threadwire.client.chat import Chat
from threadwire.client.endpoint import Endpoint
from threadwire.client.http import Http
from threadwire.client.resources import Agents, RemoteStore, Runs, Threads
from threadwire.client.sockets import Sockets
from threadwire.protocol.ids import new_id
from threadwire.protocol.store import Store

DEFAULT_URL = "http://127.0.0.1:8000"


class Client:
    """A gateway's client. It connects when it first needs to, and any number of tasks may share it.

    `url` and `key` default to THREADWIRE_URL and THREADWIRE_API_KEY. With `user`, it acts for that user of the key's
    tenant and reaches only their data. It rides out an outage of up to `retry_seconds`.
    """

    def __init__(
        self, url: str | None = None, *, key: str | None = None, user: str | None = None, retry_seconds: float = 60
    ) -> None:
        endpoint = Endpoint(
            url or os.environ.get("THREADWIRE_URL") or DEFAULT_URL,
            os.environ.get("THREADWIRE_API_KEY") if key is None else key,
            user,
            retry_seconds,
        )
        self.url = endpoint.url
        self._sockets = Sockets(endpoint)
        self._http = Http(endpoint)
        self.agents = Agents(self._http)
        self.threads = Threads(self._http)
        self.runs = Runs(self._http)
        self.store: Store = RemoteStore(self._http)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Close every connection. Runs go on."""
        await self._sockets.close()
        await self._http.close()

    def chat(self, thread_id: str | UUID | None = None, *, agent: str | None = None) -> Chat:
        """A new thread unless one is named. With no `agent` a thread keeps its own, and a new one gets the default."""
        return Chat(self._sockets, self._http, new_id() if thread_id is None else str(thread_id), agent)
