from tests.support.manual import run_examples


async def test_the_examples_in_the_manual_run():
    await run_examples("docs/agents.md")
