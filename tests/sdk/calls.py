"""What the SDKs' tests share."""

from tests.sdk import ported
from tests.support import graphs
from tests.support.waiting import wait_until

NATIVE = {
    "native": "tests.support.puppet:puppet",
    **{name: f"tests.sdk.agents:{name}" for name in ("adder", "payer", "settings")},
}
AGENTS = (
    graphs.AGENTS
    | ported.AGENTS
    | NATIVE
    | {name: f"tests.sdk.agents:{name}" for name in ("double", "nested_question", "discreet", "signed")}
)
PUPPETS = ["native", "puppet"]
EACH_SECOND = "* * * * * *"


def say(text):
    return {"messages": [{"role": "user", "content": text}]}


def contents(values):
    return [message["content"] for message in values["messages"]]


def named(parts, event):
    return [part.data for part in parts if part.event == event]


async def collect(stream):
    return [part async for part in stream]


async def until(stream, wanted):
    """The parts up to the first that is `wanted`. The stream stays open."""
    parts = []
    while not (parts and wanted(parts[-1])):
        parts.append(await anext(stream))
    return parts


async def ends(client, cron):
    async def is_over():
        return not (await client.http.get(f"/runs/crons/{cron['cron_id']}"))["next_run_date"]

    await wait_until(is_over)
