"""LangGraph's store, on the one that the caller's other agents and the REST routes reach."""

from collections.abc import Iterable
from typing import Any

from langgraph.store.base import BaseStore, GetOp, Item, ListNamespacesOp, Op, PutOp, Result, SearchItem, SearchOp

from threadwire.protocol import store
from threadwire.protocol.codec import decode
from threadwire.protocol.errors import NotSupported
from workers.attempt import Attempt
from workers.langgraph.messages import to_json
from workers.langgraph.relay import Relay
from workers.runner import RunFailure


class GraphStore(BaseStore):
    supports_ttl = True

    def __init__(self, attempt: Attempt, relay: Relay) -> None:
        self._attempt = attempt
        self._relay = relay

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        if self._relay.on_loop():
            raise RunFailure(
                "async code called a sync method of the store, which would block; await `aget`, `aput` and so on"
            )
        return self._relay.wait_for(self.abatch(ops))

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        if not self._relay.on_loop():
            return self.batch(ops)
        if self._relay.closed:
            raise RunFailure("the run that this store belongs to has ended")
        return [await _apply(self._attempt.store, op) for op in ops]


async def _apply(items: store.Store, op: Op) -> Result:
    match op:
        case GetOp():
            found = await items.get(op.namespace, op.key)
            return Item(**_fields(found)) if found else None
        case PutOp() if op.value is None:
            await items.delete(op.namespace, op.key)
        case PutOp():
            # LangGraph counts in minutes.
            await items.put(op.namespace, op.key, decode(to_json(op.value)), ttl=op.ttl * 60 if op.ttl else None)
        case SearchOp():
            if op.query:
                raise NotSupported("the store has no semantic search, so `query` is not supported; use `filter`")
            matches = await items.search(op.namespace_prefix, filter=op.filter, limit=op.limit, offset=op.offset)
            return [SearchItem(**_fields(match)) for match in matches]
        case ListNamespacesOp():
            paths = {str(condition.match_type): condition.path for condition in op.match_conditions or ()}
            prefix, suffix = paths.get("prefix", ()), paths.get("suffix", ())
            listed = await items.namespaces(
                prefix, suffix=suffix, max_depth=op.max_depth, limit=op.limit, offset=op.offset
            )
            return list(map(tuple, listed))
    return None


def _fields(item: store.Item) -> dict[str, Any]:
    times = {"created_at": item.created_at, "updated_at": item.updated_at}
    return {"namespace": tuple(item.namespace), "key": item.key, "value": item.value, **times}
