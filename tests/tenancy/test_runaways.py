"""A run that loops is held to its tenant's quotas."""

import pytest

from tests.tenancy.hosting import hosting_fixture
from tests.tenancy.runaways import AGENTS, THRIFTY

host = hosting_fixture(AGENTS | THRIFTY, gateways=1)
# Far beyond the quotas, so that a run which they fail to stop still ends.
STEPS = {"config": {"recursion_limit": 1000}}


@pytest.mark.parametrize("agent", AGENTS)
async def test_a_run_stops_soon_after_the_days_tokens_are_spent(host, agent):
    account = await host.tenant(quotas={"tokens_per_day": 1000})
    run = (await host.converse(account.headers, "10", agent, **STEPS))["run"]

    assert run["status"] == "error" and "its 1000 model tokens" in run["reason"]
    (today,) = (await host.call(account.headers, "GET", "/usage")).json()["days"]
    assert today["tokens"] >= 1000


@pytest.mark.parametrize("agent", AGENTS)
async def test_a_run_stops_soon_after_its_tenant_is_full_and_keeps_what_it_said(host, agent):
    account = await host.tenant(quotas={"stored_bytes": 1_000_000})
    result = await host.converse(account.headers, "100000", agent, **STEPS)

    assert result["run"]["status"] == "error" and "may store 1000000 bytes" in result["run"]["reason"]
    assert 3 <= len(result["messages"]) <= 30


@pytest.mark.parametrize("agent", THRIFTY)
async def test_a_run_whose_last_call_spends_the_last_token_finishes(host, agent):
    account = await host.tenant(quotas={"tokens_per_day": 100})
    result = await host.converse(account.headers, "10", agent)
    assert (result["status"], result["messages"][-1]["content"]) == ("success", "goodbye")
