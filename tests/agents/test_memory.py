from threadwire import Context


async def test_a_context_with_no_server_has_a_store():
    store = Context().store
    await store.put(["a", "x"], "one", {"n": 1})
    await store.put(["a", "y"], "two", {"n": [2]})
    await store.put(["ab"], "three", {"n": 1})
    await store.put(["a"], "expired", {"n": 1}, ttl=1e-9)

    assert [item.key for item in await store.search(["a"])] == ["two", "one"]
    assert [item.key for item in await store.search(filter={"n": 1}, offset=1)] == ["one"]
    assert await store.namespaces(max_depth=1) == [["a"], ["ab"]]
    assert await store.namespaces(suffix=["y"]) == [["a", "y"]]
    assert [await store.delete(["ab"], "three") for _ in range(2)] == [True, False]
    assert await store.get(["ab"], "three") is None
