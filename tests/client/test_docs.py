from tests.support.manual import run_examples
from tests.support.stack import Stack


async def test_the_examples_in_the_manual_run(monkeypatch, capsys):
    with Stack({"refunds": "tests.client.agents:clerk"}) as stack:
        monkeypatch.setenv("THREADWIRE_URL", stack.url)
        await run_examples("docs/clients.md")
    printed = capsys.readouterr().out
    assert "Heard Hello" in printed
    assert "Got refunded 40" in printed
