"""The store, where the SDKs' requests and replies differ from the specification's."""

from collections.abc import AsyncIterator
from typing import Annotated, Any, Literal

import msgspec
from starlette.responses import Response

from gateway.auth.gate import Access
from gateway.rest import store
from gateway.routing import Call, Routes, json_response
from threadwire.protocol.commands import Closed
from threadwire.protocol.errors import NotSupported
from threadwire.protocol.store import Item, Label, Labels
from threadwire.protocol.views import SearchItemsResponse

routes = Routes()


class SdkItemPut(Closed, kw_only=True):
    namespace: Labels
    key: Label
    value: dict[str, Any]
    index: Literal[False] | list[str] | None = None
    ttl: Annotated[float, msgspec.Meta(gt=0, le=100 * 366 * 1440, description="Minutes.")] | None = None


class SdkItemSearch(store.StoreSearchRequest, kw_only=True):
    query: str | None = None
    refresh_ttl: bool | None = None


@routes.add("PUT /store/items", Access.WRITE)
async def put_item(call: Call, body: SdkItemPut) -> None:
    """Create or replace an item, for `ttl` minutes or for good."""
    if body.index:
        raise NotSupported("index needs embeddings, which this store does not have")
    await call.data.store.put(body.namespace, body.key, body.value, ttl=body.ttl and body.ttl * 60)


@routes.add("GET /store/items", Access.READ)
async def get_item(call: Call, key: Label, namespace: str = "", refresh_ttl: bool = False) -> Response:
    """Get an item, or null. Dots separate the labels of `namespace`."""
    _refuse_refresh(refresh_ttl)
    # A client of the specification may have put a dot in its only label, which the SDKs never do.
    item = await call.data.store.get([namespace], key) if "." in namespace else None
    return json_response(item or await call.data.store.get(namespace.split(".") if namespace else [], key))


@routes.add("DELETE /store/items", Access.WRITE)
async def delete_item(call: Call, body: store.StoreDeleteRequest) -> None:
    """Delete an item, if it is there."""
    await call.data.store.delete(body.namespace, body.key)


@routes.add("POST /store/items/search", Access.READ, within=SearchItemsResponse)
def search_items(call: Call, body: SdkItemSearch) -> AsyncIterator[Item]:
    """List the items under a prefix whose fields pass a filter, most recently written first."""
    _refuse_refresh(body.refresh_ttl)
    if body.query:
        raise NotSupported("query needs embeddings, which this store does not have; use filter")
    return store.search_items(call, body)


@routes.add("POST /store/namespaces", Access.READ)
async def list_namespaces(call: Call, body: store.StoreListNamespacesRequest) -> dict[str, list[list[str]]]:
    """List the namespaces that hold items, in order."""
    return {"namespaces": await store.list_namespaces(call, body)}


def _refuse_refresh(refresh_ttl: bool | None) -> None:
    if refresh_ttl:
        raise NotSupported("refresh_ttl cannot be true: an item's time runs from when it was last put")
