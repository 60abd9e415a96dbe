"""Answering, repeating an answer, and copying a thread that awaits one."""

from tests.rest.calls import contents, converse, create_thread, get_thread, ok, refused, result
from tests.support.wire import data, open_socket, post_command


async def paused_thread(http):
    thread = await create_thread(http)
    assert (await converse(http, thread, "ask sure?"))["status"] == "interrupted"
    return thread


async def test_a_repeated_answer_gets_the_same_run(http, other):
    thread = await paused_thread(http)
    first = await post_command(http, thread, "run.start", input=True, idempotencyKey=thread)
    assert contents(await result(http, first["result"]["runId"]))[-1] == "True"

    assert await post_command(other, thread, "run.start", input=True, idempotencyKey=thread) == first


async def test_a_repeated_resume_gets_the_same_run(http, other):
    thread = await paused_thread(http)
    path, once = f"/threads/{thread}/runs", {"idempotency-key": thread}
    body = {"assistant_id": "puppet", "command": {"resume": "yes"}}
    first = ok(await http.post(path, json=body, headers=once))

    assert ok(await other.post(path, json=body, headers=once))["run_id"] == first["run_id"]
    refused(await other.post(path, json=body | {"command": {"resume": "no"}}, headers=once), 409, "idempotency")


async def test_a_copy_asks_its_subscribers_the_pending_question(stack, http):
    copy = await paused_thread(http)
    for _ in range(2):
        copy = ok(await http.post(f"/threads/{copy}/copy"))["thread_id"]
        async with open_socket(stack.gateway, copy) as socket:
            assert (await socket.subscribe(["input"]))["replayedEvents"] == 1
            assert data(await socket.event())["payload"] == "sure?"


async def test_a_run_with_answers_goes_on_once_and_one_with_input_does_not(http):
    thread, other_thread = await paused_thread(http), await paused_thread(http)
    (asked,) = (await get_thread(http, thread))["interrupts"]
    path, body = f"/threads/{thread}/runs", {"answers": {asked["interrupt_id"]: "yes"}}
    refused(await http.post(path, json=body | {"input": "say more"}), 422, "no input")

    assert contents(ok(await http.post(f"{path}/wait", json=body)))[-1] == "yes"
    refused(await http.post(path, json=body), 404, "interrupt")
    assert len(ok(await http.get(path, params={"status": "interrupted"}))) == 1
    assert contents(ok(await http.post(f"/threads/{other_thread}/runs/wait", json={"input": "say new"})))[-1] == "new"


async def test_an_answer_must_have_a_response(http):
    thread = await paused_thread(http)
    (asked,) = (await get_thread(http, thread))["interrupts"]
    for params in ({"interruptId": asked["interrupt_id"]}, {"responses": [{"interruptId": asked["interrupt_id"]}]}):
        assert "response" in (await post_command(http, thread, "input.respond", **params))["message"]
