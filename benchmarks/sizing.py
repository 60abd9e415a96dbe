"""What a waiting run, a thread, a turn and a token cost.

python -m benchmarks.sizing
"""

import argparse
import asyncio
import json
from collections.abc import Callable

import psutil
import uvloop
from redis import Redis

from benchmarks.servers import AGENTS
from tests.support.provider import Provider, text
from tests.support.stack import Stack
from tests.support.waiting import wait_until
from tests.support.wire import api, is_token, new_thread, open_socket, say
from threadwire.cli.service import raise_open_file_limit

MESSAGE = ("word " * 80).strip()
TURNS = 10
TOKENS_A_SECOND = 50

WAITING_AGENTS = """
from threadwire import LiteLLMAgent, OpenAICompatibleModel

direct = LiteLLMAgent(OpenAICompatibleModel("small", base_url="{url}"))
litellm = LiteLLMAgent("openai/small", api_base="{url}", api_key="none")
"""


async def waiting_runs(model: str, count: int) -> dict[str, float]:
    """Runs whose model has sent one token and then paused."""
    with Provider(lambda request: [text("Well"), 3600]) as provider, Stack(workers=0) as stack:
        (stack.dir / "agents.py").write_text(WAITING_AGENTS.format(url=provider.url))
        worker = psutil.Process(stack.add_worker({model: f"{stack.dir}/agents.py:{model}"}).pid)
        memory = []
        async with api(stack.gateway) as http:
            for total in (1, count):
                for _ in range(total - provider.streaming):
                    (await http.post("/runs", json={"input": say(MESSAGE)})).raise_for_status()
                await wait_until(lambda: provider.streaming == total, timeout=300)  # noqa: B023
                memory.append(worker.memory_info().rss)
    return {
        f"{model}_empty_worker_mb": round(memory[0] / 1e6),
        f"{model}_kb_per_waiting_run": round((memory[1] - memory[0]) / (count - 1) / 1e3),
    }


async def stored(count: int, replay_seconds: float | None) -> dict[str, float]:
    """Threads of ten turns, each a 400-byte message and its echo as 80 tokens, with or without their replay buffer."""
    with Stack(replay_seconds=replay_seconds) as stack, Redis.from_url(stack.redis_url) as redis:

        async def growth(step: Callable[[str], object], threads: list[str]) -> float:
            before = await size()
            for thread in threads:
                (await step(thread)).raise_for_status()
            return (await size() - before) / len(threads)

        async def size() -> int:
            if replay_seconds:
                await wait_until(lambda: not redis.keys("*:log"))
            # Records that only guard against a repeated write expire within a minute.
            keys = [key for key in redis.keys("*") if b"@once" not in key]
            reads = redis.pipeline(transaction=False)
            for key in keys:
                reads.memory_usage(key, samples=0)
            return sum(filter(None, reads.execute()))

        async def turns(thread: str) -> object:
            for _ in range(TURNS):
                response = await http.post("/runs/wait", json={"thread_id": thread, "input": say(MESSAGE)})
            return response

        async with api(stack.gateway) as http:
            threads = [new_thread() for _ in range(count)]
            per_thread = await growth(lambda thread: http.post("/threads", json={"thread_id": thread}), threads)
            per_turn = await growth(turns, threads[: max(1, count // 10)]) / TURNS
    if replay_seconds:
        return {"kb_per_thread": round(per_thread / 1e3, 2), "kb_per_turn": round(per_turn / 1e3, 1)}
    return {"kb_per_recent_turn": round(per_turn / 1e3, 1)}


async def tokens(streams: int, seconds: float) -> dict[str, float]:
    """Streams paced as a model paces them, so that each token travels alone, to one WebSocket."""
    with Stack({"tokens": AGENTS["native"]["tokens"]}) as stack:

        async def stream(count: int) -> int:
            async with open_socket(stack.gateway, new_thread()) as socket:
                await socket.subscribe(["messages", "lifecycle"])
                await socket.start("tokens", f"tokens={count} rate={TOKENS_A_SECOND}")
                return sum(map(is_token, await socket.until()))

        def cpu() -> dict[str, float]:
            processes = {"worker": stack.worker, "redis": stack.redis, "gateway": stack.gateway}
            return {name: sum(psutil.Process(process.pid).cpu_times()[:2]) for name, process in processes.items()}

        await stream(1)
        before = cpu()
        total = sum(await asyncio.gather(*(stream(round(seconds * TOKENS_A_SECOND)) for _ in range(streams))))
        return {f"{name}_us_per_token": round((spent - before[name]) / total * 1e6) for name, spent in cpu().items()}


async def measure(args: argparse.Namespace) -> dict[str, float]:
    figures = await stored(args.threads, replay_seconds=0.1) | await stored(args.threads, replay_seconds=None)
    for model in args.models:
        figures |= await waiting_runs(model, args.runs)
    return figures | await tokens(args.streams, args.seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--threads", type=int, default=1000)
    parser.add_argument("--runs", type=int, default=1000, help="waiting at once; at least 2")
    parser.add_argument("--models", nargs="*", choices=["direct", "litellm"], default=["direct", "litellm"])
    parser.add_argument("--streams", type=int, default=50)
    parser.add_argument("--seconds", type=float, default=10, help="length of each stream")
    raise_open_file_limit()
    print(json.dumps(uvloop.run(measure(parser.parse_args())), indent=2))


if __name__ == "__main__":
    main()
