import asyncio
import random
import uuid

import pytest

from tests.rest.calls import contents, converse, create_thread, keys_with, ok, refused, start
from tests.support.puppet import Latch
from tests.support.waiting import wait_until
from threadwire.agents.memory import MemoryStore
from threadwire.protocol.errors import InvalidArgument
from threadwire.protocol.ids import Scope
from threadwire.storage import Storage

AWKWARD = ["a", "ab", "a.b", "a/b", "a b", "", "\0", "{x}|", "é", "~", "%61"]


@pytest.fixture
async def storage(stack):
    async with Storage.open(stack.settings) as opened:
        yield opened


@pytest.fixture
def tenant():
    return uuid.uuid4().hex


@pytest.fixture
def store(storage, tenant):
    return storage.tenant(Scope(tenant)).store


def keys(items):
    return [item.key for item in items]


async def test_an_item_is_put_replaced_found_and_deleted_over_rest(http, other, tenant):
    address = {"namespace": [tenant, "a.b/c", "é\0"], "key": "k?&"}
    ok(await http.put("/store/items", json={**address, "value": {"n": 1}}), 204)
    first = ok(await other.get("/store/items", params=address))
    value = {"n": 2**70, "empty": [], "fine": 0.1}
    ok(await http.put("/store/items", json={**address, "value": value}), 204)
    second = ok(await other.get("/store/items", params=address))

    assert second == {**first, "value": value, "updated_at": second["updated_at"]}
    search = {"namespace_prefix": [tenant], "filter": {"n": 2**70}}
    assert ok(await http.post("/store/items/search", json=search)) == {"items": [second]}
    assert ok(await http.post("/store/namespaces", json={"prefix": [tenant]})) == [address["namespace"]]

    ok(await http.request("DELETE", "/store/items", json=address), 204)
    assert refused(await http.request("DELETE", "/store/items", json=address), 404) == "no_such_item"
    assert refused(await http.get("/store/items", params=address), 404) == "no_such_item"
    assert ok(await http.post("/store/namespaces", json={"prefix": [tenant]})) == []


@pytest.mark.parametrize(
    ("route", "body", "field"),
    [
        ("PUT /store/items", {"namespace": "a", "key": "k", "value": {}}, "namespace"),
        ("PUT /store/items", {"namespace": [], "key": "k", "value": [1]}, "value"),
        ("PUT /store/items", {"namespace": [], "key": "k", "value": {}, "ttl_seconds": 0}, "ttl_seconds"),
        ("POST /store/items/search", {"filter": {"n": {"$in": [1]}}}, "$in"),
        ("POST /store/items/search", {"filter": {"n": {"$gt": None}}}, "n.$gt"),
        ("POST /store/items/search", {"query": "similar things"}, "query"),
        ("GET /store/items", None, "key"),
    ],
)
async def test_a_bad_request_names_its_field(http, route, body, field):
    refused(await http.request(*route.split(), json=body), 422, field)


async def test_a_bare_string_is_not_taken_for_a_namespace(store):
    with pytest.raises(InvalidArgument, match="namespace"):
        await store.put("memories", "k", {})


@pytest.mark.parametrize(
    ("conditions", "expected"),
    [
        ({"n": 1}, ["float", "int"]),
        ({"n": {"$eq": 1.0}}, ["float", "int"]),
        ({"n": True}, ["bool"]),
        ({"n": None}, ["missing"]),
        ({"n": [1]}, ["list"]),
        ({"n": {"a": 1}}, ["object"]),
        ({"n": {"$eq": {"a": 1}}}, []),
        ({"n": {"b": {"$lt": 3}}}, ["object"]),
        ({"n": {"$gt": 1}}, ["five"]),
        ({"n": {"$gte": 1, "$lt": 5}}, ["float", "int"]),
        ({"n": {"$lte": "2"}}, ["text"]),
        ({"n": {"$ne": 1}}, ["bool", "five", "list", "missing", "object", "text"]),
    ],
)
async def test_filters_compare_as_json_does(store, conditions, expected):
    values = {"int": 1, "float": 1.0, "bool": True, "text": "1", "five": 5, "list": [1], "object": {"a": 1, "b": 2}}
    await asyncio.gather(store.put([], "missing", {}), *(store.put([], key, {"n": n}) for key, n in values.items()))

    assert sorted(keys(await store.search(filter=conditions))) == expected


async def test_an_item_with_too_many_fields_to_index_is_still_found(store):
    await store.put(["a"], "wide", {f"f{n}": n for n in range(5000)})
    await store.put(["a"], "narrow", {"f4999": 4999})

    assert keys(await store.search(["a"], filter={"f4999": 4999})) == ["narrow", "wide"]
    assert keys(await store.search(filter={"f4999": 4999}, offset=1)) == ["wide"]


async def test_searches_and_listings_agree_with_a_store_that_reads_everything(store):
    pick, model = random.Random(1), MemoryStore()

    def path(longest, labels=AWKWARD):
        return pick.choices(labels, weights=[8, 4, *[1] * (len(labels) - 2)], k=pick.randint(0, longest))

    for _ in range(200):
        address, value = (path(3), pick.choice("xy")), {"n": pick.randrange(4), "m": pick.randrange(2)}
        if pick.random() < 0.2:
            assert await store.delete(*address) == await model.delete(*address)
        else:
            await asyncio.gather(store.put(*address, value), model.put(*address, value))

    for _ in range(150):
        page = {"limit": pick.choice([0, 1, 3, 200]), "offset": pick.choice([0, 0, 2, 15])}
        conditions = pick.choice([None, {"n": 1}, {"n": 2, "m": 0}, {"n": {"$gt": 2}}, {"m": 1, "n": {"$ne": 0}}])
        prefix = path(2)
        found, expected = [await each.search(prefix, filter=conditions, **page) for each in (store, model)]
        assert [(i.namespace, i.key, i.value) for i in found] == [(i.namespace, i.key, i.value) for i in expected]

        wild = ["a", "*", *AWKWARD]
        query = {"prefix": path(2, wild), "suffix": path(2, wild), "max_depth": pick.choice([None, 1, 2]), **page}
        assert await store.namespaces(**query) == await model.namespaces(**query), query


async def test_ranges_agree_with_a_store_that_reads_everything(store):
    pick, model = random.Random(2), MemoryStore()
    numbers = [0, -0.0, 1e-300, -1, 1, 1.5, -2.5, 2**53, 2**53 + 1, -1e308, 1e308, 10**400]
    texts = ["", "a", "a\0", "ab", "é", "\U0001f600", "\uffff", "x" * 20, "x" * 20 + "a", "x" * 20 + "b"]
    for key in range(300):
        item = [pick.choice("ab")], str(key), {"v": pick.choice([*numbers, *texts, True, None]), "m": key % 2}
        await asyncio.gather(store.put(*item), model.put(*item))

    for _ in range(150):
        bounds = pick.choice([numbers, texts, numbers + texts])
        operators = pick.sample(["$gt", "$gte", "$lt", "$lte", "$ne"], pick.randint(1, 3))
        conditions = {"v": {name: pick.choice(bounds) for name in operators}} | pick.choice([{}, {"m": 1}])
        query = {"prefix": pick.choice([[], ["a"]]), "filter": conditions, "offset": pick.choice([0, 7])}
        assert keys(await store.search(**query)) == keys(await model.search(**query)), query


async def test_a_prefix_matches_whole_labels(store):
    for namespace in (["a"], ["ab"], ["a", "b"], ["a.b"]):
        await store.put(namespace, "k", {})

    assert [item.namespace for item in await store.search(["a"])] == [["a", "b"], ["a"]]
    assert await store.namespaces(["a"]) == [["a"], ["a", "b"]]


async def test_each_user_and_tenant_has_a_space_of_its_own(storage, tenant):
    scopes = [Scope(tenant), Scope(tenant, "ann"), Scope(tenant, "bob"), Scope(tenant + "2", "ann")]
    stores = [storage.tenant(scope).store for scope in scopes]
    for number, store in enumerate(stores):
        await store.put(["shared"], "k", {"n": number, "same": True})
        await store.put([f"own{number}"], "k", {})

    for number, store in enumerate(stores):
        assert [item.value["n"] for item in await store.search(filter={"same": True})] == [number]
        assert await store.namespaces() == [[f"own{number}"], ["shared"]]
        assert await store.delete(["shared"], "k")


async def test_an_expired_item_is_invisible_at_once(store):
    await store.put(["kept"], "first", {"n": 1})
    await store.put(["kept"], "renewed", {"n": 1}, ttl=0.05)
    await store.put(["kept"], "renewed", {"n": 1})
    await store.put(["brief"], "k", {"n": 1}, ttl=0.05)

    async def gone():
        return await store.get(["brief"], "k") is None

    await wait_until(gone)
    assert keys(await store.search(filter={"n": 1}, limit=1)) == ["renewed"]
    assert keys(await store.search(offset=1)) == ["first"]
    assert await store.namespaces() == [["kept"]]


async def test_expired_items_are_freed_without_being_touched(stack, store, tenant):
    await asyncio.gather(*(store.put(["brief"], str(n), {"n": n}, ttl=0.5) for n in range(250)))

    await wait_until(lambda: not keys_with(stack, tenant))


async def test_a_tenants_items_are_counted_exported_restored_and_purged(stack, storage, store, tenant):
    anns = storage.tenant(Scope(tenant, "ann")).store
    await asyncio.gather(*(store.put(["bulk"], str(n), {"n": n}) for n in range(600)))
    before = await store.stored_bytes()
    await anns.put(["own"], "big", {"text": "x" * 3_000_000}, ttl=3600)
    await anns.put(["own"], "last", {})
    assert 3_000_000 < await store.stored_bytes() - before < 3_010_000

    exported = [stored async for stored in store.export()]
    await store.purge()
    assert (len(exported), await store.stored_bytes(), keys_with(stack, tenant)) == (602, 0, [])

    for stored in exported[-3:]:
        await store.restore(stored)
    assert [stored async for stored in store.export()] == exported[-3:]
    assert keys(await anns.search()) == ["last", "big"]


async def test_an_agent_shares_the_store_with_rest(http, tenant):
    thread = await create_thread(http)
    finished = await converse(http, thread, tenant, agent_id="scribe")

    assert int(contents(finished)[-1]) >= 1
    assert ok(await http.get("/store/items", params={"namespace": "notes", "key": tenant}))["value"] == {
        "thread": thread
    }


async def test_an_agent_that_has_lost_its_run_cannot_write(stack, http, tenant):
    thread, latch = await create_thread(http), Latch(stack)

    async def began():
        return (await http.get("/store/items", params={"namespace": "began", "key": tenant})).is_success

    await start(http, thread, f"{tenant} {latch}", agent_id="scribe")
    try:
        await wait_until(began)
        ok(await http.delete(f"/threads/{thread}"), 204)
    finally:
        latch.open()
    await converse(http, None, "later", agent_id="scribe")

    refused(await http.get("/store/items", params={"namespace": "notes", "key": tenant}), 404)
