import pytest

from tests.console.browser import Console, chromium
from tests.support.provider import Provider
from tests.support.puppet import AGENTS
from tests.support.stack import Stack


# Playwright holds the thread's event loop while it runs, so it must stop before another module's async tests.
@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def console(browser):
    tab = Console(browser)
    yield tab
    tab.page.context.close()
    assert tab.faults == []


@pytest.fixture(scope="module")
def provider():
    with Provider() as running:
        yield running


@pytest.fixture(scope="module")
def stack(browser, provider):
    with Stack(AGENTS | {"support": "tests.console.agents:support"}, env={"PROVIDER_URL": provider.url}) as running:
        yield running
