"""The store: long-term memory that outlives threads."""

from collections.abc import AsyncIterator
from typing import Annotated, Any

import msgspec

from gateway.auth.gate import Access
from gateway.rest.paging import Limit, Offset, Paged
from gateway.routing import Call, Routes
from threadwire.protocol.commands import Closed
from threadwire.protocol.errors import NoSuchItem
from threadwire.protocol.store import MAX_DEPTH, Item, Label, Labels, Ttl
from threadwire.protocol.views import SearchItemsResponse

routes = Routes()


class StorePutRequest(Closed, kw_only=True):
    namespace: Labels
    key: Label
    value: dict[str, Any]
    ttl_seconds: Ttl | None = None


class StoreDeleteRequest(Closed, kw_only=True):
    namespace: Labels = []
    key: Label


class StoreSearchRequest(Paged, kw_only=True):
    namespace_prefix: Labels | None = None
    filter: dict[str, Any] | None = None


class StoreListNamespacesRequest(Closed, kw_only=True):
    prefix: Labels = []
    suffix: Labels = []
    max_depth: Annotated[int, msgspec.Meta(ge=1, le=MAX_DEPTH)] | None = None
    limit: Limit = 100
    offset: Offset = 0


@routes.add("PUT /store/items", Access.WRITE)
async def put_item(call: Call, body: StorePutRequest) -> None:
    """Create or replace an item, for `ttl_seconds` or for good."""
    await call.data.store.put(body.namespace, body.key, body.value, ttl=body.ttl_seconds)


@routes.add("GET /store/items", Access.READ)
async def get_item(call: Call, key: Label, namespace: Labels | None = None) -> Item:
    """Get an item. Repeat `namespace` for each label."""
    if item := await call.data.store.get(namespace or [], key):
        return item
    raise NoSuchItem(key)


@routes.add("DELETE /store/items", Access.WRITE)
async def delete_item(call: Call, body: StoreDeleteRequest) -> None:
    """Delete an item."""
    if not await call.data.store.delete(body.namespace, body.key):
        raise NoSuchItem(body.key)


@routes.add("POST /store/items/search", Access.READ, within=SearchItemsResponse)
def search_items(call: Call, body: StoreSearchRequest) -> AsyncIterator[Item]:
    """List the items under a prefix whose fields pass a filter, most recently written first."""
    return call.data.store.matches(body.namespace_prefix or [], body.filter, body.limit, body.offset)


@routes.add("POST /store/namespaces", Access.READ)
async def list_namespaces(call: Call, body: StoreListNamespacesRequest) -> list[list[str]]:
    """List the namespaces that hold items, in order. In `prefix` and `suffix`, `*` stands for any one label."""
    return await call.data.store.namespaces(
        body.prefix, suffix=body.suffix, max_depth=body.max_depth, limit=body.limit, offset=body.offset
    )
