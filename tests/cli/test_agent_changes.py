from gateway.agents import AgentDirectory
from tests.support.stack import stack_fixture
from threadwire.protocol.agents import AgentInfo, WorkerInfo
from threadwire.storage import Storage

stack = stack_fixture(gateways=0, workers=0)


async def test_the_first_run_after_a_quiet_spell_goes_to_the_present_default_agent(stack, monkeypatch):
    monkeypatch.setattr("gateway.agents.STALE_SECONDS", 0)
    monkeypatch.setattr("gateway.agents.STALE_WAIT_SECONDS", 60)
    async with Storage.open(stack.settings) as storage:
        directory = AgentDirectory(storage.agents)
        for name in ("old", "new"):
            await storage.agents.clear()
            worker = WorkerInfo(id=name, host="here", pid=1, agents=[name], concurrency=1)
            await storage.agents.announce(worker, [AgentInfo(id=name)], 60, first=True)
            assert (await directory.get(None)).info.id == name
