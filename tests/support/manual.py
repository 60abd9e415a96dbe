"""Running the examples in the documentation."""

import ast
import inspect
import re

from tests.support.stack import ROOT


async def run_examples(page):
    """Run a page's Python blocks in order, as one program that may await at the top level. Returns its names."""
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert blocks, f"{page} has no Python example"
    names = {}
    for block in blocks:
        running = eval(compile(block, page, "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names)
        if inspect.iscoroutine(running):
            await running
    return names
