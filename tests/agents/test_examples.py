"""The agents in examples/, served from their own config file, through LiteLLM."""

import subprocess
import sys

import pytest

from tests.agents.chat import Chat
from tests.support.provider import calls, says
from tests.support.stack import ROOT, Stack, environment


@pytest.fixture(scope="module")
def env(provider):
    return {"OPENAI_BASE_URL": provider.url, "OPENAI_API_KEY": "key", "EXAMPLE_MODEL": "openai/small"}


@pytest.fixture(scope="module")
def stack(env):
    with Stack(config=str(ROOT / "examples/threadwire.toml"), env=env) as stack:
        yield stack


async def test_memory_carries_a_fact_to_another_thread(stack, provider):
    provider.script(calls(remember={"topic": "diet", "fact": "Eats no fish."}), says("Noted."), says("Lentils."))

    for message in ("I eat no fish", "What is for dinner?"):
        async with Chat(stack, "memory") as chat:
            assert await chat.run(message) == "completed"

    assert "diet: Eats no fish." in provider.requests[2]["messages"][0]["content"]


REFUND = (calls(find_order={"order_id": "A-100"}), calls(refund={"order_id": "A-100", "amount": 40}), says("Refunded."))


async def test_a_refund_waits_for_approval(stack, provider):
    provider.script(*REFUND)
    async with Chat(stack, "refunds") as chat:
        assert await chat.run("My kettle leaks") == "interrupted"

        assert await chat.respond(chat.questions[0], "approve") == "completed"

        assert ("tool", "refunded 40 on A-100") in await chat.transcript()


def test_the_refund_script_asks_in_the_terminal(env, provider):
    provider.script(*REFUND)

    done = subprocess.run(
        [sys.executable, ROOT / "examples/refunds.py"],
        input="n\n",
        env=environment(env),
        capture_output=True,
        text=True,
    )

    assert "[y/N] Refunded." in done.stdout, done.stderr
    assert "denied" in provider.requests[2]["messages"][-1]["content"]


async def test_the_supervisor_delegates_to_both_sub_agents(stack, provider):
    provider.script(
        calls(analyst={"task": "Summarise 1, 2 and 6"}),
        calls(summarise={"numbers": [1, 2, 6]}),
        says("The mean is 3."),
        calls(writer={"task": "The mean is 3"}),
        says("On average, three."),
        says("Here is the report."),
    )
    async with Chat(stack, "supervisor") as chat:
        assert await chat.run("Report on 1, 2 and 6") == "completed"

        children = {tuple(event["params"]["namespace"]) for event in chat.events} - {()}
        assert [chat.text(child) for child in sorted(children)] == ["The mean is 3.", "On average, three."]
    assert '"mean":3.0' in provider.requests[2]["messages"][-1]["content"]
