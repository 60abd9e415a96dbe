import ast
import inspect
import re

from tests.support.stack import ROOT


async def test_the_examples_in_the_manual_run():
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/agents.md").read_text(), re.DOTALL)
    assert blocks
    names = {}
    for block in blocks:
        running = eval(compile(block, "docs/agents.md", "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names)
        if inspect.iscoroutine(running):
            await running
