"""A long conversation, and what it costs in Redis."""

import random
import string

from tests.support.waiting import wait_until
from tests.support.wire import api, new_thread, say

AGENTS = {"native": "threadwire.agents.echo:echo", "graph": "tests.faults.errand_graph:echo"}
TURN_BYTES = 430


class Conversation:
    def __init__(self, stack, server, agent):
        self.thread = new_thread()
        self.text_bytes = 0
        self._stack = stack
        self._server = server
        self._agent = agent
        self._rng = random.Random(0)

    async def talk(self, turns):
        async with api(self._stack.gateway) as http:
            for _ in range(turns):
                words = "".join(self._rng.choices(string.ascii_lowercase + " " * 6, k=TURN_BYTES // 2))
                body = {"agent_id": self._agent, "input": say(words), "if_not_exists": "create"}
                result = (await http.post(f"/threads/{self.thread}/runs/wait", json=body)).json()
                assert result["status"] == "success", result
        self.text_bytes = sum(len(message["content"]) for message in result["messages"])

    async def expire(self):
        await wait_until(lambda: not self._server.keys(f"*{self.thread}:log"), "the replay buffer to expire")

    def usage(self):
        """Bytes by key, for every key of the tenant's."""
        keys = self._server.keys("*}:default:*")
        return {key.decode(): self._server.memory_usage(key, samples=0) for key in keys}
