from tests.client.reading import View, stored_answers
from tests.support.stack import stack_fixture

stack = stack_fixture({"graph": "tests.client.graphs:graph"})


async def test_each_message_is_shown_once_however_a_node_made_it(client):
    chat, kept = client.chat(), []
    for colour in ("red", "blue"):
        view = await View(await chat.send("hi")).read()
        await view.turn.answer(view.turn.questions[0], colour)
        assert (await view.read()).texts == ["Hello", "Good day", "One question", f"So {colour}"]
        kept += view.texts
    assert await stored_answers(client, chat.thread_id) == kept


async def test_a_subgraphs_reply_can_be_the_answer(client):
    turn = await (await client.chat().send("hi")).wait()
    await turn.answer(turn.questions[0], "red")
    assert "".join([text async for text in turn.text_stream()]) == "One question\n\nSo red"
    assert turn.text == "So red"
    assert [text async for text in turn.text_stream()] == []
