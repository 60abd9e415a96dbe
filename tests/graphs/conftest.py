import pytest

from tests.graphs import examples
from tests.graphs.conversation import converse
from tests.support import graphs, puppet
from tests.support.stack import Stack


@pytest.fixture(scope="session")
def graph_stack():
    agents = {name: f"tests.graphs.examples:{name}" for name in examples.NAMES}
    with Stack(graphs.AGENTS | agents | {"echo": puppet.AGENTS["echo"]}) as stack:
        yield stack


@pytest.fixture
def stack(graph_stack):
    return graph_stack


@pytest.fixture
async def chat(stack):
    async with converse(stack) as chat:
        yield chat
