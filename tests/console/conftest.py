import pytest

from tests.console.browser import Console, chromium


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
