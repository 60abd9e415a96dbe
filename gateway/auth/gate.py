"""Admitting requests."""

import contextlib
import enum
from collections.abc import AsyncIterator
from dataclasses import dataclass

from starlette.requests import HTTPConnection

from gateway.streaming.outlet import Outlet
from threadwire.protocol.errors import Unauthenticated
from threadwire.protocol.ids import DEFAULT_TENANT, Scope
from threadwire.settings import Settings
from threadwire.storage import Storage


class Access(enum.Enum):
    PUBLIC = enum.auto()
    READ = enum.auto()
    WRITE = enum.auto()


@dataclass(frozen=True, slots=True)
class Pass:
    scope: Scope


class Gate:
    def __init__(self, settings: Settings, storage: Storage) -> None:
        self._settings = settings

    async def admit(self, connection: HTTPConnection, access: Access) -> Pass:
        """Identify the caller of a route."""
        if not self._settings.no_auth and access is not Access.PUBLIC:
            raise Unauthenticated("this gateway requires a credential")
        return Pass(Scope(DEFAULT_TENANT))

    async def permit(self, admission: Pass, access: Access) -> None:
        """Check one command of a caller who was admitted to read."""

    @contextlib.asynccontextmanager
    async def hold(self, admission: Pass, outlet: Outlet) -> AsyncIterator[None]:
        """Surrounds a connection that stays open."""
        yield
