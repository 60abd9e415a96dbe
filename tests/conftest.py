import pytest

from tests.support.stack import Stack


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """Show the servers' logs beside a failure."""
    report = yield
    if report.failed and report.when == "call":
        for name, fixture in getattr(item, "funcargs", {}).items():
            if isinstance(fixture, Stack):
                report.sections.append((f"Logs of {name}", fixture.logs()))
    return report
